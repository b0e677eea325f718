"""Deletes rows whose `timestamp` is older than a user's rule allows."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from storage.clock import SECOND, now
from storage.config.databases import RetentionRule, rule_for
from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import UNION_TERMS, LockedError, RefusedError, in_groups
from storage.databases.partitions import Partitions
from storage.databases.periods import FIRST_DATED, UNDATED, Partition
from storage.databases.tables import Tables
from storage.databases.window import Window
from storage.names import quote
from storage.types import ROW_TIME

log = logging.getLogger(__name__)

_TIME = quote(ROW_TIME)
_ROWS_A_STEP = 20_000
_LONGEST_PAUSE = 3600.0


class Retention:
    def __init__(self, catalog: Catalog, tables: Tables, partitions: Partitions) -> None:
        self._catalog, self._connection = catalog, catalog.connection
        self._tables, self._partitions = tables, partitions
        self._rules: dict[str, RetentionRule] = {}
        self._next_pass: dict[RetentionRule, float] = {}
        self._late: set[str] = set()  # Tables that may have been sent rows which have already expired.

    def set_rules(self, rules: dict[str, RetentionRule], start_again: bool) -> None:
        if start_again or rules != self._rules:
            self._rules, self._next_pass = rules, dict.fromkeys(rules.values(), 0.0)

    def note(self, window: Window, records: Mapping[int, TableRecord]) -> None:
        if self._rules and records:
            age = now() - min(cast(int, frame[ROW_TIME].min()) for frame in window.frames)
            for record in records.values():
                if (rule := rule_for(self._rules, record.name)) and age > rule.keep_seconds * SECOND:
                    self._late.add(record.name)

    def steps(self) -> Iterator[None]:
        """Do what is due, pausing after each short transaction."""
        due = {rule for rule, moment in self._next_pass.items() if moment <= time.monotonic()}
        late, self._late = self._late, set()
        if not due and not late:
            return
        for rule in due:
            # Each pass spoils the oldest segment, so a long rule is applied less often.
            self._next_pass[rule] = time.monotonic() + min(max(rule.keep_seconds / 100, 1), _LONGEST_PAUSE)
        records = self._catalog.own_records() if due else self._catalog.records(late)
        names = [name for name in records if name in late or rule_for(self._rules, name) in due]
        for group in in_groups(names, UNION_TERMS):
            yield from self._expire(group)
            yield

    def _expire(self, names: Sequence[str]) -> Iterator[None]:
        connection, records = self._connection, self._catalog.records(names)
        partitions = self._tables.partitions([name for name in names if records[name].scheme])
        shapes = connection.describe(names)
        whole: list[Partition] = []
        partly: list[tuple[Partition, str]] = []
        for name, record in records.items():
            rule = rule_for(self._rules, name)
            if not rule or name not in shapes or not shapes[name].ours:
                continue
            cutoff = max(now() - rule.keep_seconds * SECOND, FIRST_DATED)
            by_row_time = record.scheme and record.scheme.column == ROW_TIME
            for part in partitions.get(name, [Partition(name, name, UNDATED, UNDATED)]):
                if by_row_time and UNDATED < part.end <= cutoff:
                    whole.append(part)
                elif not by_row_time or part.start < cutoff:
                    partly.append((part, connection.time(cutoff)))
        try:
            self._partitions.remove(whole)
        except (RefusedError, LockedError) as refusal:
            log.warning("retention cannot drop partitions in database %s: %s", connection.name, refusal)
        yield from self._delete(self._with_expired_rows(partly))

    def _expired(self, part: Partition, cutoff: str) -> str:
        return f"select row_id from {self._connection.ref(part.name)} where {_TIME} < {cutoff}"

    def _with_expired_rows(self, candidates: list[tuple[Partition, str]]) -> list[tuple[Partition, str]]:
        probes = [f"select {at} where exists ({self._expired(*each)})" for at, each in enumerate(candidates)]
        try:
            return [candidates[at] for (at,) in self._connection.numbers_from_each(probes)]
        except (RefusedError, LockedError):
            return candidates  # Deleting finds out which table is at fault.

    def _delete(self, waiting: list[tuple[Partition, str]]) -> Iterator[None]:
        """Small tables share a transaction."""
        connection = self._connection
        while waiting:
            room, finished = _ROWS_A_STEP, list[tuple[Partition, str]]()
            try:
                with connection.transaction():
                    while waiting and room > 0 and len(finished) < UNION_TERMS:
                        part, cutoff = waiting[-1]
                        # `coalesce` keeps each step from walking all the expired rows by their index.
                        room -= connection.execute(
                            f"delete from {connection.ref(part.name)} where coalesce({_TIME}, {_TIME}) < {cutoff} "
                            f"and row_id in ({self._expired(part, cutoff)} limit {room})"
                        )
                        if room > 0:
                            finished.append(waiting.pop())
            except (RefusedError, LockedError) as refusal:
                name = waiting.pop()[0].name if waiting else finished.pop()[0].name
                log.warning("retention cannot delete from %s.%s: %s", connection.name, name, refusal)
                waiting += finished
            else:
                past = [part for part, _ in finished if UNDATED < part.end <= now()]
                self._partitions.remove(past, only_if_empty=True)
            yield
