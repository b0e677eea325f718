"""Start-up time, and the memory and processor time of all of a node's processes."""

import threading
import time
from contextlib import suppress
from functools import partial

import psutil

from benchmarks import data
from benchmarks.bench import Bench, ingest_rate, milliseconds, per_second, processes, report, settle
from benchmarks.ingest import TABLES
from benchmarks.load import Http, posts, publishes, send_http, send_mqtt
from benchmarks.payloads import some_keys
from benchmarks.wide import catch_up
from tests.support.node import RunningNode
from tests.support.tools import free_port


def memory(node: RunningNode) -> int:
    """Proportional set size, so that a library that several processes map counts once."""
    total = 0
    for process in processes(node):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


class Peak(threading.Thread):
    def __init__(self, node: RunningNode) -> None:
        super().__init__(daemon=True)
        self._node, self._most, self._done = node, 0, threading.Event()
        self.start()

    def run(self) -> None:
        with suppress(psutil.Error):
            while True:
                self._most = max(self._most, memory(self._node))
                if self._done.wait(0.2):
                    return

    def __str__(self) -> str:
        self._done.set()
        return f"{self._most / 2**20:.0f} MB"


def footprint(bench: Bench) -> None:
    started = time.perf_counter()
    with bench.node() as node:
        report("Ready", milliseconds(time.perf_counter() - started))
        node.post("bench/t0", 1)
        node.flush()
        node.sql("select * from t0_1")
        settle(*processes(node))
        before = sum(sum(process.cpu_times()[:2]) for process in processes(node))
        time.sleep(10)
        used = sum(sum(process.cpu_times()[:2]) for process in processes(node)) - before
        report("Idle, after a query", f"{used * 10:.1f}% of a core, {memory(node) / 2**20:.0f} MB")
    for usual in (1_000_000, 10_000_000):
        frame = data.readings(bench.rows(usual))
        requests, size = posts(data.json_arrays(frame), TABLES), f"{frame.height / 1e6:g} M rows"
        with bench.node() as node, Http(node.port) as http:
            peak = Peak(node)
            ingest_rate(node, partial(send_http, node.port, requests), frame.height)
            report(f"Peak at full ingest, {size}", peak)
            settle(*processes(node))
            peak, reply = Peak(node), http.open("/query", sql='select * from "bench/#"', format="csv")
            lines = sum(chunk.count(b"\n") for chunk in iter(partial(reply.read, 1 << 20), b""))
            assert lines == frame.height + 1
            report(f"Peak while {size} stream out", peak)
        report(f"Peak while a backlog of {size} drains", catch_up(bench, requests, Peak)[1])
    flat = data.json_objects(data.readings(bench.rows(1_000_000)))
    sparse = list(map(some_keys(200), range(bench.rows(100_000)), flat))
    for work, messages, topics in (("Flat rows", flat, 10_000), ("4 of 200 keys", sparse, 1000)):
        with bench.node("--listen-mqtt", port := free_port()) as node:
            send, peak = partial(send_mqtt, port, publishes(messages, topics)), Peak(node)
            rate = ingest_rate(node, send, len(messages))
            report(f"{work} on {topics:,} new topics, by MQTT", f"{peak} at {per_second(rate)}")
