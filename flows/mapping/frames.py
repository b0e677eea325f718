"""Builds the frames that a database takes: few, and each spanning many tables, whatever their columns are called."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import polars as pl

from flows.mapping.lanes import Settled, Wires
from flows.mapping.layouts import Layouts
from flows.mapping.messages import Messages
from flows.mapping.shapes import ALWAYS_DENSE, SPARE_CELLS
from flows.mapping.work import PIECE, Block, Output
from storage.ledger.catalog import Catalog
from storage.ledger.tables import NAMESPACE_KEY, Table
from storage.rows import ORDER, TABLE, WRITE_DTYPES
from storage.types import ROW_TIME, ColumnType

Row = tuple[int, dict[str, Any]]  # Its order, and its values by column.
_NumberedRow = tuple[int, int, dict[str, Any]]  # Its table's number, its order, and its values by slot.
Item = TypeVar("Item")

_GROUP = "__group"


def _output(outputs: dict[str, Output], dbms: str) -> Output:
    return outputs.get(dbms) or outputs.setdefault(dbms, Output())


def block_frames(
    block: Block, pieces: list[Settled], catalog: Catalog, layouts: Layouts, outputs: dict[str, Output]
) -> None:
    numbers: list[int | None] = [None] * block.piece_count
    paths: list[str | None] = [None] * block.piece_count
    alike: dict[tuple[str, str], dict[Wires, list[int]]] = {}
    for piece, table, wiring in pieces:
        numbers[piece.number], namespace = table.number, ""
        _output(outputs, table.dbms).tables[table.number] = layouts.of(table)
        if piece.target.shared:
            namespace = layouts.slots(table)[table.by_key[NAMESPACE_KEY].name]
            paths[piece.number] = catalog.levels[piece.target.path or ()].namespace
        alike.setdefault((table.dbms, namespace), {}).setdefault(wiring.wires, []).append(piece.number)
    groups = [
        (dbms, namespace, {wires: members[wires] for wires in run})
        for (dbms, namespace), members in alike.items()
        for run in _dense_runs(list(members), _slots_wired, 2 * max(map(len, members)))
    ]
    for place, rows in _rows_by_group(block, [members for _, _, members in groups]):
        dbms, namespace, members = groups[place]
        series = [pl.Series(TABLE, numbers, dtype=pl.Int64).gather(rows[PIECE])]
        series += [rows[name] for name in (ORDER, "insert_timestamp", "tsd_id", ROW_TIME)]
        if namespace:
            series.append(pl.Series(namespace, paths, dtype=pl.String).gather(rows[PIECE]))
        outputs[dbms].frames.append(pl.DataFrame([*series, *_slot_columns(rows, members, block.piece_count)]))


def _slots_wired(wires: Wires) -> list[str]:
    return [slot for _, slot, _ in wires]


def _place_of_each(pieces: pl.Series, groups: Sequence[Collection[int]], piece_count: int) -> pl.Series:
    places: list[int | None] = [None] * piece_count
    for place, group in enumerate(groups):
        for number in group:
            places[number] = place
    return pl.Series(_GROUP, places, dtype=pl.UInt32).gather(pieces)


def _rows_by_group(block: Block, groups: list[dict[Wires, list[int]]]) -> Iterator[tuple[int, pl.DataFrame]]:
    numbers = [[number for each in group.values() for number in each] for group in groups]
    places = _place_of_each(block.frame[PIECE], numbers, block.piece_count)
    if len(groups) == 1 and not places.has_nulls():
        yield 0, block.frame
    elif groups:
        parts = block.frame.hstack([places]).partition_by(_GROUP, as_dict=True)
        yield from ((place, rows) for (place,), rows in parts.items() if place is not None)


def _slot_columns(rows: pl.DataFrame, members: dict[Wires, list[int]], piece_count: int) -> Iterator[pl.Series]:
    """Each row takes a slot's value from the track that its own wires name."""
    sources: dict[ColumnType, dict[str, list[str | None]]] = {}  # For each slot, its track under each of the wires.
    for place, wires in enumerate(members):
        for track, slot, type in wires:
            slots = sources.setdefault(type, {})
            (slots.get(slot) or slots.setdefault(slot, [None] * len(members)))[place] = track
    for type, slots in sources.items():
        dtype, used = WRITE_DTYPES[type], {track for tracks in slots.values() for track in tracks if track}
        columns = {track: rows[track] if rows[track].dtype == dtype else rows[track].cast(dtype) for track in used}
        mixed = {slot: tracks for slot, tracks in slots.items() if len(set(tracks)) > 1}
        yield from (columns[str(tracks[0])].alias(slot) for slot, tracks in slots.items() if slot not in mixed)
        if mixed:
            places = _place_of_each(rows[PIECE], list(members.values()), piece_count)
            in_track = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
            starts: dict[str | None, int] = {track: number * rows.height for number, track in enumerate(columns)}
            end_to_end = pl.concat(columns.values(), rechunk=True)
            for slot, tracks in mixed.items():
                offsets = pl.Series(list(map(starts.get, tracks)), dtype=pl.UInt32)
                yield end_to_end.gather(offsets.gather(places) + in_track).alias(slot)


def record_frames(
    rows: dict[Table, list[Row]], messages: Messages, layouts: Layouts, outputs: dict[str, Output]
) -> None:
    numbered: dict[str, list[_NumberedRow]] = {}
    types: dict[str, ColumnType] = {}
    for table, its_rows in rows.items():
        layout = _output(outputs, table.dbms).tables[table.number] = layouts.of(table)
        types.update((slot, type) for _, type, slot in layout.columns)
        slots = layouts.slots(table)
        numbered.setdefault(table.dbms, []).extend(
            (table.number, order, {slots[name]: value for name, value in values.items() if name in slots})
            for order, values in its_rows
        )
    for dbms, all_rows in numbered.items():
        most = (SPARE_CELLS + 2 * sum(len(values) for _, _, values in all_rows)) // len(all_rows)
        runs = _dense_runs(all_rows, lambda row: row[2], most)
        outputs[dbms].frames += (_frame(run, types, messages) for run in runs)


def _dense_runs(items: list[Item], slots_of: Callable[[Item], Collection[str]], most: int) -> Iterator[list[Item]]:
    """Rows with a few of many slots each would make one frame that is nearly all nulls."""
    most = max(ALWAYS_DENSE, most)
    if len(set().union(*map(slots_of, items))) <= most:
        yield items
        return
    run: list[Item] = []
    used: set[str] = set()
    for item in sorted(items, key=lambda item: sorted(slots_of(item))):
        used.update(slots_of(item))
        if run and len(used) > most:
            yield run
            run, used = [], set(slots_of(item))
        run.append(item)
    yield run


def _frame(rows: list[_NumberedRow], types: dict[str, ColumnType], messages: Messages) -> pl.DataFrame:
    tables, orders, values = zip(*rows, strict=True)
    indexes = list(map(messages.index, orders))
    series = [
        pl.Series(TABLE, tables, dtype=pl.Int64),
        pl.Series(ORDER, orders, dtype=pl.Int64),
        pl.Series("insert_timestamp", [messages.times[index] for index in indexes], dtype=pl.Int64),
        pl.Series("tsd_id", [messages.batch_numbers[index] for index in indexes], dtype=pl.Int64),
    ]
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for place, row in enumerate(values):
        for slot, value in row.items():
            columns[slot][place] = value
    series += (pl.Series(slot, columns.pop(slot), dtype=WRITE_DTYPES[types[slot]]) for slot in sorted(columns))
    return pl.DataFrame(series)
