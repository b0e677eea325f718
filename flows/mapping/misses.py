"""Messages that no shape takes whole. One odd part, or parts of several kinds, must not slow down those beside them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from flows.mapping.blocks import BlockMaker
from flows.mapping.decode import Element
from flows.mapping.messages import Record
from flows.mapping.shapes import Lane, Shape, refuse
from flows.mapping.teacher import Teacher
from flows.mapping.work import Work
from storage.errors import HeadraceError

_ELEMENT = attrgetter("decode_element")


class Misses:
    def __init__(self, work: Work, blocks: BlockMaker, teacher: Teacher) -> None:
        self._work, self._messages, self._blocks, self._teacher = work, work.messages, blocks, teacher

    def take(self, index: int, is_large: bool) -> None:
        """A large message may be past a limit, which only the general path can tell."""
        messages = self._messages
        route = messages.routes[index]
        try:
            elements = messages.elements(index)
            if len(route.plans) != 1 or (is_large and route.plans[0].readings):
                is_empty = self._whole(index, elements)
            elif len(elements) > 1:
                is_empty = self._by_element(index, elements)
            elif elements and route.plans[0].readings and self._by_reading(index, elements[0].json):
                is_empty = False
            else:
                is_empty = self._whole(index, elements)
        except HeadraceError as error:
            self._work.keep(Record(messages.order(index), route, None, error=str(error)))
        else:
            route.counts.empty += is_empty and self._work.first_pass

    def _whole(self, index: int, elements: list[Element]) -> bool:
        records = self._messages.records(index, elements)
        self._keep(records)
        return all(record.is_empty for record in records)

    def _keep(self, records: list[Record]) -> None:
        for record in records:
            self._work.keep(record)
            self._teacher.teach(self._messages, record)

    def _by_element(self, index: int, elements: list[Element]) -> bool:
        learner, first = self._messages.routes[index].learner, self._messages.order(index)
        part, is_empty = 0, True
        for element in elements:
            shape, row = learner.find(_ELEMENT, element.json)
            if shape and self._blocks.make_room(shape, 1):
                self._blocks.decoded[shape].add_part(first + part, row)
                part, is_empty = part + 1, False
            else:
                self._keep(records := self._messages.records(index, [element], part))
                part, is_empty = part + len(records), is_empty and all(record.is_empty for record in records)
        return is_empty

    def _by_reading(self, index: int, source: bytes) -> bool:
        """False, with nothing done, unless some reading has a shape and the message as a whole is in order."""
        messages = self._messages
        learner, around = messages.routes[index].learner, _Around(source)
        if not (shape := next((shape for shape in learner.shapes() if around[shape] is not refuse), None)):
            return False
        (readings,) = shape.readings_of([around.outers[shape.outer_lanes]])
        found = list(map(partial(learner.find, around.__getitem__), readings))
        missed = [part for part, (shape, _) in enumerate(found) if not shape]
        if len(missed) == len(found) or self._blocks.repeats_too_much(index, len(found)):
            return False
        if missed and len(messages.parts(index)) != len(found):
            return False
        for order, (shape, row) in enumerate(found, messages.order(index)):
            if shape:
                self._blocks.decoded[shape].add_reading(order, around.outers[shape.outer_lanes], row)
        self._keep([messages.record(messages.order(index, part)) for part in missed])
        return True


class _Around(dict[Shape, Callable[[bytes], Any]]):
    """For one message, each shape's decoder of readings. It refuses all unless the shape takes the outer fields."""

    def __init__(self, source: bytes) -> None:
        self.outers: dict[frozenset[Lane] | None, Any] = {}  # Decoded once for all the shapes that agree on them.
        self._source = source

    def __missing__(self, shape: Shape) -> Callable[[bytes], Any]:
        if shape.outer_lanes not in self.outers:
            self.outers[shape.outer_lanes] = None
            with suppress(ValueError, RecursionError):
                self.outers[shape.outer_lanes] = shape.decode_outer(self._source)
        return self.setdefault(shape, refuse if self.outers[shape.outer_lanes] is None else shape.decode_reading)
