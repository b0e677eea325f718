"""Gives topics their shapes."""

import codecs

from flows.mapping.messages import Messages, Record
from flows.mapping.outlines import outline_of
from flows.mapping.plans import Plan
from flows.mapping.routes import Route
from flows.mapping.shapes import Shape

_MAX_REMEMBERED = 20_000


class Teacher:
    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        # By the identity of a rule's plans, which are kept so that no other list can come to have it.
        self._latest: dict[int, tuple[list[Plan], Shape]] = {}

    def teach(self, messages: Messages, record: Record) -> None:
        """Offer a record that the general path has mapped as a sample for its topic."""
        route = record.route
        if not (self._is_on and record.plan and record.scope and record.fields and route.learner.is_due()):
            return
        outline = None
        if len(route.plans) == 1 and codecs.lookup(route.rule.encoding).name == "utf-8":
            arrival = messages.times[messages.index(record.order)]
            outline = outline_of(record.plan, record.scope, record.fields, arrival, record.bare)
        route.learner.learn(outline)
        # A key that may be null needs its column, so that shape would keep a topic without the key off the fast path.
        if (shape := route.learner.shape) and not any(
            type(lane.cell) is tuple and lane.nullable for lane, _ in shape.cells
        ):
            if len(self._latest) >= _MAX_REMEMBERED:
                self._latest.clear()
            self._latest[id(route.plans)] = route.plans, shape

    def lend(self, route: Route, payload: bytes) -> Shape | None:
        """Topics under one rule tend to be alike, so a new one takes the rule's latest shape if that fits."""
        if route.refusal or (latest := self._latest.get(id(route.plans))) is None:
            return None
        try:
            latest[1].decode(payload)
        except (ValueError, RecursionError):
            return None
        route.learner.shape = latest[1]
        return latest[1]
