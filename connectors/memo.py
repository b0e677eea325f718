"""Work that is done once for each topic or kind of packet, not once for each message."""

from collections.abc import Callable, Sized
from typing import TypeVar

K = TypeVar("K", bound=Sized)
V = TypeVar("V")

_MAX_BYTES = 16 * 1024 * 1024


class Memo(dict[K, V]):
    """A function's results by argument. A hit costs one dictionary look-up, and a full memo starts again."""

    def __init__(self, compute: Callable[[K], V], entry_bytes: int = 100) -> None:
        self._compute, self._entry_bytes = compute, entry_bytes
        self._bytes = 0

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        self._bytes += len(key) + self._entry_bytes
        if self._bytes > _MAX_BYTES:
            self.clear()
            self._bytes = 0
        self[key] = value
        return value
