"""Reads rows of one table or partition from the database, in pages of bounded size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from storage.databases.connection import Connection, Shape, literal
from storage.databases.periods import Partition
from storage.databases.segments import HIGHEST_ID, LOWEST_ID, READ_DTYPES
from storage.errors import HeadraceError
from storage.rows import TABLE
from storage.types import ROW_TIME, ColumnType

Bounds = Mapping[str, tuple[int | None, int | None]]

FEW_RELATIONS = 8
PAGE_BYTES = 16 * 1024 * 1024
_FIRST_PAGE = 100  # Rows can be megabytes each.


@dataclass(frozen=True, slots=True)
class Relation:
    place: int  # Of its table among those scanned.
    partition: Partition  # An unpartitioned table is its own undated partition.
    shape: Shape

    @property
    def name(self) -> str:
        return self.partition.name


@dataclass(frozen=True, slots=True)
class Span:
    """A relation's rows with ids from `first` to `last`."""

    relation: Relation
    first: int = LOWEST_ID
    last: int = HIGHEST_ID
    most: int = HIGHEST_ID  # There are no more rows than this.


@dataclass(slots=True)
class Selection:
    """Columns and conditions, as SQL for any relation. Rows come with TABLE, and usually `row_id`."""

    connection: Connection
    columns: Mapping[str, ColumnType]
    bounds: Bounds = field(default_factory=dict)
    equals: Mapping[str, str] = field(default_factory=dict)
    with_ids: bool = True
    _lists: dict[int, str] = field(default_factory=dict, init=False)

    @property
    def by_time(self) -> bool:
        return any(bound is not None for bound in self.bounds.get(ROW_TIME, ()))

    def can_match(self, shape: Shape) -> bool:
        limited = [name for name, bounds in self.bounds.items() if bounds != (None, None)]
        return all(name in shape.columns for name in (*limited, *self.equals))

    def source(self, span: Span, by_time: bool = False) -> str:
        """`+ 0` and `coalesce` keep the other index out of the plan: a database's statistics lag behind ingest."""
        connection, declared = self.connection, span.relation.shape.columns
        row_id = "row_id + 0" if by_time else "row_id"
        tests = [f"{row_id} >= {span.first}"] if span.first > LOWEST_ID else []
        tests += [f"{row_id} <= {span.last}"] if span.last < HIGHEST_ID else []
        for name, (low, high) in self.bounds.items():
            for comparison, bound in ((">=", low), ("<=", high)):
                if bound is not None:
                    column = self._column(span.relation, name, ColumnType.TIME)
                    if name == ROW_TIME and not by_time:
                        column = f"coalesce({column}, {column})"
                    tests.append(f"{column} {comparison} {connection.time(min(max(bound, LOWEST_ID), HIGHEST_ID))}")
        for name, value in self.equals.items():
            tests.append(f"{connection.read_as(name, declared[name], ColumnType.TEXT)} = {literal(value)}")
        return f"from {connection.ref(span.relation.name)}{' where ' if tests else ''}{' and '.join(tests)}"

    def sql(self, span: Span, by_time: bool = False) -> str:
        relation = span.relation
        # Tables with the same columns share one dictionary.
        if (listed := self._lists.get(id(relation.shape.columns))) is None:
            listed = "".join(f", {self._column(relation, name, type)}" for name, type in self._types().items())
            self._lists[id(relation.shape.columns)] = listed
        return f"select {relation.place}{listed} {self.source(span, by_time)}"

    def read(self, selects: Sequence[str]) -> pl.DataFrame:
        types = self._types()
        frame = self.connection.select(" union all ".join(selects), {TABLE: ColumnType.BIGINT, **types})
        for name, type in types.items():
            if type is ColumnType.TIME:
                frame.replace_column(frame.get_column_index(name), frame[name].cast(READ_DTYPES[type]))
        return frame

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={TABLE: pl.Int64, **{n: READ_DTYPES[type] for n, type in self._types().items()}})

    def is_narrow(self, spans: Sequence[Span], most: int) -> bool:
        """Whether the time index finds no more than so many rows in each span's relation."""
        return self.by_time and not self.too_wide([replace(span, most=most) for span in spans])

    def too_wide(self, spans: Sequence[Span]) -> set[str]:
        """The relations in which the time index finds more than the span's `most` rows."""
        times = Selection(self.connection, {}, {ROW_TIME: self.bounds[ROW_TIME]})
        probes = [
            f"select {at} from (select 1 {times.source(Span(span.relation), True)} limit 1 offset {span.most}) as probe"
            for at, span in enumerate(spans)
        ]
        return {spans[at].relation.name for (at,) in self.connection.numbers_from_each(probes)}

    def pages(self, span: Span) -> Iterator[pl.DataFrame]:
        """In row id order. Each page is one short statement, so a slow reader holds up neither DDL nor the log."""
        first, size = span.first, _FIRST_PAGE
        while True:
            page = self.read([f"{self.sql(Span(span.relation, first, span.last))} order by row_id limit {size}"])
            yield page
            if page.height < size or page["row_id"][-1] == span.last:
                return
            first = page["row_id"][-1] + 1
            size = max(1, min(size * 16, int(PAGE_BYTES * size / page.estimated_size())))

    def _types(self) -> dict[str, ColumnType]:
        return {"row_id": ColumnType.BIGINT, **self.columns} if self.with_ids else dict(self.columns)

    def _column(self, relation: Relation, name: str, type: ColumnType) -> str:
        declared = relation.shape.columns.get(name)
        if declared is not None and not self.connection.can_read(declared, type):
            raise HeadraceError(
                f"column {name} of {self.connection.name}.{relation.name} has become {declared} in the database: "
                f"make it {self.connection.declared[type]} again, or leave it out of the query"
            )
        return self.connection.read_as(None if declared is None else name, declared, type)
