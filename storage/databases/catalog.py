"""Our own tables in a database: positions, and which tables and partitions are ours."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
import polars as pl

from storage.databases.connection import Connection, literal, literals
from storage.databases.periods import UNDATED, Partition, Scheme
from storage.sqlite_file import FORMAT_VERSION, check_format
from storage.types import ColumnType

TEXT, BIGINT = ColumnType.TEXT, ColumnType.BIGINT

_TABLES = {
    "_headrace_tables": """name text primary key, owner text not null, columns text not null, scheme text not null,
        last_row_id bigint not null, rows_written bigint not null, last_write bigint,
        writes bigint not null default 0""",
    "_headrace_partitions": """name text not null unique, table_name text not null, start_time bigint not null,
        end_time bigint not null, primary key (table_name, start_time)""",
    "_headrace_segments": """relation text not null, table_name text not null, first_row_id bigint not null,
        last_row_id bigint not null, body text not null, primary key (relation, last_row_id)""",
    "_headrace_changes": "relation text not null, low bigint not null, high bigint not null",
    "_headrace_rejects": """owner text not null, id bigint not null, parked bigint not null, parked_under bigint,
        time bigint not null, source text not null, topic text not null, reason text not null, policy text not null,
        payload {bytes} not null, primary key (owner, id)""",
    "_headrace_overflow": "owner text not null, id bigint not null, body {bytes} not null, primary key (owner, id)",
    "_headrace_stores": """owner text primary key, format_version bigint not null, position bigint not null,
        last_reject_id bigint not null""",
}
_INDEXES = ("create index if not exists _headrace_rejects_by_kind on _headrace_rejects (owner, parked, id)",)


class TableStats(NamedTuple):
    rows_written: int
    last_write: int | None
    writes: int


@dataclass(slots=True)
class TableRecord:
    name: str
    ours: bool
    columns: Mapping[str, ColumnType]
    scheme: Scheme | None
    last_row_id: int


class Catalog:
    """Several data folders can share a PostgreSQL database. Each sees only what it owns."""

    def __init__(self, connection: Connection, folder_id: str) -> None:
        self.connection = connection
        self.owner = f"{folder_id}/{connection.name}"
        self.owned = f"owner = {literal(self.owner)}"

    def set_up(self) -> None:
        connection = self.connection
        exists = connection.has_table("_headrace_stores")
        if exists:
            versions = f"select format_version, cast({self.owned} as integer) from _headrace_stores"
            stores = connection.numbers(versions, 2)
            for version, _ in stores:
                check_format(f"database {connection.name}", version)
            if any(is_ours for _, is_ours in stores):
                return
        with connection.transaction():
            if not exists:
                tables = {name: sql.format(bytes=connection.bytes_type) for name, sql in _TABLES.items()}
                connection.create_own_tables(tables, _INDEXES)
            values = f"{literal(self.owner)}, {FORMAT_VERSION}, 0, 0"
            connection.execute(f"insert into _headrace_stores values ({values}) on conflict do nothing")

    def lock(self) -> int:
        """In a transaction: wait for any other session of this store to end its own, and give the position."""
        sql = f"select position from _headrace_stores where {self.owned}{self.connection.row_lock}"
        ((position,),) = self.connection.numbers(sql)
        return position

    def set_position(self, position: int) -> None:
        self.connection.execute(f"update _headrace_stores set position = {position} where {self.owned}")

    def records(self, names: Collection[str], lock: bool = False) -> dict[str, TableRecord]:
        """Other folders' tables too."""
        return self._records(f"name in {literals(names)}{self.connection.row_lock if lock else ''}")

    def own_records(self, with_rows: int = 0) -> dict[str, TableRecord]:
        return self._records(f"{self.owned} and last_row_id >= {with_rows}")

    def save(self, records: Sequence[TableRecord]) -> None:
        """Claim new tables, and record the columns and schemes of known ones."""
        values = ", ".join(
            f"({literal(record.name)}, {literal(self.owner)}, {_json(record.columns)}, {_json(record.scheme)}, 0, 0)"
            for record in records
        )
        if values:
            self.connection.execute(
                f"insert into _headrace_tables (name, owner, columns, scheme, last_row_id, rows_written) "
                f"values {values} on conflict (name) do update "
                "set owner = excluded.owner, columns = excluded.columns, scheme = excluded.scheme"
            )

    def count_written(self, written: Sequence[tuple[str, int, int]], time: int | None) -> None:
        """Each is a table's name, its last row id and how many rows it has just got."""
        if values := ", ".join([f"({literal(name)}, {last}, {rows})" for name, last, rows in written]):
            self.connection.execute(
                f"with written (table_name, last, added) as (values {values}) update _headrace_tables "
                f"set last_row_id = last, rows_written = rows_written + added, last_write = {time or 'last_write'}, "
                "writes = writes + cast(added > 0 as integer) from written where name = table_name"
            )

    def stats(self) -> dict[str, TableStats]:
        sql = f"select name, rows_written, last_write, writes from _headrace_tables where {self.owned}"
        rows = self.connection.select(sql, {"name": TEXT, "rows": BIGINT, "last": BIGINT, "writes": BIGINT})
        return {name: TableStats(*stats) for name, *stats in rows.sort("name").iter_rows()}

    def partitions(self, tables: Collection[str], starts: Collection[int] | None = None) -> dict[str, list[Partition]]:
        """By table and oldest first. The undated one leads, and is always given."""
        found: dict[str, list[Partition]] = {table: [] for table in tables}
        if tables:
            where = f"table_name in {literals(tables)}"
            if starts is not None:
                where += f" and start_time in ({', '.join(map(str, {UNDATED, *starts}))})"
            for partition in self._partitions(where):
                found[partition.table].append(partition)
        return found

    def partition_named(self, name: str) -> Partition | None:
        ours = f"table_name in (select name from _headrace_tables where {self.owned})"
        return next(iter(self._partitions(f"name = {literal(name)} and {ours}")), None)

    def add_partitions(self, partitions: Sequence[Partition]) -> None:
        if partitions:
            names = ["name", "table_name", "start_time", "end_time"]
            self.connection.insert("_headrace_partitions", pl.DataFrame(partitions, schema=names, orient="row"))

    def forget_relations(self, names: Collection[str]) -> None:
        if names:
            self.connection.execute(f"delete from _headrace_partitions where name in {literals(names)}")
            for table in ("_headrace_segments", "_headrace_changes"):
                self.connection.execute(f"delete from {table} where relation in {literals(names)}")

    def forget_segments(self, tables: Collection[str]) -> None:
        if tables:
            self.connection.execute(f"delete from _headrace_segments where table_name in {literals(tables)}")

    def _partitions(self, where: str) -> list[Partition]:
        sql = f"select name, table_name, start_time, end_time from _headrace_partitions where {where}"
        rows = self.connection.select(sql, {"name": TEXT, "table": TEXT, "start": BIGINT, "end": BIGINT}).rows()
        return sorted(map(Partition._make, rows), key=lambda partition: partition.start)

    def _records(self, where: str) -> dict[str, TableRecord]:
        sql = f"select name, cast({self.owned} as integer), columns, scheme, last_row_id from _headrace_tables"
        types = {"name": TEXT, "ours": BIGINT, "columns": TEXT, "scheme": TEXT, "last": BIGINT}
        return {
            name: TableRecord(name, bool(ours), _columns(columns), _scheme(scheme), last)
            for name, ours, columns, scheme, last in self.connection.select(f"{sql} where {where}", types).rows()
        }


def _json(value: object) -> str:
    return literal(msgspec.json.encode(value).decode())


@lru_cache(maxsize=4096)
def _columns(text: str) -> Mapping[str, ColumnType]:
    return msgspec.json.decode(text, type=dict[str, ColumnType])


@lru_cache(maxsize=256)
def _scheme(text: str) -> Scheme | None:
    scheme: Scheme | None = msgspec.json.decode(text, type=Scheme | None)
    return scheme
