"""Runs each query in a worker process, so that one past its time or memory can be killed without harm to the node."""

import io
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import msgspec

from query.frames import OUT_OF_MEMORY, Failure, Head, Kind, frame, read_frame
from query.requests import LatestRequest, PartialRequest, QueryRequest, Request, Tag
from storage.config.settings import MB, Limits
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.folder import DataFolder

AT_ONCE = 4
IDLE_SECONDS = 15.0
IDLE_BYTES = 130 * MB  # An idle worker that has grown past this is swapped for a new one.
READ_AHEAD = 4 * MB  # A smaller reply is complete, or has failed, before any of it is sent.
POLL_SECONDS = 0.2

# A server sets this in the thread that starts a query. Once the event is set, the query is stopped.
CALLER_GONE: ContextVar[threading.Event | None] = ContextVar("caller_gone", default=None)


Result = TypeVar("Result")


class Tagged(Protocol):
    """A `Tag`, or a leaf of the namespace."""

    @property
    def dbms(self) -> str: ...
    @property
    def table(self) -> str: ...
    @property
    def only_namespace(self) -> str | None: ...


class QueryReply:
    """If `chunks` raises, the reply is incomplete: break the connection instead of ending it cleanly."""

    def __init__(self, messages: Generator[bytes, None, None]) -> None:
        self._messages = messages
        head = msgspec.msgpack.decode(next(messages), type=Head)
        self.content_type = head.content_type
        self.headers = head.headers
        first = bytearray()
        self.complete = True  # The first chunk is the whole reply, so reading it cannot block or fail.
        for message in messages:
            first += message
            if len(first) > READ_AHEAD:
                self.complete = False
                break
        self.chunks = self._chunks(bytes(first))

    def _chunks(self, first: bytes) -> Iterator[bytes]:
        yield first
        yield from self._messages

    def close(self) -> None:
        """Stop the query if it is still running."""
        with suppress(ValueError):  # Another thread is waiting for a chunk. The generator closes when that lets go.
            self._messages.close()


