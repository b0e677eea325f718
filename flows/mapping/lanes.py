"""Whether the rows of a block can go to a table as whole columns, and to which."""

from collections.abc import Iterator
from types import NoneType

import polars as pl

from flows.mapping.placement import main_column, note_sibling, settled_column
from flows.mapping.shapes import Form, Lane, Shape
from flows.mapping.values import Big, Declared, JsonText, Moment, Placeholder, Quoted
from flows.mapping.work import PIECE, Block, Piece
from storage.ledger.naming import Target
from storage.ledger.tables import Column, Table
from storage.types import ColumnType

LaneColumns = tuple[Column | None, ...]  # For each of a shape's cells. None where there is nothing to store.

_KINDS: dict[Form, tuple[type, ...]] = {
    Form.NULL: (NoneType,),
    Form.BOOL: (bool,),
    Form.NUMBER: (int, float),
    Form.NUMERIC_TEXT: (int, float),
    Form.INTEGER: (int,),
    Form.INTEGER_TEXT: (int,),
    Form.BOOL_TEXT: (bool,),
    Form.BIG: (Big,),
    Form.TEXT: (str, Quoted, Placeholder),
    Form.ANY_TEXT: (str,),
    Form.NAME: (str,),
    Form.LIST: (JsonText,),
    **dict.fromkeys((Form.ISO, Form.EPOCH, Form.WHOLE_EPOCH, Form.ARRIVAL), (Moment,)),
}
_MAX_REMEMBERED = 200_000


class SettledLanes:
    def __init__(self) -> None:
        self._known: dict[tuple[Shape, Table], LaneColumns] = {}

    def columns(self, block: Block, piece: Piece, table: Table) -> LaneColumns | None:
        """None if some row would change the table, or needs a closer look."""
        if (known := self._known.get((block.shape, table))) is not None:
            return known
        columns: list[Column | None] = []
        for_good = True
        for number, lane in enumerate(block.shape.cells):
            assert lane.cell is not None
            column = _column_of(table, lane)
            if column:
                note_sibling(piece.route, table, lane.cell, column)
            elif _can_be_left_out(table, lane) and block.first_value(piece.number, str(number)) is None:
                for_good = False
            else:
                return None
            columns.append(None if lane.form is Form.NULL else column)
        stored = [column.name for column in columns if column]
        if len(set(stored)) < len(stored):
            return None
        if for_good:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            self._known[block.shape, table] = tuple(columns)
        return tuple(columns)


def next_lesson(block: Block, piece: Piece, table: Table, after: int) -> int | None:
    """The next row that gives a lane its first value, if nothing but such rows stands between a piece and its table."""
    firsts = []
    for number, lane in enumerate(block.shape.cells):
        if not _column_of(table, lane):
            first = block.first_value(piece.number, str(number))
            if not _can_be_left_out(table, lane) or (first is not None and first <= after):
                return None
            firsts.append(first)
    return min((first for first in firsts if first is not None), default=None)


def _column_of(table: Table, lane: Lane) -> Column | None:
    """The one column that takes every kind of value that the lane can hold."""
    assert lane.cell is not None
    kinds = (type(lane.constant),) if lane.form is Form.CONSTANT else _KINDS[lane.form]
    first, *others = (settled_column(table, lane.cell, kind) for kind in kinds)
    return first if all(other is first for other in others) else None


def _can_be_left_out(table: Table, lane: Lane) -> bool:
    """With no values, a lane still names a column if it is mapped or was sent as null."""
    assert lane.cell is not None
    if isinstance(lane.cell, Declared):
        return settled_column(table, lane.cell, NoneType) is not None
    return not lane.nullable or main_column(table, lane.cell) is not None


def fractions(block: Block, pieces: list[tuple[Piece, Table, LaneColumns]]) -> Iterator[tuple[Target, Column]]:
    """The columns that have had only whole numbers until this block."""
    for number, lane in enumerate(block.shape.cells):
        if lane.form is Form.CONSTANT:
            found = {piece.number for piece, _, _ in pieces} if type(lane.constant) is float else set()
        elif lane.form in (Form.NUMBER, Form.NUMERIC_TEXT):
            found = None
        else:
            continue
        for piece, _, columns in pieces:
            if (column := columns[number]) and column.whole and column.type is ColumnType.NUMBER:
                if found is None:
                    found = _pieces_with_fractions(block.frame, str(number))
                if not found:
                    break
                if piece.number in found:
                    yield piece.target, column


def _pieces_with_fractions(frame: pl.DataFrame, name: str) -> set[int]:
    fractional = frame[name] != frame[name].floor()
    return set(frame[PIECE].filter(fractional).unique()) if fractional.any() else set()
