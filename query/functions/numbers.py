"""Arithmetic, comparison and mathematics."""

import math
import operator
from collections.abc import Callable, Iterator

import polars as pl

from query.errors import SqlError
from query.functions.function import Fault, Function, gives_null, not_finite
from query.terms import DTYPES, Type

INT, HUGE, FLOAT = Type.INT, Type.HUGE, Type.FLOAT
Operation = Callable[..., pl.Expr]

COMPARISONS: dict[str, Operation] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is not distinct from": pl.Expr.eq_missing,
}
_OUT_OF_RANGE = "the value is out of range"
_BY_ZERO = Fault(lambda _, dividend, divisor: dividend.is_not_null() & (divisor == 0), "division by zero")


def _exact(name: str, operation: Operation, count: int) -> Iterator[Function]:
    """Integers never wrap."""

    def in_64_bits(*args: pl.Expr) -> pl.Expr:
        return operation(*(arg.cast(pl.Int128) for arg in args)).cast(pl.Int64, strict=False)

    def too_large(_: pl.Expr, *args: pl.Expr) -> pl.Expr:
        return operation(*(arg.cast(pl.Float64) for arg in args)).abs() >= 1e38

    yield Function(name, (INT,) * count, INT, in_64_bits, gives_null("bigint out of range"))
    yield Function(name, (HUGE,) * count, HUGE, operation, Fault(too_large, _OUT_OF_RANGE))
    yield Function(name, (FLOAT,) * count, FLOAT, operation, whole="kept")


def _integer_remainder(dividend: pl.Expr, divisor: pl.Expr) -> pl.Expr:
    """It has the dividend's sign, where Polars gives the divisor's."""
    dividend, divisor = dividend.cast(pl.Int128), divisor.cast(pl.Int128)
    return (dividend.abs() % divisor.abs()) * dividend.sign()


def _remainder(dividend: pl.Expr, divisor: pl.Expr) -> pl.Expr:
    """Polars' own is not exact for doubles: it can make 98 % 49 equal 49."""

    def exact(pairs: pl.Series) -> pl.Series:
        rows = pairs.struct.unnest()
        is_whole = (pl.all() == pl.all().floor()) & (pl.all().abs() < 2.0**100)
        if all(rows.select(is_whole.all()).row(0)):
            return rows.select(_integer_remainder(pl.col("a"), pl.col("b")).cast(pl.Float64)).to_series()
        values = [math.fmod(a, b) if b and a is not None and math.isfinite(a) else None for a, b in rows.iter_rows()]
        return pl.Series(values, dtype=pl.Float64)

    return pl.struct(a=dividend, b=divisor).map_batches(exact, return_dtype=pl.Float64, is_elementwise=True)


def divide(dividend: pl.Expr, divisor: pl.Expr | float) -> pl.Expr:
    """Polars multiplies by a constant divisor's reciprocal, which makes 49 / 49 less than 1. So make it a column."""
    return dividend / (dividend.is_null().cast(pl.Float64) + divisor)


