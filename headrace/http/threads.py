"""Blocking work, kept off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Threads:
    """Each kind of work has its own, so that slow queries cannot keep other nodes or /health waiting."""

    def __init__(self, name: str, count: int) -> None:
        self._executor = ThreadPoolExecutor(count, name)

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        return asyncio.wrap_future(self._executor.submit(function, *arguments))


COMMANDS = Threads("command", 64)
QUERIES = Threads("query", 64)
STREAMS = Threads("stream", 32)
PARTIALS = Threads("partial", 32)
LEDGER = Threads("ledger", 4)
WATCH = Threads("watch", 2)
