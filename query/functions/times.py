"""Time arithmetic, buckets, parts and zones."""

import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial

import polars as pl

from query.errors import SqlError, nearest
from query.functions.function import Function, gives_null
from query.functions.numbers import divide
from query.terms import DTYPES, Type
from query.times import LONGEST, MICROS, MONTHS, UNITS, unit_named, zone_named
from storage.clock import DAY, SECOND

TIME, INSTANT, DATE, INTERVAL, CALENDAR = Type.TIME, Type.INSTANT, Type.DATE, Type.INTERVAL, Type.CALENDAR
TEXT, INT, FLOAT, CLOCK = Type.TEXT, Type.INT, Type.FLOAT, Type.CLOCK
MONDAY = -3 * DAY  # The Monday of the epoch's week.

_OUT_OF_RANGE = gives_null("the time or interval is out of range")


def _micros(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Int64)


def _from_micros(micros: pl.Expr, kind: Type) -> pl.Expr:
    return pl.when(micros.abs() <= LONGEST).then(micros.round().cast(pl.Int64, strict=False)).cast(DTYPES[kind])


def bucket(time: pl.Expr, width: int, origin: int | None = None) -> pl.Expr:
    """The start of each time's bucket."""
    if width <= 0:
        raise SqlError("a bucket's width must be above zero")
    shift = (origin or 0) % width
    starts = (_micros(time) - shift) // width * width + shift if shift else _micros(time) // width * width
    return starts.cast(DTYPES[TIME])


def _month_bucket(time: pl.Expr, months: int) -> pl.Expr:
    if months <= 0:
        raise SqlError("a bucket's width must be above zero")
    month = ((time.dt.year() - 1970) * 12 + time.dt.month() - 1) // months * months
    return pl.datetime(month // 12 + 1970, month % 12 + 1, 1, time_unit="us")


def _increments(unit: str, count: int, time: pl.Expr) -> pl.Expr:
    unit = unit_named(unit)
    if count * MICROS.get(unit, 0) + count * MONTHS.get(unit, 0) * 31 * DAY > LONGEST:
        raise SqlError("the bucket is too wide")
    if unit in MONTHS:
        return _month_bucket(time, count * MONTHS[unit])
    return bucket(time, count * MICROS[unit], MONDAY if unit == "week" else 0)


def _time_bucket(width: int | Sequence[int], time: pl.Expr) -> pl.Expr:
    if isinstance(width, int):
        return bucket(time, width, 0 if width % MICROS["week"] else MONDAY)
    if width[1]:
        raise SqlError("a bucket is in months or in days and less, not both")
    return _month_bucket(time, width[0])


def _shift(time: pl.Expr, interval: Sequence[int], sign: int = 1) -> pl.Expr:
    return time.dt.offset_by(f"{sign * interval[0]}mo") + timedelta(microseconds=sign * interval[1])


def _seconds(micros: pl.Expr) -> pl.Expr:
    return divide(micros.cast(pl.Float64), SECOND)


def _part(parts: dict[str, Callable[[pl.Expr], pl.Expr]], field: str, value: pl.Expr) -> pl.Expr:
    field = UNITS.get(field.lower(), field.lower())
    if field not in parts:
        raise SqlError(f'cannot extract "{field}"{nearest(field, parts)}')
    return parts[field](value).cast(pl.Float64)


_TIME_PARTS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "year": lambda time: time.dt.year(),
    "isoyear": lambda time: time.dt.iso_year(),
    "quarter": lambda time: time.dt.quarter(),
    "month": lambda time: time.dt.month(),
    "week": lambda time: time.dt.week(),
    "day": lambda time: time.dt.day(),
    "doy": lambda time: time.dt.ordinal_day(),
    "isodow": lambda time: time.dt.weekday(),
    "hour": lambda time: time.dt.hour(),
    "minute": lambda time: time.dt.minute(),
    "dow": lambda time: time.dt.weekday() % 7,
    "second": lambda time: _seconds(_micros(time) % MICROS["minute"]),
    "millisecond": lambda time: _seconds(_micros(time) % MICROS["minute"] * 1000),
    "microsecond": lambda time: _micros(time) % MICROS["minute"],
    "epoch": lambda time: _seconds(_micros(time)),
}
_INTERVAL_PARTS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "day": lambda span: _micros(span).abs() // DAY * _micros(span).sign(),
    "hour": lambda span: _micros(span).abs() % DAY // MICROS["hour"] * _micros(span).sign(),
    "minute": lambda span: _micros(span).abs() % MICROS["hour"] // MICROS["minute"] * _micros(span).sign(),
    "second": lambda span: _seconds(_micros(span).abs() % MICROS["minute"] * _micros(span).sign()),
    "epoch": lambda span: _seconds(_micros(span)),
}


