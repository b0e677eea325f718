"""Whether the rows of a block can go to a table as whole columns, and to which."""

from collections.abc import Iterator
from functools import cache, partial
from types import NoneType
from typing import NamedTuple
from weakref import WeakKeyDictionary

import polars as pl

from flows.mapping.layouts import Layouts
from flows.mapping.placement import main_column, note_sibling, settled_column
from flows.mapping.shapes import Form, Lane, Shape
from flows.mapping.values import Big, Declared, JsonText, Moment, Placeholder, Quoted
from flows.mapping.work import PIECE, Block, Piece
from storage.ledger.naming import Target
from storage.ledger.tables import Column, Table
from storage.types import ColumnType

Wires = tuple[tuple[str, str, ColumnType], ...]  # Each leads from a block's track to a table's slot of that type.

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


class Wiring(NamedTuple):
    """How one shape's rows go into one table."""

    wires: Wires
    whole: tuple[tuple[str, Column], ...]  # Tracks that could bring a column its first fraction.


Settled = tuple[Piece, Table, Wiring]


class SettledLanes:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._known: WeakKeyDictionary[Shape, dict[Table, Wiring]] = WeakKeyDictionary()

    def wiring(self, block: Block, piece: Piece, table: Table) -> Wiring | None:
        """None if some row would change the table, or needs a closer look."""
        shape = piece.shape
        if (known := self._known.get(shape)) is None:
            known = self._known[shape] = {}
        if table in known:
            return known[table]
        stored: list[tuple[str, Lane, Column]] = []
        for_good = True
        for lane, track in shape.cells:
            assert lane.cell is not None
            if column := _column_of(table, lane):
                note_sibling(piece.route, table, lane.cell, column)
                stored += [(track, lane, column)] if track else []
            elif _can_be_left_out(table, lane) and block.first_value(piece.number, track) is None:
                for_good = False
            else:
                return None
        if len({column.name for _, _, column in stored}) < len(stored):
            return None
        slots = self._layouts.slots(table)
        wiring = Wiring(
            tuple([(track, slots[column.name], column.type) for track, _, column in stored if column.type]),
            tuple([(track, column) for track, lane, column in stored if _may_be_first_fraction(lane, column)]),
        )
        if for_good:
            known[table] = wiring
        return wiring


class Lessons:
    """The rows of a piece that give lanes their first values. Placing just these makes all that the piece needs."""

    def __init__(self, block: Block, piece: Piece) -> None:
        self.block, self.piece = block, piece
        self._lanes: dict[int, list[Lane]] | None = None  # By the row's order, latest first.

    def after(self, order: int, table: Table) -> int | None:
        """The next, once this one is placed. None at the end, or if more than such rows stand in the way."""
        if self._lanes is None:
            self._lanes = {}
            for lane, track in self.piece.shape.cells:
                if not _column_of(table, lane):
                    first = self.block.first_value(self.piece.number, track)
                    if not _can_be_left_out(table, lane) or (first is not None and first <= order):
                        return None
                    if first is not None:
                        self._lanes.setdefault(first, []).append(lane)
            self._lanes = dict(sorted(self._lanes.items(), reverse=True))
        elif not all(_column_of(table, lane) for lane in self._lanes.popitem()[1]):
            return None
        return next(reversed(self._lanes), None)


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


def _may_be_first_fraction(lane: Lane, column: Column) -> bool:
    may_have_one = lane.form in (Form.NUMBER, Form.NUMERIC_TEXT) or type(lane.constant) is float
    return may_have_one and column.whole and column.type is ColumnType.NUMBER


def fractions(block: Block, pieces: list[Settled]) -> Iterator[tuple[Target, Column]]:
    """The columns that have had only whole numbers until this block."""
    with_fractions = cache(partial(_pieces_with_fractions, block.frame))
    for piece, _, wiring in pieces:
        for track, column in wiring.whole:
            if column.whole and piece.number in with_fractions(track):
                yield piece.target, column


def _pieces_with_fractions(frame: pl.DataFrame, name: str) -> set[int]:
    fractional = frame[name] != frame[name].floor()
    return set(frame[PIECE].filter(fractional).unique()) if fractional.any() else set()
