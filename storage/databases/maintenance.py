"""Shares the writer's spare time among conversion, retention and segments."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping

from storage.config.databases import PartitionRule, RetentionRule
from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import LockedError, RefusedError
from storage.databases.partitions import Partitions
from storage.databases.retention import Retention
from storage.databases.segment_builder import SegmentBuilder
from storage.databases.segments import Segments
from storage.databases.tables import Tables, scheme_for
from storage.databases.window import Window

log = logging.getLogger(__name__)

SWEEP_SECONDS = 5.0
LULL_SECONDS = 0.5
_LOAD_SECONDS = 1.0
_STARVED_SECONDS = 30.0
_SLICE_SECONDS = 0.1
IDLE_SHARE = 200  # A sweep is followed by a pause this many times as long.


class Maintenance:
    def __init__(self, catalog: Catalog, tables: Tables, partitions: Partitions, segments: Segments) -> None:
        self._catalog, self._tables, self._partitions = catalog, tables, partitions
        self._retention = Retention(catalog, tables, partitions)
        self._builder = SegmentBuilder(catalog, tables, segments)
        self._to_convert: set[str] = set()
        self._tried: set[str] = set()
        self._expiring: Iterator[None] | None = None
        self._building: Iterator[None] | None = None
        self._should_stop: Callable[[], bool] = bool
        self._next_sweep = 0.0
        self._last_turn = self._last_write = self._busy_since = time.monotonic()
        self._busy_seconds = self._busy_share = 0.0

    def apply_rules(self, partitions: dict[str, PartitionRule], retention: dict[str, RetentionRule]) -> list[str]:
        self._tables.rules = partitions
        # A pass that is under way starts again: nothing may be deleted by a rule that is gone.
        self._retention.set_rules(retention, start_again=self._expiring is not None)
        self._expiring, self._tried = None, set()
        problems = self._convert(self._catalog.own_records()) if partitions else []
        for _ in self._retention.steps():
            pass
        return problems

    def note(self, window: Window, records: Mapping[int, TableRecord]) -> None:
        """Hear of a commit."""
        self._retention.note(window, records)
        self._builder.note({record.name: window.counts[number] for number, record in records.items()})
        if rules := self._tables.rules:
            for record in records.values():
                if (
                    not record.scheme
                    and record.name not in self._tried
                    and scheme_for(rules, record.name, record.columns)
                ):
                    self._to_convert.add(record.name)

    def count_busy(self, seconds: float) -> None:
        """Hear how long a write took."""
        self._last_write = time.monotonic()
        self._busy_seconds += seconds

    def run(self, should_stop: Callable[[], bool]) -> bool:
        started = time.monotonic()

        def must_pause() -> bool:
            return should_stop() or time.monotonic() - started > _SLICE_SECONDS

        # Under endless load, a segment is still made now and then.
        starved = started - self._last_turn > _STARVED_SECONDS
        self._should_stop = (lambda: False) if starved else should_stop
        try:
            if self._to_convert:
                self._convert(self._catalog.records(self._to_convert))
            with self._catalog.connection.impatient():
                self._expiring = _advance(self._expiring or self._retention.steps(), must_pause)
                if (self._is_busy(started) or should_stop()) and not starved:
                    return self._expiring is not None
                self._last_turn = started
                if started >= self._next_sweep:
                    self._sweep()
                building = self._building or self._builder.steps(lambda: self._should_stop())
                self._building = _advance(building, must_pause)
        except (RefusedError, LockedError) as error:
            log.warning("maintenance of database %s is put off: %s", self._catalog.connection.name, error)
            self._expiring = self._building = None
        return self._expiring is not None or self._building is not None

    def _is_busy(self, moment: float) -> bool:
        """Whether writes are still coming, and have lately taken over a third of the time."""
        if (elapsed := moment - self._busy_since) >= _LOAD_SECONDS:
            self._busy_share, self._busy_seconds, self._busy_since = self._busy_seconds / elapsed, 0.0, moment
        share = max(self._busy_share, self._busy_seconds / _LOAD_SECONDS)
        return share > 1 / 3 and moment - self._last_write < LULL_SECONDS

    def _sweep(self) -> None:
        started = time.monotonic()
        self._next_sweep = started + SWEEP_SECONDS
        self._builder.sweep()
        self._partitions.repair()
        self._next_sweep = started + max(SWEEP_SECONDS, IDLE_SHARE * (time.monotonic() - started))

    def _convert(self, records: Mapping[str, TableRecord]) -> list[str]:
        self._tried |= self._to_convert
        self._to_convert = set()
        problems = self._partitions.convert(records.values())
        for problem in problems:
            log.warning("%s", problem)
        after = self._catalog.records(records)
        self._builder.revisit([name for name, record in records.items() if after[name].scheme != record.scheme])
        return problems


def _advance(steps: Iterator[None], must_pause: Callable[[], bool]) -> Iterator[None] | None:
    """Take at least one step. Gives what remains."""
    return next((steps for _ in steps if must_pause()), None)
