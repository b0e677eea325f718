"""Step 1: fields out of payloads. Known shapes become blocks of columns, and the rest records."""

from collections import Counter
from functools import lru_cache

from flows.mapping.blocks import BlockMaker, ByShape
from flows.mapping.decode import Element
from flows.mapping.messages import Messages, Record
from flows.mapping.routes import Counts, Routes
from flows.mapping.teacher import Teacher
from flows.mapping.work import Work
from storage.config.store import ConfigStore
from storage.errors import HeadraceError

# A block costs about as much as this many records, however few rows it has.
SMALLEST_BLOCK = 48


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
        oversize = self._gather(work)
        messages, decoded = work.messages, ByShape()
        for index, (route, payload) in enumerate(zip(messages.routes, messages.payloads, strict=True)):
            if not oversize and (shape := route.learner.shape or self._teacher.lend(route, payload)):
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
            BlockMaker(work, self._teacher, self._smallest_block or 0).make(decoded)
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

    def _miss(self, work: Work, index: int, decoded: ByShape) -> None:
        messages = work.messages
        route = messages.routes[index]
        try:
            elements = messages.elements(index)
        except HeadraceError as error:
            work.keep(Record(messages.order(index), route, None, error=str(error)))
            return
        if len(elements) > 1 and len(route.plans) == 1 and not route.plans[0].readings:
            self._miss_by_element(work, index, elements, decoded)
            return
        records = messages.records(index, elements)
        for record in records:
            work.keep(record)
        if records:
            self._teacher.teach(messages, records[0])
        if work.first_pass and all(record.is_empty for record in records):
            route.counts.empty += 1

    def _miss_by_element(self, work: Work, index: int, elements: list[Element], decoded: ByShape) -> None:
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
            (record,) = messages.records(index, [element], part)
            work.keep(record)
            self._teacher.teach(messages, record)
            empty += record.is_empty
        if work.first_pass and empty == len(elements):
            messages.routes[index].counts.empty += 1


def _count(messages: Messages) -> None:
    latest = dict(zip(messages.routes, messages.times, strict=True))
    for route, count in Counter(messages.routes).items():
        route.counts.messages += count
        route.counts.last_message = max(latest[route], route.counts.last_message or 0)
