"""Commits rows, rejects and the journal position together, exactly once."""

from collections.abc import Callable
from functools import partial

from storage.databases.appender import Appender, RolledBackError, TooWideError
from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import AlteredError, RefusedError
from storage.databases.overflow import Overflow
from storage.databases.reject_store import RejectStore
from storage.databases.tables import Tables
from storage.databases.window import Window
from storage.errors import UnavailableError
from storage.rejects import Reject
from storage.rows import Write

RejectRow = Callable[[int, str], Reject]
Written = Callable[[Window, dict[int, TableRecord]], None]


class Writer:
    def __init__(self, catalog: Catalog, tables: Tables, rejects: RejectStore, written: Written) -> None:
        self._catalog, self._connection = catalog, catalog.connection
        self._tables, self._rejects, self._written = tables, rejects, written
        self._overflow = Overflow(catalog)
        self._position: int | None = None

    def position(self) -> int:
        """The lock waits out a commit whose answer we never heard."""
        with self._connection.transaction():
            position = self._catalog.lock()
        self._move_overflow(None)
        self._position = position
        return position

    def write(self, write: Write) -> int:
        expected = self.position() if self._position is None else self._position
        window = Window(write.frames)

        def advance() -> None:
            if self._catalog.lock() != expected or write.position < expected:
                raise UnavailableError(f"database {self._connection.name}: another session has moved its position")
            self._catalog.set_position(write.position)
            self._rejects.remove(write.replayed)
            self._rejects.add(write.rejects)

        try:
            appender = Appender(self._catalog, self._tables, window, write.tables)
            refused = self._commit(advance, appender, write.member, write.reject_row, any_width=False)
        except TooWideError as width:
            with self._connection.transaction():
                advance()
                self._overflow.put(window, write.tables, write.member, width)
            refused = self._move_overflow(write.reject_row)
        self._position = write.position
        return refused

    def _move_overflow(self, reject_row: RejectRow | None) -> int:
        refused = 0
        while waiting := self._overflow.first():
            id, piece = waiting
            window = piece.window()
            appender = Appender(self._catalog, self._tables, window, piece.tables)
            reject = reject_row or partial(piece.reject_row, self._connection.name, window)
            refused += self._commit(partial(self._take, id), appender, piece.member, reject, any_width=True)
        return refused

    def _take(self, piece: int) -> None:
        self._catalog.lock()
        if not self._overflow.remove(piece):
            raise UnavailableError(f"database {self._connection.name}: another session is writing the same rows")

    def _commit(
        self, begin: Callable[[], None], appender: Appender, member: str, reject_row: RejectRow, any_width: bool
    ) -> int:
        careful = False
        while True:
            try:
                with self._connection.transaction():
                    begin()
                    appender.run(member, careful, any_width)
                    self._rejects.add([reject_row(order, reason) for order, reason in sorted(appender.refused)])
            except RolledBackError:
                continue
            except AlteredError:
                if careful:
                    raise
                careful = True
            except RefusedError as refusal:
                if careful:
                    # No row is to blame, so the journal keeps them all until the cause is put right.
                    raise UnavailableError(f"database {self._connection.name}: {refusal}") from None
                careful = True
            else:
                self._written(appender.window, {number: target.record for number, target in appender.targets.items()})
                return len(appender.refused)
