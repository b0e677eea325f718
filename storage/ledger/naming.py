"""Requests for tables and columns, and how the ledger decides their names.

Each request is idempotent and keyed by original spelling, so operators can send them in any order.
"""

import itertools

from msgspec import Struct

from storage import names
from storage.errors import LimitError
from storage.ledger import entries
from storage.ledger.catalog import Binding, Catalog, Level
from storage.ledger.draft import Draft
from storage.ledger.entries import Levels
from storage.ledger.tables import NAMESPACE_KEY, Column, Key, Table, fold
from storage.types import ROW_TIME, SYSTEM_COLUMNS, ColumnType

RESERVED_COLUMNS = {*SYSTEM_COLUMNS, ROW_TIME, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}


class Target(Struct, frozen=True, array_like=True, cache_hash=True):
    """Where a row goes: a named table, a topic's own table, or a named table that topics share."""

    dbms: str
    name: str | None
    path: Levels | None
    stem: str = ""  # What a topic's own table is named after.

    @property
    def shared(self) -> bool:
        return self.name is not None and self.path is not None

    def table(self, catalog: Catalog) -> Table | None:
        if self.name is not None:
            return catalog.tables.get(self.dbms, {}).get(self.name)
        return catalog.topic_tables.get((self.dbms, self.path or ()))

    def ready_table(self, catalog: Catalog, operator: str) -> Table | None:
        """The table, if this operator can write there without asking for anything."""
        table = self.table(catalog)
        if table is None or operator not in table.holders:
            return None
        if self.path is None:
            return table
        level = catalog.levels.get(self.path)
        return table if level and Binding(table, self.shared) in level.bindings else None


class _Request(Struct, frozen=True, array_like=True, tag_field="request"):
    target: Target


class WantTable(_Request, frozen=True, tag="table"):
    operator: str
    source_node: str
    max_tables: int

    def decide(self, draft: Draft) -> Table:
        target = self.target
        table = target.table(draft.catalog) or self._new_table(draft)
        if self.operator not in table.holders:
            draft.add(entries.HolderAdded(table.number, self.operator))
        if target.shared:
            WantColumn(target, NAMESPACE_KEY, ColumnType.TEXT).decide(draft)
        if target.path and Binding(table, target.shared) not in self._level(draft, target.path).bindings:
            draft.add(entries.LevelBound(target.path, table.number, target.shared))
        return table

    def _new_table(self, draft: Draft) -> Table:
        target, catalog = self.target, draft.catalog
        taken = catalog.tables.get(target.dbms, {})
        if len(taken) >= self.max_tables:
            raise LimitError(f"database {target.dbms} is at its limit (tables = {self.max_tables})")
        if target.name is not None:
            draft.add(entries.TableAdded(target.dbms, target.name, None))
        else:
            stem = names.table_stem(target.stem)
            first = catalog.last_suffix.get((target.dbms, names.fit(stem, "_1")[:-2]), 0) + 1
            numbered = (names.fit(stem, f"_{number}") for number in itertools.count(first))
            draft.add(entries.TableAdded(target.dbms, next(n for n in numbered if n not in taken), target.path))
        return catalog.numbered_tables[-1]

    def _level(self, draft: Draft, path: Levels) -> Level:
        catalog = draft.catalog
        if path not in catalog.levels:
            prefix = self._level(draft, path[:-1]).namespace + "/" if len(path) > 1 else ""
            name = names.first_free(names.level_name(path[-1]), lambda name: prefix + name in catalog.namespaces)
            draft.add(entries.LevelAdded(path, name, self.source_node))
        return catalog.levels[path]


class WantRowTime(_Request, frozen=True, tag="time"):
    source_key: Key | None

    def decide(self, draft: Draft) -> None:
        table = _table_of(self, draft)
        if ROW_TIME not in table.columns:
            draft.add(entries.RowTimeAdded(table.number, self.source_key))


class WantColumn(_Request, frozen=True, tag="column"):
    """The column for a key's values of one type. With no type, only the key's name is settled."""

    key: Key
    type: ColumnType | None
    own: bool = False  # Never share the column of a key that differs only in case.
    sibling: bool = False  # The value must not set the type of the key's main column.

    def decide(self, draft: Draft) -> Column:
        table = _table_of(self, draft)
        main = table.by_key.get(self.key) or (None if self.own else table.by_folded_key.get(fold(self.key)))
        if main is None:
            main = self._add(draft, table, "_".join(self.key), None if self.sibling else self.type, None)
        if self.type is None or (main.type == self.type and not self.sibling):
            return main
        if main.type is None and not self.sibling:
            draft.add(entries.ColumnTyped(table.number, main.name, self.type))
            return main
        return main.siblings.get(self.type) or self._add(draft, table, main.name, self.type, main.name)

    def _add(self, draft: Draft, table: Table, text: str, type: ColumnType | None, sibling_of: str | None) -> Column:
        name = names.first_free(
            names.column_stem(text),
            lambda name: name in table.columns or name in RESERVED_COLUMNS,
            suffix=f"_{type}" if sibling_of else "",
        )
        draft.add(entries.ColumnAdded(table.number, name, self.key, type, sibling_of))
        return table.columns[name]


class WantFraction(_Request, frozen=True, tag="fraction"):
    """A key's numbers are no longer all whole."""

    key: Key

    def decide(self, draft: Draft) -> None:
        table = _table_of(self, draft)
        main = table.by_key.get(self.key) or table.by_folded_key.get(fold(self.key))
        column = main and main.siblings.get(ColumnType.NUMBER, main)
        if column and column.type == ColumnType.NUMBER and column.whole:
            draft.add(entries.FractionSeen(table.number, column.name))


def _table_of(request: _Request, draft: Draft) -> Table:
    table = request.target.table(draft.catalog)
    if table is None:  # The request for it was refused.
        raise LimitError(f"database {request.target.dbms} is at its limit of tables")
    return table
