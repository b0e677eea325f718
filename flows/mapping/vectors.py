"""Turns the rows that a shape decoded into columns, and finds those that the general path must look at after all."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import msgspec
import polars as pl

from flows.mapping import times
from flows.mapping.conversions import NUMERIC_TEXT
from flows.mapping.shapes import Form, Lane, Role, Shape
from flows.mapping.values import Declared
from storage.clock import to_micros
from storage.rows import WRITE_DTYPES
from storage.types import LARGEST_EXACT, ROW_TIME

Sent = dict[str, pl.Series]  # Fields as they came, by track.
Rows = tuple[
    Shape, list[Any], list[Any]
]  # What a shape decoded, and for each row the message that its readings came in.

_DTYPES: dict[Form, Any] = {
    Form.BOOL: pl.Boolean,
    **dict.fromkeys((Form.NUMBER, Form.EPOCH), pl.Float64),
    **dict.fromkeys((Form.INTEGER, Form.BIG, Form.WHOLE_EPOCH), pl.Int64),
}
_MAX_SPELLINGS = 8
# Beyond these, the time zone tables of Polars and Python may differ.
_SURE_TIMES = times.YEAR_1971, to_micros(datetime(2037, 1, 1, tzinfo=UTC))


def as_sent(runs: Sequence[Rows]) -> Sent:
    fields: dict[str, list[Any]] = {}
    forms: dict[str, Form] = {}
    done = 0
    for shape, rows, outer_rows in runs:
        for track, lane in shape.tracks.items():
            if not lane.path:
                continue
            values = outer_rows if lane.outer else rows
            values = list(values) if shape.outline.bare else shape.pluck[lane.outer, lane.path](values)
            if track not in fields:
                fields[track], forms[track] = [None] * done + values if done else values, lane.form
            else:
                fields[track] += [None] * (done - len(fields[track])) + values
        done += len(rows)
    sent: Sent = {}
    for track, values in fields.items():
        values += [None] * (done - len(values))
        if forms[track] is Form.LIST:
            values = [None if entries is None else msgspec.json.encode(entries).decode() for entries in values]
        sent[track] = pl.Series(values, dtype=_DTYPES.get(forms[track], pl.String))
    return sent


def columns_of(shapes: Sequence[Shape], sent: Sent, arrival: pl.Series) -> tuple[list[pl.Series], pl.Series]:
    """For shapes of one family: the row time, names and cells, by track, and a mask of the rows in doubt."""
    columns = {ROW_TIME: arrival}
    doubts: list[pl.Series] = []
    given: list[pl.Series] = []
    for track, lane in {track: lane for shape in shapes for track, lane in shape.tracks.items()}.items():
        if not lane.path:
            columns[track] = _constant(lane, arrival)
            continue
        column = _read(lane.form, sent[track], shapes[0].outline.zone, doubts)
        if lane.role is Role.ROW_TIME:
            doubts.append((column < times.YEAR_1971) | (column - arrival > times.YEAR))
        elif lane.role is Role.NOT_A_TIME:
            doubts.append(_could_be_time(lane.form, column))
            continue
        columns[track] = column
        if lane.cell is not None:
            given.append(column)
    # A row with no values may be empty, or lack all that is mapped.
    if all(column.has_nulls() for column in given):
        doubts.append(_all([column.is_null() for column in given], len(arrival)))
    doubtful = ~_all([~doubt.fill_null(False) for doubt in doubts if doubt.any()], len(arrival))
    return [column.alias(name) for name, column in columns.items()], doubtful


def _all(masks: list[pl.Series], length: int) -> pl.Series:
    combined = pl.Series([True]).new_from_index(0, length)
    for mask in masks:
        combined &= mask
    return combined


def _constant(lane: Lane, arrival: pl.Series) -> pl.Series:
    if lane.form is Form.ARRIVAL:
        return arrival
    assert isinstance(lane.cell, Declared) and lane.cell.type
    return pl.Series([lane.constant], dtype=WRITE_DTYPES[lane.cell.type]).new_from_index(0, len(arrival))


def _read(form: Form, column: pl.Series, zone: tzinfo, doubts: list[pl.Series]) -> pl.Series:
    match form:
        case Form.NUMBER | Form.INTEGER:
            if not _within(column, -LARGEST_EXACT, LARGEST_EXACT):
                doubts.append((column >= LARGEST_EXACT) | (column <= -LARGEST_EXACT))
        case Form.BIG:
            doubts.append((column <= LARGEST_EXACT) & (column >= -LARGEST_EXACT))
        case Form.TEXT:
            doubts += column.str.contains(f"^{times.ISO_START}"), column.str.contains("\0", literal=True)
        case Form.ANY_TEXT:
            doubts.append(column.str.contains("\0", literal=True))
        case Form.NAME:
            doubts.append(column.str.contains("^$|\\x00"))
        case Form.LIST:
            doubts.append(column.str.contains("\\u0000", literal=True))
        case Form.NUMERIC_TEXT:
            doubts.append(~column.str.contains(f"^{NUMERIC_TEXT}$") | (column.str.len_bytes() > 40))
            doubts.append(column.is_not_null() & (column := column.cast(pl.Float64, strict=False)).is_null())
            doubts.append(column.abs() >= LARGEST_EXACT)
        case Form.INTEGER_TEXT:
            doubts.append(~column.str.contains("^-?[0-9]{1,15}$"))
            return column.cast(pl.Int64, strict=False)
        case Form.BOOL_TEXT:
            doubts.append((column != "true") & (column != "false"))
            return column == "true"
        case Form.ISO | Form.EPOCH | Form.WHOLE_EPOCH:
            moments = _iso_times(column, zone) if form is Form.ISO else _epoch_times(column)
            if moments.null_count() > column.null_count():
                doubts.append(moments.is_null() & column.is_not_null())
            return moments
    return column


def _within(column: pl.Series, low: float, high: float) -> bool:
    least: Any = column.min()
    most: Any = column.max()
    return least is None or bool(low < least and most < high)


def _could_be_time(form: Form, column: pl.Series) -> pl.Series:
    if form is Form.NUMBER:
        return column >= times.YEAR_2000 // 1_000_000
    if form is Form.TEXT:
        return column.str.contains("^[0-9][-+.eE0-9]*$")
    return column.is_not_null() & (form in (Form.ISO, Form.BIG))


def _epoch_times(numbers: pl.Series) -> pl.Series:
    """Null where a number is no epoch of the years 2000 to 2200."""
    number = pl.col("number")
    whole = number.cast(pl.Int64, strict=False)
    options = []
    for unit in times.EPOCH_UNITS:
        first, scale = times.YEAR_2000 * 1000 // unit, unit // 1000
        micros = whole * scale if scale else whole // 1000
        if numbers.dtype == pl.Float64:
            if not scale:
                continue  # An integer this large was rounded when it was read as a float.
            micros += ((number - whole) * scale + 0.5).cast(pl.Int64, strict=False)
        options.append(pl.when(number.is_between(first, 7 * first)).then(micros))
    return pl.DataFrame([numbers.alias("number")]).select(pl.coalesce(options)).to_series()


def _iso_times(texts: pl.Series, zone: tzinfo) -> pl.Series:
    """Parses one spelling at a time, because Polars is several times faster with a format of fixed width."""
    moments, left = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(texts)), texts
    for attempt in range(_MAX_SPELLINGS):
        if (sample := left.first(ignore_nulls=True)) is None:
            break
        found = times.ISO.fullmatch(str(sample))
        if not found or times.parse_iso(found[0], zone, 0) is None:
            left = left.set(left == sample, None)
            continue
        alike, parsed = _parse_like(found, left, zone)
        if attempt == 0 and alike.all():
            return parsed
        moments = parsed.zip_with(alike.fill_null(False), moments)
        left = left.set(alike.fill_null(False), None)
    return moments


def _parse_like(found: re.Match[str], texts: pl.Series, zone: tzinfo) -> tuple[pl.Series, pl.Series]:
    sample, digits, suffix = found[0], len(found["fraction"] or ""), found["zone"] or ""
    pattern = f"[12][0-9]{{3}}-[0-9]{{2}}-[0-9]{{2}}{sample[10]}[0-9]{{2}}:[0-9]{{2}}"
    format, width = f"%Y-%m-%d{sample[10]}%H:%M", 16
    if found["seconds"]:
        pattern, format, width = pattern + ":[0-5][0-9]", format + ":%S", 19
    if digits:
        pattern += f"[{sample[19]}][0-9]{{{digits}}}"
        format, width = f"{format}{sample[19]}%{3 if digits <= 3 else 6}f", 20 + min(digits, 6)
    alike = texts.str.contains(f"^{pattern}{suffix.replace('+', '[+]')}$")
    if digits in (0, 3, 6):
        format += suffix
    else:
        texts = texts.str.head(width).str.pad_end(23 if digits < 3 else 26, "0")
    local = texts.str.to_datetime(format, time_unit="us", strict=False, cache=False, time_zone=None)
    if suffix:
        offset = datetime.fromisoformat("2000-01-01T00:00" + suffix.strip().upper()).utcoffset() or timedelta()
        return alike, local.to_physical() - offset // timedelta(microseconds=1)
    if zone is UTC:
        return alike, local.to_physical()
    moments = local.dt.replace_time_zone(str(zone), ambiguous="null", non_existent="null").to_physical()
    return alike, moments.set(~moments.is_between(*_SURE_TIMES).fill_null(False), None)
