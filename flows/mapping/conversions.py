"""The types that an explicit mapping can name, and how a value becomes one. A value that would change is refused."""

import math
import re
from datetime import tzinfo
from decimal import Decimal
from typing import Any

from flows.mapping.times import parse_epoch, parse_iso
from flows.mapping.values import LARGEST_BIGINT, Moment, classify_number, json_text
from storage.errors import HeadraceError
from storage.types import ColumnType

_TYPE_NAMES = {
    ColumnType.TEXT: "str string varchar text char date time uuid json cidr",
    ColumnType.BIGINT: "int integer bigint int8 int16 int32 int64 uint8 uint16 uint32 uint64",
    ColumnType.NUMBER: "float double decimal numeric real float32 float64",
    ColumnType.BOOL: "bool boolean",
    ColumnType.TIME: "timestamp datetime",
}
_TYPES = {name: type for type, names in _TYPE_NAMES.items() for name in names.split()}
TYPE_WORDS = {type: names.split()[0] for type, names in _TYPE_NAMES.items()}
_SIZE = re.compile(r"\([0-9, ]+\)$")  # As in `char(3)`. Nothing is cut or rounded to it.

NUMERIC_TEXT = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?"
_NUMERIC_TEXT = re.compile(NUMERIC_TEXT)
_NOT_A_NUMBER = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


def parse_type(name: object) -> ColumnType:
    if (type := _TYPES.get(_SIZE.sub("", str(name).lower()))) is None:
        raise HeadraceError(f"{name!r} is not a column type: expected one of {', '.join(TYPE_WORDS.values())}")
    return type


def convert(value: Any, type: ColumnType, zone: tzinfo, arrival: int) -> Any:
    """Raises ValueError if the type cannot hold the value unchanged."""
    if type is ColumnType.TEXT:
        return value if isinstance(value, str) else str(json_text(value))
    if isinstance(value, str):
        value = value.strip()
    if type is ColumnType.BOOL:
        if (truth := _TRUTH.get(str(value).lower())) is None:
            raise ValueError
        return truth
    if type is ColumnType.TIME:
        return Moment(_time(value, zone, arrival))
    if isinstance(value, str) and _NOT_A_NUMBER.fullmatch(value):
        return None
    number = _number(value)
    if type is ColumnType.BIGINT:
        if not -LARGEST_BIGINT - 1 <= number <= LARGEST_BIGINT or number != int(number):
            raise ValueError
        return classify_number(int(number))
    double = float(number) if -(2**1023) < number < 2**1023 or isinstance(number, float) else math.inf
    is_integer = isinstance(value, int) or (isinstance(value, str) and value.lstrip("+-").isdigit())
    if math.isinf(double) or (is_integer and double != number):
        raise ValueError
    return classify_number(double)


def _number(value: object) -> int | float | Decimal:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and len(value) < 400 and _NUMERIC_TEXT.fullmatch(value):
        return Decimal(value)
    raise ValueError


def _time(value: object, zone: tzinfo, arrival: int) -> int:
    moment = parse_iso(value, zone, arrival) if isinstance(value, str) else None
    if moment is None:
        number = _number(value)
        if isinstance(number, Decimal):
            number = int(number) if number == number.to_integral() else float(number)
        moment = parse_epoch(number)
    if moment is None:
        raise ValueError
    return moment
