"""Gives topics their shapes."""

import codecs
from dataclasses import replace

from flows.mapping.messages import Messages, Record
from flows.mapping.outlines import outline_of
from flows.mapping.plans import Plan
from flows.mapping.routes import Route
from flows.mapping.shapes import ALWAYS_DENSE, Lane, Shape, shape_of

_MAX_REMEMBERED = 20_000


class Teacher:
    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        # By the identity of a rule's plans, which are kept so that no other list can come to have it.
        self._latest: dict[int, tuple[list[Plan], Shape]] = {}
        self._widest: dict[tuple[int, Lane], tuple[list[Plan], Shape]] = {}  # And by a lane that the shape has.

    def teach(self, messages: Messages, record: Record) -> None:
        """Offer a record that the general path has mapped as a sample for its topic."""
        route = record.route
        if not (self._is_on and record.plan and record.scope and record.fields):
            return
        if route.learner.has_varying_keys and self._lend_wider(route):
            return
        if not route.learner.is_due():
            return
        outline = None
        if len(route.plans) == 1 and codecs.lookup(route.rule.encoding).name == "utf-8":
            arrival = messages.times[messages.index(record.order)]
            outline = outline_of(record.plan, record.scope, record.fields, arrival, record.bare)
        if route.learner.learn(outline):
            self._remember(route)

    def _remember(self, route: Route) -> None:
        shape = route.learner.shape
        # A key that may be null needs its column, so that shape would keep a topic without the key off the fast path.
        if shape is None or any(type(lane.cell) is tuple and lane.nullable for lane, _ in shape.cells):
            return
        if len(self._latest) + len(self._widest) >= _MAX_REMEMBERED:
            self._latest, self._widest = {}, {}
        if len(shape.lanes) <= ALWAYS_DENSE or not route.learner.has_varying_keys:
            self._latest[id(route.plans)] = route.plans, shape
        for lane, _ in shape.cells if route.learner.has_varying_keys else ():
            known = self._widest.get((id(route.plans), lane))
            if known is None or len(known[1].lanes) < len(shape.lanes):
                self._widest[id(route.plans), lane] = route.plans, shape

    def _lend_wider(self, route: Route) -> bool:
        """Topics that each send some of the same many keys learn them once between them."""
        learner = route.learner
        if not (learner.shape and learner.shape.cells):
            return False
        _, widest = self._widest.get((id(route.plans), learner.shape.cells[0][0]), (None, None))
        if widest is None or widest is learner.offered:
            return False
        learner.offered, own, theirs = widest, learner.shape.outline, widest.outline
        both = own.lanes | theirs.lanes
        are_alike = len(both) <= ALWAYS_DENSE and 2 * len(own.lanes & theirs.lanes) >= len(own.lanes)
        if both == own.lanes or not (both == theirs.lanes or are_alike):
            return False
        merged = own.merged(theirs)
        if merged.lanes != both or replace(own, lanes=both) != merged or not (shape := shape_of(merged)):
            return False
        learner.shape = shape
        if shape is not widest:
            self._remember(route)
        return True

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
