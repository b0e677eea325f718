"""The node's own SQLite files: configuration, journal and ledger.

These use `sqlite3` and the users' databases use ADBC. One process must never open one file with both: closing it in
one library drops the other's locks.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from storage.errors import HeadraceError, UnavailableError

FORMAT_VERSION = 1


def check_format(store: object, version: int) -> None:
    if version > FORMAT_VERSION:
        raise HeadraceError(
            f"{store} has format version {version}, and this Headrace reads up to {FORMAT_VERSION}: upgrade Headrace"
        )


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class SqliteFile:
    """A connection that threads can share. A commit is synced to disk before it returns."""

    def __init__(self, path: Path, schema: Sequence[str], pragmas: Sequence[str] = ()) -> None:
        self.path = path
        self._lock = threading.RLock()
        # SQLite's own waiting sleeps and retries, which lets one busy process starve another.
        self._turn = open(path.with_suffix(".turn"), "ab", opener=_owner_only)  # noqa: SIM115
        with self._failing_clearly(), self._my_turn():
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
            self._connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
            ((version,),) = self._connection.execute("pragma user_version")
            check_format(path, version)
            for pragma in (*pragmas, "journal_mode = wal", "synchronous = full"):
                self._connection.execute(f"pragma {pragma}").fetchall()
            if version == 0:
                self._connection.executescript(
                    ";".join(["begin", *schema, f"pragma user_version = {FORMAT_VERSION}", "commit"])
                )

    def read(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._failing_clearly():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failing_clearly(), self._my_turn():
            self._connection.execute("begin immediate")
            try:
                yield self._connection
                self._connection.execute("commit")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("rollback")

    def copy_to(self, target: Path) -> None:
        """Write a consistent copy while others go on writing."""
        target.touch(mode=0o600)
        self.read("vacuum into ?", str(target))

    def close(self) -> None:
        self._connection.close()
        self._turn.close()

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"{self.path.name}: {error}") from error
