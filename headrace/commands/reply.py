"""What a command answers, and the text tables that most answers are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

import msgspec

from storage import clock
from storage.expressions.paths import as_text
from storage.terminal import one_line

TEXT = "text/plain; charset=utf-8"
JSON = "text/json; charset=utf-8"  # As AnyLog types it.

_WIDEST = 120  # One long cell must not pad every row to its length.


@dataclass
class Reply:
    content_type: str = TEXT
    chunks: Iterator[bytes] = field(default_factory=lambda: iter(()))
    headers: dict[str, str] = field(default_factory=dict)
    close: Callable[[], None] = lambda: None
    found: bool = True  # False for a search with no match, which leaves a script's variable empty.

    @cached_property
    def text(self) -> str:
        """The whole body. A streamed one can then no longer be read from `chunks`."""
        try:
            return b"".join(self.chunks).decode(errors="replace")
        finally:
            self.close()


def text_reply(text: str) -> Reply:
    return Reply(TEXT, iter([text.encode(errors="replace")]))


def json_reply(value: object) -> Reply:
    return Reply(JSON, iter([msgspec.json.format(msgspec.json.encode(value), indent=0)]))


def show_time(micros: int | None) -> str:
    return "" if micros is None else f"{clock.to_datetime(micros):%Y-%m-%d %H:%M:%S}"


def text_table(titles: Sequence[str], rows: Iterable[Sequence[object]], heading: str = "") -> str:
    """AnyLog's layout: titles, a rule, and cells that each end with `|`. A title can have several lines."""
    heads = [list(map(one_line, row)) for row in zip_longest(*(title.split("\n") for title in titles), fillvalue="")]
    cells = [[one_line(as_text(value)) for value in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*heads, *cells, strict=True)]

    def line(row: Sequence[str], mark: str) -> str:
        return "".join(cell.ljust(width) + mark for cell, width in zip(row, widths, strict=True))

    rule = ["-" * width for width in widths]
    lines = [*(line(row, " ") for row in heads), *(line(row, "|") for row in (rule, *cells))]
    return "\n".join(["", *([one_line(heading)] if heading else []), *lines, ""])


def listing(format: str, titles: Sequence[str], rows: Iterable[Sequence[object]], heading: str = "") -> Reply:
    """A text table, or a JSON list of objects whose keys are the titles."""
    if format == "json":
        return json_reply([dict(zip(titles, row, strict=True)) for row in rows])
    return text_reply(text_table(titles, rows, heading))
