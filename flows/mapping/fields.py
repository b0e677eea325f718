"""The fields of one row, taken from a message as a plan says. This is the general path: it takes any payload."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flows.mapping.conversions import TYPE_WORDS, convert, parse_type
from flows.mapping.decode import within_row_limit
from flows.mapping.plans import Fixed, Getter, MappedColumn, Plan, Scope
from flows.mapping.times import ROW_TIME_RANKS, clock_is_set, parse_epoch
from flows.mapping.values import (
    Big,
    Cells,
    Declared,
    Moment,
    Quoted,
    RowTime,
    classify,
    flatten,
    json_text,
    unquote,
)
from storage import names
from storage.clock import to_iso
from storage.errors import HeadraceError, LimitError
from storage.ledger.tables import PARENT, Key, fold
from storage.types import ROW_TIME, ColumnType

_MOST_REPEATS = 16
_UNMAPPED = "\0payload"  # Leads a key under `*` whose name a mapped column has.


class Fields(NamedTuple):
    dbms: str
    table: str | None
    time: int
    cells: Cells


def as_object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {"value": value}


def is_empty(value: object) -> bool:
    return value is None or value == {}


def scopes(plan: Plan, message: dict[str, Any], max_rows: int) -> list[Scope]:
    """One for each row that the message should give."""
    readings: Any = message if plan.readings else None
    for name in plan.readings or ():
        readings = readings.get(name) if type(readings) is dict else None
    if type(readings) is list and not all(map(is_empty, readings)):
        entries = enumerate(within_row_limit(readings, max_rows))
        return [(entry if is_empty(entry) else as_object(entry), message, index) for index, entry in entries]
    return [(message, message, None)]


def with_one_reading(plan: Plan, scope: Scope) -> dict[str, Any]:
    """The message as it would be if this reading were its only one."""

    def narrow(value: Any, path: Key) -> Any:
        return {**value, path[0]: narrow(value[path[0]], path[1:])} if path else [value[scope[2]]]

    narrowed: dict[str, Any] = narrow(scope[1], plan.readings or ())
    return narrowed


def check_repeats(plan: Plan, readings: list[Scope], message_size: int, limit: int) -> None:
    """Each reading's row repeats the outer fields, so a small message could ask for any amount of memory."""
    if may_repeat_too_much(len(readings), message_size, limit):
        outer = len(json_text(with_one_reading(plan, readings[0]))) - len(json_text(readings[0][0]))
        if may_repeat_too_much(len(readings), outer, limit):
            raise LimitError(
                f"repeating the outer fields for {len(readings)} readings would take over {_MOST_REPEATS} times "
                f"the limit (message_bytes = {limit})"
            )


def may_repeat_too_much(readings: int, size: int, limit: int) -> bool:
    return readings * size > _MOST_REPEATS * limit


def extract_fields(plan: Plan, scope: Scope, arrival: int, outer: "OuterFields | None") -> Fields | None:
    """None if the plan's conditions skip the row."""
    if plan.skip_when and any(condition.holds(scope[0]) for condition in plan.skip_when):
        return None
    dbms = plan.dbms if isinstance(plan.dbms, str) else _name(plan.dbms, scope)
    if dbms is None:
        raise HeadraceError("the field that names the database is missing")
    table = _name(plan.table, scope) if isinstance(plan.table, Getter) else plan.table
    if plan.generic:
        cells = _generic_cells(plan, scope[0], arrival)
        if outer:
            cells = outer.before | cells | outer.after
    else:
        cells = _mapped_cells(plan, scope, arrival, dbms, table)
    return Fields(dbms, table, _take_row_time(plan, scope, arrival, cells), cells)


def _name(getter: Getter, scope: Scope) -> str | None:
    value = getter.read(scope)
    if isinstance(value, dict | list):
        raise HeadraceError("the field that names the table or database is not text or a number")
    return None if value is None or value == "" else value if isinstance(value, str) else str(json_text(value))


def _generic_cells(plan: Plan, document: dict[str, Any], arrival: int) -> Cells:
    zone = plan.zone
    return {key: classify(value, zone, arrival) for key, value in flatten(document).items()}


class OuterFields:
    """What a generic message has outside its list of readings. Every row repeats it."""

    def __init__(self, plan: Plan, readings: list[Scope], arrival: int) -> None:
        used = {fold(key) for key in {key for reading, _, _ in readings if reading for key in flatten(reading)}}
        self.before: Cells = {}
        self.after: Cells = {}
        cells = self.before
        for key, value in flatten(readings[0][1]).items():
            if key == plan.readings:
                cells = self.after
            else:
                cells[(PARENT, *key) if fold(key) in used else key] = classify(value, plan.zone, arrival)


