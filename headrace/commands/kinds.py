"""The kinds of value that commands take: how each is read, and what it becomes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from headrace.commands.words import Cursor, Word, one_of
from storage import clock
from storage.names import database_name, table_name

_SECONDS = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SECONDS |= {"month": 31 * 86_400, "year": 366 * 86_400}  # The longest, so that retention never deletes early.
_SHORT_UNITS = {"ms": "millisecond", "s": "second", "sec": "second", "min": "minute", "h": "hour", "d": "day"}
_BYTES = {"b": 1, "kb": 1024, "mb": 1024**2, "gb": 1024**3, "tb": 1024**4}
_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]*)")
_HOST = re.compile(r"[\w][\w.-]{0,252}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]+", re.ASCII)
_LONGEST = 200 * _SECONDS["year"]

Words = list[Word]


def one_word(cursor: Cursor) -> Words:
    return [cursor.word()]


def one_group(cursor: Cursor) -> Words:
    return [cursor.group()]


def the_rest(cursor: Cursor) -> Words:
    return [cursor.rest()]


def phrase(cursor: Cursor) -> Words:
    """Words up to the next `and`, such as `60 seconds`."""
    words = [cursor.word()]
    while not (cursor.done or cursor.at_key() or cursor.peek() in ("and", "task")):
        words.append(cursor.word())
    return words


def expression(cursor: Cursor) -> Words:
    """A word, or a `bring` that has no quotes around it. One in single quotes is never meant as a constant."""
    if found := cursor.take(re.compile(r"'(bring[\s\[][^'\n]*)'(?!\S)", re.IGNORECASE)):
        return [Word(found[1], found.start(), quoted=True)]
    if not cursor.match(re.compile(r"bring\s*\[", re.IGNORECASE)):
        return [cursor.group() if cursor.match(re.compile(r"\(")) else cursor.word()]
    start = cursor.position
    while not (cursor.done or cursor.peek() == "and"):
        cursor.accept("bring") or cursor.group()
    return [Word(cursor.line.text[start : cursor.position].strip(), start, quoted=True)]


@dataclass(frozen=True, slots=True)
class Kind:
    """`convert` raises ValueError, and the error then says that `label` was expected."""

    label: str
    convert: Callable[[str], Any] = str
    take: Callable[[Cursor], Words] = one_word
    raw: bool = False  # It has a grammar of its own, so variables are left to the command.
    secret: bool = False
    file: bool = False
    choices: tuple[str, ...] = ()


def choice(*choices: str) -> Kind:
    return Kind(one_of(choices), lambda text: choices[choices.index(text.lower())], choices=choices)


def whole_number(least: int, most: int = 2**53) -> Kind:
    def convert(text: str) -> int:
        if not (text.isascii() and least <= int(text) <= most):
            raise ValueError
        return int(text)

    return Kind(f"a whole number from {least}" + (f" to {most}" if most < 2**53 else ""), convert)


def time_unit(word: str) -> str:
    return _SHORT_UNITS.get(word, _SHORT_UNITS.get(word.removesuffix("s"), word.removesuffix("s")))


def seconds(text: str, default_unit: str = "second") -> float:
    found = _AMOUNT.fullmatch(text.strip().lower())
    if not found or (unit := time_unit(found[2] or default_unit)) not in _SECONDS:
        raise ValueError
    if (value := float(found[1]) * _SECONDS[unit]) > _LONGEST:
        raise ValueError
    return value


def show_seconds(value: float) -> str:
    unit = next((unit for unit in ("day", "hour", "minute") if value and value % _SECONDS[unit] == 0), "second")
    count = value / _SECONDS[unit]
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def _size(text: str) -> int:
    found = _AMOUNT.fullmatch(text.strip().lower())
    if not found or (unit := found[2].replace("i", "") or "b") not in _BYTES:
        raise ValueError
    if not 1 <= (value := int(float(found[1]) * _BYTES[unit])) <= 2**53:
        raise ValueError
    return value


def _boolean(text: str) -> bool:
    return ("false", "true", "off", "on", "no", "yes").index(text.lower()) % 2 == 1


def _off(text: str) -> bool:
    if _boolean(text):
        raise ValueError
    return False


def _moment(text: str) -> int:
    if found := re.fullmatch(r"now(?:\(\))?(?:\s*-(.+))?", text.strip().lower()):
        return clock.now() - int(seconds(found[1] or "0") * clock.SECOND)
    moment = datetime.fromisoformat(text.strip("'").upper())
    return clock.to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def join_address(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _addresses(text: str) -> list[str]:
    parts = [item.rpartition(":") for item in _list(text)]
    return list(dict.fromkeys(join_address(_host(host), PORT.convert(port)) for host, _, port in parts))


def _host(text: str) -> str:
    if not _HOST.fullmatch(host := text.strip("[]")):
        raise ValueError
    return host.lower()


def _file(text: str) -> str:
    if "\0" in text:
        raise ValueError
    return str(Path(text).absolute())


def _list(text: str) -> list[str]:
    inner = text[1:-1] if text.startswith("(") else text
    return [" ".join(item.split()) for item in inner.split(",") if item.strip()]


def _or_star(name: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: text if text == "*" else name(text)


TEXT = Kind("text")
UNUSED = Kind("a value", take=phrase, raw=True)
SECRET = Kind("a secret", secret=True)
FILE = Kind("a file", _file, file=True)
BOOLEAN = Kind("true or false", _boolean, choices=("true", "false"))
OFF = Kind("false", _off, choices=("false",))  # For what AnyLog can switch on, and we lack.
SWITCH = Kind("on or off", _boolean, choices=("on", "off"))
COUNT = whole_number(0)
PORT = whole_number(1, 65_535)
HOST = Kind("a host name or address", _host)
ADDRESSES = Kind("host:port,host:port", _addresses)
DURATION = Kind("a duration such as 30 seconds", seconds, phrase)
SIZE = Kind("a size such as 10KB", _size, phrase)
MOMENT = Kind("an ISO 8601 time, or now() - 1 hour", _moment, phrase)
LIST = Kind("a list such as (a, b)", _list, one_group)
EXPRESSION = Kind("a value or a bring", take=expression)
DBMS = Kind("a database", database_name)
TABLE = Kind("a table", table_name)
DBMS_OR_ALL = Kind("a database or *", _or_star(database_name))
TABLE_OR_ALL = Kind("a table or *", _or_star(table_name))
DOCUMENT = Kind("a !variable or JSON", take=one_group, raw=True)
REST = Kind("text", take=the_rest, raw=True)
