"""A payload's values, sorted into kinds. A value's Python type is its kind, and only the kind decides its column.

`int` is a whole number that a double holds exactly, `float` any other number, and `str` ordinary text.
"""

import math
import re
from datetime import tzinfo
from typing import Any, NamedTuple

import msgspec

from flows.mapping.times import parse_iso
from storage.ledger.tables import Key
from storage.types import LARGEST_EXACT, ColumnType

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_PLACEHOLDERS = {"n/a", "unavailable", "unknown"}
LARGEST_BIGINT = 2**63 - 1


class Big(int):
    """Fits a bigint and not a double."""


class Moment(int):
    """A time, in UTC microseconds."""


class RowTime(int):
    """The time that is the row's `timestamp`."""


class Quoted(str):
    """Text that spells a number, or no text at all: in a numeric column it is that number, or NULL."""


class Placeholder(str):
    """A device's word for "no reading". It sets no type."""


class JsonText(str):
    """An array, kept whole."""


class Declared(NamedTuple):
    """Stands in for a key where a mapping gives the column's name and type."""

    name: str
    type: ColumnType | None


CellKey = Key | Declared
Cells = dict[CellKey, Any]


def classify(value: Any, zone: tzinfo, arrival: int) -> Any:
    kind = type(value)
    if kind is str:
        return _classify_text(value, zone, arrival)
    if kind is int or kind is float:
        return classify_number(value)
    return value if value is None or kind is bool else json_text(value)


def classify_number(number: float) -> int | float | str:
    if -LARGEST_EXACT <= number <= LARGEST_EXACT:
        return int(number) if type(number) is float and number.is_integer() else number
    if isinstance(number, float):
        return number
    return Big(number) if -LARGEST_BIGINT - 1 <= number <= LARGEST_BIGINT else str(number)


def _classify_text(text: str, zone: tzinfo, arrival: int) -> str | Moment:
    if text[:1] not in "-0123456789":
        return Placeholder(text) if len(text) < 12 and text.lower() in _PLACEHOLDERS else text
    if len(text) >= 16 and text[4] == "-" and (moment := parse_iso(text, zone, arrival)) is not None:
        return Moment(moment)
    return Quoted(text) if not text or _JSON_NUMBER.fullmatch(text) else text


def unquote(text: Quoted) -> int | float | str | None:
    """The number, or plain text if no column can hold it as one."""
    if not text:
        return None
    if text.lstrip("-").isdigit():
        return classify_number(int(text)) if len(text) <= 20 else str(text)
    return classify_number(number) if math.isfinite(number := float(text)) else str(text)


def json_text(value: object) -> JsonText:
    return JsonText(msgspec.json.encode(value).decode())


def flatten(document: dict[str, Any], prefix: Key = (), into: dict[Key, Any] | None = None) -> dict[Key, Any]:
    """Every value that is not an object, by its path of keys."""
    leaves = {} if into is None else into
    for name, value in document.items():
        if type(value) is dict:
            flatten(value, (*prefix, name), leaves)
        else:
            leaves[(*prefix, name)] = value
    return leaves
