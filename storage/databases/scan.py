"""A scan: the segments and database rows that a query needs, each row once.

Row ids are fixed and each piece covers its own range of them, so a scan needs no long transaction.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from typing import BinaryIO

import polars as pl

from storage.databases.catalog import Catalog
from storage.databases.connection import UNION_TERMS, Item, RefusedError, in_groups, limited
from storage.databases.periods import UNDATED
from storage.databases.reader import despite_drops, locate, still_there
from storage.databases.relations import FEW_RELATIONS, Relation, Selection, Span
from storage.databases.segments import HIGHEST_ID, LOWEST_ID, READ_DTYPES, ROW_GROUP, Segment, Segments
from storage.errors import UnavailableError
from storage.process import allow_many_open_files
from storage.rows import TABLE
from storage.types import ROW_TIME, ColumnType

_STORED_CELLS = 4_000_000  # Segments that hold up to this many values between them make one part.
_SMALL_CELLS = 500_000  # Spans that hold up to this many values between them are read in one statement.
_SMALL_ROWS = 20_000  # A longer span is read in pages, whose size follows that of its rows.
_INDEX_ADVANTAGE = 40  # A row costs about this many times more from the database than from a segment.
_ROWS_A_FILE = 400  # The database gives about so many in the time that it takes to open a segment.


@dataclass(frozen=True, slots=True)
class _Stored:
    relation: Relation
    segment: Segment


@dataclass(frozen=True, slots=True)
class _Live:
    span: Span
    by_time: bool = False


@dataclass(slots=True)
class _Plan:
    """How to read one relation."""

    relation: Relation
    pieces: list[_Stored | _Live]
    segments: list[Segment]
    few: int = 0  # If the time index finds no more rows than this, it is read instead.


class Scan:
    def __init__(
        self,
        catalog: Catalog,
        segments: Segments,
        tables: Sequence[str],
        selection: Selection,
        output: Sequence[pl.Expr],
        in_order: bool = True,
    ) -> None:
        self._catalog, self._segments, self._selection, self._output = catalog, segments, selection, output
        self._located = locate(catalog, tables, selection)
        self.read: list[str] = []
        self.skipped = self._located.skipped
        relations = self._located.relations
        large = [r.name for r in relations if self._located.records[r.partition.table].last_row_id >= 1000]
        listed = segments.listed(large) if large else {}
        self._in_order = in_order
        self._pieces = self._choose([self._plan(relation, listed.get(relation.name, ())) for relation in relations])
        self._measure()

    def parts(self) -> Iterator[pl.LazyFrame]:
        """At least one, each of bounded size."""
        frame = None
        for frame in self._frames():
            yield frame.select(self._output)
        if frame is None:
            yield self._selection.empty().lazy().select(self._output)

    def lazy(self) -> pl.LazyFrame:
        """Rows that are in no segment are read now, and held in memory."""
        return pl.concat(list(self.parts()))

    def _plan(self, relation: Relation, listed: Sequence[Segment]) -> _Plan:
        record = self._located.records[relation.partition.table]
        if relation.partition.start != UNDATED or not record.scheme:
            self.read.append(relation.name)
        plan, first = _Plan(relation, [], []), LOWEST_ID
        for segment in listed:
            if segment.is_current(relation.shape) and self._has_columns(segment, relation):
                if segment.first > first:
                    plan.pieces.append(_Live(Span(relation, first, segment.first - 1)))
                if self._overlaps(segment):
                    plan.pieces.append(_Stored(relation, segment))
                    plan.segments.append(segment)
                else:
                    self.skipped.append(segment.file)
                first = segment.last + 1
        # One statement reads a short tail, so it needs no end. Partitions get theirs together, in `_measure`.
        most = HIGHEST_ID if record.scheme else max(0, record.last_row_id - max(first - 1, 0))
        plan.pieces.append(_Live(Span(relation, first, most=most)))
        if first > LOWEST_ID and self._selection.by_time:
            plan.few = self._few_enough(plan.segments, most if most <= _SMALL_ROWS else 0)
        return plan

    def _few_enough(self, segments: Sequence[Segment], tail: int) -> int:
        """Up to how many rows the time index is the quicker way. Zero, if the segments look to hold far more."""
        low, high = self._selection.bounds[ROW_TIME]
        few, expected = tail // 4, 0.0
        for segment in segments:
            earliest, latest = segment.bounds[ROW_TIME]
            start, end = max(earliest, earliest if low is None else low), min(latest, latest if high is None else high)
            few += segment.rows // _INDEX_ADVANTAGE + _ROWS_A_FILE
            expected += segment.rows * (end - start + 1) / (latest - earliest + 1)
        few = min(few, _SMALL_ROWS)
        return few if few > _ROWS_A_FILE // 2 and expected <= 2 * few else 0

    def _choose(self, plans: Sequence[_Plan]) -> list[_Stored | _Live]:
        """For each relation, its plan or the time index."""
        spans = [Span(plan.relation, most=plan.few) for plan in plans if plan.few]
        wide = despite_drops(self._catalog, self._located, spans, self._selection.too_wide) or set()
        pieces: list[_Stored | _Live] = []
        for plan in plans:
            by_index = plan.few and plan.relation.name not in wide
            (self.skipped if by_index else self.read).extend([segment.file for segment in plan.segments])
            pieces += [_Live(Span(plan.relation, most=plan.few), by_time=True)] if by_index else plan.pieces
        return pieces

    def _has_columns(self, segment: Segment, relation: Relation) -> bool:
        needed = {**dict.fromkeys(self._selection.equals, ColumnType.TEXT), **self._selection.columns}
        needed = {**dict.fromkeys(self._selection.bounds, ColumnType.TIME), **needed}
        lacking = [name for name, type in needed.items() if segment.columns.get(name) is not type]
        return not lacking or not set(lacking) & set(list(relation.shape.columns)[: segment.width])

    def _overlaps(self, segment: Segment) -> bool:
        for name, (low, high) in self._selection.bounds.items():
            if low is not None or high is not None:
                bounds = segment.bounds.get(name)
                if bounds is None or (low is not None and bounds[1] < low) or (high is not None and bounds[0] > high):
                    return False
        return all(name in segment.columns for name in self._selection.equals)

    def _measure(self) -> None:
        """Give each long span an end, so that a scan does not chase ingest, and drop the empty ones."""
        long = {at: p.span for at, p in enumerate(self._pieces) if isinstance(p, _Live) and p.span.most > _SMALL_ROWS}
        everything = Selection(self._catalog.connection, {})

        def measure(spans: Sequence[Span]) -> list[tuple[int, ...]]:
            there = set(map(id, spans))
            sources = {at: everything.source(span) for at, span in long.items() if id(span) in there}
            selects = [
                f"select {at}, (select min(row_id) {source}), (select max(row_id) {source})"
                for at, source in sources.items()
            ]
            return self._catalog.connection.numbers_from_each(selects, 3)

        extents = despite_drops(self._catalog, self._located, list(long.values()), measure) or []
        measured = {
            at: Span(long[at].relation, low, high, high - low + 1) for at, low, high in extents if low is not None
        }
        self._pieces = [
            _Live(measured[at]) if at in long else piece
            for at, piece in enumerate(self._pieces)
            if at in measured or at not in long
        ]

    def _frames(self) -> Iterator[pl.LazyFrame]:
        """Neighbouring pieces are read together."""
        pieces, width = self._pieces, len(self._selection.columns) + 1
        if len(self._located.relations) > FEW_RELATIONS:
            # Giving up their order brings the segments together, and the short tails.
            pieces = sorted(pieces, key=lambda piece: isinstance(piece, _Live))
        for _, alike in groupby(pieces, _kind):
            stored, live = [], []
            for piece in alike:
                if isinstance(piece, _Stored):
                    stored.append(piece)
                else:
                    live.append(piece)
            for files in _limited(stored, lambda piece: piece.segment.rows, _STORED_CELLS // width):
                yield from self._read_stored(files)
            for spans in _limited(live, lambda piece: piece.span.most, _SMALL_CELLS // width):
                is_long = spans[0].span.most > _SMALL_ROWS
                yield from self._read_long(spans[0].span) if is_long else self._read_small(spans)

    def _read_small(self, pieces: Sequence[_Live]) -> Iterator[pl.LazyFrame]:
        selection = replace(self._selection, with_ids=self._in_order)
        by_time = {id(piece.span) for piece in pieces if piece.by_time}

        def read(spans: Sequence[Span]) -> pl.DataFrame:
            # With no lower id to start from, the time index is never the longer way.
            indexed = [id(s) in by_time or (selection.by_time and s.first == LOWEST_ID) for s in spans]
            return selection.read([selection.sql(*each) for each in zip(spans, indexed, strict=True)])

        rows = despite_drops(self._catalog, self._located, [piece.span for piece in pieces], read)
        if rows is not None and rows.height:
            is_ready = not self._in_order or (len(pieces) == 1 and rows["row_id"].is_sorted())
            yield (rows if is_ready else rows.sort(TABLE, "row_id")).lazy()

    def _read_long(self, span: Span) -> Iterator[pl.LazyFrame]:
        selection = self._selection
        try:
            if selection.is_narrow([span], _SMALL_ROWS):
                yield from self._read_small([_Live(span, by_time=True)])
                return
            if selection.by_time and selection.is_narrow([span], span.most // 4):
                source = selection.source(span, by_time=True)
                ((first, last),) = selection.connection.numbers(f"select min(row_id + 0), max(row_id + 0) {source}", 2)
                if first is None:
                    return
                span = Span(span.relation, first, last)
            yield from (page.lazy() for page in selection.pages(span) if page.height)
        except (RefusedError, UnavailableError) as failure:
            still_there(self._catalog, self._located, [span], failure)

    def _read_stored(self, pieces: Sequence[_Stored]) -> Iterator[pl.LazyFrame]:
        """The database stands in for a file that is missing or damaged."""
        allow_many_open_files()  # A LazyFrame keeps its segments open.
        with ExitStack() as open_files:
            files: list[tuple[_Stored, BinaryIO]] = []
            for piece in pieces:
                if file := self._segments.open(piece.segment):
                    files.append((piece, open_files.enter_context(file)))
                    continue
                if files:
                    yield self._scan_files(files)
                    files = []
                segment = piece.segment
                yield from self._read_long(Span(piece.relation, segment.first, segment.last, segment.rows))
            if files:
                yield self._scan_files(files)

    def _scan_files(self, opened: Sequence[tuple[_Stored, BinaryIO]]) -> pl.LazyFrame:
        pieces, files = zip(*opened, strict=True)
        selection, stored = self._selection, pieces[0].segment.columns
        frame = pl.scan_parquet(list(files), schema={name: READ_DTYPES[type] for name, type in stored.items()})
        frame = _with_tables(frame, pieces)
        for name, value in selection.equals.items():
            frame = frame.filter(pl.col(name) == value)
        absent: Mapping[str, ColumnType] = {
            name: type for name, type in selection.columns.items() if name not in stored
        }
        nulls = [pl.lit(None, READ_DTYPES[type]).alias(name) for name, type in absent.items()]
        return frame.with_columns(nulls)


def _with_tables(rows: pl.LazyFrame, pieces: Sequence[_Stored]) -> pl.LazyFrame:
    places = [piece.relation.place for piece in pieces]
    if len(set(places)) == 1:
        return rows.with_columns(pl.lit(places[0], pl.Int64).alias(TABLE))
    runs = pl.LazyFrame({TABLE: places, "rows": [piece.segment.rows for piece in pieces]})
    return pl.concat(
        [rows, runs.select(pl.col(TABLE).repeat_by("rows").explode(empty_as_null=False))], how="horizontal"
    )


def _kind(piece: _Stored | _Live) -> object:
    """Equal for pieces that one scan of files, or one statement, can read."""
    if isinstance(piece, _Stored):
        # Across tables no filter reaches the files, which costs nothing where there is no row group to skip.
        table = piece.relation.place if piece.segment.rows > ROW_GROUP else None
        return table, list(piece.segment.columns.items())
    return piece if piece.span.most > _SMALL_ROWS else None


def _limited(pieces: Sequence[Item], rows: Callable[[Item], int], most_rows: int) -> Iterator[Sequence[Item]]:
    return (some for group in limited(pieces, rows, most_rows) for some in in_groups(group, UNION_TERMS))
