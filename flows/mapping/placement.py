"""Which column a value goes to. Both the general and the fast path ask here, and nowhere else."""

from collections.abc import Callable
from types import NoneType
from typing import Any

from flows.mapping.routes import Route
from flows.mapping.values import Big, CellKey, Cells, Declared, Moment, Placeholder, Quoted, RowTime, unquote
from storage.ledger.naming import Target, WantColumn, WantFraction, WantRowTime
from storage.ledger.tables import ROW_TIME_KEY, Column, Key, Table, fold
from storage.types import ROW_TIME, ColumnType

ColumnRequest = WantColumn | WantFraction | WantRowTime

_NUMERIC = (ColumnType.NUMBER, ColumnType.BIGINT)
_TYPES: dict[type, ColumnType | None] = {
    NoneType: None,
    bool: ColumnType.BOOL,
    int: ColumnType.NUMBER,
    float: ColumnType.NUMBER,
    Big: ColumnType.BIGINT,
    Moment: ColumnType.TIME,
}


def main_column(table: Table, key: CellKey) -> Column | None:
    """The column that has exactly this key, or this mapped name."""
    return table.columns.get(key.name) if isinstance(key, Declared) else table.by_key.get(key)


def _wanted(main: Column | None, key: CellKey, kind: type) -> tuple[ColumnType | None, bool]:
    """The type that holds the value, and whether it must go to a sibling even so."""
    present = main.type if main else None
    if isinstance(key, Declared):
        fits_double = key.type is ColumnType.BIGINT and present is ColumnType.NUMBER and kind is not Big
        wanted = present if fits_double or (kind is NoneType and present) else key.type
    else:
        wanted = present if kind is int and present is ColumnType.BIGINT else _TYPES.get(kind, ColumnType.TEXT)
    is_row_time = main is not None and main.name == ROW_TIME
    return wanted, is_row_time or (kind is Placeholder and present is None)


def settled_column(table: Table, key: CellKey, kind: type) -> Column | None:
    """The column for values of this kind, if it exists, takes them as they are, and always will."""
    main = main_column(table, key)
    if main is None or (kind is Quoted and main.type in _NUMERIC) or (kind is Placeholder and main.type is None):
        return None
    return _existing(main, *_wanted(main, key, kind))


def _existing(main: Column, wanted: ColumnType | None, sibling: bool) -> Column | None:
    if wanted is None or (wanted == main.type and not sibling):
        return main
    return main.siblings.get(wanted) if main.type or sibling else None


def note_sibling(route: Route, table: Table, key: CellKey, column: Column) -> None:
    """Tell `get msg client` when a mapped column's values are not under its own name."""
    if isinstance(key, Declared) and column.name != key.name and len(route.counts.notes) < 100:
        note = (
            f"{table.dbms}.{table.name}: column {key.name} cannot hold the mapped values, so they go to {column.name}"
        )
        if note not in route.counts.notes:
            route.counts.notes.append(note)


class RowPlacer:
    """Places one row's cells in order, asking the ledger for what the table lacks."""

    def __init__(
        self, target: Target, table: Table, cells: Cells, max_columns: int, ask: Callable[[ColumnRequest], Any]
    ) -> None:
        self._target, self._table, self._cells, self._max_columns, self._ask = target, table, cells, max_columns, ask
        self._shared: set[str] = set()
        if ROW_TIME not in table.columns and RowTime not in map(type, cells.values()):
            ask(WantRowTime(target, None))

    def place(self, key: CellKey, value: Any) -> tuple[Column | None, Any]:
        """The column and the value to put there. No column means that the table has no room for it."""
        table, is_mapped = self._table, isinstance(key, Declared)
        source: Key = (key.name,) if isinstance(key, Declared) else key
        if ROW_TIME not in table.columns and (type(value) is RowTime or fold(source) == ROW_TIME_KEY):
            giver = next((key for key, value in self._cells.items() if type(value) is RowTime), None)
            self._ask(WantRowTime(self._target, None if isinstance(giver, Declared) else giver))
        if type(value) is RowTime:
            return table.columns[ROW_TIME], value
        main, own = main_column(table, key), is_mapped
        if main is None and not is_mapped:
            main, own = self._shared_column(source)
        if type(value) is Quoted and main and main.type in _NUMERIC:
            value = unquote(value)
        wanted, sibling = _wanted(main, key, type(value))
        column = main and _existing(main, wanted, sibling)
        is_new = column is None
        if column is None:
            adds_column = main is None or main.type is not None or sibling
            if adds_column and len(table.columns) >= self._max_columns and not is_mapped:
                return None, value
            column = self._ask(WantColumn(self._target, main.key if main else source, wanted, own, sibling))
        if column.whole and column.type is ColumnType.NUMBER and (type(value) is float or (is_new and is_mapped)):
            self._ask(WantFraction(self._target, column.key))
        return column, value

    def _shared_column(self, key: Key) -> tuple[Column | None, bool]:
        """The column of a key that differs only in case, or None; and whether this row needs both."""
        alike = self._table.by_folded_key.get(fold(key))
        if alike is None:
            return None, False
        if alike.name in self._shared or type(self._cells.get(alike.key, RowTime(0))) is not RowTime:
            return None, True
        self._shared.add(alike.name)
        return alike, False
