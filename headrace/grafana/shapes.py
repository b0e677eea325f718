"""Rows in the two shapes that Grafana reads: series and tables."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from storage import clock
from storage.errors import HeadraceError
from storage.expressions.paths import as_text

Row = dict[str, Any]
Shape = dict[str, Any]

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def column_types(rows: list[Row]) -> dict[str, str]:
    """Grafana's type for each column, judged by all of its values."""
    found: dict[str, set[str]] = {}
    for row in rows:
        for name, value in row.items():
            found.setdefault(name, set()).update([] if value is None else [_type(value)])
    return {name: "string" if len(types) > 1 else next(iter(types), "number") for name, types in found.items()}


def _type(value: object) -> str:
    if isinstance(value, int | float):
        return "boolean" if isinstance(value, bool) else "number"
    return "time" if isinstance(value, str) and _millis(value) is not None else "string"


def _millis(text: str) -> int | None:
    try:
        return clock.to_micros(datetime.fromisoformat(text)) // 1000 if _TIME.fullmatch(text) else None
    except ValueError:  # Text that only looks like a time.
        return None


def table(rows: list[Row], titles: Mapping[str, str] | None = None) -> list[Shape]:
    if not rows:
        return []
    types = column_types(rows)
    convert: dict[str, Callable[[Any], object]] = {"time": _millis, "string": as_text}

    def cell(value: object, type: str) -> object:
        return convert[type](value) if value is not None and type in convert else value

    columns = [{"text": (titles or {}).get(name, name), "type": type} for name, type in types.items()]
    cells = [[cell(row.get(name), type) for name, type in types.items()] for row in rows]
    return [{"columns": columns, "rows": cells, "type": "table"}]


def series(rows: list[Row], time: str, labels: list[str], name: Callable[[str, str], str]) -> list[Shape]:
    """A series for each other column and each value of the `labels` columns. `name` is given those two."""
    found: dict[str, list[tuple[object, int]]] = {}
    for row in rows:
        if row[time] is None or (millis := _millis(row[time])) is None:
            continue
        label = " ".join(as_text(row[column]) for column in labels)
        for column, value in row.items():
            if column != time and column not in labels:
                point = int(value) if isinstance(value, bool) else value
                found.setdefault(name(label, column), []).append((point, millis))
    return [{"target": key, "datapoints": sorted(points, key=lambda point: point[1])} for key, points in found.items()]


def guessed_series(rows: list[Row], time_column: str) -> list[Shape]:
    """Of a dashboard's own SQL: text columns name the series, and numbers are their values."""
    if not any(value is not None for row in rows for value in row.values()):
        return []
    types = column_types(rows)
    times = [name for name, type in types.items() if type == "time"]
    if not times:
        raise HeadraceError('a series needs a column of times: select one, or set "grafana": {"format_as": "table"}')
    time = time_column if time_column in times else times[0]
    texts = [name for name, type in types.items() if type == "string"]
    labels = texts if len(times) + len(texts) < len(types) else []
    kept = [{name: value for name, value in row.items() if name == time or name not in times} for row in rows]
    return series(kept, time, labels, lambda label, column: f"{label} {column}".strip())
