"""Step 5: gathers items until enough time has passed or enough rows have come, so that a database commits rarely."""

import time

from flows.mapping.work import Work
from storage.config.settings import Buffer


class Window:
    """Bytewax's own windows are keyed, which would send rows to another worker, and `collect` waits on a trickle."""

    def __init__(self) -> None:
        self._items: list[Work] = []
        self._opened = 0.0
        self._rows = self._volume = 0

    def is_due(self, buffer: Buffer) -> bool:
        return bool(self._items) and time.monotonic() - self._opened >= buffer.seconds

    def add(self, work: Work, buffer: Buffer) -> list[Work]:
        """The window's items if this one closes it, and otherwise none."""
        if not self._items:
            self._opened = work.read_at
        self._items.append(work)
        self._rows += sum(output.size for output in work.outputs.values())
        self._volume += work.volume
        is_full = self._rows >= buffer.rows or self._volume >= buffer.volume
        if self._rows and not (work.flush or is_full or self.is_due(buffer)):
            return []
        items, self._items, self._rows, self._volume = self._items, [], 0, 0
        return items
