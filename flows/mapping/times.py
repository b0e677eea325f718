"""Which texts and numbers are times, and which of them can be a row's time."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from storage.clock import DAY, SECOND, to_micros

ROW_TIME_KEYS = ("timestamp", "ts", "time", "datetime", "timestamp_ms", "received_at", "tst", "origin", "t")
ROW_TIME_RANKS = {key: rank for rank, key in enumerate(ROW_TIME_KEYS)}

ISO_START = "[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}"
ISO = re.compile(
    rf"{ISO_START}(?P<seconds>:[0-9]{{2}}(?:[.,](?P<fraction>[0-9]+))?)?"
    r"(?P<zone>[Zz]| ?[-+][0-9]{2}(?::?[0-5][0-9])?)?"
)

YEAR = 366 * DAY
YEAR_1971, YEAR_2000 = 365 * DAY, 946_684_800 * SECOND
_YEAR_1900 = to_micros(datetime(1900, 1, 1, tzinfo=UTC))
_EARLIEST, _LATEST = (to_micros(moment.replace(tzinfo=UTC)) for moment in (datetime.min, datetime.max))

# Nanoseconds in each unit. A number is in the first unit that puts it after 2000.
EPOCH_UNITS = (1, 1000, 1_000_000, 1_000_000_000)


def parse_iso(text: str, zone: tzinfo, arrival: int) -> int | None:
    """An ISO 8601 date and time, cut to microseconds. Of a repeated local hour, the instant nearest to arrival."""
    instants = _instants(text, zone)
    if len(instants) > 1:
        return min(instants, key=lambda instant: abs(instant - arrival))
    return instants[0] if instants else None


@lru_cache(maxsize=256)  # The rows of one message often share their times.
def _instants(text: str, zone: tzinfo) -> tuple[int, ...]:
    found = ISO.fullmatch(text)
    if not found:
        return ()
    try:
        moment = datetime.fromisoformat(
            text[: found.start("zone")] + found["zone"].strip().upper() if found["zone"] else text
        )
    except ValueError:
        return ()
    if moment.tzinfo:
        first = second = to_micros(moment)
    else:
        first, second = (to_micros(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    if not _EARLIEST <= first <= _LATEST:
        return ()
    # In an hour that the clocks skipped, the second reading comes first and means nothing.
    return (first, second) if first < second <= _LATEST else (first,)


def epoch_unit(number: float) -> int | None:
    for unit in EPOCH_UNITS:
        if number >= YEAR_2000 * 1000 // unit:
            return unit
    return None


def parse_epoch(number: float) -> int | None:
    """A number that falls after 2000 as seconds, milliseconds, microseconds or nanoseconds."""
    unit = epoch_unit(number)
    if unit is None or number * unit > _LATEST * 1000:
        return None
    whole = int(number)
    return whole * unit // 1000 + int((number - whole) * (unit // 1000) + 0.5)


def clock_is_set(moment: int, arrival: int) -> bool:
    """False for 1970 in any zone, before 1900, and over a year ahead."""
    return _YEAR_1900 <= moment <= arrival + YEAR and not -DAY <= moment < YEAR_1971
