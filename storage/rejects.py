"""Messages, or elements of them, that did not become rows."""

from msgspec import Struct


class Reject(Struct):
    time: int  # Of arrival.
    source: str
    topic: str
    payload: bytes
    reason: str
    policy: str = ""  # Of a topic's several mapping policies, the one that failed. A replay applies no other.
    parked_under: int | None = None  # If it only waits for the master: the mapping version it was accepted under.
    id: int = 0  # Given by the store, and never reused there.
