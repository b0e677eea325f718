"""A query worker: answers its pool's requests, one at a time, on the socket that is its standard input."""

import os
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import polars as pl

from query.engine import Engine
from query.errors import SqlError
from query.frames import OUT_OF_MEMORY, Failure, Kind, frame, read_frame
from query.requests import Request
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.folder import DataFolder
from storage.process import collect_garbage_rarely

WATCH_SECONDS = 0.02
SEND_BYTES = 65_536


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Watchdog:
    """Ends the process when a query passes its memory limit, or its parent is gone. Polars cannot be interrupted."""

    def __init__(self) -> None:
        self._parent = os.getppid()
        self._most_bytes = 0
        self._busy = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def watching(self, most_bytes: int) -> Iterator[None]:
        self._most_bytes = max(most_bytes, peak_bytes())  # An earlier query's peak is not this one's fault.
        self._busy.set()
        try:
            yield
        finally:
            self._busy.clear()

    def _watch(self) -> None:
        while self._busy.wait():
            if peak_bytes() > self._most_bytes or os.getppid() != self._parent:
                os._exit(OUT_OF_MEMORY)
            time.sleep(WATCH_SECONDS)


def reply(engine: Engine, request: Request) -> Iterator[bytes]:
    try:
        head, chunks = engine.answer(request)
        yield frame(Kind.HEAD, msgspec.msgpack.encode(head))
        yield from (frame(Kind.DATA, chunk) for chunk in chunks if chunk)
        yield frame(Kind.END, str(peak_bytes()).encode())
    except (Exception, pl.exceptions.PanicException) as error:
        failure = _for_users(error)
        if isinstance(failure, UnavailableError):
            engine.close()
        yield frame(Kind.FAILURE, msgspec.msgpack.encode(Failure.of(failure)))


def _for_users(error: BaseException) -> HeadraceError:
    if isinstance(error, HeadraceError):
        return error
    if isinstance(error, MemoryError):
        return LimitError("the query ran out of memory: the system has less to give than query_bytes allows")
    if isinstance(error, OSError):
        return UnavailableError(f"the query could not use the data folder: {error.strerror or error}")
    traceback.print_exception(error)
    return SqlError(f"the query could not be evaluated: {type(error).__name__}: {str(error).partition(chr(10))[0]}")


def main(folder: DataFolder) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the pool decides.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # If the machine runs out of memory, Linux should end a query, not ingest.
        Path("/proc/self/oom_score_adj").write_text("1000")
    pool = socket.socket(fileno=sys.stdin.fileno())
    requests = pool.makefile("rb")
    engine, config, watchdog = Engine(folder), ConfigStore(folder), Watchdog()
    engine.warm_up()
    collect_garbage_rarely()
    with suppress(EOFError, ConnectionError):
        while True:
            request = msgspec.msgpack.decode(read_frame(requests)[1], type=Request)
            with watchdog.watching(config.read().limits.query_bytes):
                pending = bytearray()
                for message in reply(engine, request):
                    pending += message
                    if len(pending) > SEND_BYTES:
                        pool.sendall(pending)
                        pending.clear()
                pool.sendall(pending)


if __name__ == "__main__":
    main(DataFolder(sys.argv[1]))
