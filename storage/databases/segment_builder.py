"""Copies settled rows into segments while the writer has nothing better to do."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import LockedError, RefusedError, Shape
from storage.databases.periods import UNDATED, Partition
from storage.databases.relations import Relation, Selection, Span
from storage.databases.segments import HIGHEST_ID, LOWEST_ID, READ_DTYPES, Segment, Segments
from storage.databases.tables import Tables
from storage.rows import TABLE

log = logging.getLogger(__name__)

MIN_ROWS = 5000  # Fewer are read from the database about as fast as from a file.
SEGMENT_BYTES = 32 * 1024 * 1024  # In memory.
QUIET_SECONDS = 0.5
_PATIENCE_SECONDS = 10.0  # For a table that is never quiet.


@dataclass(slots=True)
class _Backlog:
    rows: int = 0
    since: float = 0.0  # When it became worth a look.
    last_write: float = 0.0


def uncovered(segments: Sequence[Segment]) -> Iterator[tuple[int, int]]:
    first = LOWEST_ID
    for segment in segments:
        if segment.first > first:
            yield first, segment.first - 1
        first = segment.last + 1
    yield first, HIGHEST_ID


class SegmentBuilder:
    def __init__(self, catalog: Catalog, tables: Tables, segments: Segments) -> None:
        self._catalog, self._connection = catalog, catalog.connection
        self._tables, self._segments = tables, segments
        self._backlogs: dict[str, _Backlog] = {}
        self._waiting: dict[str, _Backlog] = {}  # Those with enough rows.
        self._tables_by_file: dict[str, str] | None = None  # As the last sweep left them, and those built since.

    def note(self, rows_by_table: Mapping[str, int]) -> None:
        moment = time.monotonic()
        for table, rows in rows_by_table.items():
            backlog = self._backlogs.get(table) or self._backlogs.setdefault(table, _Backlog())
            backlog.rows += rows
            backlog.last_write = moment
            if backlog.rows >= MIN_ROWS // 5 and table not in self._waiting:
                backlog.since = moment
                self._waiting[table] = backlog

    def revisit(self, tables: Collection[str]) -> None:
        for table in tables:
            self._waiting.setdefault(table, _Backlog())

    def steps(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Build what is due, pausing after each segment."""
        moment = time.monotonic()
        due = [
            table
            for table, backlog in self._waiting.items()
            if moment - backlog.last_write >= QUIET_SECONDS or moment - backlog.since >= _PATIENCE_SECONDS
        ]
        for table in due:
            del self._waiting[table]
            self._backlogs.pop(table, None)
            try:
                yield from self._cover(table, should_stop)
            except LockedError:
                later = time.monotonic() + _PATIENCE_SECONDS
                self._waiting[table] = _Backlog(since=later, last_write=later)
            except (RefusedError, OSError) as error:
                log.warning("cannot build segments of %s.%s: %s", self._connection.name, table, error)
            yield

    def sweep(self) -> None:
        """Forget segments that are spoiled or have lost their file, and delete files that nothing lists."""
        segments, files = self._segments, self._segments.files()
        listed, changed = segments.listed(), segments.changed()
        shapes = self._connection.describe(listed)
        everything = [segment for each in listed.values() for segment in each]
        bad = [s for s in everything if files.get(s.file) != s.size or not _is_current(s, shapes.get(s.relation))]
        if bad or changed:
            with self._connection.transaction(one_snapshot=True):
                segments.settle(changed)
                segments.remove(bad)
        good = {s.file: s.table for s in everything}
        for segment in bad:
            del good[segment.file]
        for name in files.keys() - good.keys():
            segments.delete_file(name)
        if self._tables_by_file is None:
            self.revisit(self._catalog.own_records(with_rows=MIN_ROWS))
        else:
            self.revisit({table for file, table in self._tables_by_file.items() if file not in good})
        self._tables_by_file = good

    def _cover(self, table: str, should_stop: Callable[[], bool]) -> Iterator[None]:
        record = self._catalog.records([table]).get(table)
        if record is None or not record.ours or record.last_row_id < MIN_ROWS:
            return
        whole = [Partition(table, table, UNDATED, UNDATED)]
        partitions = self._tables.partitions([table])[table] if record.scheme else whole
        for partition in self._with_enough_rows(partitions):
            while self._build(partition, should_stop):
                yield

    def _with_enough_rows(self, partitions: Sequence[Partition]) -> list[Partition]:
        names = [partition.name for partition in partitions]
        listed, shapes = self._segments.listed(names), self._connection.describe(names)
        candidates: list[Partition] = []
        probes = []
        for partition in partitions:
            if (shape := shapes.get(partition.name)) and shape.guardable:
                current = [segment for segment in listed.get(partition.name, ()) if segment.is_current(shape)]
                for first, last in uncovered(current):
                    probes.append(self._probe(len(candidates), partition, first, last))
                    candidates.append(partition)
        return list(dict.fromkeys(candidates[at] for (at,) in self._connection.numbers_from_each(probes)))

    def _probe(self, answer: int, partition: Partition, first: int, last: int) -> str:
        """Selects the answer if the range is worth a segment. A large table may have many small partitions."""
        enough = MIN_ROWS if partition.start == UNDATED else MIN_ROWS // 5
        rows = f"from {self._connection.ref(partition.name)} where row_id between {first} and {last}"
        return f"select {answer} from (select 1 {rows} order by row_id limit 1 offset {enough - 1}) as probe"

    def _build(self, partition: Partition, should_stop: Callable[[], bool]) -> bool:
        """Make one segment of the relation, if it needs one."""
        connection, name = self._connection, partition.name
        with connection.transaction():
            self._catalog.lock()
            records = self._catalog.records([partition.table], lock=True)
            shape = connection.describe([name]).get(name)
            if shape is None or not shape.guardable:
                return False
            if not shape.guarded:
                connection.guard(name)
            self._tables.catch_up_row_ids(records)
        with connection.transaction(one_snapshot=True):
            connection.hold(name)
            shape = connection.describe([name]).get(name)
            if shape is None or not shape.guarded:
                return False
            self._segments.settle([name, partition.table])
            listed = self._segments.listed([name]).get(name, [])
            self._segments.remove([segment for segment in listed if not segment.is_current(shape)])
            current = [segment for segment in listed if segment.is_current(shape)]
            record = records[partition.table]
            # Our own inserts fire no trigger on PostgreSQL, so no segment may reach the ids they will have.
            for first, last in ((first, min(last, record.last_row_id)) for first, last in uncovered(current)):
                if connection.numbers(self._probe(1, partition, first, last)):
                    self._copy(record, Span(Relation(0, partition, shape), first, last), current, should_stop)
                    return True
        return False

    def _copy(
        self, record: TableRecord, span: Span, current: Sequence[Segment], should_stop: Callable[[], bool]
    ) -> None:
        shape = span.relation.shape
        columns = {
            name: type
            for name, type in record.columns.items()
            if name in shape.columns and self._connection.can_read(shape.columns[name], type)
        }
        pages, count, memory, first, last = [], 0, 0.0, span.first, span.last
        for page in Selection(self._connection, columns).pages(span):
            pages.append(page.drop(TABLE))
            count, memory = count + page.height, memory + pages[-1].estimated_size()
            if page.height and (memory >= SEGMENT_BYTES * 0.75 or (count >= MIN_ROWS and should_stop())):
                last = page["row_id"][-1]
                break
        # Taking in neighbours of up to twice its size leaves a trickle with a logarithmic number of small segments.
        merged = []
        for before in reversed([segment for segment in current if segment.last < span.first]):
            fits = before.memory <= 2 * memory and before.memory + memory <= SEGMENT_BYTES
            if before.last + 1 != first or not fits or before.columns != columns:
                break
            if (file := self._segments.open(before)) is None:
                break
            with file:
                pages.insert(0, pl.read_parquet(file, schema={name: READ_DTYPES[t] for name, t in columns.items()}))
            merged.append(before)
            first, memory = before.first, memory + before.memory
        self._segments.remove(merged)
        rows = pl.concat([page[list(columns)] for page in pages], rechunk=True)
        segment = self._segments.add(span.relation.partition, shape, columns, (first, last), rows)
        for before in merged:
            self._segments.delete_file(before.file)
        if self._tables_by_file is not None:
            self._tables_by_file[segment.file] = record.name


def _is_current(segment: Segment, shape: Shape | None) -> bool:
    return shape is not None and segment.is_current(shape)
