"""A run of messages, and the general path over them: any part of any message as a record or a reject.

A part is an element, or one reading under one policy. A row's order is its message's number and then its part's.
"""

import logging
from dataclasses import dataclass, field
from typing import Any

import msgspec

from connectors.journal import Batch
from flows.mapping.decode import Element, check_nesting, parse, split_message, within_row_limit
from flows.mapping.fields import (
    Fields,
    OuterFields,
    as_object,
    check_repeats,
    extract_fields,
    is_empty,
    scopes,
    with_one_reading,
)
from flows.mapping.plans import Plan, Scope
from flows.mapping.routes import Route
from storage.errors import HeadraceError, LimitError
from storage.ledger.naming import Target
from storage.rejects import Reject

PART_BITS = 26
_PART_MASK = (1 << PART_BITS) - 1

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Record:
    """One part. If it has no fields, `error` says why; with neither it was empty or skipped."""

    order: int
    route: Route
    element: Element | None  # None for the message as a whole.
    plan: Plan | None = None
    scope: Scope | None = None
    fields: Fields | None = None
    error: str = ""
    bare: bool = False
    target: Target | None = None
    outer: OuterFields | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.fields or self.error)


@dataclass(slots=True)
class Messages:
    first: int = 0  # The first message's number.
    routes: list[Route] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    batch_numbers: list[int] = field(default_factory=list)
    _elements: dict[int, list[Element]] = field(default_factory=dict)
    _records: dict[int, list[Record]] = field(default_factory=dict)

    def add(self, number: int, batch: Batch) -> None:
        self.payloads += batch.payloads
        self.times += batch.times
        self.batch_numbers += [number] * len(batch.topics)

    def index(self, order: int) -> int:
        return (order >> PART_BITS) - self.first

    def order(self, index: int, part: int = 0) -> int:
        return (self.first + index) << PART_BITS | part

    def elements(self, index: int) -> list[Element]:
        route, payload = self.routes[index], self.payloads[index]
        if route.refusal:
            raise HeadraceError(route.refusal)
        if len(payload) > (limit := route.mapping.limits.message_bytes):
            raise LimitError(f"the message is too large (message_bytes = {limit})")
        return split_message(payload, route.rule.encoding, route.mapping.limits.message_rows)

    def records(self, index: int, elements: list[Element], first_part: int = 0) -> list[Record]:
        return [self._filled(record) for record in self._parts(index, elements, first_part)]

    def _parts(self, index: int, elements: list[Element], first_part: int) -> list[Record]:
        parts: list[Record] = []
        for element in elements:
            parts += self._element_parts(index, element, first_part + len(parts))
            within_row_limit(parts, self.routes[index].mapping.limits.message_rows * len(self.routes[index].plans))
        return parts

    def _element_parts(self, index: int, element: Element, part: int) -> list[Record]:
        route, order = self.routes[index], self.order(index, part)
        try:
            value = parse(element.json)
            if is_empty(value):
                return [Record(order, route, element)]
            check_nesting(element.json, value, route.mapping.limits.nesting)
            return self._map(route, order, element, value, self.times[index])
        except Exception as error:
            return [Record(order, route, element, error=_reason(error))]

    def _map(self, route: Route, order: int, element: Element, value: Any, arrival: int) -> list[Record]:
        records: list[Record] = []
        message, bare = as_object(value), type(value) is not dict
        for plan in route.plans:
            readings = scopes(plan, message, route.mapping.limits.message_rows)
            check_repeats(plan, readings, len(element.json), route.mapping.limits.message_bytes)
            outer = OuterFields(plan, readings, arrival) if readings[0][2] is not None and plan.generic else None
            for scope in readings:
                records.append(Record(order + len(records), route, element, plan, scope, bare=bare, outer=outer))
        return records

    def _filled(self, record: Record) -> Record:
        if record.plan and record.scope and record.scope[0]:
            try:
                arrival = self.times[self.index(record.order)]
                record.fields = extract_fields(record.plan, record.scope, arrival, record.outer)
            except Exception as error:
                record.error = _reason(error)
        return record

    def record(self, order: int) -> Record:
        """The record for a row that the fast path took."""
        index, part = self.index(order), order & _PART_MASK
        plans = self.routes[index].plans
        if len(plans) > 1 or plans[0].readings:
            return self._filled(self.parts(index)[part])
        if index not in self._elements:
            self._elements[index] = self.elements(index)
        return self.records(index, [self._elements[index][part]], part)[0]

    def parts(self, index: int) -> list[Record]:
        """Of a whole message, without their fields."""
        if index not in self._records:
            self._records[index] = self._parts(index, self.elements(index), 0)
        return self._records[index]

    def has_parts(self, index: int, count: int) -> bool:
        """Whether `count` parts are all there are, of a message that `record` has looked into."""
        return count == len(self._records.get(index) or self._elements[index])

    def reject(self, record: Record, reason: str) -> Reject:
        index, route = self.index(record.order), record.route
        payload = self.payloads[index]
        if record.plan and record.scope and record.scope[2] is not None:
            payload = _encoded(msgspec.json.encode(with_one_reading(record.plan, record.scope)), route)
        elif record.element and record.element.nested:
            payload = _encoded(record.element.payload, route)
        policy = record.plan.policy if record.plan and len(route.rule.policies) > 1 else ""
        return Reject(self.times[index], route.source, route.topic, payload, reason, policy)


def _reason(error: Exception) -> str:
    """A fault of ours must not stop ingest or lose the message, which can be replayed after a fix."""
    if isinstance(error, HeadraceError):
        return str(error)
    log.error("cannot map a message", exc_info=error)
    return f"internal error: {error!r}"


def _encoded(source: bytes, route: Route) -> bytes:
    """Part of a message in the topic's own encoding, so that a replay reads it as it read the whole."""
    return source.decode().encode(route.rule.encoding, errors="backslashreplace")
