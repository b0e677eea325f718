"""Reads a scan's tables from this node's databases, as frames with the scan's column ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from query.errors import SqlError
from query.execution.expressions import series
from query.planner.bounds import equalities, time_bounds
from query.plans import PATH, Fragment, Source, described_type
from query.terms import DTYPES, STORED
from storage.config.databases import DatabaseSpec
from storage.config.store import Config
from storage.databases.database import Database, open_database
from storage.databases.scan import Scan
from storage.errors import UnavailableError
from storage.folder import DataFolder
from storage.rows import TABLE
from storage.types import ColumnType


class Databases:
    """A worker's connections. They stay open between queries, because opening one parses its whole schema."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._open: dict[DatabaseSpec, Database] = {}

    def get(self, name: str, config: Config) -> Database:
        if (spec := config.databases.get(name)) is None:
            raise UnavailableError(f'the database "{name}" is not connected')
        if spec not in self._open:
            self._open[spec] = open_database(self._folder, spec, config.identity.folder_id)
        return self._open[spec]

    def close(self) -> bool:
        """True if any was open."""
        were_open = bool(self._open)
        while self._open:
            self._open.popitem()[1].close()
        return were_open


@dataclass
class Reader:
    """Tables of one database that store the fragment's columns under the same names."""

    fragment: Fragment
    sources: list[Source]
    database: Database
    config: Config
    numbered: bool = False  # Rows get their table's place among the sources instead of its path.

    def __post_init__(self) -> None:
        first, stored = self.sources[0], self.fragment.scan.stored
        self.names = {
            column: name for column, (as_shown, _) in stored.items() if (name := first.renamed.get(as_shown, as_shown))
        }
        self.columns: dict[str, ColumnType | None] = {name: stored[column][1] for column, name in self.names.items()}
        if (count := len(self.columns.keys() - {"row_id"})) > self.database.most_columns:
            raise SqlError(
                f"the query reads {count:,} columns, and the database gives at most {self.database.most_columns:,}: "
                "name the columns that you need, or a narrower path"
            )
        self.tables = [each.table for each in self.sources]
        where = self.fragment.where
        self.bounds = {self.names[column]: span for column, span in time_bounds(where).items() if column in self.names}
        self.equals = {self.names[column]: text for column, text in equalities(where).items() if column in self.names}
        self.path_column = first.renamed[PATH] if first.paths else None
        if self.path_column:
            self.columns[self.path_column] = ColumnType.TEXT
            if len(first.paths) == 1:
                self.equals[self.path_column] = next(iter(first.paths))

    def scan(self) -> Scan:
        if len(self.sources) == 1:
            return self.database.scan(self.sources[0].table, self.columns, self.bounds, self.equals)
        in_order = self.fragment.aggregates is None
        return self.database.scan_many(self.tables, self.columns, self.bounds, self.equals, in_order)

    def parts(self) -> Iterator[pl.LazyFrame]:
        return map(self.labelled, self.scan().parts())

    def labelled(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        scan = self.fragment.scan
        if self.path_column:
            rows = rows.filter(pl.col(self.path_column).is_in(list(self.sources[0].paths)))
        stored = {
            column: pl.col(self.names[column]) if column in self.names else pl.lit(None, DTYPES[STORED[kind]])
            for column, (_, kind) in scan.stored.items()
        }
        return rows.with_columns(**stored, **self._described).select(*stored, *self._described)

    @cached_property
    def _described(self) -> dict[str, pl.Expr]:
        return {column: self._describe(item) for column, item in self.fragment.scan.described.items()}

    def _describe(self, item: str) -> pl.Expr:
        if item == PATH and self.numbered:
            return pl.col(TABLE)
        if item == PATH and self.path_column:
            return pl.col(self.path_column).replace(self.sources[0].paths)
        identity, kind = self.config.identity, described_type(item)
        of_node = {
            "@ip": identity.host,
            "@port": identity.port,
            "+node_name": identity.name,
            "+company_name": identity.company,
        }
        values = [
            {PATH: source.path, "@dbms_name": source.dbms, "@table_name": source.table}.get(
                item, self.config.variables.get(item[1:], of_node.get(item)) if item[0] == "+" else of_node.get(item)
            )
            for source in self.sources
        ]
        if len(values) == 1:
            return pl.lit(values[0], DTYPES[kind])
        by_table = series(values, kind)
        return pl.col(TABLE).map_batches(by_table.gather, return_dtype=by_table.dtype, is_elementwise=True)


def readers(fragment: Fragment, databases: Databases, config: Config) -> list[Reader]:
    shown = {name for name, _ in fragment.scan.stored.values()}
    groups: dict[object, list[Source]] = {}
    for number, source in enumerate(fragment.scan.sources):
        renamed = frozenset(item for item in source.renamed.items() if item[0] in shown)
        groups.setdefault(number if source.paths else (source.dbms, renamed), []).append(source)
    return [Reader(fragment, sources, databases.get(sources[0].dbms, config), config) for sources in groups.values()]
