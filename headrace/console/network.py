"""Every node's state and counters, gathered by the node that serves the console."""

import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct

from headrace.commands.kinds import join_address
from headrace.health import Health
from headrace.node import Node
from storage.config.databases import LOCAL_STORE
from storage.config.identity import Identity
from storage.config.rules import TopicRule
from storage.config.store import Config
from storage.errors import HeadraceError, UnavailableError
from storage.ledger.catalog import Policy
from storage.peers import call_peer
from storage.status import IngestStatus

REPORT_PATH = "/console/report"
_PEER_SECONDS = 2
_AT_ONCE = 16


class Rule(Struct):
    """Of a topic rule, only what holds no secret and fits a line."""

    filter: str
    dbms: str | None
    mapping: str


class Report(Struct):
    health: Health
    ingest: IngestStatus
    rules: dict[str, list[Rule]]  # By source key.
    engines: dict[str, str]  # By database.
    journal_limit: int
    clock: float  # Seconds. Only differences mean anything.


class Member(Struct):
    name: str
    role: str
    address: str
    local: bool
    tables: int
    report: Report | None = None
    error: str = ""


def report(node: Node) -> Report:
    config, status = node.config.read(), node.status()
    rules = {key: [_rule(rule) for rule in listed] for key, listed in config.mapping().rules.items()}
    clock = status.written if status.alive else time.monotonic()
    return Report(node.health(), status, rules, _engines(config), config.limits.journal_bytes, clock)


def members(node: Node) -> list[Member]:
    """This node, then the others in the ledger."""
    identity = node.config.read().identity
    with node.ledger.view() as catalog:

        def held(id: str) -> int:
            return sum(id in table.holders for table in catalog.numbered_tables)

        policies = [policy for role in ("master", "query", "operator") for policy in catalog.of_type(role)]
        others = [_member(policy, held(policy.body["id"])) for policy in policies if _is_peer(policy, identity)]
        this = Member(identity.name, identity.role, identity.address, True, held(identity.folder_id))
    this.report = report(node)
    with ThreadPoolExecutor(_AT_ONCE, "console") as pool:
        return [this, *pool.map(lambda member: _ask(identity, member), others)]


def _is_peer(policy: Policy, identity: Identity) -> bool:
    return policy.body["id"] != identity.folder_id and "ip" in policy.body and "port" in policy.body


def _member(policy: Policy, tables: int) -> Member:
    body = policy.body
    address = join_address(str(body["ip"]), body.get("rest_port", body["port"]))
    return Member(str(body.get("name", "")), policy.type, address, False, tables)


def _ask(identity: Identity, member: Member) -> Member:
    try:
        reply = call_peer(identity, member.address, REPORT_PATH, b"", _PEER_SECONDS)
        member.report = msgspec.json.decode(reply, type=Report)
        member.role = member.report.health.role
    except (HeadraceError, UnavailableError, msgspec.DecodeError) as error:
        member.error = str(error)
    return member


def _rule(rule: TopicRule) -> Rule:
    columns = (
        "mapping policy" if rule.policies else f"{len(rule.columns)} mapped columns" if rule.columns else "generic"
    )
    tables = f"into {rule.table}" if rule.table else "a table per topic" if rule.dynamic else ""
    return Rule(rule.filter, rule.dbms, ", ".join(filter(None, [columns, tables])))


def _engines(config: Config) -> dict[str, str]:
    engines = {name: "PostgreSQL" if spec.url else "SQLite" for name, spec in config.databases.items()}
    return engines | {LOCAL_STORE: "SQLite"}
