"""How a function is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from query.terms import DTYPES, Type


@dataclass(frozen=True)
class Fault:
    """When a function must fail. `found` takes the result, then the arguments. `{}` is the first argument's value."""

    found: Callable[..., pl.Expr]
    message: str


@dataclass(frozen=True)
class Function:
    """One overload. `build` never fails on a row: a branch that CASE does not take is still computed."""

    name: str
    params: tuple[Type, ...]
    result: Type
    build: Callable[..., pl.Expr]
    fault: Fault | None = None
    constants: tuple[int, ...] = ()  # Parameters that must be constants. `build` gets their Python values.
    whole: Literal["never", "kept", "always"] = "never"


def not_finite(message: str) -> Fault:
    return Fault(lambda result, *_: ~result.is_finite(), message)


def gives_null(message: str) -> Fault:
    """For a function that marks bad input with NULL."""

    def found(result: pl.Expr, *args: object) -> pl.Expr:
        return pl.all_horizontal(result.is_null(), *(arg.is_not_null() for arg in args if isinstance(arg, pl.Expr)))

    return Fault(found, message)


def in_python(values: pl.Expr, convert: Callable[[Any], object], result: Type) -> pl.Expr:
    """For what Polars cannot do. `convert` sees no NULL."""

    def convert_all(series: pl.Series) -> pl.Series:
        return pl.Series([None if value is None else convert(value) for value in series], dtype=DTYPES[result])

    return values.map_batches(convert_all, return_dtype=DTYPES[result], is_elementwise=True)
