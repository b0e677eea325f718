"""Stores one window's rows, inside the writer's transaction."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from storage.clock import now
from storage.databases.catalog import Catalog
from storage.databases.connection import LOCKS_TO_CREATE, RefusedError, Run, Shape
from storage.databases.tables import Tables, Target
from storage.databases.window import Stretch, Window
from storage.rows import ORDER, WRITE_DTYPES, StoredColumn, TableLayout
from storage.types import SYSTEM_COLUMNS, ColumnType

_SYSTEM_COLUMNS = tuple(StoredColumn(name, type) for name, type in SYSTEM_COLUMNS.items())


class TooWideError(Exception):
    """The window needs more locks than one transaction can have."""

    def __init__(self, budget: int, growing: list[int]) -> None:
        self.budget = budget
        self.growing = growing  # The tables that need new relations.


class RolledBackError(Exception):
    """A user's trigger ended the whole transaction. Running again gets past that statement."""


class _Columns(NamedTuple):
    """How a frame's columns meet one relation's."""

    slots: tuple[str, ...]
    names: tuple[str, ...]
    types: tuple[ColumnType, ...]
    retyped: tuple[tuple[str, str], ...]  # The slot of each column that cannot be written, and why.


class Appender:
    """A careful run isolates whatever the database refuses. A plain one is quicker, and raises RefusedError."""

    def __init__(self, catalog: Catalog, tables: Tables, window: Window, layouts: Mapping[int, TableLayout]) -> None:
        self._catalog, self._connection, self._tables = catalog, catalog.connection, tables
        self.window = window
        self._layouts = {number: layouts[number] for number in window.counts}
        self._failed: dict[object, str] = {}
        self._careful = False
        self._member = ""
        self.refused: list[tuple[int, str]] = []  # ORDER and reason.
        self.targets: dict[int, Target] = {}

    def run(self, member: str, careful: bool, any_width: bool) -> None:
        self._member, self._careful, self.refused = member, careful, []
        if not self._layouts:
            return
        targets, refusals = self._tables.resolve(self._layouts)
        self.targets = targets
        schemes = {number: target.record.scheme for number, target in targets.items() if target.record.scheme}
        for number, starts in self.window.place(schemes).items():
            targets[number].starts = starts
        unready = self._tables.find_relations(targets.values())
        if not any_width:
            self._check_width()
        if unready:
            self._build(unready, refusals)
        self._tables.catch_up_row_ids({t.record.name: t.record for t in targets.values() if t.exists}, careful)
        names = [target.relations[start] for target in targets.values() for start in target.starts or target.relations]
        described = self._connection.describe(names, trust_cache=True)
        shapes = {name: described[name] for name in names}
        lost = dict.fromkeys(targets, 0)
        for frame, stretches in self.window.numbered({n: target.record.last_row_id for n, target in targets.items()}):
            self._append_frame(frame, stretches, shapes, refusals, lost)
        self._connection.confirm(shapes)
        counts = self.window.counts
        written = [(t.record.name, t.record.last_row_id + counts[n], counts[n] - lost[n]) for n, t in targets.items()]
        self._catalog.count_written(written, now())

    def _check_width(self) -> None:
        if capacity := self._connection.lock_capacity:
            budget = capacity // 3  # The rest is for other sessions.
            created = {number: target.missing_relations() for number, target in self.targets.items()}
            written = sum(1 + len(target.starts) for target in self.targets.values())
            if written + LOCKS_TO_CREATE * sum(created.values()) > budget:
                raise TooWideError(budget, [number for number, count in created.items() if count])

    def _build(self, unready: Sequence[Target], refusals: dict[int, str]) -> None:
        numbers = {target.record.name: number for number, target in self.targets.items()}

        def build(offset: int, length: int) -> None:
            try:
                self._tables.build(unready[offset : offset + length])
            except RefusedError:
                self._connection.forget_shapes()
                raise

        for place, reason in self._isolate("build", 0, len(unready), build):
            name = unready[place].record.name
            refusals[numbers[name]] = f"the database refused to make or change table {name}: {reason}"
            del self.targets[numbers[name]]

    def _append_frame(
        self,
        frame: pl.DataFrame,
        stretches: Sequence[Stretch],
        shapes: Mapping[str, Shape],
        refusals: Mapping[int, str],
        lost: dict[int, int],
    ) -> None:
        schema = dict(zip(frame.columns, frame.dtypes, strict=True))
        known: dict[tuple[int, int, object], _Columns] = {}
        types: dict[str, ColumnType] = {}
        runs: list[Run] = []
        for number, start, offset, length in stretches:
            if number in refusals:
                self.refused += [(order, refusals[number]) for order in frame[ORDER].slice(offset, length)]
                continue
            target, layout = self.targets[number], self._layouts[number]
            relation = target.relations[start]
            key = (id(shapes[relation].columns), id(target.record.columns), layout.columns)
            if (columns := known.get(key)) is None:
                columns = known[key] = self._match(schema, layout, target.record.columns, shapes[relation])
                types.update(zip(columns.slots, columns.types, strict=True))
            if self._careful or columns.retyped:
                before = len(self.refused)
                self._append_with_care(relation, frame.slice(offset, length), columns)
                lost[number] += len(self.refused) - before
            else:
                is_whole = length == self.window.counts[number]
                runs.append(Run(relation, offset, length, columns.slots, columns.names, is_whole))
        if runs:
            self._connection.append(frame[list(types)], list(types.values()), runs, self._member)

    def _match(
        self, schema: Mapping[str, pl.DataType], layout: TableLayout, recorded: Mapping[str, ColumnType], shape: Shape
    ) -> _Columns:
        """Merged frames also hold other tables' columns, which are NULL in this table's rows."""
        kept, retyped = [], []
        for name, type, slot in (*_SYSTEM_COLUMNS, *layout.columns):
            is_sent = schema.get(slot := slot or name) == WRITE_DTYPES[type]
            if not (is_sent or name == "tsd_name"):
                continue
            declared = shape.columns[name]
            if not self._connection.can_write(declared, type) or recorded[name] is not type:
                expected = self._connection.declared[type]
                reason = f"column {name} has become {declared}: make it {expected} again, then replay the rejects"
                retyped.append((slot, reason))
            elif is_sent:
                kept.append((slot, name, type))
        slots, names, types = zip(*kept, strict=True) if kept else ((), (), ())
        return _Columns(slots, names, types, tuple(retyped))

    def _append_with_care(self, relation: str, rows: pl.DataFrame, columns: _Columns) -> None:
        for slot, reason in columns.retyped:
            has_value = rows["row_id" if slot in SYSTEM_COLUMNS else slot].is_not_null()
            self.refused += [(order, f"table {relation}: {reason}") for order in rows[ORDER].filter(has_value)]
            rows = rows.filter(~has_value)
        if rows.is_empty():
            return
        orders, values = rows[ORDER], rows[list(columns.slots)]

        def append(offset: int, length: int) -> None:
            run = Run(relation, 0, length, columns.slots, columns.names)
            self._connection.append(values.slice(offset, length), columns.types, [run], self._member)

        for place, reason in self._isolate(orders[0], 0, rows.height, append):
            self.refused.append((orders[place], f"the database refused the row: {reason}"))

    def _isolate(self, work: object, offset: int, length: int, do: Callable[[int, int], None]) -> list[tuple[int, str]]:
        """Do a span of work, halving whatever fails. Gives the places that fail alone, and why."""
        if not self._careful:
            do(offset, length)
            return []
        execute, span = self._connection.execute, (work, offset, length)
        reason = self._failed.get(span)
        if reason is None:
            execute("savepoint attempt")
            try:
                do(offset, length)
            except RefusedError as refusal:
                reason = str(refusal)
                try:
                    execute("rollback to attempt")
                except RefusedError:
                    self._failed[span] = reason
                    raise RolledBackError from None
            execute("release attempt")
        if reason is None or length == 1:
            return [] if reason is None else [(offset, reason)]
        half = length // 2
        return self._isolate(work, offset, half, do) + self._isolate(work, offset + half, length - half, do)
