"""SQLite: STRICT tables in one file, with times as integer microseconds. A partitioned table is a view."""

import fcntl
import os
import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import polars as pl

from storage.databases.connection import (
    OWN_MARK,
    Connection,
    Conversion,
    NewRelation,
    RefusedError,
    Run,
    Shape,
    in_groups,
    literal,
)
from storage.databases.periods import END_OF_DATED, FIRST_DATED, UNDATED
from storage.databases.sqlite_inserts import insert_runs
from storage.databases.sqlite_schema import GUARD_PREFIX, SqliteSchema, table_sql
from storage.errors import HeadraceError
from storage.names import quote
from storage.types import ROW_TIME, ColumnType

_DECLARED = {
    ColumnType.NUMBER: "real",
    ColumnType.BIGINT: "integer",
    ColumnType.TEXT: "text",
    ColumnType.BOOL: "integer",
    ColumnType.TIME: "integer",
}
_SAME = {type: ("integer", "int") if name == "integer" else (name,) for type, name in _DECLARED.items()}
_SAMPLES = {"real": "0.0", "integer": "0", "text": "''", "blob": "x'00'"}
BUSY_MILLISECONDS = 5000
_PRAGMAS = (
    "page_size = 8192",
    "journal_mode = wal",
    "synchronous = full",
    "cache_size = -32000",
    "temp.cache_size = -8000",
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 67108864",
)
# The driver gives one status for nearly every failure, so only SQLite's words tell an outage from a refusal.
_OUTAGE = re.compile(
    "database is locked|table is locked|schema is locked|database or disk is full|disk I/O error|out of memory"
    "|is malformed|malformed database|unable to open|readonly database|not a database|locking protocol"
)
_VIEW_TERMS = 400  # SQLite takes 500.


