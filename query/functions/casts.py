"""Conversions between types, each named `::type`, and the formats behind AnyLog's casts."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial

import polars as pl

from query.errors import SqlError
from query.functions.function import Function, gives_null, in_python
from query.functions.times import bucket, time_of_day
from query.terms import DTYPES, NUMBERS, SPANS, TIMES, Type
from query.times import MICROS, parse_interval, parse_time
from storage.clock import DAY, SECOND

TEXT, INT, FLOAT, BOOL = Type.TEXT, Type.INT, Type.FLOAT, Type.BOOL
ANYLOG_TIME = "%Y-%m-%d %H:%M:%S%.6f"

_BOOLEANS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "off", "0"), False
)


def _without_zeros(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars_end("0").str.strip_suffix(".")


def interval_text(span: pl.Expr) -> pl.Expr:
    """As PostgreSQL prints it: `1 day 02:03:04.5`."""
    micros = span.cast(pl.Int64)
    days, rest = micros.abs() // DAY, micros.abs() % DAY
    sign = pl.when(micros < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    clock = sign + _without_zeros(rest.cast(DTYPES[Type.TIME]).dt.to_string("%H:%M:%S%.6f"))
    in_days = sign + days.cast(pl.String) + pl.when(micros // DAY == 1).then(pl.lit(" day")).otherwise(pl.lit(" days"))
    return pl.when(days == 0).then(clock).when(rest == 0).then(in_days).otherwise(in_days + " " + clock)


def _micros_or_null(text: str, kind: Type) -> int | None:
    try:
        if kind in TIMES:
            return parse_time(text)
        months, micros = parse_interval(text)
    except SqlError:
        return None
    is_misfit = kind == Type.CLOCK and not (":" in text and 0 <= micros < DAY)
    return None if months or is_misfit else micros


def _text_to(value: pl.Expr, kind: Type) -> pl.Expr:
    value = value.str.strip_chars()
    if kind in (*TIMES, *SPANS):
        time = in_python(value, partial(_micros_or_null, kind=kind), INT).cast(DTYPES[kind])
        return bucket(time, DAY) if kind == Type.DATE else time
    if kind == BOOL:
        return value.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    number = value.cast(DTYPES[kind], strict=False)
    return pl.when(number.is_finite()).then(number) if kind == FLOAT else number


def _python_format(value: pl.Expr, layout: str, sample: object) -> pl.Expr:
    """AnyLog's `::format(:,)`."""

    def convert(item: object) -> str:
        return format(int(item) if isinstance(item, float) and item.is_integer() and integral else item, layout)

    integral = not re.search(r"\.\d|[eEfFgGn%]$", layout)
    try:
        if re.search(r"\d{5}", layout):
            raise ValueError("too wide")
        convert(sample)
        format(sample, layout)
    except ValueError as error:
        raise SqlError(f"{layout!r} is not a format for this value: {error}") from None
    return in_python(value, convert, TEXT)


def _strftime(time: pl.Expr, layout: str) -> pl.Expr:
    return in_python(time, lambda moment: datetime.strftime(moment, layout), TEXT)


def _clock_difference(time: pl.Expr, other: pl.Expr) -> pl.Expr:
    """AnyLog's `::timediff(...)`: the distance, as hours:minutes:seconds."""
    micros = (other - time).cast(pl.Int64).abs()
    hours = (micros // MICROS["hour"]).cast(pl.String).str.zfill(2)
    return hours + (micros // SECOND * SECOND).cast(DTYPES[Type.TIME]).dt.to_string(":%M:%S")


def _functions() -> Iterator[Function]:
    for kind in (BOOL, *NUMBERS, *TIMES, *SPANS):
        fault = gives_null(f"{{!r}} is not a valid {kind}")
        yield Function(f"::{kind}", (TEXT,), kind, lambda value, kind=kind: _text_to(value, kind), fault)
    for source in (INT, Type.HUGE):
        yield Function(f"::{FLOAT}", (source,), FLOAT, lambda value: value.cast(pl.Float64), whole="always")
    for source in (FLOAT, Type.HUGE):
        too_large = gives_null("{} is out of range for a bigint")
        yield Function(f"::{INT}", (source,), INT, lambda x: x.round().cast(pl.Int64, strict=False), too_large)
    yield Function(f"::{Type.HUGE}", (INT,), Type.HUGE, lambda value: value.cast(pl.Int128))
    yield Function(f"::{INT}", (BOOL,), INT, lambda value: value.cast(pl.Int64))
    yield Function(f"::{FLOAT}", (BOOL,), FLOAT, lambda value: value.cast(pl.Float64), whole="always")
    yield from (Function(f"::{BOOL}", (source,), BOOL, lambda value: value != 0) for source in NUMBERS)
    for source in TIMES:
        yield Function(f"::{Type.DATE}", (source,), Type.DATE, lambda time: bucket(time, DAY))
        yield from (Function(f"::{kind}", (source,), kind, lambda time: time) for kind in (Type.TIME, Type.INSTANT))

    yield from (Function(f"::{Type.CLOCK}", (source,), Type.CLOCK, time_of_day) for source in (*TIMES, Type.INTERVAL))

    to_text = f"::{TEXT}"
    yield from (Function(to_text, (source,), TEXT, lambda x: x.cast(pl.String)) for source in (BOOL, INT, Type.HUGE))
    yield Function(to_text, (FLOAT,), TEXT, lambda value: (value + 0.0).cast(pl.String).str.strip_suffix(".0"))
    yield Function(to_text, (Type.DATE,), TEXT, lambda date: date.dt.to_string("%Y-%m-%d"))
    yield Function(to_text, (Type.TIME,), TEXT, lambda time: _without_zeros(time.dt.to_string(ANYLOG_TIME)))
    yield Function(to_text, (Type.INSTANT,), TEXT, lambda time: _without_zeros(time.dt.to_string(ANYLOG_TIME)) + "+00")
    yield from (Function(to_text, (source,), TEXT, interval_text) for source in SPANS)

    yield Function("::str", (Type.TIME,), TEXT, lambda time: time.dt.to_string(ANYLOG_TIME))
    yield Function("::float", (FLOAT, INT), FLOAT, lambda value, places: value.round(min(places, 15)), constants=(1,))
    yield Function("::datetime", (Type.TIME, TEXT), TEXT, _strftime, constants=(1,))
    yield Function("::timediff", (Type.TIME, Type.TIME), TEXT, _clock_difference)
    for source, sample in ((INT, 1), (FLOAT, 1.5), (TEXT, "")):
        yield Function("::format", (source, TEXT), TEXT, partial(_python_format, sample=sample), constants=(1,))


FUNCTIONS = list(_functions())
