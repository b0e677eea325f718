"""One data folder's ingest: the state that the dataflow's steps share, from the journal to the databases."""

import math
import os
import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from connectors.journal import Journal
from flows.keeper import Keeper
from flows.mapping.extract import Extractor
from flows.mapping.schema import Schema
from flows.mapping.work import Work
from flows.reader import Reader
from flows.window import Window
from flows.writer import Share, Surroundings, Writer
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.config.store import Config, ConfigStore
from storage.folder import DataFolder
from storage.ledger.ledger import Ledger
from storage.process import give_back_freed_memory
from storage.status import IngestStatus, SourceStatus

_POLL_SECONDS = 0.025
_POLLS_A_ROUND = 40  # A round of the dataflow costs several polls, even with no item.
_DRAIN_SECONDS = 15.0
_LAST_WRITE_SECONDS = 120.0


class Feed(Protocol):
    """What fills the journal from inside this process."""

    def reconcile(self, config: Config) -> None: ...
    def status(self) -> dict[str, SourceStatus]: ...
    def stop(self) -> None: ...


class Pipeline:
    def __init__(self, folder: DataFolder, make_feed: Callable[[ConfigStore, Journal], Feed]) -> None:
        self._lock = folder.lock("ingest")
        # SQLite's scratch files hold users' rows, so they belong on the disk that was chosen for those.
        os.environ.setdefault("SQLITE_TMPDIR", str(folder.path))
        self.config = ConfigStore(folder)
        self.journal = Journal(folder)
        self._ledger = Ledger(folder, self.config)
        self.extractor = Extractor(self.config)
        self.schema = Schema(self._ledger, self.config)
        self._feed = make_feed(self.config, self.journal)
        self._reader = Reader(Journal(folder))  # Its own connection need not wait for another's sync.
        self._window = Window()
        self._writers: dict[str, Writer] = {}
        self.on_end: Callable[[], None] = lambda: None
        self._revision = -1
        self._last_round = time.monotonic()
        self._in_flight = self._has_worked = self._is_behind = self._flushed = False
        self._drain_until: float | None = None
        self._feed_stopped = False
        self._keeper = Keeper(folder, self.journal, self._ledger, self.schema, self.status)
        self._around = Surroundings(folder, self.config, self.journal, self.schema, self._keeper.report)
        self._follow(self.config.read())
        self._keeper.start()

    def stop(self, seconds: float = _DRAIN_SECONDS) -> None:
        """Take no more messages, store what is in the journal, and end the dataflow. Safe in a signal handler."""
        self._drain_until = min(self._drain_until or math.inf, time.monotonic() + seconds)

    def next_items(self) -> list[Work]:
        """The source. It waits a while when there is nothing to do, which is safe while it is the only one."""
        if self._in_flight:
            return []
        for _ in range(_POLLS_A_ROUND):
            if work := self._next_item():
                self._in_flight = self._has_worked = True
                return [work]
        if self._has_worked and not any(writer.busy_since for writer in self._writers.values()):
            self._has_worked = False
            give_back_freed_memory()
        return []

    def _next_item(self) -> Work | None:
        if not self._is_behind:
            time.sleep(_POLL_SECONDS)
        self._last_round = time.monotonic()
        if self._drain_until and not self._feed_stopped:
            self._feed_stopped = True
            self._feed.stop()
        # In this order, a batch is never read before the databases that it was accepted for have writers.
        head, config = self._reader.head(), self.config.read()
        self._follow(config)
        work = None if self._flushed else self._reader.next_item(head, self._writers, config.buffer)
        self._is_behind = work is not None and work.upto < head
        if self._drain_until and (time.monotonic() > self._drain_until or (work is None and self._has_read(head))):
            if self._flushed:
                self._finish()
                raise StopIteration
            work = work or Work([], {})
            work.flush = self._flushed = True
        elif work is None and self._window.is_due(config.buffer):
            work = Work([], {})
        return work

    def window(self, work: Work) -> list[list[Work]]:
        self._in_flight = False
        self._reader.note_growth(work)
        items = self._window.add(work, self.config.read().buffer)
        return [items] if items else []

    def write(self, items: list[Work]) -> None:
        for name, writer in self._writers.items():
            mine = [item for item in items if name in item.stores]
            writer.hand_over([Share(w.stores[name], w.upto, w.outputs[name], w.origin, w.volume) for w in mine])

    def status(self) -> IngestStatus:
        now = time.monotonic()
        stores = {
            name: msgspec.structs.replace(writer.status, busy_seconds=now - (writer.busy_since or now))
            for name, writer in self._writers.items()
        }
        return IngestStatus(
            pid=os.getpid(),
            written=now,
            stalled_seconds=now - self._last_round,
            config_revision=self._revision,
            master_error=self.schema.master_error,
            sources=self._feed.status(),
            filters=self.extractor.counts,
            stores=stores,
        )

    def outages(self) -> dict[str, str]:
        stores = {name: writer.status for name, writer in self._writers.items()}
        return {name: store.error for name, store in stores.items() if store.error and not store.up}

    def _follow(self, config: Config) -> None:
        if config.revision == self._revision:
            return
        writers = dict(self._writers)
        for spec in (DatabaseSpec(LOCAL_STORE), *config.databases.values()):
            old = writers.get(spec.name)
            if old and old.spec != spec:
                old.stop()
                old.join(_DRAIN_SECONDS if old.status.up else 0)
            if old is None or old.spec != spec:
                writers[spec.name] = Writer(spec, self._around, old.status.position if old else 0)
            writers[spec.name].wake()
        self._writers = writers
        if not self._feed_stopped:
            self._feed.reconcile(config)
        self._revision = config.revision
        self._keeper.report()

    def _has_read(self, head: int) -> bool:
        """A database that is down is not waited for: its rows stay in the journal."""
        return all(writer.has_been_read_to(head) for writer in self._writers.values())

    def _finish(self) -> None:
        for writer in self._writers.values():
            writer.stop()
        for writer in self._writers.values():
            writer.join(_LAST_WRITE_SECONDS if writer.status.up else 0)
        self._keeper.stop()
        os.close(self._lock)
        self.on_end()
