"""Step 1: fields out of payloads. Known shapes become blocks of columns, and the rest records."""

from collections import Counter
from functools import lru_cache
from operator import attrgetter

from flows.mapping.blocks import BlockMaker
from flows.mapping.messages import Messages
from flows.mapping.misses import Misses
from flows.mapping.routes import Counts, Route, Routes
from flows.mapping.teacher import Teacher
from flows.mapping.work import Work
from storage.config.settings import Limits
from storage.config.store import ConfigStore

# A block costs about as much as this many records, however few rows it has.
SMALLEST_BLOCK = 48
_SLICE_BYTES = 200_000
_WHOLE = attrgetter("decode")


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
        misses = Misses(work, blocks, self._teacher)
        for index, route, payload in zip(range(start, end), routes, payloads, strict=False):
            if not (large and index in large) and (shape := route.learner.shape or self._teacher.lend(route, payload)):
                try:
                    document = shape.decode(payload)
                except (ValueError, RecursionError):
                    shape, document = route.learner.recall(_WHOLE, payload)
                if shape:
                    taken = decoded[shape]
                    taken.documents.append(document)
                    taken.indexes.append(index)
                    continue
            misses.take(index, index in large)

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
            size, limits = sum(map(len, batch.payloads)), routes[0].mapping.limits
            large.update(len(messages.routes) + place for place in _large(batch.payloads, size, limits))
            if work.first_pass:
                _count(known, routes, batch.times[-1])
            messages.routes += routes
            messages.add(number, batch)
            work.size += size
        work.batches = []
        self._next_message += len(messages.routes)
        return large


def _large(payloads: list[bytes], size: int, limits: Limits) -> list[int]:
    safe = min(limits.message_bytes, 2 * limits.message_rows)  # A row takes a digit and a separator at the least.
    if size <= safe or max(map(len, payloads)) <= safe:
        return []
    return [
        place
        for place, payload in enumerate(payloads)
        if len(payload) > limits.message_bytes or payload.count(b",") + payload.count(b"\n") >= limits.message_rows
    ]


def _count(known: Routes, routes: list[Route], arrival: int) -> None:
    for route, count in Counter(routes).items() if len(known.filters) > 1 else [(routes[0], len(routes))]:
        route.counts.messages += count
        route.counts.last_message = max(arrival, route.counts.last_message or 0)
