"""The way back from a row to its message, for when a database refuses the row.

Payloads would take more memory than their rows do while those wait, so they are read from the journal again.
"""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from connectors.journal import Journal
from flows.mapping.messages import PART_BITS, Messages
from flows.mapping.routes import Route
from storage.errors import UnavailableError
from storage.rejects import Reject

_ANY_SIZE = 1 << 62


@dataclass(frozen=True, slots=True)
class Origin:
    """What is kept of a run of messages once they are mapped."""

    first: int
    routes: list[Route]
    first_batch: int
    last_batch: int

    @classmethod
    def of(cls, messages: Messages) -> "Origin | None":
        numbers = messages.batch_numbers
        return cls(messages.first, messages.routes, numbers[0], numbers[-1]) if numbers else None

    def read(self, journal: Journal) -> Messages:
        messages = Messages(self.first, self.routes)
        for number, batch in journal.read(self.first_batch - 1, self.last_batch, _ANY_SIZE):
            messages.add(number, batch)
        if len(messages.payloads) != len(self.routes):
            raise UnavailableError("the journal has been trimmed past these rows: another session has stored them")
        return messages


def row_rejecter(origins: Sequence[Origin], journal: Journal) -> Callable[[int, str], Reject]:
    messages_at = cache(lambda place: origins[place].read(journal))

    def reject_row(order: int, reason: str) -> Reject:
        messages = messages_at(bisect.bisect_right(origins, order >> PART_BITS, key=lambda origin: origin.first) - 1)
        return messages.reject(messages.record(order), reason)

    return reject_row