def _mapped_cells(plan: Plan, scope: Scope, arrival: int, dbms: str, table: str | None) -> Cells:
    cells: Cells = {}
    taken: set[str] = set()
    asked = found = False
    for column in plan.columns:
        if plan.policy and (column.name in taken or not _applies(column, scope, dbms, table)):
            continue
        taken.add(column.name)
        value = None
        if column.getter:
            value = column.getter.read(scope)
            asked, found = True, found or value is not None or column.getter.is_present(scope)
        type = column.type if isinstance(column.type, ColumnType) else _brought_type(column.type, scope, value)
        cells[Declared(column.name, type)] = _mapped_value(column, type, value, plan, arrival)
    if plan.star:
        for _, cell_key, value in star_leaves(plan, scope[0]):
            cells[cell_key] = classify(value, plan.zone, arrival)
            found = True
    if (asked or plan.star) and not found:
        raise HeadraceError("the row has none of the mapped fields")
    return cells


def _applies(column: MappedColumn, scope: Scope, dbms: str, table: str | None) -> bool:
    only_dbms, only_table = column.only_in
    return (
        (not only_dbms or only_dbms == names.database_name(dbms))
        and (not only_table or only_table == names.table_name(table or ""))
        and not any(condition.holds(scope[0]) for condition in column.skip_when)
    )


def _brought_type(getter: Getter, scope: Scope, value: object) -> ColumnType | None:
    name = getter.read(scope)
    return None if name is None and value is None else parse_type(name)


def _mapped_value(column: MappedColumn, type: ColumnType | None, value: Any, plan: Plan, arrival: int) -> Any:
    if value is None or value == "":
        if column.default is Fixed.ARRIVAL:
            value = to_iso(arrival)
        elif column.default is not None:
            value = column.default
        elif column.required:
            raise HeadraceError(f"column {column.name} is not optional, and its field is missing or empty")
    if type is None or value is None or (value == "" and type is not ColumnType.TEXT):
        return None
    try:
        return convert(value, type, plan.zone, arrival)
    except ValueError:
        raise HeadraceError(
            f"column {column.name}: {json_text(value)[:80]} cannot be stored as {TYPE_WORDS[type]}"
        ) from None


def star_leaves(plan: Plan, reading: dict[str, Any]) -> Iterator[tuple[Key, Key, Any]]:
    """The path, cell key and value of all that `*` takes and no mapped column reads."""
    chosen = reading if "*" in plan.star else {key: reading[key] for key in plan.star if key in reading}
    read = {column.getter.path for column in plan.columns if column.getter}
    mapped = {column.name for column in plan.columns}
    for key, value in flatten(chosen).items():
        if key not in read:
            yield key, (_UNMAPPED, *key) if names.column_stem("_".join(key)) in mapped else key, value


def _take_row_time(plan: Plan, scope: Scope, arrival: int, cells: Cells) -> int:
    """Find the row's time. The cell that gave it, if there is one, becomes a RowTime."""
    if (mapped := Declared(ROW_TIME, ColumnType.TIME)) in cells:
        if (moment := cells[mapped]) is not None and clock_is_set(moment, arrival):
            cells[mapped] = RowTime(moment)
            return int(moment)
        if moment is None:
            cells[mapped] = RowTime(arrival)
        return arrival
    for look, path, value in time_candidates(plan, scope):
        if (moment := usable_time(classify(value, plan.zone, arrival), arrival)) is not None:
            key = (PARENT, *path) if look and (PARENT, *path) in cells else path
            if key in cells and (plan.generic or not look):
                cells[key] = RowTime(moment)
            return moment
    return arrival


def time_candidates(plan: Plan, scope: Scope) -> Iterator[tuple[int, Key, Any]]:
    """Where a row's time may be, best first: in the reading (0) or the message (1), the path, and the value."""
    looks = (0,) if scope[0] is scope[1] else (0, 1)
    if plan.time:
        for look in looks if plan.time.path else (0,):
            alone = (scope[look], scope[look], None) if plan.time.path else scope
            if (value := plan.time.read(alone)) is not None:
                yield look, plan.time.path or (), value
    for look in looks:
        document: Any = scope[look]
        ranked = [
            (ROW_TIME_RANKS[folded], key) for key in document if (folded := key.strip().lower()) in ROW_TIME_RANKS
        ]
        for _, key in sorted(ranked):
            yield look, (key,), document[key]


def usable_time(value: Any, arrival: int) -> int | None:
    if type(value) is Quoted:
        value = unquote(value)
    moment = value if type(value) is Moment else parse_epoch(value) if type(value) in (int, float, Big) else None
    return int(moment) if moment is not None and clock_is_set(moment, arrival) else None
