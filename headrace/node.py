"""One node, as the HTTP service, commands and the console see it."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from connectors.journal import Batch, Journal
from headrace.health import Health, HealthWatch
from headrace.membership import Membership
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.ledger.ledger import Ledger
from storage.status import IngestStatus, read_status

if TYPE_CHECKING:
    from query.pool import QueryPool
    from storage.databases.database import Database

# An ingest process that is starting, or being restarted, gets this long to appear before a flush gives up on it.
_INGEST_START_SECONDS = 10
# A writer retries a database that is down, so its last error gets this long to clear.
_RECONNECT_SECONDS = 5


class Node:
    """Threads can share it. Making one starts nothing."""

    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        self.config = ConfigStore(folder)
        self.ledger = Ledger(folder, self.config)
        self.journal = Journal(folder)
        self.membership = Membership(self.ledger, self.config)
        self.watch = HealthWatch()
        self._watched_journal = Journal(folder)  # Health must answer while an append is stuck.
        self._queries: QueryPool | None = None
        self._lock = threading.Lock()

    @property
    def queries(self) -> "QueryPool":
        from query.pool import QueryPool

        with self._lock:
            if self._queries is None:
                self._queries = QueryPool(self.folder)
            return self._queries

    def status(self) -> IngestStatus:
        return read_status(self.folder)

    def health(self) -> Health:
        journal = self._watched_journal
        return self.watch.judge(
            self.config.read(),
            self.status(),
            journal.head(),
            journal.size(),
            self.membership.error,
            shutil.disk_usage(self.folder.path).free,
        )

    def flush(self, timeout: float = 120) -> None:
        """Return once all that was acknowledged is queryable, and today's partition and retention rules apply."""
        config = self.config.read()
        if not config.identity.ingests:
            return
        position = self.journal.append([Batch()])
        started = last_alive = last_up = time.monotonic()
        while True:
            status, now = self.status(), time.monotonic()
            behind = {
                name: store
                for name in (*self.config.read().databases, LOCAL_STORE)
                if not (store := status.stores.get(name))
                or store.position < position
                or store.config_revision < config.revision
            }
            if not behind:
                return
            errors = [f"database {name} is down: {s.error}" for name, s in behind.items() if s and not s.up and s.error]
            last_alive = now if status.alive else last_alive
            last_up = last_up if status.alive and len(errors) == len(behind) else now
            if now - last_alive > min(timeout, _INGEST_START_SECONDS):
                raise UnavailableError("the ingest process is not running; messages wait in the journal")
            if now - last_up > _RECONNECT_SECONDS or now - started > timeout:
                reason = "; ".join(errors) or f"{', '.join(behind)} did not catch up in {timeout:g} s"
                raise UnavailableError(f"{reason}; messages wait in the journal")
            time.sleep(min(0.05, 0.002 + (now - started) / 50))

    @contextmanager
    def database(self, name: str) -> Iterator["Database"]:
        """A connection of the caller's own. `name` can be LOCAL_STORE."""
        from storage.databases.database import open_database

        config = self.config.read()
        spec = DatabaseSpec(name) if name == LOCAL_STORE else config.databases.get(name)
        if spec is None:
            raise HeadraceError(f"database {name!r} is not connected; this node has: {', '.join(config.databases)}")
        with closing(open_database(self.folder, spec, config.identity.folder_id)) as database:
            yield database

    def close(self) -> None:
        self.membership.stop()
        if self._queries is not None:
            self._queries.close()
        self.journal.file.close()
        self._watched_journal.file.close()
