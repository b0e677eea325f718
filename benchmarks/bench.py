"""What every benchmark uses: fresh nodes, timing, and the report's rows."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.load import Http
from tests.support.node import RunningNode


class Bench:
    def __init__(self, folder: Path, scale: float) -> None:
        self.servers = ExitStack()
        self._folder, self._scale = folder, scale
        self._numbers = itertools.count()

    def rows(self, usual: int) -> int:
        """The count for this run, in whole thousands."""
        return max(1, round(usual * self._scale / 1000)) * 1000

    def path(self, name: str) -> Path:
        return self._folder / f"{name}-{next(self._numbers)}"

    @contextmanager
    def node(self, *flags: object, wait: bool = True, **options: Any) -> Iterator[RunningNode]:
        node = RunningNode(self.path("node"), *flags, **options)
        try:
            yield node.start(wait)
        finally:
            node.kill()

    def close(self) -> None:
        self.servers.close()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def typical(work: Callable[[], object], seconds: float = 1.5) -> float:
    """The median of at least three runs, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < seconds and len(times) < 200):
        times.append(timed(work))
    return statistics.median(times)


def median_rates(one_round: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Of five rounds. The machine's speed drifts, so Headrace and its baselines take turns."""
    rounds = [one_round() for _ in range(5)]
    return {work: statistics.median(each[work] for each in rounds) for work in rounds[0]}


def stored(node: RunningNode) -> int:
    return sum(node.json("get rows count where dbms = mydb and format = json").values())


def ingest_rate(node: RunningNode, send: Callable[[], object], rows: int, expected: int | None = None) -> float:
    """Rows a second, from the first byte sent until they are queryable."""
    seconds = timed(lambda: (send(), node.flush()))
    assert (count := stored(node)) == (expected or rows), f"{count} rows are stored, not {expected or rows}"
    return rows / seconds


def query_time(node: RunningNode, sql: str) -> float:
    with Http(node.port) as http:
        return typical(lambda: http.get("/query", sql=sql))


def processes(node: RunningNode) -> list[psutil.Process]:
    parent = psutil.Process(node.process.pid)
    return [parent, *parent.children(recursive=True)]


def settle(*busy: psutil.Process) -> None:
    """Wait for background work, such as segments or compaction, to end."""
    quiet = 0
    while quiet < 4:
        before = sum(sum(process.cpu_times()[:2]) for process in busy)
        time.sleep(1)
        quiet = quiet + 1 if sum(sum(process.cpu_times()[:2]) for process in busy) - before < 0.1 else 0


def per_second(rate: float) -> str:
    return f"{rate / 1000:,.{0 if rate > 1e5 else 1}f} k/s"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds > 0.1 else 1}f} ms"


def report(work: str, ours: Any, baseline: str = "", ratio: float | None = None) -> None:
    print(f"| {work} | {ours} | {baseline} | {'' if ratio is None else f'{ratio:.2f}x'} |", flush=True)


def report_rate(work: str, ours: float, baseline: str, theirs: float) -> None:
    """In both kinds of row, a ratio over 1 means that Headrace is faster."""
    report(work, per_second(ours), f"{baseline} {per_second(theirs)}", ours / theirs)


def report_time(work: str, ours: float, baseline: str, theirs: float) -> None:
    report(work, milliseconds(ours), f"{baseline} {milliseconds(theirs)}", theirs / ours)
