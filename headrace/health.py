"""Whether a node is doing its job, and if not, why."""

import time
from collections import deque
from typing import Literal

from msgspec import Struct, field

from connectors.journal import JournalFullError
from storage.config.databases import LOCAL_STORE
from storage.config.settings import MB
from storage.config.sources import LISTENER, REST
from storage.config.store import Config
from storage.errors import UnavailableError
from storage.status import IngestStatus, SourceStatus, StoreStatus

STUCK_SECONDS = 30
LAG_SECONDS = 5  # Past the buffer's own time.
# A node is not ready until its sources have had one try, so that a publish that follows /health is not missed.
_FIRST_TRY_SECONDS = 5
_REFUSAL_SECONDS = 30
_LOW_DISK = 64 * MB


class SourceHealth(Struct):
    connected: bool
    detail: str


class DatabaseHealth(Struct):
    up: bool
    error: str
    backlog_batches: int
    parked: int


class Backlog(Struct):
    batches: int = 0
    bytes: int = 0
    seconds: float = 0  # How long its oldest batch has been seen waiting.


class Health(Struct):
    status: Literal["ok", "degraded", "starting", "down"]
    ready: bool  # Both processes work. A node can be ready and degraded.
    name: str
    role: str
    problems: list[str]
    ingest: Literal["running", "stuck", "stopped", "none"] = "none"
    master: str | None = None
    backlog: Backlog = field(default_factory=Backlog)
    sources: dict[str, SourceHealth] = {}
    databases: dict[str, DatabaseHealth] = {}


class HealthWatch:
    """Judges a node, and remembers the little that takes more than one look."""

    def __init__(self) -> None:
        self._heads: deque[tuple[int, float]] = deque(maxlen=3600)
        self._ingest_pid = 0
        self._settle_by = 0.0
        self._refusal: tuple[float, str] | None = None

    def note_append(self, error: BaseException | None) -> None:
        """How the last attempt to journal a POST ended. Nothing else shows a disk that fails with space left."""
        if error is None:
            self._refusal = None
        elif isinstance(error, UnavailableError) and not isinstance(error, JournalFullError):
            self._refusal = time.monotonic(), str(error)

    def judge(
        self, config: Config, status: IngestStatus, head: int, size: int, master_error: str | None, free: int
    ) -> Health:
        """`head` and `size` are the journal's, and `free` is the bytes left on its disk."""
        identity = config.identity
        health = Health("ok", True, identity.name, identity.role, [], master=identity.master)
        starting = master_error is None
        if master_error:
            health.problems.append(f"the ledger is not in sync with the master: {master_error}")
        if free < _LOW_DISK:
            health.problems.append(f"the data folder's disk has only {free // MB} MB left")
        if (refusal := self._refusal) and time.monotonic() - refusal[0] < _REFUSAL_SECONDS:
            health.problems.append(f"messages are being refused: {refusal[1]}")
        if identity.ingests:
            position = min(_stores(config, status).values(), key=lambda store: store.position).position
            health.backlog = Backlog(max(0, head - position), size, self._waited(head, position))
            health.problems += _backlog_problems(config, health.backlog)
            if status.alive:
                starting |= self._settling(config, status)
                _judge_ingest(health, config, status, head)
            else:
                health.ingest = "stopped"
                health.problems.append("the ingest process is not running")
        if health.ingest in ("stuck", "stopped"):
            health.status, health.ready = "down", False
        elif starting:
            health.status, health.ready = "starting", False
        elif health.problems:
            health.status = "degraded"
        return health

    def _waited(self, head: int, position: int) -> float:
        now = time.monotonic()
        if not self._heads or (head > self._heads[-1][0] and now - self._heads[-1][1] >= 1):
            self._heads.append((head, now))
        return next((round(now - seen, 1) for number, seen in list(self._heads) if number > position), 0)

    def _settling(self, config: Config, status: IngestStatus) -> bool:
        if status.pid != self._ingest_pid:
            self._ingest_pid, self._settle_by = status.pid, time.monotonic() + _FIRST_TRY_SECONDS
        sources_tried = all(source.connected or source.detail for source in _sources(config, status).values())
        if sources_tried and all(store.up or store.error for store in _stores(config, status).values()):
            self._settle_by = 0
        return time.monotonic() < self._settle_by


def _sources(config: Config, status: IngestStatus) -> dict[str, SourceStatus]:
    keys = {subscription.source.key for subscription in config.subscriptions} - {REST, LISTENER}
    keys |= {LISTENER} if config.listener else set()
    return {key: status.sources.get(key, SourceStatus()) for key in sorted(keys)}


def _stores(config: Config, status: IngestStatus) -> dict[str, StoreStatus]:
    return {name: status.stores.get(name, StoreStatus()) for name in (*config.databases, LOCAL_STORE)}


def _backlog_problems(config: Config, backlog: Backlog) -> list[str]:
    if backlog.bytes >= config.limits.journal_bytes:
        return [f"the journal is at its limit (journal_bytes = {config.limits.journal_bytes}): messages are refused"]
    if backlog.seconds > config.buffer.seconds + LAG_SECONDS:
        return [f"a backlog of {backlog.batches} batches ({backlog.bytes} bytes) has waited {backlog.seconds:.0f} s"]
    return []


def _judge_ingest(health: Health, config: Config, status: IngestStatus, head: int) -> None:
    health.ingest = "running"
    if status.stalled_seconds > STUCK_SECONDS:
        health.ingest = "stuck"
        health.problems.append(f"the dataflow has been stuck for {status.stalled_seconds:.0f} s")
    for key, source in _sources(config, status).items():
        health.sources[key] = SourceHealth(source.connected, source.detail)
        if not source.connected:
            health.problems.append(f"source {key} is disconnected: {source.detail or 'connecting'}")
        elif source.detail:
            health.problems.append(f"source {key}: {source.detail}")
    for name, store in _stores(config, status).items():
        health.databases[name] = DatabaseHealth(store.up, store.error, max(0, head - store.position), store.parked)
        if not store.up:
            health.problems.append(f"database {name} is down: {store.error or 'connecting'}")
        if store.busy_seconds > STUCK_SECONDS:
            health.problems.append(f"a write to database {name} has been stuck for {store.busy_seconds:.0f} s")
        if store.parked:
            health.problems.append(f"{store.parked} messages are parked in {name} until the master answers")
