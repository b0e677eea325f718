"""Tables and trees as plain text, the same on a terminal and in a pipe."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from headrace.client import Level
from storage.terminal import one_line

_WIDEST = 120  # One long cell must not pad every row to its length.


def table(rows: Sequence[Mapping[str, object]]) -> Iterator[str]:
    if not rows:
        return
    titles = list(rows[0])
    numeric = [all(type(row[title]) in (int, float, type(None)) for row in rows) for title in titles]
    lines = [list(map(one_line, titles)), *([_cell(row[title]) for title in titles] for row in rows)]
    widths = [min(max(map(_width, column)), _WIDEST) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        pads = (" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (pad + cell if right else cell + pad for cell, pad, right in zip(line, pads, numeric, strict=True))
        yield "  ".join(cells).rstrip()


def result(json_rows: Iterable[bytes]) -> Iterator[str]:
    rows = msgspec.json.decode(b"".join(json_rows))
    yield from table(rows)
    yield f"({len(rows)} row{'' if len(rows) == 1 else 's'})"


def tree(levels: Sequence[Level], depth: int | None = None, indent: str | None = None) -> Iterator[str]:
    for level in levels:
        last = level is levels[-1]
        branch = "" if indent is None else indent + ("└── " if last else "├── ")
        spelling = f" ({level.original})" if level.original != level.name else ""
        place = f"  -> {level.dbms}.{level.table}" if level.table else ""
        yield branch + one_line(level.name + spelling + place)
        if depth != 1:
            below = "" if indent is None else indent + ("    " if last else "│   ")
            yield from tree(level.children, depth and depth - 1, below)


def show(lines: Iterable[str]) -> None:
    print("".join(f"{line}\n" for line in lines), end="", flush=True)


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return one_line(value if isinstance(value, str) else msgspec.json.encode(value).decode())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
