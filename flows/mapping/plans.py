"""A checked mapping, ready to run: what `column.*` options or one mapping policy come to."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from enum import Enum
from typing import Any

from flows.mapping.conversions import parse_type
from storage import names
from storage.errors import HeadraceError
from storage.expressions.bring import Bring, is_bring, parse_bring
from storage.expressions.conditions import Condition
from storage.ledger.naming import RESERVED_COLUMNS
from storage.ledger.tables import Key
from storage.types import ROW_TIME, ColumnType

# Where a `bring` looks, in turn. With no list of readings, both are the message.
READING, MESSAGE = 0, 1
Scope = tuple[Any, Any, int | None]  # The reading, the message, and the reading's place in its list.


class Fixed(Enum):
    ARRIVAL = "now()"


@dataclass(frozen=True, slots=True)
class Getter:
    bring: Bring
    path: Key | None  # If it is one plain path of keys.
    looks: tuple[int, ...]

    @classmethod
    def parse(cls, text: str, looks: tuple[int, ...] = (READING, MESSAGE)) -> "Getter":
        bring = parse_bring(text)
        return cls(bring, bring.path, (MESSAGE,) if bring.list_path else looks)

    def read(self, scope: Scope) -> Any:
        for look in self.looks:
            value: Any = scope[look]
            if self.path is None:
                value = self.bring.evaluate(value, scope[2])
            else:
                for name in self.path:
                    value = value.get(name) if type(value) is dict else None
            if value is not None:
                return value
        return None

    def is_present(self, scope: Scope) -> bool:
        """True also for a key that was sent with null."""
        if self.path is None:
            return self.read(scope) is not None
        return any(_has(scope[look], self.path) for look in self.looks)


def _has(value: object, path: Key) -> bool:
    return not path or (isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:]))


def literal_or_getter(text: str, looks: tuple[int, ...] = (READING, MESSAGE)) -> str | Getter:
    return Getter.parse(text, looks) if is_bring(text) else text


def key_or_getter(text: str, looks: tuple[int, ...] = (READING, MESSAGE)) -> Getter:
    """A `bring`, or just a key's name."""
    return Getter.parse(text if "[" in text else f"[{text}]", looks)


def readings_path(text: str) -> Key:
    if (path := key_or_getter(text).path) is None:
        raise HeadraceError(f"readings = {text!r}: expected a key, or a path of keys such as [data][values]")
    return path


def fixed_value(value: Any) -> Any:
    return Fixed.ARRIVAL if isinstance(value, str) and value.lower() in ("now", "now()") else value


@dataclass(frozen=True, slots=True)
class MappedColumn:
    name: str
    type: ColumnType | Getter
    getter: Getter | None
    default: Any = None  # Also the value of a column with no getter.
    required: bool = False
    skip_when: tuple[Condition, ...] = ()
    only_in: tuple[str | None, str | None] = (None, None)  # A database and a table.


def mapped_name(text: str) -> str:
    name = names.fit(names.column_stem(text))
    if name in RESERVED_COLUMNS and name != ROW_TIME:
        raise HeadraceError(f"{name!r} is a system column: give the mapped column another name")
    return name


def mapped_type(text: str, looks: tuple[int, ...] = (READING, MESSAGE)) -> ColumnType | Getter:
    return Getter.parse(text, looks) if is_bring(text) else parse_type(text)


@dataclass(frozen=True, slots=True)
class Plan:
    dbms: str | Getter
    table: str | Getter | None
    zone: tzinfo
    time: Getter | None
    readings: Key | None  # The list whose entries are the rows.
    columns: tuple[MappedColumn, ...] = ()
    star: tuple[str, ...] = ()  # Keys whose values are typed generically, beside the mapped columns.
    skip_when: tuple[Condition, ...] = ()
    policy: str = ""

    @classmethod
    def as_sent(cls, dbms: str, table: str) -> "Plan":
        return cls(dbms, table, UTC, None, None)

    @property
    def generic(self) -> bool:
        return not self.columns and not self.star
