"""Brings a database's tables, columns and partitions up to what a write needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from storage.config.databases import PartitionRule, rule_for
from storage.databases.catalog import Catalog, TableRecord
from storage.databases.connection import UNION_TERMS, Connection, NewRelation, Shape, in_groups
from storage.databases.periods import UNDATED, Partition, Scheme
from storage.names import fit
from storage.rows import TableLayout
from storage.types import ROW_TIME, SYSTEM_COLUMNS, ColumnType


@dataclass(slots=True)
class Target:
    """A table that is about to be written."""

    record: TableRecord  # As it will be once built.
    exists: bool  # Its name stands for our table.
    changed: bool  # The record differs from the stored one.
    starts: Collection[int] = ()  # Of the partitions that the rows need.
    relations: dict[int, str] = field(default_factory=dict)  # By start. An unpartitioned table is under UNDATED.

    def missing_relations(self) -> int:
        """A new partitioned table brings a parent and an undated partition too."""
        partitions = len(self.starts) - len(self.relations) if self.record.scheme else 0
        return partitions + (0 if self.exists else 2 if self.record.scheme else 1)


def scheme_for(rules: dict[str, PartitionRule], table: str, columns: Mapping[str, ColumnType]) -> Scheme | None:
    """A rule applies to a table once that has the rule's column as a time."""
    rule = rule_for(rules, table)
    return Scheme(rule.column, rule.count, rule.unit) if rule and columns.get(rule.column) is ColumnType.TIME else None


def is_partition(shape: Shape | None) -> bool:
    return shape is not None and shape.ours and shape.attached


def with_free_names(connection: Connection, partitions: Sequence[Partition], taken: set[str]) -> list[Partition]:
    shapes = connection.describe([partition.name for partition in partitions])
    named = []
    for partition in partitions:
        name, number = partition.name, 1
        while name in taken or name in (shapes if number == 1 else connection.describe([name])):
            number += 1
            name = fit(partition.name, f"_{number}")
        taken.add(name)
        named.append(partition._replace(name=name))
    return named


