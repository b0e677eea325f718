"""The first rows of tables in the order of an index. NULL is the greatest time. Row id and table settle ties."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from storage.databases.catalog import Catalog
from storage.databases.connection import UNION_TERMS, in_groups
from storage.databases.periods import UNDATED
from storage.databases.reader import despite_drops, locate
from storage.databases.relations import FEW_RELATIONS, Selection, Span
from storage.names import quote
from storage.rows import TABLE
from storage.types import ROW_TIME

_CELLS_A_STATEMENT = 2_000_000

# A span, and a rank that none of its rows comes before. The lower a key's rank, the sooner it comes.
_Ranked = tuple[float, Span]


class Edge:
    def __init__(
        self, catalog: Catalog, tables: Sequence[str], selection: Selection, order_by: str, descending: bool
    ) -> None:
        self._catalog, self._selection, self._order_by, self._descending = catalog, selection, order_by, descending
        self._located = locate(catalog, tables, selection)

    def first(self, limit: int) -> pl.DataFrame:
        """Relations are read best first, and only while they can still have a row that counts."""
        selection, keys = self._selection, list(dict.fromkeys([self._order_by, "row_id", TABLE]))
        cells = max(limit, 1) * (len(selection.columns) + 2)
        rows, most = selection.empty(), max(1, min(UNION_TERMS, _CELLS_A_STATEMENT // cells))
        waiting, size = self._ranked(most)
        while waiting and limit:
            group, waiting, size = [span for _, span in waiting[:size]], waiting[size:], min(4 * size, most)
            found = self._read(selection, group, limit)
            rows = pl.concat([rows, found]) if rows.height else found
            if rows.height > found.height or len(group) > 1:
                rows = rows.sort(keys, descending=self._descending, nulls_last=not self._descending).head(limit)
            if waiting and rows.height >= limit:
                last = rows[self._order_by].to_physical()[-1]
                waiting = [each for each in waiting if each[0] <= self._rank(last)]
                # A bound leaves out NULL, which is first of all in descending order.
                if waiting and waiting[0][0] > -math.inf and last is not None and self._order_by == ROW_TIME:
                    low, high = selection.bounds.get(ROW_TIME, (None, None))
                    bounds = (last, high) if self._descending else (low, last)
                    selection = replace(selection, bounds={**selection.bounds, ROW_TIME: bounds})
        return rows

    def _rank(self, key: int | None) -> float:
        value = math.inf if key is None else key
        return -value if self._descending else value

    def _ranked(self, most: int) -> tuple[list[_Ranked], int]:
        """Best first, and how many of them to read at first."""
        spans = [Span(relation) for relation in self._located.relations]
        schemes = [record.scheme for record in self._located.records.values()]
        if len(schemes) == 1 and schemes[0] and schemes[0].column == self._order_by:
            ranked, size = [(self._rank_of_partition(span), span) for span in spans], min(2, most)
        elif len(spans) > FEW_RELATIONS:
            groups = in_groups(spans, UNION_TERMS)
            found = (despite_drops(self._catalog, self._located, group, self._look_at_ends) for group in groups)
            ranked, size = [each for group in found for each in group or ()], min(FEW_RELATIONS, most)
        else:
            ranked, size = [(-math.inf, span) for span in spans], most
        return sorted(ranked, key=lambda each: each[0]), size

    def _rank_of_partition(self, span: Span) -> float:
        partition = span.relation.partition
        if partition.start == UNDATED:
            return -math.inf
        return self._rank(partition.end - 1 if self._descending else partition.start)

    def _look_at_ends(self, spans: Sequence[Span]) -> list[_Ranked]:
        """One step into each index. Other conditions are left out, since they could make it a long walk."""
        key, whole, by_time = self._order_by, self._selection, self._order_by == ROW_TIME
        bounds = {key: whole.bounds[key]} if by_time and key in whole.bounds else {}
        ends = Selection(whole.connection, {key: whole.columns[key]}, bounds)
        numbered = [Span(replace(span.relation, place=place)) for place, span in enumerate(spans)]
        order = self._order(key)
        rows = ends.read([f"select * from ({ends.sql(s, by_time)} order by {order} limit 1) as t" for s in numbered])
        return [(self._rank(end), spans[at]) for at, end in zip(rows[TABLE], rows[key].to_physical(), strict=True)]

    def _order(self, key: str) -> str:
        if key == ROW_TIME:
            return f"{quote(key)} {'desc nulls first' if self._descending else 'asc nulls last'}"
        return f"{key} {'desc' if self._descending else 'asc'}"

    def _read(self, selection: Selection, spans: Sequence[Span], limit: int) -> pl.DataFrame:
        def read(spans: Sequence[Span]) -> pl.DataFrame:
            if by_time := self._order_by == ROW_TIME:
                order = f"{self._order(ROW_TIME)}, {self._order('row_id')}"
            else:
                by_time = selection.is_narrow(spans, 50 * limit + 1000)
                order = self._order("row_id + 0" if by_time else "row_id")
            return selection.read(
                [f"select * from ({selection.sql(s, by_time)} order by {order} limit {limit}) as t" for s in spans]
            )

        rows = despite_drops(self._catalog, self._located, spans, read)
        return selection.empty() if rows is None else rows
