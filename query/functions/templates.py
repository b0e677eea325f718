"""Times to and from text, by PostgreSQL's templates such as `YYYY-MM-DD HH24:MI`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import groupby

import polars as pl

from query.errors import SqlError
from query.functions.function import Function, gives_null, in_python
from query.terms import DTYPES, Type
from storage.clock import to_micros

Writer = Callable[[pl.Expr], pl.Expr]

_NUMBERS = {
    "YYYY": "%Y",
    "IYYY": "%G",
    "YY": "%y",
    "MM": "%m",
    "DDD": "%j",
    "DD": "%d",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%I",
    "MI": "%M",
    "SS": "%S",
    "MS": "%3f",
    "US": "%6f",
    "IW": "%V",
    "ID": "%u",
    "AM": "%p",
    "PM": "%p",
}
_NAMES = {"month": "%B", "mon": "%b", "day": "%A", "dy": "%a"}
_PATTERN = re.compile(rf'"[^"]*"|(?i:(FM)?({"|".join([*_NAMES, *_NUMBERS, "Q"])}))|.', re.DOTALL)


def _layout(found: re.Match[str]) -> str:
    """A pattern in strftime's terms."""
    text, word = found[0], found[2] or ""
    if layout := _NUMBERS.get(word.upper()) or _NAMES.get(word.lower()):
        return layout
    if text.isalpha() and text not in "TZ":
        raise SqlError(f"a template knows {', '.join([*_NUMBERS, *_NAMES])}; put other letters in double quotes")
    return text.strip('"').replace("%", "%%")


def _piece(found: re.Match[str]) -> str | Writer:
    """A layout, or a function for what strftime cannot do."""
    is_bare, word = bool(found[1]), found[2] or ""
    if word.upper() == "Q":
        return lambda time: time.dt.quarter().cast(pl.String)
    layout = _layout(found)
    if word.lower() not in (*_NAMES, "am", "pm"):
        return layout.replace("%", "%-") if is_bare and len(layout) == 2 else layout

    def name(time: pl.Expr) -> pl.Expr:
        text = time.dt.to_string(layout)
        text = text.str.to_uppercase() if word.isupper() else text.str.to_lowercase() if word.islower() else text
        return text.str.pad_end(9) if layout in ("%B", "%A") and not is_bare else text

    return name


def _write(time: pl.Expr, template: str) -> pl.Expr:
    parts = []
    for is_layout, run in groupby(map(_piece, _PATTERN.finditer(template)), lambda piece: isinstance(piece, str)):
        if not is_layout:
            parts += [piece(time) for piece in run if callable(piece)]
        elif layout := "".join(map(str, run)):
            parts.append(time.dt.to_string(layout))
    return pl.concat_str(parts) if parts else time.cast(pl.String).str.head(0)


def _read(text: pl.Expr, template: str) -> pl.Expr:
    layout = "".join(re.sub(r"^%\df$", "%f", _layout(found)) for found in _PATTERN.finditer(template))

    def micros(value: str) -> int | None:
        try:
            return to_micros(datetime.strptime(value.strip(), layout).replace(tzinfo=UTC))
        except (ValueError, re.error):
            return None

    return in_python(text, micros, Type.INT).cast(DTYPES[Type.TIME])


_MISFIT = gives_null("{!r} does not fit the template")
FUNCTIONS = [
    Function("to_char", (Type.TIME, Type.TEXT), Type.TEXT, _write, constants=(1,)),
    Function("to_timestamp", (Type.TEXT, Type.TEXT), Type.INSTANT, _read, _MISFIT, constants=(1,)),
]
