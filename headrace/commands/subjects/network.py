"""The network"""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import msgspec

from headrace.commands.check import check_call
from headrace.commands.errors import BAD_SYNTAX, AccessError, CommandError
from headrace.commands.kinds import (
    ADDRESSES,
    BOOLEAN,
    DURATION,
    REST,
    TEXT,
    Kind,
    join_address,
    one_group,
)
from headrace.commands.lines import QUOTED, Line
from headrace.commands.lookups import ANY_DBMS, ANY_TABLE, matching_tables, refresh_ledger
from headrace.commands.reply import JSON, Reply, json_reply, listing, text_reply
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from headrace.commands.statements import Call, parse_statement
from headrace.commands.words import Word, show
from storage.config.identity import Identity
from storage.errors import HeadraceError, UnavailableError
from storage.expressions.paths import as_text
from storage.ledger.catalog import Policy
from storage.ledger.policies import all_policies
from storage.peers import call_peer
from storage.terminal import many_lines

_NODE_TYPES = ("master", "operator", "query")
_PROBE_SECONDS = 3.0
_CALL_SECONDS = 20.0
_AT_ONCE = 16
_VARIABLE = re.compile(rf"{QUOTED}|(?<![^\s=(,:])(?P<reference>![A-Za-z_]\w*)(?![^\s),}}])")
_SETTING = re.compile(r"(?:^|,)\s*(subset|timeout)\s*=\s*([^,]*)", re.IGNORECASE)
_FILTERS = (Option("company", TEXT, "Only this company's operators"), ANY_DBMS, ANY_TABLE, FORMAT)
_DATA_NODES = (
    *("Company", "DBMS", "Table", "Cluster ID", "Cluster Status", "Node Name", "Member ID"),
    *("External IP/Port", "Local IP/Port", "Main", "Node Status"),
)


@command(
    "run client",
    positional=(Option("nodes", Kind("(host:port, ...)", take=one_group, raw=True), required=True),),
    tail=Option("command", REST, required=True),
    reaches_out=True,
    check=lambda arguments: check_call(_call(arguments["command"])),
    example="run client (blockchain get operator bring.ip_port) get status",
)
def run_client(session: Session, arguments: Arguments) -> Reply | None:
    """Run a command on other nodes, with the caller's own access. `()` is for `sql`, and finds the nodes itself.

    The list can be a `blockchain get ... bring.ip_port`, and can end with `subset = true` or `timeout = <seconds>`.
    Only an admin may name an address that is not in the ledger, and the network's token is never sent there.
    """
    outer = session.routing
    try:
        addresses = _route(session, arguments["nodes"])
        call = _call(arguments["command"])
        if call.command.name == "sql":
            session.routing = replace(session.routing, network=True, nodes=tuple(addresses))
            return session.perform(call)
        if not addresses:
            if arguments["nodes"]:
                raise CommandError(f"expected sql after `run client ()`, found `{call.command.name}`", BAD_SYNTAX)
            return session.perform(call)
        return _forward(session, addresses, arguments["command"])
    finally:
        session.routing = outer


@command("get data nodes", *_FILTERS)
def get_data_nodes(session: Session, arguments: Arguments) -> Reply:
    """List each table with the operators that hold it. `test network` shows whether they answer."""
    rows = [
        (
            node["company"],
            dbms,
            table,
            node["cluster"],
            "active",
            node["name"],
            node.get("member"),
            _address(node),
            "",
            "+",
            "active",
        )
        for dbms, table, node in _holdings(session, arguments)
    ]
    return listing(arguments["format"], _DATA_NODES, rows)


@command("get virtual tables", *_FILTERS)
def get_virtual_tables(session: Session, arguments: Arguments) -> Reply:
    """List the tables that a network query can read."""
    rows = dict.fromkeys((as_text(node["company"]), dbms, table) for dbms, table, node in _holdings(session, arguments))
    return listing(arguments["format"], ("Company", "DBMS", "Table"), rows)


@command("test network", FORMAT, reaches_out=True)
def test_network(session: Session, arguments: Arguments) -> Reply:
    """Ask every node in the ledger for its status. `+` is an answer."""
    nodes, identity = _nodes(session), session.node.config.read().identity

    def probe(node: Policy) -> tuple[object, ...]:
        address = _address(node.body)
        answer = "" if node.body["id"] == identity.folder_id else _ask(identity, address, "get status", _PROBE_SECONDS)
        failed = isinstance(answer, HeadraceError)
        return address, node.type, node.body.get("name"), "-" if failed else "+", str(answer) if failed else ""

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        rows = list(pool.map(probe, nodes))
    return listing(arguments["format"], ("Address", "Node Type", "Node Name", "Status", "Error"), rows)


@command(
    "drop operator",
    positional=(Option("operator", Kind("an operator's name, host:port or id"), required=True),),
    access="admin",
    example="drop operator line2",
)
def drop_operator(session: Session, arguments: Arguments) -> None:
    """Remove a retired operator from the ledger, so that queries no longer ask it. Its data folder is left alone."""
    wanted, ledger = arguments["operator"], session.node.ledger
    found = [
        node.body
        for node in _nodes(session)
        if node.type == "operator" and wanted in (node.body["name"], node.body["id"], _address(node.body))
    ]
    if not found and session.trusted:
        return
    if len(found) != 1:
        raise CommandError(
            f"expected one operator, and {len(found)} match {show(wanted)}: see `blockchain get operator`"
        )
    if found[0]["id"] == session.node.config.read().identity.folder_id:
        raise CommandError("that is this node: stop it, and drop it from another")
    ledger.delete(found[0]["id"])
    cluster = as_text(found[0]["cluster"])
    with ledger.view() as catalog:
        used = catalog.children(cluster) or any(each.body["cluster"] == cluster for each in catalog.of_type("operator"))
        unused = not used and cluster in catalog.policies
    if unused:
        ledger.delete(cluster)


