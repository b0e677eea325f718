"""Gathers what each shape decoded into a block, and sends the rows in doubt down the general path after all."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from flows.mapping.decode import parse
from flows.mapping.fields import check_repeats, may_repeat_too_much, scopes
from flows.mapping.messages import PART_BITS, Messages
from flows.mapping.shapes import Shape
from flows.mapping.teacher import Teacher
from flows.mapping.vectors import columns_of
from flows.mapping.work import ROUTE, Block, Work
from storage.errors import LimitError
from storage.rows import ORDER


@dataclass(slots=True)
class _Decoded:
    """What one shape's decoder took."""

    documents: list[Any] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)
    # Single elements of the messages that it could not take whole.
    elements: list[Any] = field(default_factory=list)
    element_orders: list[int] = field(default_factory=list)


class ByShape(dict[Shape, _Decoded]):
    def __missing__(self, shape: Shape) -> _Decoded:
        return self.setdefault(shape, _Decoded())


class BlockMaker:
    def __init__(self, work: Work, teacher: Teacher, smallest: int) -> None:
        self._work, self._messages, self._teacher, self._smallest = work, work.messages, teacher, smallest
        self._routes = list(dict.fromkeys(work.messages.routes))
        places = {route: place for place, route in enumerate(self._routes)}
        self._about_messages = pl.DataFrame(
            {
                ROUTE: pl.Series(list(map(places.__getitem__, work.messages.routes)), dtype=pl.UInt32),
                "insert_timestamp": pl.Series(work.messages.times, dtype=pl.Int64),
                "tsd_id": pl.Series(work.messages.batch_numbers, dtype=pl.Int64),
            }
        )

    def make(self, decoded: ByShape) -> None:
        for shape, taken in decoded.items():
            if shape.outline.readings:
                self._set_aside_lists(shape, taken)
            rows, outer_rows, counts = _rows_of(shape, taken)
            if counts and self._work.first_pass:
                for index, count in zip(taken.indexes, counts, strict=True):
                    self._messages.routes[index].counts.empty += not count
            if len(rows) < self._smallest:
                self._look_again(_listed_orders(self._messages, taken, counts), teach=False)
            elif rows:
                self._make_block(shape, rows, outer_rows, _orders(self._messages, taken, counts))

    def _make_block(self, shape: Shape, rows: list[Any], outer_rows: list[Any], orders: pl.Series) -> None:
        frame = self._about_messages[orders // (1 << PART_BITS) - self._messages.first]
        columns, doubtful = columns_of(shape, rows, outer_rows, frame["insert_timestamp"])
        frame = frame.hstack([orders.alias(ORDER), *columns])
        if doubtful.any():
            self._look_again(orders.filter(doubtful).to_list(), teach=True)
            frame = frame.filter(~doubtful)
        if frame.height:
            self._work.blocks.append(Block(shape, frame, self._routes))

    def _set_aside_lists(self, shape: Shape, taken: _Decoded) -> None:
        """A message with no readings is one row, and one with too many is a reject."""
        lists = shape.pluck[True, shape.outline.readings or ()](taken.documents)
        for place, index in reversed(list(enumerate(taken.indexes))):
            if not lists[place] or self._repeats_too_much(index, len(lists[place])):
                del taken.documents[place], taken.indexes[place]
                self._look_again([self._messages.order(index)], teach=False)

    def _repeats_too_much(self, index: int, readings: int) -> bool:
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


def _rows_of(shape: Shape, taken: _Decoded) -> tuple[list[Any], list[Any], list[int] | None]:
    """The rows; for each, the message that its readings came in; and each message's count, unless all have one."""
    documents = taken.documents
    if shape.outline.readings:
        lists = shape.pluck[True, shape.outline.readings](documents)
        counts = list(map(len, lists))
        outer_rows = list(itertools.chain.from_iterable(map(itertools.repeat, documents, counts)))
        return list(itertools.chain.from_iterable(lists)), outer_rows, counts
    if list not in set(map(type, documents)):
        return documents + taken.elements, [], None
    lists = [document if type(document) is list else [document] for document in documents]
    return list(itertools.chain(*lists, taken.elements)), [], list(map(len, lists))


def _listed_orders(messages: Messages, taken: _Decoded, counts: list[int] | None) -> list[int]:
    sizes = zip(taken.indexes, counts or itertools.repeat(1), strict=False)
    return [messages.order(index, part) for index, count in sizes for part in range(count)] + taken.element_orders


def _orders(messages: Messages, taken: _Decoded, counts: list[int] | None) -> pl.Series:
    orders = (pl.Series(taken.indexes, dtype=pl.Int64) + messages.first) * (1 << PART_BITS)
    if counts:
        ends = orders + pl.Series(counts, dtype=pl.Int64)
        orders = pl.int_ranges(orders, ends, eager=True).explode(empty_as_null=False)
    return orders.append(pl.Series(taken.element_orders, dtype=pl.Int64))
