"""Many topics, many nodes and mixed load, each at its usual size and at ten times that."""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

import polars as pl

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


def _wildcards(frame: pl.DataFrame) -> dict[str, str]:
    groups = 'select namespace, avg(temperature) from "bench/+" {} group by namespace'
    minute = f"where timestamp > '{frame['timestamp'][-1] - timedelta(minutes=1)}'"
    return {
        "Group by namespace": groups.format(""),
        "The last minute by namespace": groups.format(minute),
        "Last 100 rows": 'select * from "bench/+" order by timestamp desc limit 100',
    }


def many_topics(bench: Bench) -> None:
    frame = data.readings(bench.rows(1_000_000))
    messages, in_one_table = data.json_objects(frame), _in_one_table(bench, frame)
    for topics in (1000, 10_000):
        with bench.node("--listen-mqtt", port := free_port()) as node, Http(node.port) as http:
            first, rest = publishes(messages[:topics], topics), publishes(messages, topics)
            seconds = topics / ingest_rate(node, partial(send_mqtt, port, first), topics)
            report(f"First sight of {topics:,} topics", milliseconds(seconds))
            rate = ingest_rate(node, partial(send_mqtt, port, rest), len(messages), len(messages) + topics)
            report(f"Steady state, {topics:,} topics", per_second(rate))
            settle(*processes(node))
            _report_wildcards(node, topics, frame, in_one_table)
            report(f"`/uns`, {topics:,} leaves", milliseconds(typical(partial(http.get, "/uns"))))
            for command in ("blockchain get uns", "blockchain get root policies"):
                seconds = typical(partial(http.get, "/", {**AGENT, "command": command}))
                report(f"`{command}`, {topics:,} leaves", milliseconds(seconds))
    frame = data.readings(bench.rows(10_000_000))
    in_one_table = _in_one_table(bench, frame)
    with bench.node() as node:
        fill(node, frame, tables=1000)
        _report_wildcards(node, min(1000, frame.height // data.PER_POST), frame, in_one_table)


def _in_one_table(bench: Bench, frame: pl.DataFrame) -> dict[str, float]:
    with bench.node() as node:
        fill(node, frame)
        return {name: query_time(node, sql) for name, sql in _wildcards(frame).items()}


def _report_wildcards(node: RunningNode, tables: int, frame: pl.DataFrame, in_one_table: dict[str, float]) -> None:
    for name, sql in _wildcards(frame).items():
        work = f"{name}, {tables:,} tables, {frame.height / 1e6:g} M rows"
        report_time(work, query_time(node, sql), "one table", in_one_table[name])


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
