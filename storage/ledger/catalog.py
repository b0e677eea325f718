"""The state that the log adds up to: policies, topic levels and tables."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from storage.ledger import entries
from storage.ledger.entries import Entry, Levels
from storage.ledger.tables import NAMESPACE_KEY, ROW_TIME_KEY, Change, Column, Table, fold
from storage.ledger.undo import Undo
from storage.types import ROW_TIME, ColumnType


@dataclass(slots=True)
class Policy:
    type: str
    body: dict[str, Any]


class Binding(NamedTuple):
    table: Table
    shared: bool  # The table holds other levels' rows too.


@dataclass(slots=True)
class Level:
    """A level of a topic that has been seen."""

    path: Levels
    namespace: str
    uns_id: str
    object_id: str
    bindings: tuple[Binding, ...] = ()  # A new mapping can send it to a new table. The policies show the last.


def digest(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


class Catalog:
    def __init__(self) -> None:
        self.length = 0  # Blocks applied.
        self.policies: dict[str, Policy] = {}
        self.namespaces: dict[str, Policy] = {}  # The `uns` policies.
        self.levels: dict[Levels, Level] = {}
        self.level_of_object: dict[str, Level] = {}
        self.tables: dict[str, dict[str, Table]] = {}
        self.numbered_tables: list[Table] = []
        self.topic_tables: dict[tuple[str, Levels], Table] = {}
        self.last_suffix: dict[tuple[str, str], int] = {}  # By database and stem, so the next is found at once.
        self.last_member = 0  # A retired operator's number is not given out again.
        self.undo = Undo()
        self._by_type: dict[str, dict[str, Policy]] = defaultdict(dict)
        self._by_parent: dict[str, dict[str, Policy]] = defaultdict(dict)

    def of_type(self, type: str) -> list[Policy]:
        return list(self._by_type.get(type, {}).values())

    def children(self, id: str) -> list[Policy]:
        return list(self._by_parent.get(id, {}).values())

    def apply(self, entry: Entry, date: str) -> None:
        match entry:
            case entries.ColumnAdded(table, name, key, type, sibling_of):
                self._add_column(self.numbered_tables[table], Column(name, key, type, date, sibling_of))
            case entries.FractionSeen(table, name):
                self.undo.assign(self.numbered_tables[table].columns[name], "whole", False)
            case entries.LevelAdded():
                self._add_level(entry, date)
            case entries.TableAdded():
                self._add_table(entry, date)
            case entries.LevelBound(path, table, shared):
                self._bind(self.levels[path], Binding(self.numbered_tables[table], shared))
            case entries.HolderAdded(table, operator):
                held = self.numbered_tables[table]
                self.undo.assign(held, "holders", held.holders | {operator})
            case entries.RowTimeAdded(table, source_key):
                self._add_column(self.numbered_tables[table], Column(ROW_TIME, ROW_TIME_KEY, ColumnType.TIME, date))
                self.undo.assign(self.numbered_tables[table], "row_time_key", source_key)
            case entries.ColumnTyped(table, name, type):
                column = self.numbered_tables[table].columns[name]
                self.undo.assign(column, "type", type)
                self.undo.append(self.numbered_tables[table].changes, Change(date, name, column.key, "typed", type))
            case entries.PolicyInserted(type, body):
                self._insert(Policy(type, {**body, "date": body.get("date", date), "ledger": "global"}))
            case entries.PolicyDeleted(id):
                self._delete(self.policies[id])

    def _indexes(self, policy: Policy) -> list[tuple[dict[str, Policy], str]]:
        id, parent = policy.body["id"], policy.body.get("parent")
        found = [(self.policies, id), (self._by_type[policy.type], id)]
        if parent:
            found.append((self._by_parent[parent], id))
        if policy.type == "uns":
            found.append((self.namespaces, policy.body["namespace"]))
        return found

    def _insert(self, policy: Policy) -> None:
        for index, key in self._indexes(policy):
            self.undo.put(index, key, policy)
        if policy.type == "operator" and isinstance(member := policy.body.get("member"), int):
            self.undo.assign(self, "last_member", max(member, self.last_member))

    def _delete(self, policy: Policy) -> None:
        for index, key in self._indexes(policy):
            self.undo.remove(index, key)
        if policy.type == "operator":
            for table in self.numbered_tables:
                self.undo.assign(table, "holders", table.holders - {policy.body["id"]})

    def _add_level(self, entry: entries.LevelAdded, date: str) -> None:
        parent = self.levels.get(entry.path[:-1])
        namespace = f"{parent.namespace}/{entry.name}" if parent else entry.name
        path = json.dumps(entry.path)
        level = Level(entry.path, namespace, digest(f"uns:{path}"), digest(f"object:{path}"))
        self.undo.put(self.levels, entry.path, level)
        self.undo.put(self.level_of_object, level.object_id, level)
        stamp = {"date": date, "ledger": "global"}
        uns = {"name": entry.name, "namespace": namespace, "original": entry.path[-1], "source_node": entry.source_node}
        if parent:
            uns["parent"] = parent.uns_id
        description = f"topic {'/'.join(entry.path)}"
        self._insert(Policy("object", {"name": entry.name, "description": description, "id": level.object_id, **stamp}))
        self._insert(Policy("uns", {**uns, "object_id": level.object_id, "id": level.uns_id, **stamp}))

    def _add_table(self, entry: entries.TableAdded, date: str) -> None:
        table = Table(len(self.numbered_tables), entry.dbms, entry.name, date)
        self.undo.append(self.numbered_tables, table)
        if entry.dbms not in self.tables:
            self.undo.put(self.tables, entry.dbms, {})
        self.undo.put(self.tables[entry.dbms], entry.name, table)
        if entry.path is not None:
            self.undo.put(self.topic_tables, (entry.dbms, entry.path), table)
            stem, _, suffix = entry.name.rpartition("_")
            self.undo.put(self.last_suffix, (entry.dbms, stem), int(suffix))

    def _bind(self, level: Level, binding: Binding) -> None:
        self.undo.assign(level, "bindings", (*level.bindings, binding))
        place = {"dbms": binding.table.dbms, "table": binding.table.name}
        if binding.shared:
            column = binding.table.by_key[NAMESPACE_KEY].name
            # A namespace holds no quote: its levels are normalised.
            place["where"] = f"{column} = '{level.namespace}'"
        for id, naming in ((level.uns_id, {}), (level.object_id, {"name": binding.table.name})):
            policy = self.policies[id]
            kept = {key: value for key, value in policy.body.items() if key != "where"}
            self.undo.assign(policy, "body", kept | naming | place)

    def _add_column(self, table: Table, column: Column) -> None:
        self.undo.put(table.columns, column.name, column)
        what = "sibling" if column.sibling_of else "added"
        self.undo.append(table.changes, Change(column.date, column.name, column.key, what, column.type))
        if column.sibling_of and column.type:
            self.undo.put(table.columns[column.sibling_of].siblings, column.type, column)
            return
        self.undo.put(table.by_key, column.key, column)
        if (folded := fold(column.key)) not in table.by_folded_key:
            self.undo.put(table.by_folded_key, folded, column)
