"""What a `topic = (...)` block says. Values are kept as typed: a literal, `now()` or `bring ...`."""

from typing import Any

from msgspec import Struct


class ColumnRule(Struct, frozen=True):
    name: str
    type: str
    value: str
    optional: bool = True


class TopicRule(Struct, frozen=True, omit_defaults=True):
    filter: str  # Levels are separated by `/`, for Kafka too.
    dbms: str | None = None
    table: str | None = None
    dynamic: bool = False
    columns: tuple[ColumnRule, ...] = ()
    policies: tuple[dict[str, Any], ...] = ()  # Bodies of mapping policies, copied when subscribing.
    readings: str | None = None
    time: str | None = None
    timezone: str = "UTC"
    encoding: str = "utf-8"
    table_prefix: str | None = None
    table_name_as_topic: bool = False
    qos: int = 1
