"""Lines up the columns of several tables. Where they disagree on a type, the number keeps the name."""

from dataclasses import dataclass

from storage import names
from storage.ledger.tables import Column, Table
from storage.types import SYSTEM_COLUMNS, ColumnType

_KEEPS_THE_NAME = (ColumnType.NUMBER, ColumnType.BIGINT, ColumnType.TIME, ColumnType.BOOL, ColumnType.TEXT, None)


@dataclass
class Merged:
    name: str
    type: ColumnType | None
    whole: bool = False


def merge_columns(
    tables: list[Table], hidden: set[tuple[Table, str]], reserved: list[str]
) -> tuple[list[Merged], dict[Table, dict[str, Merged]]]:
    """The query's columns in order, and for each table the one that each of its own columns goes to."""
    columns = [(table, each) for table in tables for each in table.columns.values() if (table, each.name) not in hidden]
    owners = _owners([column for _, column in columns])
    merged: dict[tuple[str, ColumnType | None, bool], Merged] = {}
    places: dict[Table, dict[str, Merged]] = {table: {} for table in tables}
    taken = {*SYSTEM_COLUMNS, *owners, *reserved}
    for table, column in columns:
        family = column.sibling_of or column.name
        owner, main = owners[family], table.columns[family].type
        kind = column.type or owner
        # A sibling can have its main column's type, as `timestamp_ts` has. Those two must stay apart.
        is_extra = column.sibling_of is not None and kind == (main or owner)
        if (place := merged.get((family, kind, is_extra))) is None:
            name = family
            if kind != owner or is_extra:
                name = names.first_free(column.name if column.sibling_of else f"{family}_{kind}", taken.__contains__)
            elif family in reserved:
                name = names.first_free(family, taken.__contains__)
            taken.add(name)
            place = merged[family, kind, is_extra] = Merged(name, kind, whole=kind == ColumnType.NUMBER)
        place.whole &= column.whole
        places[table][column.name] = place
    return [*(Merged(name, kind) for name, kind in SYSTEM_COLUMNS.items()), *merged.values()], places


def _owners(columns: list[Column]) -> dict[str, ColumnType | None]:
    """For each name, the type that keeps it."""
    own: dict[str, set[ColumnType | None]] = {}
    of_siblings: dict[str, set[ColumnType | None]] = {}
    for column in columns:
        (of_siblings if column.sibling_of else own).setdefault(column.sibling_of or column.name, set()).add(column.type)
    for family, types in own.items():
        if len(types - {None}) > 1:
            types |= of_siblings.get(family, set())
    return {family: min(own.get(family, {None}), key=_KEEPS_THE_NAME.index) for family in own | of_siblings}
