"""Describes a row that the general path has mapped, so that the fast path can take the rows that are like it."""

from dataclasses import replace
from typing import Any

from flows.mapping.conversions import parse_type
from flows.mapping.fields import Fields, star_leaves, time_candidates, usable_time
from flows.mapping.plans import Fixed, Getter, MappedColumn, Plan, Scope
from flows.mapping.shapes import Form, Lane, Outline, Role
from flows.mapping.times import ROW_TIME_RANKS
from flows.mapping.values import Big, Declared, Moment, RowTime, classify, flatten
from storage.expressions.conditions import paths_read
from storage.expressions.paths import Path
from storage.ledger.tables import PARENT, Key, fold
from storage.types import ROW_TIME, ColumnType

_MAPPED_FORMS = {
    (ColumnType.NUMBER, int): Form.NUMBER,
    (ColumnType.NUMBER, float): Form.NUMBER,
    (ColumnType.NUMBER, str): Form.NUMERIC_TEXT,
    (ColumnType.BIGINT, int): Form.INTEGER,
    (ColumnType.BIGINT, str): Form.INTEGER_TEXT,
    (ColumnType.TEXT, str): Form.ANY_TEXT,
    (ColumnType.BOOL, bool): Form.BOOL,
    (ColumnType.BOOL, str): Form.BOOL_TEXT,
}
_DEEPEST = 4
_TIME_FORMS = {str: Form.ISO, int: Form.WHOLE_EPOCH, float: Form.EPOCH}


class _TooFreeError(Exception):
    """No strict decoder can stand for this row."""


def outline_of(plan: Plan, scope: Scope, fields: Fields, arrival: int, bare: bool) -> Outline | None:
    if plan.readings and scope[2] is None:
        if plan.readings[0] in scope[1]:
            return None
        plan = replace(plan, readings=None)  # A strict decoder takes no message that has the list.
    try:
        lanes = _Sample(plan, scope, fields, arrival).lanes()
    except _TooFreeError:
        return None
    if plan.readings:
        # What one side lacks is looked for on the other, and names depend on both, so nothing may be left out.
        lanes = [replace(lane, required=lane.required or lane.form is not Form.NULL) for lane in lanes]
        in_every_reading = {fold(lane.path) for lane in lanes if lane.required and lane.path and not lane.outer}
        if not in_every_reading:
            return None  # It would take an empty reading for a row.
        renamed = {fold(lane.path) for lane in lanes if lane.outer and (PARENT, *lane.path) in fields.cells}
        if not renamed <= in_every_reading:
            return None  # It was a reading of another kind that had the name.
    # A generic outer field is renamed when any reading has its name.
    separable = bool(plan.readings) and not (plan.generic and any(lane.outer for lane in lanes))
    return Outline(frozenset(lanes), plan.zone, bare, plan.readings, separable)


def _pinned(outer: bool, path: Key, value: object) -> Lane:
    """A condition or a brought type comes out as it did for the sample, as long as its field is the same."""
    if value is None:
        return Lane(Role.PINNED, path, Form.NULL, outer=outer, nullable=True)
    if type(value) is not str:
        raise _TooFreeError
    return Lane(Role.PINNED, path, Form.SAME, outer=outer, required=True, constant=value)


def _depth(value: object, most: int) -> int:
    if not most or not isinstance(value, list | dict):
        return 0
    entries = value.values() if isinstance(value, dict) else value
    return 1 + max((_depth(entry, most - 1) for entry in entries), default=0)


