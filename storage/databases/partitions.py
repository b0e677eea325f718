"""Converts tables to a partition rule, and drops partitions."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import Conversion, NewRelation, RefusedError, in_groups, limited
from storage.databases.periods import HOUR, UNDATED, Partition, Scheme
from storage.databases.tables import Tables, scheme_for, with_free_names
from storage.errors import HeadraceError, LimitError

_ROWS_A_TRANSACTION = 2_000_000
_ROWS_LIKE_A_TABLE = 1000  # Making a table costs about as much as copying these.
_PARTITIONS_A_TRANSACTION = 200


class Partitions:
    def __init__(self, catalog: Catalog, tables: Tables) -> None:
        self._catalog, self._connection, self._tables = catalog, catalog.connection, tables

    def of(self, tables: Collection[str]) -> dict[str, list[Partition]]:
        """Oldest first, without the undated one."""
        records = self._catalog.records(tables)
        found = self._tables.partitions([name for name, record in records.items() if record.ours])
        return {table: [p for p in found.get(table, ()) if p.start != UNDATED] for table in tables}

    def convert(self, records: Collection[TableRecord]) -> list[str]:
        """Partition tables as today's rules say. One that fails stays as it was, and the result says why."""
        wanted = {record.name: scheme_for(self._tables.rules, record.name, record.columns) for record in records}
        changes = [
            (record, scheme) for record in records if (scheme := wanted[record.name]) and scheme != record.scheme
        ]
        groups = limited(changes, lambda change: change[0].last_row_id + _ROWS_LIKE_A_TABLE, _ROWS_A_TRANSACTION)
        return [problem for group in groups for problem in self._try(group)]

    def drop(self, table: str, name: str | None, keep: int | None) -> list[str]:
        if keep is not None and keep < 0:
            raise HeadraceError(f"keep must be 0 or more, not {keep}")
        by_table = self.of(self._catalog.own_records() if table == "*" else [table])
        if name is not None:
            doomed = [p for partitions in by_table.values() for p in partitions if p.name == name]
            if not doomed:
                raise HeadraceError(f"database {self._connection.name} has no partition {name} of table {table}")
        else:
            doomed = [p for each in by_table.values() for p in each[: 1 if keep is None else max(0, len(each) - keep)]]
        self.remove(doomed)
        return [partition.name for partition in doomed]

    def remove(self, partitions: Sequence[Partition], only_if_empty: bool = False) -> None:
        for group in in_groups(partitions, _PARTITIONS_A_TRANSACTION):
            with self._connection.transaction():
                self._catalog.lock()
                tables = {partition.table for partition in group}
                there = {p for partitions in self._tables.partitions(tables).values() for p in partitions}
                names = [p.name for p in group if p in there and not (only_if_empty and self._has_rows(p.name))]
                self._connection.drop(names)
                self._catalog.forget_relations(names)
                self._publish(tables)

    def repair(self) -> None:
        """Make a table's plain name work again after a user has dropped one of its partitions."""
        tables = [name for name, record in self._catalog.own_records().items() if record.scheme]
        known, there = self._catalog.partitions(tables), self._tables.partitions(tables)
        if damaged := [table for table in tables if known[table] != there[table]]:
            with self._connection.transaction():
                self._catalog.lock()
                self._publish(damaged)

    def _has_rows(self, relation: str) -> bool:
        return bool(self._connection.numbers(f"select row_id from {self._connection.ref(relation)} limit 1"))

    def _publish(self, tables: Collection[str]) -> None:
        shapes = self._connection.describe(tables)
        ours = [table for table in tables if table in shapes and shapes[table].ours]
        there = self._tables.partitions(tables, forget_others=True)
        self._connection.publish({table: [partition.name for partition in there[table]] for table in ours})

    def _try(self, changes: Sequence[tuple[TableRecord, Scheme]]) -> list[str]:
        try:
            self._connection.check_locks(3 * len(changes), len(changes))  # The least that they can need.
            with self._connection.transaction():
                self._catalog.lock()
                self._convert(changes)
        except (RefusedError, LimitError) as refusal:
            if len(changes) > 1:
                half = len(changes) // 2
                return self._try(changes[:half]) + self._try(changes[half:])
            return [f"table {self._connection.name}.{changes[0][0].name} cannot be partitioned: {refusal}"]
        return []

    def _convert(self, changes: Sequence[tuple[TableRecord, Scheme]]) -> None:
        connection = self._connection
        old_partitions = self._tables.partitions([record.name for record, _ in changes], forget_others=True)
        shapes = connection.describe([record.name for record, _ in changes])
        records, conversions, taken = [], [], set[str]()
        for record, scheme in changes:
            table = record.name
            old = [partition.name for partition in old_partitions[table]] if record.scheme else [table]
            if table in shapes and shapes[table].ours and old:
                pattern = connection.column_holders(table, old)[0]
                parent = NewRelation(table, connection.describe([pattern])[pattern].columns, scheme)
                partitions = with_free_names(connection, self._needed(table, scheme, old), taken)
                conversions.append(Conversion(parent, old, partitions))
                records.append(replace(record, scheme=scheme))
        added = [partition for conversion in conversions for partition in conversion.partitions]
        dropped = [name for conversion in conversions for name in conversion.old]
        connection.check_locks(len(added), len(dropped))
        connection.repartition(conversions)
        self._catalog.forget_relations(dropped)
        self._catalog.add_partitions(added)
        self._catalog.save(records)

    def _needed(self, table: str, scheme: Scheme, sources: Sequence[str]) -> list[Partition]:
        micros = self._connection.micros(scheme.column)
        floor = f"({micros} - ({micros} % {HOUR} + {HOUR}) % {HOUR}) / {HOUR}"
        selects = [f"select distinct {floor} from {self._connection.ref(source)}" for source in sources]
        hours = sorted({hour for (hour,) in self._connection.numbers_from_each(selects) if hour is not None})
        return list(dict.fromkeys([scheme.partition(table, UNDATED), *scheme.partitions(table, hours)]))
