"""Many topics, many nodes and mixed load, each at its usual size and at ten times that."""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks import data
from benchmarks.bench import (
    Bench,
    ingest_rate,
    milliseconds,
    per_second,
    processes,
    query_time,
    report,
    report_rate,
    report_time,
    settle,
    stored,
    timed,
    typical,
)
from benchmarks.ingest import TABLES, post_rate
from benchmarks.load import Http, publishes, request, send_http, send_mqtt
from benchmarks.queries import BY_TAG, OURS, fill
from tests.support.node import AGENT, RunningNode
from tests.support.tools import free_port, wait_for


def many_topics(bench: Bench) -> None:
    messages = data.json_objects(data.readings(bench.rows(1_000_000)))
    for topics in (1000, 10_000):
        with bench.node("--listen-mqtt", port := free_port()) as node, Http(node.port) as http:
            first, rest = publishes(messages[:topics], topics), publishes(messages, topics)
            seconds = topics / ingest_rate(node, partial(send_mqtt, port, first), topics)
            report(f"First sight of {topics:,} topics", milliseconds(seconds))
            rate = ingest_rate(node, partial(send_mqtt, port, rest), len(messages), len(messages) + topics)
            report(f"Steady state, {topics:,} topics", per_second(rate))
            settle(*processes(node))
            _report_wildcard(node, topics, len(messages))
            report(f"`/uns`, {topics:,} leaves", milliseconds(typical(partial(http.get, "/uns"))))
            for command in ("blockchain get uns", "blockchain get root policies"):
                seconds = typical(partial(http.get, "/", {**AGENT, "command": command}))
                report(f"`{command}`, {topics:,} leaves", milliseconds(seconds))
    frame = data.readings(bench.rows(10_000_000))
    with bench.node() as node:
        fill(node, frame, tables=1000)
        _report_wildcard(node, min(1000, frame.height // data.PER_POST), frame.height)


def _report_wildcard(node: RunningNode, tables: int, rows: int) -> None:
    seconds = query_time(node, 'select namespace, avg(temperature) from "bench/+" group by namespace')
    report(f"Wildcard group by, {tables:,} tables, {rows / 1e6:g} M rows", milliseconds(seconds))


def under_load(bench: Bench) -> None:
    frame = data.readings(bench.rows(2_000_000))
    load = [request(f"/data/bench/t{n % TABLES}", body) for n, body in enumerate(data.json_arrays(frame))] * 2
    with bench.node() as node, Http(node.port) as http:
        fill(node, frame)
        quiet, times = query_time(node, OURS[BY_TAG]), []
        sender = threading.Thread(target=lambda: (send_http(node.port, load), node.flush()))
        sender.start()
        while sender.is_alive():
            times.append(timed(partial(http.get, "/query", sql=OURS[BY_TAG])))
        report_time("Group by tag during full-rate ingest", statistics.median(times), "at rest", quiet)
    report_rate(
        "Catching up a backlog", catch_up(bench, load)[0], "live ingest", post_rate(bench, load, 2 * frame.height)
    )


def catch_up(
    bench: Bench, requests: list[bytes], watch: Callable[..., object] = lambda node: None
) -> tuple[float, object]:
    """The HTTP service alone fills the journal. The clock covers the node's start too."""
    with bench.node(subcommand="serve", wait=False) as node:
        wait_for(node.health)
        send_http(node.port, requests)
        node.stop()
        node.subcommand = "start"
        started = time.perf_counter()
        watched = watch(node.start())
        node.flush()
        rate = len(requests) * data.PER_POST / (time.perf_counter() - started)
        assert stored(node) == len(requests) * data.PER_POST
        return rate, watched


def three_operators(bench: Bench) -> None:
    for usual in (600_000, 6_000_000):
        frame = data.readings(3 * bench.rows(usual // 3))
        with bench.node() as node:
            fill(node, frame)
            alone = query_time(node, OURS[BY_TAG])
        with ExitStack() as nodes:
            master = nodes.enter_context(bench.node("--role", "master"))
            for part in frame.iter_slices(frame.height // 3):
                fill(nodes.enter_context(bench.node("--role", "operator", "--master", master.address)), part)
            asker = nodes.enter_context(bench.node("--role", "query", "--master", master.address))
            report_time(
                f"Group by tag, three operators, {frame.height / 1e6:g} M rows",
                query_time(asker, OURS[BY_TAG]),
                "one node",
                alone,
            )
