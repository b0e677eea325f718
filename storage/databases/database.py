"""A logical database, the same on both back ends.

Use one from one thread. Any outage, lock or full disk raises UnavailableError: close it then, and open it again.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Self

import polars as pl

from storage.config.databases import LOCAL_STORE, DatabaseSpec, PartitionRule, RetentionRule, rules_by_table
from storage.databases import reader
from storage.databases.catalog import Catalog, TableStats
from storage.databases.connection import Connection, RefusedError
from storage.databases.edges import Edge
from storage.databases.maintenance import Maintenance
from storage.databases.partitions import Partitions
from storage.databases.periods import Partition
from storage.databases.postgres import PostgresConnection
from storage.databases.reject_store import RejectStore
from storage.databases.relations import Bounds, Selection
from storage.databases.scan import Scan
from storage.databases.segments import Segments
from storage.databases.sqlite import SqliteConnection
from storage.databases.tables import Tables
from storage.databases.writer import Writer
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.names import database_name
from storage.rejects import Reject
from storage.rows import TABLE, Write
from storage.types import SYSTEM_COLUMNS, ColumnType

Columns = Mapping[str, ColumnType | None]  # One with no type yet reads as text, all NULL.
_NONE: Mapping[str, Any] = MappingProxyType({})


def open_database(folder: DataFolder, spec: DatabaseSpec, folder_id: str) -> "Database":
    """Creates it if it is missing."""
    connection: Connection
    if spec.name == LOCAL_STORE:
        connection = SqliteConnection(spec.name, folder.local_store)
    elif spec.name != database_name(spec.name):
        raise HeadraceError(f"{spec.name!r} cannot name a database: use letters, digits and _")
    elif spec.url:
        connection = PostgresConnection(spec.name, spec.url)
    else:
        connection = SqliteConnection(spec.name, folder.databases / f"{spec.name}.db")
    try:
        return Database(connection, folder_id, folder.segments / spec.name)
    except HeadraceError as error:
        connection.close()
        if isinstance(error, RefusedError):
            raise UnavailableError(f"database {spec.name}: {error}") from None
        raise


class Database:
    def __init__(self, connection: Connection, folder_id: str, segment_folder: Path) -> None:
        self.name = connection.name
        self.most_columns = connection.most_columns - 2  # That a scan can read. It adds TABLE and `row_id`.
        self._connection = connection
        self._catalog = catalog = Catalog(connection, folder_id)
        catalog.set_up()
        tables = Tables(catalog)
        self._rejects = RejectStore(catalog)
        self._segments = Segments(catalog, segment_folder)
        self._partitions = Partitions(catalog, tables)
        self._maintenance = Maintenance(catalog, tables, self._partitions, self._segments)
        self._writer = Writer(catalog, tables, self._rejects, self._maintenance.note)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # For the writer

    def position(self) -> int:
        """The last journal batch stored. Ask after each opening: a write that raised may have been committed."""
        return self._writer.position()

    def write(self, write: Write) -> int:
        """Store all of it or none. Gives the number of rows that became rejects."""
        started = time.monotonic()
        refused = self._writer.write(write)
        self._maintenance.count_busy(time.monotonic() - started)
        return refused

    def apply_rules(self, partitions: Iterable[PartitionRule], retention: Iterable[RetentionRule]) -> list[str]:
        """Convert tables and delete expired rows. Gives the reason for each table that could not be converted."""
        return self._maintenance.apply_rules(
            rules_by_table(partitions, self.name), rules_by_table(retention, self.name)
        )

    def maintain(self, should_stop: Callable[[], bool]) -> bool:
        """Do a short slice of retention and segment work. True if more is waiting."""
        return self._maintenance.run(should_stop)

    # Rejects

    def rejects(
        self,
        topic_filter: str | None = None,
        since: int | None = None,
        until: int | None = None,
        after_id: int = 0,
        limit: int = 100,
        parked: bool = False,
    ) -> list[Reject]:
        """Oldest first. Both times are inclusive."""
        return self._rejects.find(topic_filter, since, until, after_id, limit, parked)

    def count_rejects(self, parked: bool = False) -> int:
        return self._rejects.count(parked)

    def drop_rejects(
        self,
        topic_filter: str | None = None,
        since: int | None = None,
        until: int | None = None,
        after_id: int = 0,
        parked: bool = False,
    ) -> int:
        return self._rejects.drop(topic_filter, since, until, after_id, parked)

    # Administration, which may run beside the writer

    def table_stats(self) -> dict[str, TableStats]:
        return self._catalog.stats()

    def count_rows(self, table: str) -> int:
        """A partition's name will do too."""
        return reader.count_rows(self._catalog, table)

    def count_each(self, tables: Sequence[str]) -> dict[Partition, int]:
        """The rows of many tables, in few statements. An unpartitioned table is its own undated partition."""
        return reader.count_each(self._catalog, tables)

    def partitions(self, table: str) -> list[Partition]:
        """Oldest first."""
        return self._partitions.of([table])[table]

    def drop_partitions(self, table: str, name: str | None = None, keep: int | None = None) -> list[str]:
        """Of one table or `*`: the one named, or all but each table's newest `keep`, or else each table's oldest."""
        return self._partitions.drop(table, name, keep)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of a SQLite database."""
        self._connection.copy_to(path)

    # For queries

    def scan(self, table: str, columns: Columns, bounds: Bounds = _NONE, equals: Mapping[str, str] = _NONE) -> Scan:
        """Bounds are inclusive microseconds, and only a hint. Missing tables and columns read as empty and NULL."""
        return Scan(self._catalog, self._segments, [table], self._select(columns, bounds, equals), _output(columns))

    def scan_many(
        self,
        tables: Sequence[str],
        columns: Columns,
        bounds: Bounds = _NONE,
        equals: Mapping[str, str] = _NONE,
        in_order: bool = True,
    ) -> Scan:
        """As `scan`, in few statements. The column TABLE holds each row's index into `tables`."""
        output = [*(_output(columns) if columns else ()), pl.col(TABLE)]
        return Scan(self._catalog, self._segments, tables, self._select(columns, bounds, equals), output, in_order)

    def edge(
        self,
        tables: Sequence[str],
        columns: Columns,
        order_by: Literal["timestamp", "row_id"],
        descending: bool,
        limit: int,
        bounds: Bounds = _NONE,
        equals: Mapping[str, str] = _NONE,
    ) -> pl.DataFrame:
        """The first rows in that order, found by index. Here the bounds are exact. Several tables' come with TABLE."""
        key: Columns = {order_by: SYSTEM_COLUMNS.get(order_by, ColumnType.TIME)}
        selection = self._select({**columns, **key}, bounds, equals)
        rows = Edge(self._catalog, tables, selection, order_by, descending).first(min(max(limit, 0), 2**40))
        untyped = [pl.lit(None, pl.String).alias(name) for name, type in columns.items() if type is None]
        return (rows.with_columns(untyped) if untyped else rows)[
            [*(columns or ["row_id"]), *[TABLE] * (len(tables) > 1)]
        ]

    def _select(self, columns: Columns, bounds: Bounds, equals: Mapping[str, str]) -> Selection:
        return Selection(self._connection, {name: type for name, type in columns.items() if type}, bounds, equals)


def _output(columns: Columns) -> list[pl.Expr]:
    nulls = pl.repeat(None, pl.len(), dtype=pl.String)
    return [pl.col(name) if type else nulls.alias(name) for name, type in columns.items()] or [pl.col("row_id")]
