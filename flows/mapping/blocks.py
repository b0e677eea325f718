"""Gathers what shapes decoded into blocks, and sends the rows in doubt down the general path after all."""

import itertools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from flows.mapping.decode import parse
from flows.mapping.fields import check_repeats, may_repeat_too_much, scopes
from flows.mapping.messages import PART_BITS, Messages
from flows.mapping.routes import Route
from flows.mapping.shapes import ALWAYS_DENSE, SPARE_CELLS, Shape
from flows.mapping.teacher import Teacher
from flows.mapping.vectors import Rows, Sent, as_sent, columns_of
from flows.mapping.work import ROUTE, SHAPE, Block, Work
from storage.errors import LimitError
from storage.rows import ORDER

_CHUNK_ROWS = 1000


@dataclass(slots=True)
class _Decoded:
    """What one shape's decoder took."""

    documents: list[Any] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)
    # Single elements or readings of the messages that it could not take whole.
    parts: list[Any] = field(default_factory=list)
    outer_parts: list[Any] = field(default_factory=list)
    part_orders: list[int] = field(default_factory=list)
    # Documents go from there to rows, and rows to chunks of columns.
    rows: list[Any] = field(default_factory=list)
    outer_rows: list[Any] = field(default_factory=list)  # For each row, the message that its readings came in.
    chunks: list[Sent] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # Of rows, for each of the first `indexes`.

    def add_part(self, order: int, row: Any) -> None:
        self.parts.append(row)
        self.part_orders.append(order)

    def add_reading(self, order: int, outer: Any, row: Any) -> None:
        self.add_part(order, row)
        self.outer_parts.append(outer)


class _ByShape(dict[Shape, _Decoded]):
    def __missing__(self, shape: Shape) -> _Decoded:
        return self.setdefault(shape, _Decoded())


