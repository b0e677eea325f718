"""Finds the relations behind tables, and counts their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import RefusedError
from storage.databases.periods import UNDATED, Partition
from storage.databases.relations import Relation, Selection, Span
from storage.databases.tables import is_partition
from storage.errors import UnavailableError

Result = TypeVar("Result")


@dataclass(slots=True)
class Located:
    records: dict[str, TableRecord]
    relations: list[Relation] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def locate(catalog: Catalog, tables: Sequence[str], selection: Selection) -> Located:
    """The relations that can hold matching rows, by table and oldest first."""
    located = Located({name: record for name, record in catalog.records(tables).items() if record.ours})
    partitioned = [name for name, record in located.records.items() if record.scheme]
    partitions = catalog.partitions(partitioned)
    wanted: list[tuple[int, Partition]] = []
    for place, table in enumerate(tables):
        if (record := located.records.get(table)) and record.scheme:
            low, high = selection.bounds.get(record.scheme.column, (None, None))
            for part in partitions[table]:
                outside = (low is not None and part.end <= low) or (high is not None and part.start > high)
                if outside and part.start != UNDATED:
                    located.skipped.append(part.name)
                else:
                    wanted.append((place, part))
        elif record:
            wanted.append((place, Partition(table, table, UNDATED, UNDATED)))
    shapes = catalog.connection.describe([part.name for _, part in wanted]) if wanted else {}
    intact = True
    for place, part in wanted:
        shape = shapes.get(part.name)
        if shape is None or "row_id" not in shape.columns or (part.name != part.table and not is_partition(shape)):
            intact = False
        elif selection.can_match(shape):
            located.relations.append(Relation(place, part, shape))
    # A conversion between the statements above would hide rows.
    if (partitioned or not intact) and was_repartitioned(catalog, located):
        return locate(catalog, tables, selection)
    return located


def was_repartitioned(catalog: Catalog, located: Located) -> bool:
    now = catalog.records(located.records)
    return any(now[name].scheme != record.scheme for name, record in located.records.items())


def still_there(catalog: Catalog, located: Located, spans: Sequence[Span], failure: Exception) -> list[Span]:
    """After a failed read: the spans whose relations have not been dropped meanwhile."""
    shapes = catalog.connection.describe({span.relation.name for span in spans})
    remaining = [span for span in spans if span.relation.name in shapes]
    if len(remaining) == len(spans):
        raise failure
    if was_repartitioned(catalog, located):
        raise UnavailableError("a table was partitioned anew while the query ran: run it again")
    return remaining


def despite_drops(
    catalog: Catalog, located: Located, spans: Sequence[Span], read: Callable[[Sequence[Span]], Result]
) -> Result | None:
    """Read the spans, less those whose relations are dropped first. None if that leaves none."""
    while spans:
        try:
            return read(spans)
        except (RefusedError, UnavailableError) as failure:
            spans = still_there(catalog, located, spans, failure)
    return None


def count_each(catalog: Catalog, tables: Sequence[str]) -> dict[Partition, int]:
    """By table, and oldest first. An unpartitioned table is its own undated partition."""
    connection = catalog.connection
    relations = locate(catalog, tables, Selection(connection, {})).relations
    selects = [f"select {place}, count(*) from {connection.ref(each.name)}" for place, each in enumerate(relations)]
    return {relations[place].partition: count for place, count in sorted(connection.numbers_from_each(selects, 2))}


def count_rows(catalog: Catalog, name: str) -> int:
    """Of a table, or of one partition."""
    if partition := catalog.partition_named(name):
        return count_each(catalog, [partition.table]).get(partition, 0)
    return sum(count_each(catalog, [name]).values())