def to_places(value: pl.Expr, places: int, cut: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """Like PostgreSQL's numeric, see 15 digits of a double: 2.675 is then not 2.67499..."""
    scale = 10.0 ** min(abs(places), 300)
    scaled = value * scale if places >= 0 else divide(value, scale)
    kept = cut(scaled.round_sig_figs(15))
    return pl.when(scaled.abs() < 1e15).then(divide(kept, scale) if places >= 0 else kept * scale).otherwise(value)


def round_places(value: pl.Expr, places: int) -> pl.Expr:
    return to_places(value, places, lambda scaled: scaled.round(mode="half_away_from_zero"))


def _log10(value: pl.Expr) -> pl.Expr:
    """Polars gives 2.9999999999999996 for 1000."""
    power = value.log10().round()
    return pl.when(pl.lit(10.0).pow(power) == value).then(power).otherwise(value.log10())


def _truncate(value: pl.Expr) -> pl.Expr:
    return value.abs().floor() * value.sign()


def _shift_left(value: pl.Expr, places: pl.Expr) -> pl.Expr:
    return value.cast(pl.Int128) * _bit(places)


def _bit(place: pl.Expr) -> pl.Expr:
    return pl.lit(2.0).pow(pl.when(place.is_between(0, 63)).then(place)).cast(pl.Int128)


def _bitwise(name: str, operation: Operation) -> Iterator[Function]:
    """Status words are stored as doubles, like any number, so a whole double will do."""

    def exact(value: pl.Expr) -> pl.Expr:
        return pl.when(value == value.floor()).then(value.cast(pl.Int64, strict=False))

    def apply(left: pl.Expr, right: pl.Expr) -> pl.Expr:
        return operation(exact(left), exact(right)).cast(pl.Int64, strict=False)

    fault = gives_null(f"the operator {name} needs whole numbers, and a result that fits a bigint")
    yield from (Function(name, (left, right), INT, apply, fault) for left in (INT, FLOAT) for right in (INT, FLOAT))


def _width_bucket(value: pl.Expr, low: float, high: float, count: int) -> pl.Expr:
    if low == high or not 0 < count < 2**31:
        raise SqlError("width_bucket needs two different bounds, and a count above zero")
    return (divide((value - low) * count, high - low).floor().clip(-1, count) + 1).cast(pl.Int64, strict=False)


def _functions() -> Iterator[Function]:
    for name, bitwise in (("&", operator.and_), ("|", operator.or_), ("#", operator.xor), ("<<", _shift_left)):
        yield from _bitwise(name, bitwise)
    yield from _bitwise(">>", lambda value, places: value.cast(pl.Int128) // _bit(places))
    yield Function("width_bucket", (FLOAT, FLOAT, FLOAT, INT), INT, _width_bucket, constants=(1, 2, 3))
    for name, operation in (("+", operator.add), ("-", operator.sub), ("*", operator.mul)):
        yield from _exact(name, operation, 2)
    yield from _exact("-", lambda value: 0 - value, 1)
    yield from _exact("abs", pl.Expr.abs, 1)
    yield Function("/", (FLOAT, FLOAT), FLOAT, divide, _BY_ZERO)
    for name in ("%", "mod"):
        yield Function(name, (INT, INT), INT, lambda *args: _integer_remainder(*args).cast(pl.Int64), _BY_ZERO)
        yield Function(name, (HUGE, HUGE), HUGE, _integer_remainder, _BY_ZERO)
        yield Function(name, (FLOAT, FLOAT), FLOAT, _remainder, _BY_ZERO, whole="kept")
    for name in ("power", "pow"):
        yield Function(name, (FLOAT, FLOAT), FLOAT, pl.Expr.pow, not_finite("this power of {} is not a finite number"))

    roundings: dict[str, Operation] = {
        "round": pl.Expr.round,
        "floor": pl.Expr.floor,
        "ceil": pl.Expr.ceil,
        "ceiling": pl.Expr.ceil,
        "trunc": _truncate,
    }
    for name, operation in roundings.items():
        yield from (Function(name, (kind,), kind, lambda value: value) for kind in (INT, HUGE))
        yield Function(name, (FLOAT,), FLOAT, operation, whole="always")
    yield Function("round", (FLOAT, INT), FLOAT, round_places, constants=(1,), whole="kept")
    yield Function("trunc", (FLOAT, INT), FLOAT, lambda x, n: to_places(x, n, _truncate), constants=(1,), whole="kept")
    yield Function("sign", (FLOAT,), FLOAT, pl.Expr.sign, whole="always")

    partial: dict[str, Operation] = {
        "sqrt": pl.Expr.sqrt,
        "exp": pl.Expr.exp,
        "ln": pl.Expr.log,
        "log": _log10,
        "log10": _log10,
        "asin": pl.Expr.arcsin,
        "acos": pl.Expr.arccos,
    }
    for name, operation in partial.items():
        yield Function(name, (FLOAT,), FLOAT, operation, not_finite(f"{name}({{}}) is not a finite number"))
    undefined = not_finite("the logarithm is not a finite number")
    yield Function("log", (FLOAT, FLOAT), FLOAT, lambda base, value: divide(value.log(), base.log()), undefined)
    for name in ("sin", "cos", "tan", "cbrt", "degrees", "radians"):
        yield Function(name, (FLOAT,), FLOAT, getattr(pl.Expr, name))
    yield Function("atan", (FLOAT,), FLOAT, pl.Expr.arctan)
    yield Function("atan2", (FLOAT, FLOAT), FLOAT, pl.arctan2)
    # Ten billion of these cannot wrap a sum.
    too_large = Fault(lambda value, _: value.cast(pl.Float64).abs() >= 1e28, "{} is too large to add up exactly")
    yield Function("to be summed", (HUGE,), HUGE, lambda value: value, too_large)
    yield Function("pi", (), FLOAT, lambda: pl.lit(math.pi))

    for kind in DTYPES:
        if kind != Type.NULL:
            yield from (Function(name, (kind, kind), Type.BOOL, compare) for name, compare in COMPARISONS.items())
    yield Function("not", (Type.BOOL,), Type.BOOL, operator.invert)


FUNCTIONS = list(_functions())