class BlockMaker:
    def __init__(self, work: Work, teacher: Teacher, smallest: int) -> None:
        self._work, self._messages, self._teacher, self._smallest = work, work.messages, teacher, smallest
        self._routes: dict[Route, int] = defaultdict(itertools.count().__next__)
        self._room = SPARE_CELLS + work.size
        self.decoded = _ByShape()

    def make_room(self, shape: Shape, rows: int) -> bool:
        """False once wide shapes have taken all the cells that the item may hold."""
        if len(shape.tracks) <= ALWAYS_DENSE:
            return True
        self._room -= rows * len(shape.tracks)
        return self._room >= 0

    def condense(self) -> None:
        """Turn objects into columns while they are in the processor's cache, which halves the cost of both."""
        for shape, taken in self.decoded.items():
            if taken.documents:
                self._unpack(shape, taken)
            if len(taken.rows) >= _CHUNK_ROWS:
                taken.chunks.append(as_sent([(shape, taken.rows, taken.outer_rows)]))
                taken.rows, taken.outer_rows = [], []

    def finish(self) -> None:
        """A shape with many rows has a block to itself. The others share one with their family."""
        families: dict[object, dict[Shape, _Decoded]] = {}
        for shape, taken in self.decoded.items():
            if 0 in taken.counts and self._work.first_pass:
                for index, count in zip(taken.indexes, taken.counts, strict=True):
                    self._messages.routes[index].counts.empty += not count
            if taken.chunks or taken.rows or taken.parts:
                families.setdefault(shape if taken.chunks else shape.family, {})[shape] = taken
        for family in families.values():
            chunks = [chunk for taken in family.values() for chunk in taken.chunks]
            runs = [(shape, taken.rows, taken.outer_rows) for shape, taken in family.items()]
            runs += [(shape, taken.parts, taken.outer_parts) for shape, taken in family.items() if taken.parts]
            if not chunks and sum(len(rows) for _, rows, _ in runs) < self._smallest:
                for taken in family.values():
                    self._look_again(_listed_orders(self._messages, taken), teach=False)
            else:
                self._make_block(runs, [*chunks, as_sent(runs)], _orders(self._messages, family.values()))

    def _unpack(self, shape: Shape, taken: _Decoded) -> None:
        if shape.outline.readings:
            lists = self._readings(shape, taken)
            counts = list(map(len, lists))
            taken.outer_rows += itertools.chain.from_iterable(map(itertools.repeat, taken.documents, counts))
        elif list in set(map(type, taken.documents)):
            lists = [document if type(document) is list else [document] for document in taken.documents]
            counts = list(map(len, lists))
        else:
            lists, counts = [taken.documents], [1] * len(taken.documents)
        if shape.outline.readings or self.make_room(shape, sum(counts)):
            for rows in lists:
                taken.rows += rows
            taken.counts += counts
        else:
            self._give_up(taken, counts)
        taken.documents = []

    def _give_up(self, taken: _Decoded, counts: list[int]) -> None:
        """Send the rows of the latest documents down the general path. Those with no rows are still to be counted."""
        sizes = list(zip(taken.indexes[len(taken.counts) :], counts, strict=True))
        self._look_again([self._messages.order(at, part) for at, size in sizes for part in range(size)], teach=False)
        taken.indexes[len(taken.counts) :] = [at for at, size in sizes if not size]
        taken.counts += [0] * counts.count(0)

    @cached_property
    def _about_messages(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                ROUTE: pl.Series(list(map(self._routes.__getitem__, self._messages.routes)), dtype=pl.UInt32),
                "insert_timestamp": pl.Series(self._messages.times, dtype=pl.Int64),
                "tsd_id": pl.Series(self._messages.batch_numbers, dtype=pl.Int64),
            }
        )

    def _make_block(self, runs: list[Rows], chunks: list[Sent], orders: pl.Series) -> None:
        places = {shape: place for place, shape in enumerate(dict.fromkeys(shape for shape, _, _ in runs))}
        sent = {track: pl.concat([chunk[track] for chunk in chunks], rechunk=True) for track in chunks[0]}
        frame = self._about_messages[orders // (1 << PART_BITS) - self._messages.first]
        columns, doubtful = columns_of(list(places), sent, frame["insert_timestamp"])
        if len(places) > 1:
            numbers = pl.Series(SHAPE, [places[shape] for shape, _, _ in runs], dtype=pl.UInt32)
            lengths = pl.Series([len(rows) for _, rows, _ in runs])
            columns.append(numbers.repeat_by(lengths).explode(empty_as_null=False))
        frame = frame.hstack([orders.alias(ORDER), *columns])
        if doubtful.any():
            self._look_again(orders.filter(doubtful).to_list(), teach=True)
            frame = frame.filter(~doubtful)
        if frame.height:
            self._work.blocks.append(Block(list(places), frame, list(self._routes)))

    def _readings(self, shape: Shape, taken: _Decoded) -> list[list[Any]]:
        """Each document's. One with none is a row of its own and one with too many a reject, so those are taken out."""
        lists, done = shape.readings_of(taken.documents), len(taken.counts)
        for place, index in reversed(list(enumerate(taken.indexes[done:]))):
            if not lists[place] or self.repeats_too_much(index, len(lists[place])):
                del lists[place], taken.documents[place], taken.indexes[done + place]
                self._look_again([self._messages.order(index)], teach=False)
        return lists

    def repeats_too_much(self, index: int, readings: int) -> bool:
        route, payload = self._messages.routes[index], self._messages.payloads[index]
        (plan,), limit = route.plans, route.mapping.limits.message_bytes
        try:
            if may_repeat_too_much(readings, len(payload), limit):
                check_repeats(plan, scopes(plan, parse(payload), readings), len(payload), limit)
        except LimitError:
            return True
        return False

    def _look_again(self, orders: list[int], teach: bool) -> None:
        messages = self._messages
        for index, parts in itertools.groupby(orders, messages.index):
            records = [messages.record(order) for order in parts]
            for record in records:
                self._work.keep(record)
                if teach:
                    self._teacher.teach(messages, record)
            if all(record.is_empty for record in records) and messages.has_parts(index, len(records)):
                messages.routes[index].counts.empty += self._work.first_pass


def _listed_orders(messages: Messages, taken: _Decoded) -> list[int]:
    sizes = zip(taken.indexes, taken.counts, strict=True)
    return [messages.order(index, part) for index, count in sizes for part in range(count)] + taken.part_orders


def _orders(messages: Messages, family: Collection[_Decoded]) -> pl.Series:
    """Of all the rows, and then all the parts."""
    indexes: list[int] = []
    counts: list[int] = []
    part_orders: list[int] = []
    for taken in family:
        indexes += taken.indexes
        counts += taken.counts
        part_orders += taken.part_orders
    orders = (pl.Series(indexes, dtype=pl.Int64) + messages.first) * (1 << PART_BITS)
    if counts.count(1) < len(counts):
        ends = orders + pl.Series(counts, dtype=pl.Int64)
        orders = pl.int_ranges(orders, ends, eager=True).explode(empty_as_null=False)
    return orders.append(pl.Series(part_orders, dtype=pl.Int64))
