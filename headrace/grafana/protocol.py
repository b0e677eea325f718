"""What Grafana sends."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from storage.errors import HeadraceError

Request = TypeVar("Request")
Count = Annotated[int, Meta(ge=1)]

_INTERVAL = re.compile(r"(\d{1,9}(?:\.\d+)?)(ms|[smhdwMy])")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "M": 2_592_000, "y": 31_536_000}


class Display(Struct):
    format_as: Literal["timeseries", "table"] | None = None
    data_points: Count | Literal["fixed"] = "fixed"  # `fixed` keeps the panel's interval.


class Payload(Struct):
    """A list can also be given as text with commas, which is what a dashboard's variable expands to."""

    type: Literal["increments", "period", "aggregations", "info", "map", "sql"]
    sql: str = ""
    details: str = ""
    time_column: str = ""
    value_column: list[str] | str = ""
    functions: list[str] | str = ""
    where: str = ""
    include: list[str] | str = ""
    extend: list[str] | str = ""
    servers: list[str] | str = ""
    timezone: str = "utc"
    time_range: bool = True
    member: list[str] | str = ""
    metric: list[float] = []
    attribute: list[str] = []
    grafana: Display = field(default_factory=Display)


class Target(Struct):
    target: str | None = None
    payload: dict[str, Any] | str | None = None
    data: dict[str, Any] | str | None = None  # The payload's name in older plug-ins...
    type: str | None = None  # ...where this is `table` or `timeseries`.
    hide: bool | None = None

    def options(self) -> Payload:
        given = self.payload or self.data or {}
        try:
            if isinstance(given, str):
                given = msgspec.json.decode(given.strip() or "{}", type=dict[str, Any])
            given = {key.lower(): value for key, value in given.items() if value not in (None, "")}
            given["type"] = str(given.get("type", "increments")).lower()
            return msgspec.convert(given, Payload, strict=False)
        except msgspec.DecodeError as error:
            raise HeadraceError(f"bad payload: {error}") from None


class Range(Struct):
    start: datetime = field(name="from")
    end: datetime = field(name="to")

    def __post_init__(self) -> None:
        self.start, self.end = (moment.replace(tzinfo=moment.tzinfo or UTC) for moment in (self.start, self.end))
        if self.start > self.end:
            raise ValueError("the range ends before it starts")


class Filter(Struct):
    """One of a dashboard's ad hoc filters."""

    key: str
    operator: Literal["=", "!=", "<", "<=", ">", ">=", "=~", "!~"]
    value: str


class Panel(Struct, rename="camel"):
    range: Range
    targets: list[Target]
    interval: str = ""
    interval_ms: Annotated[float, Meta(ge=0, le=1e15)] = 0
    max_data_points: Count = 1000
    filters: list[Filter] | None = None
    adhoc_filters: list[Filter] | None = None  # Their name in older plug-ins.

    def interval_seconds(self) -> int:
        """Whole seconds, since that is the finest that `increments` goes."""
        seconds = self.interval_ms / 1000
        if self.interval:
            if not (found := _INTERVAL.fullmatch(self.interval)):
                raise HeadraceError(f"cannot read the interval {self.interval!r}: expected one such as 30s or 5m")
            seconds = float(found[1]) * _SECONDS[found[2]]
        return max(1, math.ceil(seconds))

    def bucket_seconds(self, points: int | Literal["fixed"]) -> int:
        """The panel's interval, widened if the range would hold too many. `points` asks for about that many."""
        span = (self.range.end - self.range.start).total_seconds()
        if points == "fixed":
            if span <= self.interval_seconds() * self.max_data_points:
                return self.interval_seconds()
            points = self.max_data_points
        # Buckets are aligned to the epoch, so a range touches one more than its length holds.
        return max(1, math.ceil(span / max(1, points - 1)))


def read(body: bytes, kind: type[Request]) -> Request:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HeadraceError(f"bad request: {error}") from None


def listed(value: list[str] | str) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    return tuple(item.strip() for item in items if item.strip())
