"""The journal's one reader. Databases that are at the same place share a read; one that lags is read for apart."""

import time

from connectors.journal import Journal
from flows.mapping.work import Work
from flows.writer import Writer
from storage.config.settings import MB, Buffer

# Small items are quickest, as they stay in the processor's cache. But each topic and each table has a cost of its own
# in every item and every commit, so under load both grow with the number of tables.
_ITEM_BYTES, _LARGEST_ITEM_BYTES, _ITEM_BYTES_A_TABLE = 2 * MB, 12 * MB, 4096
_ITEM_VOLUME = 32 * MB
_WAITING_ROWS_A_TABLE, _MOST_WAITING_ROWS = 2000, 250_000
_PATIENCE_SECONDS = 2.0


class Reader:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._counted = 0  # Batches up to here have been through the dataflow once.
        self._turn = 0
        self._growth = 1.0

    def head(self) -> int:
        return self._journal.head()

    def note_growth(self, work: Work) -> None:
        """Rows with a few of many columns take far more room than their payloads, so they are read in smaller items."""
        if work.size:
            self._growth = work.volume / work.size

    def next_item(self, head: int, writers: dict[str, Writer], buffer: Buffer) -> Work | None:
        places = {name: place for name, writer in writers.items() if (place := writer.place()) and place[1] < head}
        groups: dict[int, dict[str, int]] = {}
        for name, (connection, cursor) in places.items():
            groups.setdefault(cursor, {})[name] = connection
        ready = {cursor: free for cursor, group in groups.items() if (free := _with_room(group, writers, buffer))}
        if not ready:
            return None
        self._turn += 1
        after = sorted(ready)[self._turn % len(ready)]
        # Stop where the next group is, so that the two become one.
        upto = min(mark for mark in (*groups, self._counted, head) if mark > after)
        tables = sum(writers[name].tables_written for name in ready[after])
        most = min(_LARGEST_ITEM_BYTES, int(_ITEM_VOLUME / self._growth))
        size = min(max(_ITEM_BYTES, tables * _ITEM_BYTES_A_TABLE), most)
        batches = self._journal.read(after, upto, size)
        work = Work(batches, ready[after], batches[-1][0] if batches else upto, after >= self._counted)
        self._counted = max(self._counted, work.upto)
        for name, connection in work.stores.items():
            writers[name].advance(connection, work.upto)
        return work


def _with_room(group: dict[str, int], writers: dict[str, Writer], buffer: Buffer) -> dict[str, int]:
    """Reading twice costs double, so all wait for a database that is busy, though not for one that is stuck."""
    free = {}
    for name, connection in group.items():
        writer = writers[name]
        (rows, size), busy_since = writer.waiting(), writer.busy_since
        grown = min(writer.tables_written * _WAITING_ROWS_A_TABLE, _MOST_WAITING_ROWS)
        if not rows or (rows < max(buffer.rows, Buffer().rows, grown) and size < max(buffer.volume, Buffer().volume)):
            free[name] = connection
        elif busy_since is None or time.monotonic() - busy_since < _PATIENCE_SECONDS:
            return {}
    return free
