"""Step 6: one thread for each database, so that one that is slow or down holds up no other."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from connectors.journal import Batch, Journal
from flows.mapping.origins import Origin, row_rejecter
from flows.mapping.schema import Schema
from flows.mapping.work import Output
from storage.config.databases import DatabaseSpec
from storage.config.store import ConfigStore
from storage.databases.database import Database, open_database
from storage.errors import HeadraceError
from storage.folder import DataFolder
from storage.process import lower_thread_priority
from storage.rows import Write
from storage.status import StoreStatus

_RETRY_SECONDS = 1.0
_MAINTAIN_SECONDS = 1.0
_UNPARK_AT_ONCE = 5000

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Share:
    """One database's part of one item."""

    connection: int
    upto: int
    output: Output
    origin: Origin | None
    size: int


@dataclass(frozen=True, slots=True)
class Surroundings:
    folder: DataFolder
    config: ConfigStore
    journal: Journal
    schema: Schema
    report: Callable[[], None]  # Called when a writer's status has changed.


class Writer(threading.Thread):
    """After any failure it drops what it was given, reconnects, and has the journal read again from its position."""

    _connections = itertools.count(1)

    def __init__(self, spec: DatabaseSpec, around: Surroundings, position: int = 0) -> None:
        super().__init__(name=f"write-{spec.name}", daemon=True)
        self.spec = spec
        self.status = StoreStatus(position=position)
        self.busy_since: float | None = None
        self.tables_written = 0  # In its latest commit.
        self._around = around
        self._changed = threading.Condition()
        self._connection = 0  # Its number, or 0 while there is none.
        self._cursor = 0  # The last batch that has been read for it.
        self._shares: list[Share] = []
        self._stopping = False
        self._unpark_after = self._head_at_start = around.journal.head()
        self.start()

    def place(self) -> tuple[int, int] | None:
        """The number of its connection and its cursor. None while it is down."""
        with self._changed:
            return (self._connection, self._cursor) if self._connection else None

    def has_been_read_to(self, head: int) -> bool:
        """Also true while it is down, since nothing more can be done for it."""
        return self._cursor >= head if self._connection else bool(self.status.error)

    def advance(self, connection: int, cursor: int) -> None:
        with self._changed:
            if connection == self._connection:
                self._cursor = cursor

    def waiting(self) -> tuple[int, int]:
        """Rows, and their volume, that are handed over and not yet begun."""
        with self._changed:
            return sum(share.output.size for share in self._shares), sum(share.size for share in self._shares)

    def hand_over(self, shares: list[Share]) -> None:
        with self._changed:
            self._shares += (share for share in shares if share.connection == self._connection)
            self._changed.notify()

    def stop(self) -> None:
        """Ends the thread once it has written what it holds."""
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def run(self) -> None:
        # On a busy machine, intake and a local broker go first. The commits then grow, which makes each row cheaper.
        lower_thread_priority()
        around = self._around
        while not self._stopping:
            try:
                with closing(
                    open_database(around.folder, self.spec, around.config.read().identity.folder_id)
                ) as database:
                    self._serve(database)
            except Exception as error:
                text = str(error) if isinstance(error, HeadraceError) else f"database {self.spec.name}: {error!r}"
                if text != self.status.error:
                    log.error("%s", text, exc_info=not isinstance(error, HeadraceError))
                with self._changed:
                    self._connection, self._shares, self.busy_since = 0, [], None
                    self.status.up, self.status.error = False, text
                    around.report()
                    self._changed.wait_for(lambda: self._stopping, _RETRY_SECONDS)

    def _serve(self, database: Database) -> None:
        self._resume(database)
        maintained, more = time.monotonic(), False
        while True:
            with self._changed:
                self._changed.wait_for(self._is_wanted, 0 if more else _MAINTAIN_SECONDS)
                shares, self._shares = self._shares, []
                if self._stopping and not shares:
                    return
            self.busy_since = time.monotonic()
            self._apply_rules(database)
            if shares:
                self._write(database, shares)
            self._unpark(database)
            if (more and not self._shares) or time.monotonic() - maintained >= _MAINTAIN_SECONDS:
                more, maintained = database.maintain(self._is_wanted), time.monotonic()
            self.busy_since = None

    def _is_wanted(self) -> bool:
        changed = self._around.config.read().revision != self.status.config_revision
        return bool(self._shares) or self._stopping or changed

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _resume(self, database: Database) -> None:
        status, stored = self.status, database.position()
        if stored > max(self._head_at_start, self._cursor):
            raise HeadraceError(
                f"it holds batch {stored}, which this journal has not reached, so new rows would be passed over: "
                "restore data folders with `headrace restore`"
            )
        status.rejects, status.parked = database.count_rejects(), database.count_rejects(parked=True)
        with self._changed:
            # Batches that held nothing for it were not committed, so the position in memory can be the later one.
            self._cursor = status.position = max(stored, status.position)
            self._connection = next(self._connections)
            status.up, status.error = True, ""
        self._around.report()

    def _apply_rules(self, database: Database) -> None:
        config = self._around.config.read()
        if config.revision != self.status.config_revision:
            self.status.error = "; ".join(database.apply_rules(config.partitions, config.retention))
            self.status.config_revision = config.revision
            self._around.report()

    def _write(self, database: Database, shares: list[Share]) -> None:
        status = self.status
        origins = [share.origin for share in shares if share.origin]
        write = Write(shares[-1].upto, self._around.schema.member, row_rejecter(origins, self._around.journal))
        for share in shares:
            write.frames += share.output.frames
            write.tables |= share.output.tables
            write.rejects += share.output.rejects
            write.replayed += share.output.replayed
        if write.frames or write.rejects or write.replayed:
            self.tables_written = len(write.tables)
            refused = database.write(write)
            parked = sum(reject.parked_under is not None for reject in write.rejects)
            status.rows += sum(frame.height for frame in write.frames) - refused
            status.rejects += len(write.rejects) - parked + refused
            status.parked += parked
            if write.replayed:
                status.rejects, status.parked = database.count_rejects(), database.count_rejects(parked=True)
        status.position = write.position
        self._around.report()

    def _unpark(self, database: Database) -> None:
        """Send parked items through the journal again. The commit that stores their rows deletes them."""
        # Until the position has passed the last such batch, its items are still here and must not be sent twice.
        if not self.status.parked or self._around.schema.master_error or self.status.position < self._unpark_after:
            return
        batches = Batch.replaying(self.spec.name, database.rejects(limit=_UNPARK_AT_ONCE, parked=True))
        if batches:
            self._unpark_after = self._around.journal.append(batches)
        else:
            self.status.parked = 0