class Tables:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._connection = catalog.connection
        self.rules: dict[str, PartitionRule] = {}

    def resolve(self, layouts: Mapping[int, TableLayout]) -> tuple[dict[int, Target], dict[int, str]]:
        """The tables that can be written, and why each of the others cannot. This changes nothing."""
        names = [layout.name for layout in layouts.values()]
        records = self._catalog.records(names, lock=True)
        shapes = self._connection.describe(names, trust_cache=True)
        dropped = [name for name, record in records.items() if record.ours and record.scheme and name not in shapes]
        with_partitions = {table for table, partitions in self.partitions(dropped).items() if partitions}
        targets, refusals = {}, {}
        widened: dict[tuple[int, object], Mapping[str, ColumnType]] = {}
        for number, layout in layouts.items():
            name = layout.name
            record, shape = records.get(name), shapes.get(name)
            if shape and not (record and record.ours and shape.ours):
                maker = "belongs to another data folder" if record and shape.ours else "was not made by Headrace"
                refusals[number] = f"table {name} {maker}: rename or drop it, then replay the rejects"
            elif record and (shape or name in with_partitions):
                known = record.columns
                if (columns := widened.get(key := (id(known), layout.columns))) is None:
                    added = {column: type for column, type, _ in layout.columns if column not in known}
                    columns = widened[key] = {**known, **added} if added else known
                record = record if columns is known else replace(record, columns=columns)
                targets[number] = Target(record, shape is not None, columns is not known)
            else:
                columns = {**SYSTEM_COLUMNS, **{column: type for column, type, _ in layout.columns}}
                columns.setdefault(ROW_TIME, ColumnType.TIME)
                last_row_id = record.last_row_id if record else 0
                fresh = TableRecord(name, True, columns, scheme_for(self.rules, name, columns), last_row_id)
                targets[number] = Target(fresh, exists=False, changed=True)
        return targets, refusals

    def find_relations(self, targets: Collection[Target]) -> list[Target]:
        """Fill in the relations that exist, and return the targets that need `build`."""
        partitioned = [target for target in targets if target.record.scheme]
        starts = {start for target in partitioned for start in target.starts}
        found = self._catalog.partitions([target.record.name for target in partitioned], starts)
        for target in targets:
            name = target.record.name
            if target.record.scheme:
                target.relations = {p.start: p.name for p in found[name] if p.start in target.starts}
            else:
                target.relations = {UNDATED: name}
        names = [name for target in targets if target.exists for name in target.relations.values()]
        shapes = self._connection.describe(names, trust_cache=True)
        return [target for target in targets if not self._is_ready(target, shapes)]

    def build(self, targets: Sequence[Target]) -> None:
        connection = self._connection
        partitioned = [target.record.name for target in targets if target.record.scheme]
        partitions = self.partitions(partitioned, forget_others=True)
        holders = {target.record.name: self._holders(target, partitions) for target in targets}
        shapes = connection.describe([name for names in holders.values() for name in names], trust_cache=True)
        new_columns: dict[str, dict[str, ColumnType]] = {}
        relations: list[NewRelation] = []
        new_partitions: list[Partition] = []
        patterns: dict[str, NewRelation] = {}
        for target in targets:
            name, columns, scheme = target.record.name, target.record.columns, target.record.scheme
            declared = dict(shapes[holders[name][0]].columns) if holders[name] else {}
            declared |= {
                column: connection.declared[type] for column, type in columns.items() if column not in declared
            }
            patterns[name] = NewRelation(name, declared, scheme)
            for holder in holders[name]:
                if missing := {
                    column: type for column, type in columns.items() if column not in shapes[holder].columns
                }:
                    new_columns[holder] = missing
            if not target.exists:
                relations.append(patterns[name])
            if scheme:
                target.relations = {partition.start: partition.name for partition in partitions[name]}
                wanted = sorted({UNDATED, *target.starts} - target.relations.keys())
                new_partitions += [scheme.partition(name, start) for start in wanted]
        # A column that a user dropped comes back empty, so no segment may remember its values.
        restored = [target.record.name for target in targets if not target.changed and target.exists]
        self._catalog.forget_segments(
            [name for name in restored if any(holder in new_columns for holder in holders[name])]
            + [target.record.name for target in targets if not target.exists]
        )
        new_partitions = with_free_names(connection, new_partitions, set(patterns))
        if new_columns:
            connection.add_columns(new_columns)
        connection.create(relations + [patterns[p.table]._replace(partition=p) for p in new_partitions])
        self._catalog.add_partitions(new_partitions)
        self._catalog.save([target.record for target in targets if target.changed])
        by_name = {target.record.name: target for target in targets}
        for partition in new_partitions:
            by_name[partition.table].relations[partition.start] = partition.name
        connection.publish(
            {name: [by_name[name].relations[start] for start in sorted(by_name[name].relations)] for name in partitions}
        )

    def partitions(self, tables: Collection[str], forget_others: bool = False) -> dict[str, list[Partition]]:
        """Those that are still there."""
        known = self._catalog.partitions(tables)
        names = [partition.name for partitions in known.values() for partition in partitions]
        shapes = self._connection.describe(names) if names else {}
        gone = {name for name in names if not is_partition(shapes.get(name))}
        if forget_others:
            self._catalog.forget_relations(gone)
        return {table: [p for p in partitions if p.name not in gone] for table, partitions in known.items()}

    def catch_up_row_ids(self, records: Mapping[str, TableRecord], suspect_all: bool = False) -> None:
        """Move past the ids of rows that users have inserted."""
        connection = self._connection
        unseen = connection.unseen_inserts(records)
        suspects = [records[name] for name in (records if suspect_all else unseen)]
        partitions = self.partitions([record.name for record in suspects if record.scheme])
        relations = [
            (record, name)
            for record in suspects
            for name in ([p.name for p in partitions[record.name]] if record.scheme else [record.name])
        ]
        moved = {}
        for group in in_groups(relations, UNION_TERMS):
            selects = [f"select {at}, max(row_id) from {connection.ref(name)}" for at, (_, name) in enumerate(group)]
            for at, highest in connection.numbers_from_each(selects, 2):
                record = group[at][0]
                if highest is not None and highest > record.last_row_id:
                    record.last_row_id = moved[record.name] = highest
        self._catalog.count_written([(name, highest, 0) for name, highest in moved.items()], None)

    def _holders(self, target: Target, partitions: Mapping[str, Sequence[Partition]]) -> Sequence[str]:
        name = target.record.name
        if not target.record.scheme:
            return [name] if target.exists else []
        names = [partition.name for partition in partitions[name]]
        return self._connection.column_holders(name, names) if target.exists or names else []

    @staticmethod
    def _is_ready(target: Target, shapes: Mapping[str, Shape]) -> bool:
        if target.changed or not target.exists or len(target.relations) < len(target.starts):
            return False
        for name in target.relations.values():
            shape = shapes.get(name)
            if shape is None or not target.record.columns.keys() <= shape.columns.keys():
                return False
            if target.record.scheme and not is_partition(shape):
                return False
        return True
