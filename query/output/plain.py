"""JSON and CSV."""

import io
from collections.abc import Iterator

import polars as pl

from query.output.values import Result, for_text

# What a spreadsheet would run, after any blanks. A signed number alone is harmless.
_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def iso_layout(zone: str) -> str:
    return "%Y-%m-%dT%H:%M:%S%.6f" + ("Z" if zone == "UTC" else "%:z")


def json_lines(rows: pl.DataFrame, result: Result, time_layout: str) -> bytes:
    buffer = io.BytesIO()
    result.named(for_text(rows, result, time_layout)).write_ndjson(buffer)
    return buffer.getvalue()


def json_list(chunks: Iterator[pl.DataFrame], result: Result, time_layout: str) -> Iterator[bytes]:
    yield b"["
    for number, rows in enumerate(chunks):
        yield b"," * (number > 0)
        # Polars writes lines on every core, and a list on one.
        yield json_lines(rows, result, time_layout).replace(b"\n", b",", rows.height - 1)[:-1]
    yield b"]"


def write_json(result: Result) -> Iterator[bytes]:
    return json_list(result.chunks(), result, iso_layout(result.zone))


def write_csv(result: Result, for_spreadsheet: bool) -> Iterator[bytes]:
    header = pl.DataFrame({str(number): [name] for number, name in enumerate(result.names)})
    yield _csv(_defused(header) if for_spreadsheet else header)
    for rows in result.chunks():
        yield _csv(for_text(_defused(rows) if for_spreadsheet else rows, result, iso_layout(result.zone)))


def _defused(rows: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return rows.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())


def _csv(rows: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    rows.write_csv(buffer, include_header=False)
    return buffer.getvalue()
