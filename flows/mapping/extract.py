"""Step 1: fields out of payloads. Known shapes become blocks of columns, and the rest records."""

import codecs
import itertools
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import polars as pl

from flows.mapping.decode import Element, parse
from flows.mapping.fields import check_repeats, may_repeat_too_much, scopes
from flows.mapping.messages import PART_BITS, Messages, Record
from flows.mapping.outlines import outline_of
from flows.mapping.routes import Counts, Route, Routes
from flows.mapping.shapes import Shape
from flows.mapping.vectors import columns_of
from flows.mapping.work import ROUTE, Block, Work
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, LimitError
from storage.rows import ORDER

# A block costs about as much as this many records, however few rows it has.
SMALLEST_BLOCK = 48


@dataclass(slots=True)
class _Decoded:
    """What one shape's decoder took."""

    documents: list[Any] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)
    # Single elements of the messages that it could not take whole.
    elements: list[Any] = field(default_factory=list)
    element_orders: list[int] = field(default_factory=list)


class _ByShape(dict[Shape, _Decoded]):
    def __missing__(self, shape: Shape) -> _Decoded:
        return self.setdefault(shape, _Decoded())


class Extractor:
    """Remembers routes and shapes from one item to the next. Forgetting them would only cost time."""

    def __init__(self, config: ConfigStore, smallest_block: int | None = SMALLEST_BLOCK) -> None:
        self.counts: Counts = {}
        self._smallest_block = smallest_block  # None turns the fast path off.
        self._next_message = 0
        mapping_at = lru_cache(maxsize=8)(config.mapping_at)
        self._routes = lru_cache(maxsize=64)(
            lambda source, version, policy: Routes(source, mapping_at(version), version, self.counts, policy)
        )

    def extract_fields(self, work: Work) -> Work:
        oversize = self._gather(work)
        messages, decoded = work.messages, _ByShape()
        for index, (route, payload) in enumerate(zip(messages.routes, messages.payloads, strict=True)):
            if (shape := route.learner.shape) and not oversize:
                try:
                    document = shape.decode(payload)
                except (ValueError, RecursionError):
                    pass
                else:
                    taken = decoded[shape]
                    taken.documents.append(document)
                    taken.indexes.append(index)
                    continue
            self._miss(work, index, decoded)
        if decoded:
            self._make_blocks(work, decoded)
        if work.first_pass:
            _count(messages)
        return work

    def _gather(self, work: Work) -> bool:
        """Lay the batches end to end. True if some message is past the size limit."""
        messages = work.messages = Messages(self._next_message)
        oversize = False
        for number, batch in work.batches:
            if batch.replay_store in work.outputs:
                work.outputs[batch.replay_store].replayed += batch.replay_ids
            if not batch.topics:
                work.flush = True
                continue
            routes = self._routes(batch.source, batch.mapping_version, batch.replay_policy)
            messages.routes += map(routes.__getitem__, batch.topics)
            messages.payloads += batch.payloads
            messages.times += batch.times
            messages.batch_numbers += [number] * len(batch.topics)
            limit = messages.routes[-1].mapping.limits.message_bytes
            work.size += (size := sum(map(len, batch.payloads)))
            oversize = oversize or (size > limit and max(map(len, batch.payloads)) > limit)
        work.batches = []
        self._next_message += len(messages.routes)
        return oversize

    def _miss(self, work: Work, index: int, decoded: _ByShape) -> None:
        messages = work.messages
        route = messages.routes[index]
        try:
            elements = messages.elements(index)
        except HeadraceError as error:
            self._keep(work, Record(messages.order(index), route, None, error=str(error)))
            return
        if len(elements) > 1 and len(route.plans) == 1 and not route.plans[0].readings:
            self._miss_by_element(work, index, elements, decoded)
            return
        records = list(messages.records(index, elements))
        for record in records:
            self._keep(work, record)
        if records:
            self._learn(messages, records[0])
        if work.first_pass and not any(record.fields or record.error for record in records):
            route.counts.empty += 1

    def _miss_by_element(self, work: Work, index: int, elements: list[Element], decoded: _ByShape) -> None:
        """One odd element, or a shape not yet learned, must not slow down the thousand beside it."""
        messages = work.messages
        learner, first, empty = messages.routes[index].learner, messages.order(index), 0
        for part, element in enumerate(elements):
            if (shape := learner.shape) and shape.decode_element:
                try:
                    row = shape.decode_element(element.json)
                except (ValueError, RecursionError):
                    pass
                else:
                    taken = decoded[shape]
                    taken.elements.append(row)
                    taken.element_orders.append(first + part)
                    continue
            (record,) = messages.element_records(index, element, part)
            self._keep(work, record)
            self._learn(messages, record)
            empty += not (record.fields or record.error)
        if work.first_pass and empty == len(elements):
            messages.routes[index].counts.empty += 1

    def _keep(self, work: Work, record: Record) -> None:
        if record.fields:
            work.records.append(record)
        elif record.error:
            work.reject(record.route, record.route.store, work.messages.reject(record, record.error))

    def _learn(self, messages: Messages, record: Record) -> None:
        route = record.route
        if record.plan and record.scope and record.fields and route.learner.is_due():
            if (
                self._smallest_block is None
                or len(route.plans) > 1
                or codecs.lookup(route.rule.encoding).name != "utf-8"
            ):
                route.learner.learn(None)
                return
            arrival = messages.times[messages.index(record.order)]
            route.learner.learn(outline_of(record.plan, record.scope, record.fields, arrival, record.bare))

    def _make_blocks(self, work: Work, decoded: _ByShape) -> None:
        messages = work.messages
        routes = list(dict.fromkeys(messages.routes))
        places = {route: place for place, route in enumerate(routes)}
        about_messages = pl.DataFrame(
            {
                ROUTE: pl.Series(list(map(places.__getitem__, messages.routes)), dtype=pl.UInt32),
                "insert_timestamp": pl.Series(messages.times, dtype=pl.Int64),
                "tsd_id": pl.Series(messages.batch_numbers, dtype=pl.Int64),
            }
        )
        for shape, taken in decoded.items():
            if shape.outline.readings:
                self._set_aside_huge(work, shape, taken)
            rows, outer_rows, counts = _rows_of(shape, taken)
            if counts:
                # No row stands for an empty list, yet its message must be counted or stored.
                for index in (index for index, count in zip(taken.indexes, counts, strict=True) if not count):
                    self._miss(work, index, decoded)
            if len(rows) < (self._smallest_block or 0):
                self._look_again(work, _listed_orders(messages, taken, counts), learn=False)
            elif rows:
                orders = _orders(messages, taken, counts)
                self._make_block(work, shape, rows, outer_rows, about_messages, orders, routes)

    def _set_aside_huge(self, work: Work, shape: Shape, taken: _Decoded) -> None:
        """Take out the messages whose outer fields would be repeated past the limit."""
        messages, lists = work.messages, shape.pluck[True, shape.outline.readings or ()](taken.documents)
        for place, index in reversed(list(enumerate(taken.indexes))):
            route, payload = messages.routes[index], messages.payloads[index]
            limit = route.mapping.limits.message_bytes
            if may_repeat_too_much(len(lists[place]), len(payload), limit):
                try:
                    check_repeats(route.plans[0], scopes(route.plans[0], parse(payload)), len(payload), limit)
                except LimitError:
                    del taken.documents[place], taken.indexes[place]
                    self._keep(work, messages.record(messages.order(index)))

    def _make_block(
        self,
        work: Work,
        shape: Shape,
        rows: list[Any],
        outer_rows: list[Any],
        about_messages: pl.DataFrame,
        orders: pl.Series,
        routes: list[Route],
    ) -> None:
        frame = about_messages[orders // (1 << PART_BITS) - work.messages.first]
        columns, doubtful = columns_of(shape, rows, outer_rows, frame["insert_timestamp"])
        frame = frame.hstack([orders.alias(ORDER), *columns])
        if doubtful.any():
            self._look_again(work, orders.filter(doubtful).to_list(), learn=True)
            frame = frame.filter(~doubtful)
        if frame.height:
            work.blocks.append(Block(shape, frame, routes))

    def _look_again(self, work: Work, orders: list[int], learn: bool) -> None:
        """Send rows that a shape decoded down the general path after all."""
        messages = work.messages
        for index, parts in itertools.groupby(orders, messages.index):
            records = [messages.record(order) for order in parts]
            for record in records:
                self._keep(work, record)
                if learn:
                    self._learn(messages, record)
            if (
                work.first_pass
                and not any(r.fields or r.error for r in records)
                and messages.has_parts(index, len(records))
            ):
                messages.routes[index].counts.empty += 1


def _count(messages: Messages) -> None:
    latest = dict(zip(messages.routes, messages.times, strict=True))
    for route, count in Counter(messages.routes).items():
        route.counts.messages += count
        route.counts.last_message = max(latest[route], route.counts.last_message or 0)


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