class _Sample:
    def __init__(self, plan: Plan, scope: Scope, fields: Fields, arrival: int) -> None:
        self.plan, self.scope, self.cells, self.arrival = plan, scope, fields.cells, arrival
        self.leaves = {(False, path): value for path, value in flatten(scope[0]).items()}
        if plan.readings:
            self.leaves |= {(True, path): value for path, value in flatten(scope[1]).items() if path != plan.readings}

    def lanes(self) -> list[Lane]:
        plan = self.plan
        lanes = [self._tested(path) for condition in plan.skip_when for path in paths_read(condition)]
        for column in plan.columns:
            if isinstance(column.type, Getter):
                lanes.append(_pinned(*self._locate(column.type)))
                if lanes[-1].constant is None:
                    raise _TooFreeError
                column = replace(column, type=parse_type(lanes[-1].constant))
            lanes.append(self._mapped(column))
        for role, name in ((Role.TABLE, plan.table), (Role.DBMS, plan.dbms)):
            if isinstance(name, Getter):
                outer, path, value = self._locate(name)
                if (outer, path) in self.leaves:
                    form = Form.NULL if value is None else Form.NAME
                    lanes.append(Lane(role, path, form, outer=outer, required=value is not None))
        if plan.generic:
            for outer, path in self.leaves:
                lanes.append(
                    self._generic(outer, path, (PARENT, *path) if outer and (PARENT, *path) in self.cells else path)
                )
        elif plan.star:
            lanes += [self._generic(False, path, cell) for path, cell, _ in star_leaves(plan, self.scope[0])]
        if Declared(ROW_TIME, ColumnType.TIME) not in self.cells:
            lanes += self._time_lanes()
        used = {(lane.outer, lane.path) for lane in lanes if lane.role is not Role.NONE}
        lanes = [lane for lane in lanes if lane.role is not Role.NONE]
        lanes += [Lane(Role.NONE, path, Form.UNUSED, outer=outer) for outer, path in self.leaves.keys() - used]
        return list(map(self._as_deep_as_sent, lanes))

    def _as_deep_as_sent(self, lane: Lane) -> Lane:
        value = self.leaves.get((lane.outer, lane.path))
        return replace(lane, depth=_depth(value, _DEEPEST)) if type(value) is list else lane

    def _locate(self, getter: Getter) -> tuple[bool, Key, Any]:
        """The field that the getter read, or would read first."""
        if getter.path is None:
            raise _TooFreeError
        sides = [bool(look and self.plan.readings) for look in getter.looks]
        present = [outer for outer in dict.fromkeys(sides) if (outer, getter.path) in self.leaves]
        outer = (present or sides)[0]
        value = self.leaves.get((outer, getter.path))
        if value is not getter.read(self.scope) or (value is None and len(present) > 1):
            raise _TooFreeError
        return outer, getter.path, value

    def _tested(self, path: Path) -> Lane:
        keys = tuple(step for step in path.steps if isinstance(step, str))
        if keys != path.steps or (value := self.leaves.get((False, keys))) is not Path(keys).read(self.scope[0]):
            raise _TooFreeError
        return _pinned(False, keys, value)

    def _mapped(self, column: MappedColumn) -> Lane:
        if not isinstance(column.type, ColumnType) or column.skip_when or any(column.only_in):
            raise _TooFreeError
        cell = Declared(column.name, column.type)
        is_row_time = cell == (ROW_TIME, ColumnType.TIME)
        if cell not in self.cells or sum(other.name == column.name for other in self.plan.columns) > 1:
            raise _TooFreeError
        if column.getter is None:
            if column.default is Fixed.ARRIVAL and column.type is ColumnType.TIME:
                return Lane(Role.NONE, (), Form.NULL) if is_row_time else Lane(Role.CELL, (), Form.ARRIVAL, cell)
            if column.default is Fixed.ARRIVAL or column.type is ColumnType.TIME or self.cells[cell] is None:
                raise _TooFreeError
            return Lane(Role.CELL, (), Form.CONSTANT, cell, constant=self.cells[cell])
        outer, path, value = self._locate(column.getter)
        if is_row_time:
            if value is None and column.default in (None, Fixed.ARRIVAL):
                return Lane(Role.ROW_TIME, path, Form.NULL, outer=outer, nullable=True)
            return Lane(Role.ROW_TIME, path, self._time_form(value), cell, outer, required=True)
        required = column.required or column.default is not None
        if value is None and not required:
            return Lane(Role.CELL, path, Form.NULL, cell, outer, nullable=True)
        is_time = column.type is ColumnType.TIME
        form = self._time_form(value) if is_time else _MAPPED_FORMS.get((column.type, type(value)))
        if form is None:
            raise _TooFreeError
        # Empty text counts as missing where there is a default or no option, and a NAME is never empty.
        return Lane(
            Role.CELL, path, Form.NAME if required and form is Form.ANY_TEXT else form, cell, outer, False, required
        )

    def _time_form(self, value: object) -> Form:
        if type(value) not in _TIME_FORMS or (isinstance(value, str) and self._kind(value) is not Moment):
            raise _TooFreeError
        return _TIME_FORMS[type(value)]

    def _kind(self, value: object) -> type:
        return type(classify(value, self.plan.zone, self.arrival))

    def _form(self, value: object) -> Form:
        kind = self._kind(value)
        if isinstance(value, str):
            return Form.ISO if kind is Moment else Form.TEXT
        if isinstance(value, list):
            return Form.LIST
        if kind is str:
            raise _TooFreeError
        return {Big: Form.BIG, bool: Form.BOOL, int: Form.NUMBER, float: Form.NUMBER}.get(kind, Form.NULL)

    def _generic(self, outer: bool, path: Key, cell: Key) -> Lane:
        if type(self.cells[cell]) is RowTime:
            return Lane(Role.NONE, path, Form.NULL)
        value = self.leaves[outer, path]
        return Lane(Role.CELL, path, self._form(value), cell, outer, nullable=value is None)

    def _time_lanes(self) -> list[Lane]:
        """The field that gave the row its time, and a guard on each that would have come before it."""
        time, lanes = self.plan.time, []
        if time and time.path is None:
            raise _TooFreeError
        chosen = next(
            (
                (bool(look), path)
                for look, path, value in time_candidates(self.plan, self.scope)
                if usable_time(classify(value, self.plan.zone, self.arrival), self.arrival) is not None
            ),
            None,
        )
        if chosen:
            form = self._time_form(self.leaves[chosen])
            lanes.append(Lane(Role.ROW_TIME, chosen[1], form, outer=chosen[0], required=True))
        for (outer, path), value in self.leaves.items():
            rank = self._rank(outer, path)
            if rank and (outer, path) != chosen and (not chosen or rank <= (self._rank(*chosen) or rank)):
                lanes.append(Lane(Role.NOT_A_TIME, path, self._form(value), outer=outer, nullable=value is None))
        return lanes

    def _rank(self, outer: bool, path: Key) -> tuple[int, bool, int] | None:
        if self.plan.time and path == self.plan.time.path:
            return 0, outer, 0
        rank = ROW_TIME_RANKS.get(path[0].strip().lower()) if len(path) == 1 else None
        return None if rank is None else (1, outer, rank)