class _Patience:
    """How long a query may still be waited for. The time that its client takes to read does not count."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._caller_gone = CALLER_GONE.get()

    def wait(self, attempt: Callable[[], Result | None]) -> Result:
        """Repeat an attempt, which blocks briefly, until it gives something."""
        while self._seconds > 0:
            if self._caller_gone and self._caller_gone.is_set():
                raise UnavailableError("the query was stopped because its client has gone")
            started = time.monotonic()
            result = attempt()
            self._seconds -= time.monotonic() - started
            if result is not None:
                return result
        raise TimeoutError


class _Incoming(io.RawIOBase):
    def __init__(self, source: socket.socket, patience: _Patience) -> None:
        self._source = source
        self._patience = patience

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        def attempt() -> int | None:
            with suppress(TimeoutError):
                return self._source.recv_into(buffer)
            return None

        return self._patience.wait(attempt)


class _Worker:
    def __init__(self, folder: DataFolder) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            # -P: a folder called `query` in the working directory must not stand in for ours.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "query.worker", str(folder.path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
            )
        self.peak_bytes = 0
        self.last_used = time.monotonic()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.socket.close()

    def cause_of_death(self, limits: Limits) -> HeadraceError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        if self.process.returncode == OUT_OF_MEMORY:
            return LimitError(f"the query needs more than {limits.query_bytes // MB} MB of memory (query_bytes)")
        if self.process.returncode == -signal.SIGABRT:  # How Polars ends when the system refuses it memory.
            return LimitError("the query ran out of memory: the system has less to give than query_bytes allows")
        return UnavailableError(f"the query's worker process was stopped (status {self.process.returncode})")


class QueryPool:
    """Every method blocks, and is safe to call from any thread."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._config = ConfigStore(folder)
        self._lock = threading.Lock()
        self._idle = [_Worker(folder)]
        self._busy: set[_Worker] = set()
        # Coordinators wait for partials, here and on other nodes, so partials must never queue behind them.
        self._coordinators = threading.Semaphore(AT_ONCE)
        self._partials = threading.Semaphore(AT_ONCE)
        self._closed = threading.Event()
        threading.Thread(target=self._trim_idle, name="query-pool", daemon=True).start()

    def run(self, request: QueryRequest) -> QueryReply:
        return QueryReply(self._exchange(request, self._coordinators))

    def serve_partial(self, body: bytes) -> QueryReply:
        """This operator's part of another node's query."""
        return QueryReply(self._exchange(PartialRequest(body), self._partials))

    def latest(self, tags: Iterable[Tagged]) -> list[dict[str, Any] | None]:
        """For each tag, its newest row that is not in the future, as in plain JSON. None if no node gave one."""
        request = LatestRequest([Tag(tag.dbms, tag.table, tag.only_namespace) for tag in tags])
        reply = QueryReply(self._exchange(request, self._coordinators))
        return msgspec.json.decode(b"".join(reply.chunks), type=list[dict[str, Any] | None])

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            idle, self._idle = self._idle, []
            for worker in self._busy:
                worker.process.kill()
        for worker in idle:
            worker.kill()

    def _exchange(self, request: Request, turns: threading.Semaphore) -> Generator[bytes, None, None]:
        """The reply's head, then its data."""
        limits = self._config.read().limits
        try:
            message = frame(Kind.REQUEST, msgspec.msgpack.encode(request))
        except UnicodeEncodeError:
            raise HeadraceError("the query is not valid UTF-8") from None
        try:
            _Patience(limits.query_seconds).wait(lambda: turns.acquire(timeout=POLL_SECONDS) or None)
        except TimeoutError:
            text = f"other queries kept this one waiting for {limits.query_seconds} s (query_seconds)"
            raise UnavailableError(text) from None
        try:
            yield from self._converse(self._take(), message, limits)
        finally:
            turns.release()

    def _converse(self, worker: _Worker, message: bytes, limits: Limits) -> Generator[bytes, None, None]:
        reusable = False
        stream = io.BufferedReader(_Incoming(worker.socket, _Patience(limits.query_seconds)))
        try:
            worker.socket.settimeout(limits.query_seconds)
            worker.socket.sendall(message)
            worker.socket.settimeout(POLL_SECONDS)
            while True:
                kind, body = read_frame(stream)
                reusable = kind in (Kind.END, Kind.FAILURE)
                if kind == Kind.FAILURE:
                    raise msgspec.msgpack.decode(body, type=Failure).rebuild()
                if kind == Kind.END:
                    worker.peak_bytes = int(body)
                    return
                yield body
        except TimeoutError:
            raise LimitError(f"the query was stopped after {limits.query_seconds} s (query_seconds)") from None
        except (EOFError, OSError):
            raise worker.cause_of_death(limits) from None
        finally:
            self._give_back(worker, reusable)

    def _take(self) -> _Worker:
        with self._lock:
            if self._closed.is_set():
                raise UnavailableError("the node is stopping")
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().kill()
            worker = self._idle.pop() if self._idle else _Worker(self._folder)
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: _Worker, reusable: bool) -> None:
        with self._lock:
            self._busy.discard(worker)
            if reusable and not self._closed.is_set():
                worker.last_used = time.monotonic()
                self._idle.append(worker)
                return
        worker.kill()

    def _trim_idle(self) -> None:
        """Give memory back: end the workers that nobody uses, and keep one small one warm."""
        while not self._closed.wait(IDLE_SECONDS / 5):
            with self._lock:
                unused = [worker for worker in self._idle if time.monotonic() - worker.last_used > IDLE_SECONDS]
                for worker in unused:
                    if len(self._idle) > 1 or worker.peak_bytes > IDLE_BYTES:
                        self._idle.remove(worker)
                        worker.kill()
                if not (self._idle or self._busy or self._closed.is_set()):
                    with suppress(OSError):  # The next query tries again, and reports it.
                        self._idle.append(_Worker(self._folder))
