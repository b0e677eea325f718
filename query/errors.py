"""Errors in a query, with their place in its text."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from storage.errors import HeadraceError

Subject = Literal["sql", "dbms", "table", "column"]


class SqlError(HeadraceError):
    """`position` counts characters from 1. `unknown` says what kind of name was not found, if that is the fault."""

    def __init__(self, text: str, position: int | None = None, unknown: Subject = "sql") -> None:
        # Polars raises an error from a callback again, with its own expression added to the text.
        super().__init__(text.partition("\n\nThis error occurred")[0])
        self.position = position
        self.unknown = unknown

    def located(self, sql: str) -> "SqlError":
        """The same error, with its position in its text."""
        if self.position is None:
            return self
        before = sql[: self.position - 1]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        place = f"position {self.position}: line {line}, column {column}"
        return SqlError(f"{self} (at {place})", self.position, self.unknown)


@contextmanager
def at(position: Callable[[], int | None]) -> Iterator[None]:
    """Give a position to the errors that have none."""
    try:
        yield
    except SqlError as error:
        error.position = error.position or position()
        raise


def nearest(name: str, names: Iterable[str]) -> str:
    """The end of a sentence that suggests the closest name, or nothing if there are no names."""
    close = difflib.get_close_matches(name.lower()[:200], list(names), n=1, cutoff=0)
    return f'; the nearest is "{close[0]}"' if close else ""