def _nodes(session: Session) -> list[Policy]:
    refresh_ledger(session.node)
    with session.node.ledger.view() as catalog:
        return [node for node in all_policies(catalog, _NODE_TYPES) if "ip" in node.body]


def _holdings(session: Session, arguments: Arguments) -> list[tuple[str, str, dict[str, Any]]]:
    refresh_ledger(session.node)
    with session.node.ledger.view() as catalog:
        operators = [each.body for each in catalog.of_type("operator")]
        return [
            (table.dbms, table.name, node)
            for table in matching_tables(catalog, arguments["dbms"], arguments["table"])
            for node in operators
            if node["id"] in table.holders and arguments["company"] in (None, "*", node["company"])
        ]


def _address(node: dict[str, Any], port_key: str = "port") -> str:
    return join_address(as_text(node["ip"]), node.get(port_key, node.get("port")))


def _call(text: str) -> Call:
    statement = parse_statement(Line(1, text))
    if not isinstance(statement, Call) or statement.command.name == "run client":
        raise CommandError(f"expected one command for the other node, found {show(text.split()[0])}", BAD_SYNTAX)
    return statement


def _route(session: Session, typed: str) -> list[str]:
    """Gives the addresses, and puts the list's settings into the session's routing."""
    text = typed[1:-1] if typed.startswith("(") else typed
    for name, value in _SETTING.findall(text):
        kind = BOOLEAN if name.lower() == "subset" else DURATION
        try:
            session.routing = replace(session.routing, **{name.lower(): kind.convert(value.strip())})
        except ValueError:
            raise CommandError(f"expected {kind.label} for {name}, found {show(value)}", BAD_SYNTAX) from None
    if not (text := _SETTING.sub("", text).strip()):
        return []
    if re.match(r"blockchain\s+get\s", text, re.IGNORECASE):
        reply = session.perform(_call(text))
        text = reply.text if reply and reply.found else ""
    else:
        text = session.variables.resolve(Word(f"({text})", 0), TEXT)
    try:
        addresses: list[str] = ADDRESSES.convert(text)
    except ValueError:
        raise CommandError(f"expected {ADDRESSES.label}, found {show(typed)}", BAD_SYNTAX) from None
    if not addresses:
        raise CommandError("the list of nodes came out empty")
    return addresses


def _forward(session: Session, addresses: list[str], typed: str) -> Reply:
    def fill(found: re.Match[str]) -> str:
        known = found["reference"] and session.variables.is_set(found[0])
        return session.variables.as_word(found[0]) if known else found[0]

    text = _VARIABLE.sub(fill, typed)
    # The other node sees only the network's token, which is an admin's, and would keep a variable that this sets.
    wanted = _call(text).command
    session.authorise(replace(wanted, access="admin") if wanted.changes and wanted.access == "read" else wanted)
    identity = session.node.config.read().identity
    known = {
        _address(node.body, key): _address(node.body, "rest_port")
        for node in _nodes(session)
        for key in ("port", "rest_port")
    }
    known |= {address: address for address in (identity.master, identity.address) if address}
    if session.access != "admin" and (stranger := next((each for each in addresses if each not in known), None)):
        raise AccessError(f"{stranger} is not a node of this network, so only an admin may send it a command")
    anonymous = msgspec.structs.replace(identity, peer_token=None)

    def ask(address: str) -> str | HeadraceError:
        seconds = session.routing.timeout or _CALL_SECONDS
        return _ask(identity if address in known else anonymous, known.get(address, address), text, seconds)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(zip(addresses, pool.map(ask, addresses), strict=True))
    failures = [answer for answer in answers.values() if isinstance(answer, HeadraceError)]
    if failures and (not session.routing.subset or len(failures) == len(answers)):
        raise failures[0]
    if len(answers) > 1:
        return json_reply({address: _as_json(answer) for address, answer in answers.items()})
    reply = text_reply(many_lines(answer := str(answers[addresses[0]])))
    return reply if isinstance(_as_json(answer), str) else Reply(JSON, iter([answer.encode()]))


def _as_json(answer: str | HeadraceError) -> object:
    if isinstance(answer, HeadraceError):
        return {"error": str(answer)}
    try:
        return msgspec.json.decode(answer, type=dict[str, Any] | list[Any])
    except msgspec.DecodeError:
        return answer


def _ask(identity: Identity, address: str, text: str, seconds: float) -> str | HeadraceError:
    body = msgspec.json.encode({"command": text})
    try:
        return call_peer(identity, address, "/", body, seconds, {"AnyLog-Agent": "AnyLog/1.23"}).decode(
            errors="replace"
        )
    except UnavailableError as error:
        return error
    except HeadraceError as error:
        failure = _as_json(str(error))
        if isinstance(failure, dict) and isinstance(code := failure.get("err_code"), int):
            return CommandError(f"{address}: {failure.get('err_text')}", code)
        return CommandError(f"{address}: {error}")
