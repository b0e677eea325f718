"""Times, intervals, units and zones as people write them."""

import calendar
import os
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from query.errors import SqlError, nearest
from storage.clock import DAY, SECOND, to_datetime, to_micros

HOUR = 3600 * SECOND
MICROS = {
    "microsecond": 1,
    "millisecond": 1000,
    "second": SECOND,
    "minute": 60 * SECOND,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
}
MONTHS = {"month": 1, "quarter": 3, "year": 12}
UNITS = {
    **{spelling: unit for unit in (*MICROS, *MONTHS) for spelling in (unit, f"{unit}s")},
    "us": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "sec": "second",
    "secs": "second",
    "t": "minute",
    "min": "minute",
    "mins": "minute",
    "h": "hour",
    "hr": "hour",
    "hrs": "hour",
    "d": "day",
    "w": "week",
    "m": "month",
    "mon": "month",
    "mons": "month",
    "y": "year",
    "yr": "year",
}
LONGEST_YEARS = 10_000
LONGEST = LONGEST_YEARS * 366 * DAY

_ZONES = {"pt": "America/Los_Angeles", "mt": "America/Denver", "ct": "America/Chicago", "et": "America/New_York"}
_LOOSE_TIME = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:(?:T| +)(\d\d?)(:\S+))?(?: +([A-Z]+/\S+))?")
_PART = re.compile(r"\s*([-+]?)\s*(?:(\d{1,9}):(\d\d)(?::(\d\d(?:\.\d{1,9})?))?|(\d{1,20}(?:\.\d{0,20})?)\s*([a-z]+))")


def unit_named(text: str) -> str:
    if text.lower() not in UNITS:
        raise SqlError(f'"{text}" is not a unit of time{nearest(text, [*MICROS, *MONTHS])}')
    return UNITS[text.lower()]


def parse_time(text: str) -> int:
    """ISO 8601, or loosely so: `2026/1/2 3:04 Europe/Berlin`. Without a zone it is UTC."""
    clean = text.strip().upper().removesuffix("UTC").strip()
    for read in (datetime.fromisoformat, _loose_time):
        try:
            moment = read(clean)
        except ValueError:
            continue
        return to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    raise SqlError(f"{text[:80]!r} is not a time such as '2026-01-02 03:04:05'")


def _loose_time(text: str) -> datetime:
    if not (found := _LOOSE_TIME.fullmatch(text)):
        raise ValueError(text)
    year, month, day, hour, rest, zone = found.groups()
    moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}{rest}" if hour else ""))
    if moment.tzinfo or not zone:
        return moment
    # As in PostgreSQL, a repeated or skipped hour takes the later of its two readings.
    return max((moment.replace(tzinfo=ZoneInfo(zone_named(zone)), fold=fold) for fold in (0, 1)), key=to_micros)


def parse_interval(text: str, bare_m: str = "minute") -> tuple[int, int]:
    """Months and microseconds. `m` is a minute to PostgreSQL and a month to AnyLog."""
    months, micros, rest = Fraction(), Fraction(), text.strip().lower()
    while (part := _PART.match(rest)) is not None:
        sign = -1 if part[1] == "-" else 1
        if part[2]:
            micros += sign * (int(part[2]) * 3600 + int(part[3]) * 60 + Fraction(part[4] or 0)) * SECOND
        else:
            unit = bare_m if part[6] == "m" else unit_named(part[6])
            months += sign * Fraction(part[5]) * MONTHS.get(unit, 0)
            micros += sign * Fraction(part[5]) * MICROS.get(unit, 0)
        rest = rest[part.end() :]
    if rest or not text.strip() or months.denominator != 1:
        raise SqlError(f"{text[:80]!r} is not an interval such as '1 day 2 hours'")
    if abs(months) > 12 * LONGEST_YEARS or abs(micros) > LONGEST:
        raise SqlError(f"an interval can be at most {LONGEST_YEARS:,} years")
    return int(months), round(micros)


def modify(micros: int, modifier: str) -> int:
    """Apply one of the modifiers in `date('now', 'start of month', '-1 day')`."""
    try:
        moment = to_datetime(micros)
        if start := re.fullmatch(r"\s*start of (\w+)\s*", modifier.lower()):
            return to_micros(_start_of(moment, unit_named(start[1])))
        months, rest = parse_interval(modifier, "month")
        year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        return to_micros(moment.replace(year=year, month=month + 1, day=day)) + rest
    except (ValueError, OverflowError):
        raise SqlError("the time is out of range") from None


def _start_of(moment: datetime, unit: str) -> datetime:
    if unit in MONTHS:
        return datetime(moment.year, moment.month - (moment.month - 1) % MONTHS[unit], 1, tzinfo=UTC)
    if unit == "week":
        return _start_of(moment, "day") - timedelta(days=moment.weekday())
    return to_datetime(to_micros(moment) // MICROS[unit] * MICROS[unit])


def zone_named(text: str) -> str:
    """The IANA name."""
    name = text.strip().lower()
    if name == "utc":
        return "UTC"
    if name == "local":
        system = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
        return _iana().get(system.rpartition("zoneinfo/")[2].lower(), "UTC")
    if zone := _ZONES.get(name) or _iana().get(name):
        return zone
    raise SqlError(f'unknown time zone "{text}"{nearest(text, _iana().values())}')


@cache
def _iana() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}
