"""Step 3: tables and columns for every row, in order of arrival, so that batching never changes a name or a type."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from flows.mapping.frames import Row, block_frames, record_frames
from flows.mapping.lanes import Lessons, Settled, SettledLanes, fractions
from flows.mapping.layouts import Layouts
from flows.mapping.messages import Record
from flows.mapping.placement import RowPlacer, note_sibling, settled_column
from flows.mapping.routes import Route
from flows.mapping.values import Big, CellKey, Declared, JsonText, Moment, RowTime
from flows.mapping.work import Block, Output, Piece, Work
from storage.clock import to_iso
from storage.errors import HeadraceError, UnavailableError
from storage.ledger.catalog import Catalog
from storage.ledger.naming import Target, WantColumn, WantFraction, WantTable
from storage.ledger.tables import EXTRA_KEY, NAMESPACE_KEY, Column, Key, Table, spelling
from storage.rejects import Reject
from storage.types import ROW_TIME, ColumnType

Ask = Callable[[Any], Any]  # Decides a ledger request. Raises UnavailableError if that needs the absent master.


class Known:
    """Answers that cannot change while the ledger only grows."""

    def __init__(self) -> None:
        self.tables: dict[Target, Table] = {}
        self.columns: dict[Table, dict[tuple[CellKey, type], str]] = {}
        self.layouts = Layouts()
        self.lanes = SettledLanes(self.layouts)


@dataclass(slots=True)
class Placed:
    """What inference made of an item. It stands once the ledger has agreed."""

    outputs: dict[str, Output] = field(default_factory=dict)
    refused: list[tuple[Route, str, Reject]] = field(default_factory=list)


class Inference:
    def __init__(self, work: Work, catalog: Catalog, known: Known, ask: Ask, operator: str, source_node: str) -> None:
        self._work, self._catalog, self._known, self._ask = work, catalog, known, ask
        self._operator, self._source_node = operator, source_node
        self._rows: dict[Table, list[Row]] = {}
        self._placed = Placed()

    def run(self) -> Placed:
        work = self._work
        queue: list[tuple[int, Any, int]] = [(record.order, record, -1) for record in work.records]
        settled: list[list[Settled]] = [[] for _ in work.blocks]
        for number, block in enumerate(work.blocks):
            for piece in block.pieces:
                if found := self._settled(block, piece):
                    settled[number].append(found)
                else:
                    queue.append((piece.first_order, Lessons(block, piece), number))
        heapq.heapify(queue)
        while queue:
            order, item, number = heapq.heappop(queue)
            if number < 0:
                self._store(item)
                continue
            block, piece, table = item.block, item.piece, self._try_row(item.piece, order)
            if table and (lesson := item.after(order, table)) is not None:
                heapq.heappush(queue, (lesson, item, number))
            elif table and (found := self._settled(block, piece)):
                settled[number].append(found)
            else:
                for order in block.orders(piece.number):
                    heapq.heappush(queue, (order, self._record_of(piece, order), -1))
        outputs, layouts = self._placed.outputs, self._known.layouts
        for block, pieces in zip(work.blocks, settled, strict=True):
            for target, column in fractions(block, pieces):
                self._ask(WantFraction(target, column.key))
            block_frames(block, pieces, self._catalog, layouts, outputs)
        record_frames(self._rows, work.messages, layouts, outputs)
        return self._placed

    def _ready_table(self, target: Target) -> Table | None:
        table = self._known.tables.get(target)
        if table is None and (table := target.ready_table(self._catalog, self._operator)):
            self._known.tables[target] = table
        return table if table and self._operator in table.holders else None

    def _settled(self, block: Block, piece: Piece) -> Settled | None:
        table = self._ready_table(piece.target)
        wiring = table and self._known.lanes.wiring(block, piece, table)
        return (piece, table, wiring) if table and wiring else None

    def _try_row(self, piece: Piece, order: int) -> Table | None:
        try:
            return self._place(self._record_of(piece, order))[0]
        except HeadraceError:
            return None

    def _record_of(self, piece: Piece, order: int) -> Record:
        record = self._work.messages.record(order)
        record.target = piece.target
        return record

    def _store(self, record: Record) -> None:
        assert record.target
        try:
            table, values = self._place(record)
        except HeadraceError as error:
            reject = self._work.messages.reject(record, str(error))
            if isinstance(error, UnavailableError):
                reject.parked_under = record.route.mapping_version
            self._placed.refused.append((record.route, record.target.dbms, reject))
        else:
            self._rows.setdefault(table, []).append((record.order, values))

    def _place(self, record: Record) -> tuple[Table, dict[str, Any]]:
        assert record.target and record.fields
        target, cells = record.target, record.fields.cells
        table = self._ready_table(target) or self._ask(
            WantTable(target, self._operator, self._source_node, record.route.mapping.limits.tables)
        )
        known = self._known.columns.setdefault(table, {})
        names = list(map(known.get, zip(cells, map(type, cells.values()), strict=True)))
        if None in names or not names:
            values = self._place_anew(record, table, known)
        else:
            values = dict(zip(names, cells.values(), strict=True))  # type: ignore[arg-type]
            if len(values) < len(cells):
                values = self._place_anew(record, table, known)
        values[ROW_TIME] = record.fields.time
        if target.shared:
            values[table.by_key[NAMESPACE_KEY].name] = self._catalog.levels[target.path or ()].namespace
        return table, values

    def _place_anew(self, record: Record, table: Table, known: dict[tuple[CellKey, type], str]) -> dict[str, Any]:
        assert record.target and record.fields
        cells = record.fields.cells
        placer = RowPlacer(record.target, table, cells, record.route.mapping.limits.columns, self._ask)
        values: dict[str, Any] = {}
        extra: dict[str, Any] = {}
        for key, sent in cells.items():
            name, value = known.get((key, type(sent))), sent
            if name is None:
                column, value = placer.place(key, sent)
                if column is None:
                    assert not isinstance(key, Declared)
                    _put_nested(extra, key, value)
                    continue
                name = column.name
                if _is_for_good(table, key, type(sent), column):
                    known[key, type(sent)] = name
                note_sibling(record.route, table, key, column)
            if value is not None and values.setdefault(name, value) is not value:
                raise HeadraceError(f"two mapped columns need the column {name} of {table.name}: rename one")
        if extra:
            column = table.by_key.get(EXTRA_KEY) or self._ask(WantColumn(record.target, EXTRA_KEY, ColumnType.TEXT))
            values[column.name] = msgspec.json.encode(extra).decode()
        return values


def _is_for_good(table: Table, key: CellKey, kind: type, column: Column) -> bool:
    return kind is RowTime or (settled_column(table, key, kind) is column and not (kind is float and column.whole))


def _put_nested(extra: dict[str, Any], key: Key, value: Any) -> None:
    *parents, name = (spelling(key),) if key[0].startswith("\0") else key
    for parent in parents:
        extra = extra.setdefault(parent, {})
    if type(value) is JsonText:
        extra[name] = msgspec.Raw(value.encode())
    elif type(value) is Moment:
        extra[name] = to_iso(value)
    else:  # msgspec takes no subclass of str or int.
        extra[name] = str(value) if isinstance(value, str) else int(value) if type(value) is Big else value
