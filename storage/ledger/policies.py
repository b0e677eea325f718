"""Hand-written policies: their ids, and what the ledger refuses."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from storage import clock
from storage.config.identity import Role
from storage.errors import HeadraceError
from storage.ledger import entries
from storage.ledger.catalog import Catalog, Policy, digest
from storage.ledger.draft import Draft
from storage.ledger.tables import Table
from storage.names import quote

_REQUIRED = {
    "uns": ("name", "namespace"),
    "operator": ("name", "company", "ip", "port", "cluster"),
    "cluster": ("name", "company"),
    "mapping": ("id", "schema"),
}
_TEXT_KEYS = ("id", "parent", "object_id", "namespace", "date")
_ID_KEYS = {"table": ("company", "name", "dbms"), "cluster": ("company", "name", "parent", "table")}


def policy_id(type: str, body: dict[str, Any]) -> str:
    """AnyLog's way, so that its scripts find the ids they expect."""
    if type in _ID_KEYS:
        return digest(type + ":" + "".join(f"{key}:{body[key]}:" for key in _ID_KEYS[type] if key in body))
    return digest(repr({type: _content(body)}))


def _content(body: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in body.items() if key not in ("date", "ledger")}


def prepare(policy: object) -> dict[str, dict[str, Any]]:
    """Check a policy's form, and add its `id` and `date` if it has none."""
    if not isinstance(policy, dict) or len(policy) != 1 or not isinstance(next(iter(policy.values())), dict):
        raise HeadraceError('a policy is a JSON object with one key, its type: {"uns": {...}}')
    ((type, body),) = policy.items()
    for key in _REQUIRED.get(type, ()):
        if body.get(key) in (None, ""):
            raise HeadraceError(f"a {type} policy needs {key!r}")
    for key in _TEXT_KEYS:
        if not isinstance(body.get(key, ""), str):
            raise HeadraceError(f"a policy's {key!r} must be text")
    id, date = body.get("id") or policy_id(type, body), body.get("date") or clock.to_iso(clock.now())
    return {type: {**body, "id": id, "date": date}}


def all_policies(catalog: Catalog, types: Collection[str] | None = None) -> list[Policy]:
    """The policies of these types, or of every type, with a `table` policy for each table."""
    found = list(catalog.policies.values()) if types is None else [p for t in types for p in catalog.of_type(t)]
    if types is None or "table" in types:
        found += map(table_policy, catalog.numbered_tables)
    return found


def table_policy(table: Table) -> Policy:
    columns = ", ".join(f"{quote(name)} {type}" for name, type in table.sql_types().items())
    body = {"name": table.name, "dbms": table.dbms, "create": f"CREATE TABLE {quote(table.name)} ({columns})"}
    body["source"] = "Made from the data"
    return Policy("table", {**body, "id": policy_id("table", body), "date": table.date, "ledger": "global"})


class Insert(Struct, frozen=True, array_like=True, tag_field="request", tag="insert"):
    type: str
    body: dict[str, Any]

    def decide(self, draft: Draft) -> None:
        catalog, body = draft.catalog, prepare({self.type: self.body})[self.type]
        if self.type == "table":
            raise HeadraceError("table policies come from the data: map its columns with column.* instead")
        if present := catalog.policies.get(body["id"]):
            if present.type == self.type and _content(present.body) == _content(body):
                return
            raise HeadraceError(f"another policy has the id {body['id']}: delete it first, or use a new id")
        if parent := body.get("parent"):
            # A parent exists before its child and outlives it, so this is the only cycle there could be.
            if parent == body["id"]:
                raise HeadraceError("a policy cannot be its own parent: that is a cycle")
            if parent not in catalog.policies:
                raise HeadraceError(f"the parent {parent} is not in the ledger")
        if self.type == "uns":
            _check_uns(catalog, body)
        draft.add(entries.PolicyInserted(self.type, body))


def _check_uns(catalog: Catalog, body: dict[str, Any]) -> None:
    if body["namespace"] in catalog.namespaces:
        raise HeadraceError(f"the namespace {body['namespace']!r} is already in the ledger")
    if not (object_id := body.get("object_id")):
        return
    if object_id not in catalog.policies or catalog.policies[object_id].type != "object":
        raise HeadraceError(f"the object {object_id} is not in the ledger")
    above = catalog.policies.get(body.get("parent", ""))
    while above:
        if above.body.get("object_id") == object_id:
            raise HeadraceError(f"the object {object_id} cannot hang under itself: that is a cycle")
        above = catalog.policies.get(above.body.get("parent", ""))


class Delete(Struct, frozen=True, array_like=True, tag_field="request", tag="delete"):
    id: str

    def decide(self, draft: Draft) -> None:
        catalog = draft.catalog
        if self.id not in catalog.policies:
            if any(table_policy(table).body["id"] == self.id for table in catalog.numbered_tables):
                raise HeadraceError(f"policy {self.id} describes a table, and stored rows refer to it")
            raise HeadraceError(f"no policy has the id {self.id}")
        for policy in catalog.policies.values():
            if self.id in (policy.body.get("parent"), policy.body.get("object_id"), policy.body.get("cluster")):
                raise HeadraceError(f"policy {self.id} is still referred to by {policy.type} {policy.body['id']}")
        level = catalog.level_of_object.get(catalog.policies[self.id].body.get("object_id", ""))
        if level and level.uns_id == self.id:
            raise HeadraceError(f"policy {self.id} is the topic {level.namespace}, and stored rows refer to it")
        draft.add(entries.PolicyDeleted(self.id))


class Join(Struct, frozen=True, array_like=True, tag_field="request", tag="join"):
    """Register a node, or bring its name and address up to date."""

    id: str
    role: Role
    name: str
    company: str
    host: str
    port: int

    def decide(self, draft: Draft) -> None:
        catalog = draft.catalog
        type = "operator" if self.role == "all" else self.role
        body = {"name": self.name, "company": self.company, "ip": self.host, "port": self.port, "rest_port": self.port}
        present = catalog.policies.get(self.id)
        if type == "operator":
            # Operators do not copy each other's rows, so each is a cluster of its own.
            cluster = digest(f"cluster:{self.id}")
            if cluster not in catalog.policies:
                owner = {"name": f"{self.name}-cluster", "company": self.company, "status": "active"}
                draft.add(entries.PolicyInserted("cluster", {**owner, "id": cluster}))
            member = present.body.get("member") if present else None
            body |= {"cluster": cluster, "member": member or catalog.last_member + 1, "main": True}
        body["id"] = self.id
        if present and present.type != type:
            if any(self.id in table.holders for table in catalog.numbered_tables):
                raise HeadraceError(f"this data folder holds an operator's rows, so it cannot be a {type} node")
            draft.add(entries.PolicyDeleted(self.id))
        elif present and _content(present.body) == body:
            return
        draft.add(entries.PolicyInserted(type, body))
