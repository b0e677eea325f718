"""AnyLog's four formats, with its statistics."""

import re
import time
from collections.abc import Iterator
from typing import cast

import msgspec
import polars as pl

from query.functions.casts import ANYLOG_TIME
from query.output.plain import json_lines, json_list
from query.output.values import CHUNK_ROWS, Result, for_text
from query.requests import QueryRequest

TABLE_ROWS = 10_000  # A table's header repeats after this many, with widths for the rows under it.
_WIDEST = 200  # One long value does not pad every other row to its length.
_ESCAPES = {chr(code): chr(code).encode("unicode_escape").decode() for code in (*range(32), *range(127, 160))}


def write_anylog(result: Result, request: QueryRequest, started: float) -> Iterator[bytes]:
    style, count = request.format.removeprefix("anylog:"), 0

    def chunks(most_rows: int = CHUNK_ROWS) -> Iterator[pl.DataFrame]:
        nonlocal count
        for rows in result.chunks(most_rows):
            count += rows.height
            yield rows

    if style == "table":
        yield f"\n{_printable(request.title)}".encode() if request.title else b""
        yield from (_table(for_text(rows, result, ANYLOG_TIME), result.names) for rows in chunks(TABLE_ROWS))
    elif style == "json:output":
        yield from (json_lines(rows, result, ANYLOG_TIME) for rows in chunks())
    else:
        yield b'{"Query":' * (style == "json")
        yield from json_list(chunks(), result, ANYLOG_TIME)
    after = msgspec.json.encode(_trailer(result, count, time.monotonic() - started, request.stat))
    if style == "json":
        yield b"}" if after == b"{}" else b",\n" + after[1:]
    elif request.stat or (after != b"{}" and style == "table"):  # A second document would break a reader of JSON.
        yield b"\n" + msgspec.json.format(after, indent=0)


def _trailer(result: Result, count: int, seconds: float, stat: bool) -> dict[str, object]:
    notes = {key: value for key, value in (("Missing Nodes", result.missing), ("Warning", result.warning)) if value}
    nodes = {"Nodes": result.nodes}
    if result.missing:
        nodes = {"Target Nodes": result.nodes + len(result.missing), "Participating Nodes": result.nodes}
    statistics = {"Count": count, "Time": time.strftime("%H:%M:%S", time.gmtime(seconds)), **nodes, **notes}
    return {"Statistics": [statistics]} if stat else {**notes}


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: _ESCAPES[found[0]], text)


def _table(rows: pl.DataFrame, names: list[str]) -> bytes:
    titles, rules, cells = [], [], []
    for name, column in zip(map(_printable, names), rows.iter_columns(), strict=True):
        text = column.cast(pl.String)
        if column.dtype == pl.Boolean:
            text = text.str.to_titlecase()
        elif column.dtype == pl.String:
            text = text.str.replace_many(_ESCAPES)
        text = text.fill_null("None")
        width = max(len(name), min(cast(int, text.str.len_chars().max() or 0), _WIDEST))
        titles.append(name.ljust(width))
        rules.append("-" * width)
        cells.append(text.str.pad_start(width) if column.dtype.is_numeric() else text.str.pad_end(width))
    lines = pl.DataFrame(cells).select((pl.concat_str(pl.all(), separator=" ") + " \n").str.join()).item()
    return f"\n{' '.join(titles)}\n{' '.join(rules)} \n{lines}".encode()