class SqliteConnection(Connection):
    declared = _DECLARED
    writable = readable = _SAME
    bytes_type = "blob"
    most_columns = 2000
    row_lock = ""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self._schema = SqliteSchema(self)
        self._turn = path.with_suffix(".turn")
        self._data_version = -1
        self._seen: set[str] = set()
        # Two processes that turn a new file to WAL at once would fail without waiting.
        with nullcontext() if path.exists() and path.stat().st_size else self._my_turn():
            try:
                super().__init__(name, adbc_driver_sqlite.connect(path.as_uri()))
            except adbc.Error as error:
                raise self._unavailable(_reason(error)) from None
            try:
                for pragma in (f"busy_timeout = {BUSY_MILLISECONDS}", *_PRAGMAS):
                    self.execute(f"pragma {pragma}")
            except HeadraceError:
                self.close()
                raise

    @contextmanager
    def transaction(self, one_snapshot: bool = False) -> Iterator[None]:
        with self._my_turn(), super().transaction():
            yield

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        """SQLite's own waiting sleeps and retries, so a busy writer would starve a command such as `drop partition`."""
        try:
            turn = os.open(self._turn, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unavailable(str(error.strerror)) from None
        try:
            fcntl.flock(turn, fcntl.LOCK_EX)
            yield
        finally:
            os.close(turn)

    def copy_to(self, target: Path) -> None:
        target.touch(mode=0o600)
        self.execute(f"vacuum into {literal(str(target.resolve()))}")

    def time(self, micros: int) -> str:
        return str(micros)

    def micros(self, column: str) -> str:
        return f"[{column}]"

    def read_as(self, column: str | None, declared: str | None, type: ColumnType) -> str:
        # In double quotes, a column that has just been dropped would read as its own name.
        return "null" if column is None else f"[{column}]"

    def has_table(self, name: str) -> bool:
        return bool(self.numbers(f"select 1 from sqlite_schema where name = {literal(name)} limit 1"))

    def create_own_tables(self, tables: Mapping[str, str], indexes: Sequence[str]) -> None:
        for name, columns in tables.items():
            self.execute(f"create table if not exists {name} ({columns.replace('bigint', 'integer')}) strict")
        for index in indexes:
            self.execute(index)

    def describe(self, names: Collection[str], trust_cache: bool = False) -> Mapping[str, Shape]:
        return self._schema.describe(names)

    def confirm(self, shapes: Mapping[str, Shape]) -> None:
        """Nobody else can change a table during our transaction."""

    def forget_shapes(self) -> None:
        self._schema.forget()
        self._seen.clear()

    def unseen_inserts(self, tables: Collection[str]) -> Collection[str]:
        if (version := self._fetch("pragma data_version").item()) != self._data_version:
            self._data_version = version
            self._seen.clear()
        unseen = set(tables) - self._seen
        self._seen |= unseen
        return unseen

    def create(self, relations: Sequence[NewRelation]) -> None:
        statements = {}
        for table, columns, scheme, partition in relations:
            if partition or not scheme:
                name = partition.name if partition else table
                statements[name] = [table_sql(name, columns), _index_sql(name, ROW_TIME)]
        self._schema.change(statements)

    def drop(self, relations: Sequence[str]) -> None:
        self._schema.change({relation: [f"drop table {quote(relation)}"] for relation in relations})

    def add_columns(self, columns: Mapping[str, Mapping[str, ColumnType]]) -> None:
        self._schema.add_columns(
            {relation: {name: _DECLARED[type] for name, type in added.items()} for relation, added in columns.items()}
        )

    def column_holders(self, table: str, partitions: Sequence[str]) -> Sequence[str]:
        return partitions

    def publish(self, partitions: Mapping[str, Sequence[str]]) -> None:
        statements = {}
        for table, names in partitions.items():
            groups = [
                " union all ".join(f"select * from {quote(name)}" for name in group)
                for group in in_groups(names, _VIEW_TERMS)
            ]
            union = groups[0] if len(groups) == 1 else " union all ".join(f"select * from ({one})" for one in groups)
            statements[table] = [f"drop view if exists {quote(table)}"]
            if names:
                statements[table].append(f"create view {quote(table)} as /* {OWN_MARK} */ {union}")
        self._schema.change(statements)

    def repartition(self, conversions: Sequence[Conversion]) -> None:
        self.create([relation for conversion in conversions for relation in conversion.new_relations()])
        sources = {source: parent for parent, old, _ in conversions for source in old}
        self._schema.change(
            {
                source: [_index_sql(source, parent.scheme.column)]
                for source, parent in sources.items()
                if parent.scheme and parent.scheme.column != ROW_TIME
            }
        )
        for conversion in conversions:
            for source in conversion.old:
                self._distribute(source, conversion)
        self.drop(list(sources))
        self.publish({parent.table: [part.name for part in partitions] for parent, _, partitions in conversions})

    def _distribute(self, source: str, conversion: Conversion) -> None:
        parent, _, partitions = conversion
        assert parent.scheme
        column, columns = f"[{parent.scheme.column}]", ", ".join(map(quote, parent.columns))
        extremes = ", ".join(f"(select {pick}({column}) from {quote(source)})" for pick in ("min", "max"))
        ((low, high),) = self.numbers(f"select {extremes}", 2)
        for name, _, start, end in partitions:
            if start == UNDATED:
                rows = f"{column} is null or {column} < {FIRST_DATED} or {column} >= {END_OF_DATED}"
            elif low is not None and start <= high and low < end:
                rows = f"{column} >= {start} and {column} < {end}"
            else:
                continue
            self.execute(f"insert into {quote(name)} ({columns}) select {columns} from {quote(source)} where {rows}")

    def append(self, frame: pl.DataFrame, types: Sequence[ColumnType], runs: Sequence[Run], member: str) -> None:
        insert_runs(self, frame, runs, member, plain=not self._schema.has_users_triggers())

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        self.execute(f"insert into {table} ({', '.join(frame.columns)}) values ({', '.join('?' * frame.width)})", frame)

    def guard(self, relation: str) -> None:
        """REPLACE deletes a row with no delete trigger, but then inserts one with the same id."""
        token = secrets.token_hex(6)
        statements = [f"drop trigger {quote(name)}" for name in self._schema.guards(relation)]
        for event, versions in (("insert", ["new"]), ("update", ["old", "new"]), ("delete", ["old"])):
            later = [f"relation = {literal(relation)} and last_row_id >= {row}.row_id" for row in versions]
            when = " or ".join(f"exists (select 1 from _headrace_segments where {test})" for test in later)
            deletes = " ".join(
                f"delete from _headrace_segments where {test} and first_row_id <= {row}.row_id;"
                for test, row in zip(later, versions, strict=True)
            )
            statements.append(
                f"create trigger {GUARD_PREFIX}{token}_{event} after {event} on {quote(relation)} "
                f"when {when} begin {deletes} end"
            )
        self._schema.change({relation: statements})

    def hold(self, relation: str) -> None:
        """A transaction holds the whole file."""

    def _begin(self, one_snapshot: bool) -> None:
        self.execute("begin immediate")

    def _select(self, sql: str, types: Sequence[ColumnType | None]) -> pl.DataFrame:
        """The driver takes its types from the first rows, so a row of samples goes first."""
        samples = ", ".join(
            f"{_SAMPLES[_DECLARED[type] if type else 'blob']} as c{index}" for index, type in enumerate(types)
        )
        return self._fetch(f"select {samples} union all select * from ({sql})").slice(1)

    def _explain(self, error: Exception) -> HeadraceError:
        reason = _reason(error)
        if not isinstance(error, adbc.IntegrityError) and _OUTAGE.search(reason):
            return self._unavailable(reason)
        return RefusedError(reason)


def _reason(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    return re.sub(
        r"^(?:[A-Z_]+: |got external error: |\[SQLite\] |[Ff]ailed to \w+(?: query| statement)?: )+", "", line
    )


def _index_sql(relation: str, column: str) -> str:
    # An index keeps its name when a user renames its table, so the table's name alone could clash.
    return f"create index {quote(f'_headrace_{relation}_{secrets.token_hex(4)}')} on {quote(relation)} ([{column}])"