def wall_time(instant: pl.Expr, zone: str) -> pl.Expr:
    """What clocks in the zone show."""
    zone = zone_named(zone)
    return instant if zone == "UTC" else instant.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def _instant(wall: pl.Expr, zone: str) -> pl.Expr:
    """As in PostgreSQL, a repeated hour is the later one, and a skipped hour keeps the offset from before."""

    def in_utc(time: pl.Expr) -> pl.Expr:
        zoned = time.dt.replace_time_zone(zone_named(zone), ambiguous="latest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

    return pl.coalesce(in_utc(wall), in_utc(wall - timedelta(days=1)) + timedelta(days=1))


def time_of_day(time: pl.Expr) -> pl.Expr:
    return (_micros(time) % DAY).cast(DTYPES[CLOCK])


def _local_start(unit: str, instant: pl.Expr, zone: str) -> pl.Expr:
    """Below a day the offset is kept, so that the two runs of a repeated hour stay apart."""
    wall = wall_time(instant, zone)
    start = _increments(unit, 1, wall)
    return instant - (wall - start) if MICROS.get(unit_named(unit), DAY) < DAY else _instant(start, zone)


def _make_date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    text = pl.concat_str(year.cast(pl.String).str.zfill(4), month, day, separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False).cast(DTYPES[DATE])


def _make_timestamp(*parts: pl.Expr) -> pl.Expr:
    hour, minute, second = parts[3:]
    is_valid = hour.is_between(0, 23) & minute.is_between(0, 59) & second.is_between(0, 60)
    seconds = pl.when(is_valid).then((hour * 60 + minute) * 60 + second)
    return _make_date(*parts[:3]) + _from_micros(seconds * SECOND, INTERVAL)


def _functions() -> Iterator[Function]:
    for kind in (TIME, INSTANT):
        yield Function("+", (kind, INTERVAL), kind, operator.add)
        yield Function("+", (INTERVAL, kind), kind, lambda span, time: time + span)
        yield Function("-", (kind, INTERVAL), kind, operator.sub)
        yield Function("+", (kind, CALENDAR), kind, _shift, constants=(1,))
        yield Function("+", (CALENDAR, kind), kind, lambda span, time: _shift(time, span), constants=(0,))
        yield Function("-", (kind, CALENDAR), kind, lambda time, span: _shift(time, span, -1), constants=(1,))
        yield Function("date_trunc", (TEXT, kind), kind, lambda unit, x: _increments(unit, 1, x), constants=(0,))
    yield from (Function("-", (kind, kind), INTERVAL, operator.sub) for kind in (TIME, CLOCK))
    yield Function("-", (DATE, DATE), INT, lambda later, earlier: _micros(later - earlier) // DAY)
    for name, operation in (("+", operator.add), ("-", operator.sub)):

        def days(date: pl.Expr, count: pl.Expr, move: Callable[..., pl.Expr] = operation) -> pl.Expr:
            return move(date, _from_micros(count.cast(pl.Float64) * DAY, INTERVAL))

        yield Function(name, (DATE, INT), DATE, days, _OUT_OF_RANGE)
        yield Function(name, (INTERVAL, INTERVAL), INTERVAL, operation)
        yield Function(name, (CLOCK, INTERVAL), CLOCK, lambda time, span, move=operation: time_of_day(move(time, span)))
    yield Function("+", (DATE, CLOCK), TIME, operator.add)
    yield Function("-", (INTERVAL,), INTERVAL, operator.neg)
    for params in ((INTERVAL, FLOAT), (FLOAT, INTERVAL)):
        yield Function(
            "*", params, INTERVAL, lambda a, b: _from_micros(a.to_physical() * b.to_physical(), INTERVAL), _OUT_OF_RANGE
        )
    yield Function("/", (INTERVAL, FLOAT), INTERVAL, lambda a, b: _from_micros(_micros(a) / b, INTERVAL), _OUT_OF_RANGE)

    for kind in (INSTANT, TIME):
        yield Function("increments", (TEXT, INT, kind), kind, _increments, constants=(0, 1))
        yield from (
            Function("time_bucket", (w, kind), kind, _time_bucket, constants=(0,)) for w in (INTERVAL, CALENDAR)
        )
        yield Function("date_bin", (INTERVAL, kind, kind), kind, lambda w, x, at: bucket(x, w, at), constants=(0, 2))
    for kind, parts in ((TIME, _TIME_PARTS), (INTERVAL, _INTERVAL_PARTS), (CLOCK, _INTERVAL_PARTS)):
        yield Function("date_part", (TEXT, kind), FLOAT, partial(_part, parts), constants=(0,), whole="always")
    yield Function("timezone", (TEXT, INSTANT), TIME, lambda zone, time: wall_time(time, zone), constants=(0,))
    yield Function("timezone", (TEXT, TIME), INSTANT, lambda zone, time: _instant(time, zone), constants=(0,))
    yield Function("to_timestamp", (FLOAT,), INSTANT, lambda x: _from_micros(x * SECOND, INSTANT), _OUT_OF_RANGE)
    yield Function("date_trunc", (TEXT, INSTANT, TEXT), INSTANT, _local_start, constants=(0, 2))
    yield Function("make_date", (INT,) * 3, DATE, _make_date, _OUT_OF_RANGE)
    yield Function("make_timestamp", (*(INT,) * 5, FLOAT), TIME, _make_timestamp, _OUT_OF_RANGE)
    # Orders rows by time, and by arrival where times are equal.
    yield Function(
        "time, row_id",
        (INSTANT, INT),
        Type.HUGE,
        lambda time, row: _micros(time).cast(pl.Int128) * pl.lit(2**64, pl.Int128) + row.cast(pl.Int128),
    )


FUNCTIONS = list(_functions())
