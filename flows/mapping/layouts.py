"""A ledger's table as a database is told of it, with the slot that each column has in frames."""

from collections import Counter

from storage.ledger.tables import Table
from storage.rows import StoredColumn, TableLayout
from storage.types import ColumnType


class Layouts:
    def __init__(self) -> None:
        self._known: dict[Table, tuple[int, TableLayout, dict[str, str]]] = {}

    def of(self, table: Table) -> TableLayout:
        return self._look_up(table)[1]

    def slots(self, table: Table) -> dict[str, str]:
        """By name, for the columns that have a type."""
        return self._look_up(table)[2]

    def _look_up(self, table: Table) -> tuple[int, TableLayout, dict[str, str]]:
        known = self._known.get(table)
        if known is None or known[0] != len(table.changes):
            slots = _slots(table)
            columns = tuple([StoredColumn(c.name, c.type, slots[c.name]) for c in table.columns.values() if c.type])
            known = self._known[table] = len(table.changes), TableLayout(table.name, columns), slots
        return known


def _slots(table: Table) -> dict[str, str]:
    """A table's third number is `num 3`. They count in the order of getting a type, so a slot never changes."""
    slots: dict[str, str] = {}
    counts: Counter[ColumnType] = Counter()
    for change in table.changes:
        if change.type is ColumnType.TIME:
            slots[change.column] = change.column  # Partition and retention rules look for it by name.
        elif change.type:
            counts[change.type] += 1
            slots[change.column] = f"{change.type} {counts[change.type]}"
    return slots
