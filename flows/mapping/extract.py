"""Step 1: fields out of payloads. Known shapes become blocks of columns, and the rest records."""

from collections import Counter
from functools import lru_cache

from flows.mapping.blocks import BlockMaker
from flows.mapping.decode import Element
from flows.mapping.messages import Messages, Record
from flows.mapping.routes import Counts, Route, Routes
from flows.mapping.teacher import Teacher
from flows.mapping.work import Work
from storage.config.settings import Limits
from storage.config.store import ConfigStore
from storage.errors import HeadraceError

# A block costs about as much as this many records, however few rows it has.
SMALLEST_BLOCK = 48
_SLICE_BYTES = 200_000


class Extractor:
    """Remembers routes and shapes from one item to the next. Forgetting them would only cost time."""

    def __init__(self, config: ConfigStore, smallest_block: int | None = SMALLEST_BLOCK) -> None:
        self.counts: Counts = {}
        self._smallest_block = smallest_block  # None turns the fast path off.
        self._teacher = Teacher(is_on=smallest_block is not None)
        self._next_message = 0
        mapping_at = lru_cache(maxsize=8)(config.mapping_at)
        self._routes = lru_cache(maxsize=64)(
            lambda source, version, policy: Routes(source, mapping_at(version), version, self.counts, policy)
        )

    def extract_fields(self, work: Work) -> Work:
        large = self._gather(work)
        blocks, count = BlockMaker(work, self._teacher, self._smallest_block or 0), len(work.messages.routes)
        step = max(1, count * _SLICE_BYTES // max(work.size, 1))
        for start in range(0, count, step):
            self._decode(work, start, start + step, large, blocks)
            blocks.condense()
        blocks.finish()
        return work

    def _decode(self, work: Work, start: int, end: int, large: set[int], blocks: BlockMaker) -> None:
        routes, payloads, decoded = work.messages.routes[start:end], work.messages.payloads[start:end], blocks.decoded
        for index, route, payload in zip(range(start, end), routes, payloads, strict=False):
            if not (large and index in large) and (shape := route.learner.shape or self._teacher.lend(route, payload)):
                try:
                    document = shape.decode(payload)
                except (ValueError, RecursionError):
                    shape, document = route.learner.recall(payload)
                if shape:
                    taken = decoded[shape]
                    taken.documents.append(document)
                    taken.indexes.append(index)
                    continue
            self._miss(work, index, blocks)

    def _gather(self, work: Work) -> set[int]:
        """Lay the batches end to end. Gives the messages that may be past a limit, which no shape must decode whole."""
        messages = work.messages = Messages(self._next_message)
        large: set[int] = set()
        for number, batch in work.batches:
            if batch.replay_store in work.outputs:
                work.outputs[batch.replay_store].replayed += batch.replay_ids
            if not batch.topics:
                work.flush = True
                continue
            known = self._routes(batch.source, batch.mapping_version, batch.replay_policy)
            routes = list(map(known.__getitem__, batch.topics))
            large.update(len(messages.routes) + place for place in _large(batch.payloads, routes[0].mapping.limits))
            if work.first_pass:
                _count(routes, batch.times[-1])
            messages.routes += routes
            messages.payloads += batch.payloads
            messages.times += batch.times
            messages.batch_numbers += [number] * len(batch.topics)
            work.size += sum(map(len, batch.payloads))
        work.batches = []
        self._next_message += len(messages.routes)
        return large

    def _miss(self, work: Work, index: int, blocks: BlockMaker) -> None:
        messages = work.messages
        route = messages.routes[index]
        try:
            elements = messages.elements(index)
            by_element = len(elements) > 1 and len(route.plans) == 1 and not route.plans[0].readings
            records = [] if by_element else messages.records(index, elements)
        except HeadraceError as error:
            work.keep(Record(messages.order(index), route, None, error=str(error)))
            return
        if by_element:
            self._miss_by_element(work, index, elements, blocks)
            return
        for record in records:
            work.keep(record)
        if records:
            self._teacher.teach(messages, records[0])
        if work.first_pass and all(record.is_empty for record in records):
            route.counts.empty += 1

    def _miss_by_element(self, work: Work, index: int, elements: list[Element], blocks: BlockMaker) -> None:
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
                    taken = blocks.decoded[shape]
                    taken.elements.append(row)
                    taken.element_orders.append(first + part)
                    continue
            (record,) = messages.records(index, [element], part)
            work.keep(record)
            self._teacher.teach(messages, record)
            empty += record.is_empty
        if work.first_pass and empty == len(elements):
            messages.routes[index].counts.empty += 1


def _large(payloads: list[bytes], limits: Limits) -> list[int]:
    safe = min(limits.message_bytes, 2 * limits.message_rows)  # A row takes a digit and a comma at the least.
    if max(map(len, payloads)) <= safe:
        return []
    return [
        place
        for place, payload in enumerate(payloads)
        if len(payload) > limits.message_bytes or payload.count(b",") >= limits.message_rows
    ]


def _count(routes: list[Route], arrival: int) -> None:
    for route, count in Counter(routes).items():
        route.counts.messages += count
        route.counts.last_message = max(arrival, route.counts.last_message or 0)
