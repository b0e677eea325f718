"""Typed expressions. They are plain data, so operators get them as they are and never parse SQL."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any

import polars as pl
from msgspec import Struct, structs

from storage.types import ColumnType


class Type(StrEnum):
    NULL = "unknown"
    BOOL = "boolean"
    INT = "bigint"
    HUGE = "numeric"  # An integer of up to 38 digits, such as the sum of bigints.
    FLOAT = "double precision"
    TEXT = "text"
    DATE = "date"
    INSTANT = "timestamp with time zone"  # Differs from TIME only as text and under AT TIME ZONE.
    TIME = "timestamp"
    CLOCK = "time"  # Of day, held as the time since midnight.
    INTERVAL = "interval"
    CALENDAR = "interval in months"  # Always a constant: (months, microseconds).


NUMBERS = (Type.INT, Type.HUGE, Type.FLOAT)
TIMES = (Type.DATE, Type.TIME, Type.INSTANT)
SPANS = (Type.CLOCK, Type.INTERVAL)

DTYPES: dict[Type, pl.DataType] = {
    Type.NULL: pl.String(),
    Type.BOOL: pl.Boolean(),
    Type.INT: pl.Int64(),
    Type.HUGE: pl.Int128(),
    Type.FLOAT: pl.Float64(),
    Type.TEXT: pl.String(),
    **dict.fromkeys(TIMES, pl.Datetime("us")),
    **dict.fromkeys(SPANS, pl.Duration("us")),
}
STORED = {
    ColumnType.NUMBER: Type.FLOAT,
    ColumnType.BIGINT: Type.INT,
    ColumnType.TEXT: Type.TEXT,
    ColumnType.BOOL: Type.BOOL,
    ColumnType.TIME: Type.INSTANT,
}


class Term(Struct, frozen=True, array_like=True, cache_hash=True):
    """`value` is a literal's value (times in microseconds), a column's id, or a setting of the operation."""

    op: str
    type: Type
    args: tuple["Term", ...] = ()
    value: Any = None
    whole: bool = False  # A FLOAT that should hold only whole numbers. The output checks before it relies on that.

    def __post_init__(self) -> None:
        if isinstance(self.value, list):  # As JSON gives a tuple back.
            structs.force_setattr(self, "value", tuple(self.value))

    @property
    def is_literal(self) -> bool:
        return self.op == "literal"

    @property
    def is_column(self) -> bool:
        return self.op == "column"

    def walk(self) -> Iterator["Term"]:
        pending = [self]
        while pending:
            yield (term := pending.pop())
            pending.extend(reversed(term.args))

    def rewrite(self, replacement: Callable[["Term"], "Term | None"]) -> "Term":
        """Replace the outermost parts for which `replacement` gives something."""
        if (replaced := replacement(self)) is not None:
            return replaced
        return structs.replace(self, args=tuple(arg.rewrite(replacement) for arg in self.args)) if self.args else self

    def substitute(self, terms: Mapping[str, "Term"]) -> "Term":
        return self.rewrite(lambda term: terms.get(term.value) if term.is_column else None)

    def stored_as(self, column_id: str) -> "Term":
        """The column that holds this term's result."""
        return Term("column", self.type, value=column_id, whole=self.whole)


class SortKey(Struct, frozen=True, array_like=True):
    term: Term
    descending: bool = False
    nulls_last: bool = True

    def on(self, term: Term) -> "SortKey":
        return SortKey(term, self.descending, self.nulls_last)


class Over(Struct, frozen=True):
    """The `value` of an `over` term, whose args are the call, the partition's terms and the order's terms."""

    partitions: int
    directions: tuple[tuple[bool, bool], ...]  # Descending, and NULLs last.
    by_rows: bool = False  # ROWS, not RANGE.
    start: float | None = None  # Relative to the current row. None is unbounded.
    end: float | None = 0


def literal(value: object, type: Type) -> Term:
    return Term("literal", type, value=value, whole=isinstance(value, float) and value.is_integer())


NULL = literal(None, Type.NULL)
TRUE = literal(True, Type.BOOL)
ZERO = literal(0, Type.INT)
ONE = literal(1, Type.INT)


def column_terms(terms: Iterable[Term]) -> dict[str, Term]:
    return {part.value: part for term in terms for part in term.walk() if part.is_column}


def columns_in(terms: Iterable[Term]) -> set[str]:
    return set(column_terms(terms))


def conjuncts(term: Term) -> list[Term]:
    if term.op == "and":
        return [part for arg in term.args for part in conjuncts(arg)]
    return [] if term == TRUE else [term]


def all_of(conditions: list[Term]) -> Term:
    if len(conditions) > 1:
        return Term("and", Type.BOOL, tuple(conditions))
    return conditions[0] if conditions else TRUE


def name_of(column_id: str) -> str:
    """A column's id is its name, `#` and a number that is unique in the query."""
    return column_id.rpartition("#")[0]
