"""Brings a broker's subscriptions in line with the filters that are wanted."""

import time
from collections.abc import Iterable

from connectors.mqtt.link import ANSWER_SECONDS, Link
from storage.errors import UnavailableError

_RETRY_SECONDS = 3.0


class Subscriptions:
    """For one connection. Every filter is asked for anew, since the broker may have lost part of the session."""

    def __init__(self, link: Link, held: Iterable[str] = ()) -> None:
        self.held = set(held)  # All that the broker may have.
        self.refusals: dict[str, str] = {}
        self._link = link
        self._wanted: dict[str, int] = {}
        self._granted: dict[str, int] = {}
        self._asked: dict[int, tuple[str, int | None]] = {}  # The filter, and its QoS or None to unsubscribe.
        self._asked_at = 0.0
        self._due = True

    @property
    def settled(self) -> bool:
        return not (self._due or self._asked or self.refusals)

    @property
    def refusal(self) -> str:
        return "; ".join(list(self.refusals.values())[:3])

    def want(self, filters: dict[str, int]) -> None:
        self._wanted, self._due = filters, True
        self.held |= filters.keys()
        self.refusals = {name: reason for name, reason in self.refusals.items() if name in filters}

    def advance(self) -> None:
        """Take the broker's answers, and send the requests that are due."""
        self._take_answers()
        waited = time.monotonic() - self._asked_at
        if self._asked:
            if waited > ANSWER_SECONDS and not self._link.receiving:
                raise UnavailableError(f"the broker did not answer a subscription in {ANSWER_SECONDS:.0f} s")
        elif self._due or (self.refusals and waited > _RETRY_SECONDS):
            self._ask()

    def _ask(self) -> None:
        self._due, self._asked_at = False, time.monotonic()
        # Subscribe first: a moment's overlap can repeat a message, but a gap would lose one.
        with self._link.together():
            for name, qos in self._wanted.items():
                if self._granted.get(name) != qos:
                    self._asked[self._link.subscribe(name, qos)] = name, qos
            for name in self.held - self._wanted.keys():
                self._asked[self._link.unsubscribe(name)] = name, None

    def _take_answers(self) -> None:
        for number, reasons in self._link.answers.items():
            if number not in self._asked:
                continue
            name, qos = self._asked.pop(number)
            self.refusals.pop(name, None)
            if qos is None:
                self._granted.pop(name, None)
                if name not in self._wanted:
                    self.held.discard(name)
            elif reasons[0].is_failure:
                self.refusals[name] = f"the broker refused the filter {name!r}: {reasons[0]}"
            else:
                self._granted[name] = qos
        self._link.answers.clear()
