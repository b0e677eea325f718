"""Databases

Every node starts with `mydb`, a SQLite file in its data folder.
"""

import re
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from headrace.commands.effect import await_database
from headrace.commands.errors import BAD_SYNTAX, AccessError, CommandError
from headrace.commands.kinds import BOOLEAN, DBMS, HOST, PORT, SECRET, TEXT, choice
from headrace.commands.lookups import connected, matching_tables
from headrace.commands.reply import Reply, json_reply, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command, ignored
from headrace.node import Node
from storage.config.databases import DEFAULT_DBMS, DatabaseSpec, check_url, postgres_url
from storage.errors import UnavailableError
from storage.status import IngestStatus

# AnyLog keeps its own state in these, and its scripts connect them.
SYSTEM_DATABASES = ("system_query", "almgm", "blockchain")

_NAME = Option("name", DBMS, required=True)
_SERVER_OPTIONS = ("ip", "port", "user", "password", "database", "sslmode")


@command(
    "connect dbms",
    Option("type", choice("sqlite", "psql", "postgres", "postgresql"), "SQLite or PostgreSQL", required=True),
    Option("ip", HOST, "PostgreSQL's host. By default 127.0.0.1", aliases=("host",), may_be_empty=True),
    Option("port", PORT, "By default 5432", may_be_empty=True),
    Option("user", TEXT, "The login's name", may_be_empty=True),
    Option("password", SECRET, "Its password", may_be_empty=True),
    Option("database", TEXT, "Its name on the server, if that differs", aliases=("dbname",)),
    Option("sslmode", choice("disable", "prefer", "require", "verify-ca", "verify-full"), "As in libpq"),
    Option("url", SECRET, "`postgresql://user:password@host:port/database`, in place of the options above"),
    Option("replace", BOOLEAN, "Move the name although rows are stored in the old place", default="false"),
    *ignored("memory", "autocommit", "unlog"),
    positional=(_NAME,),
    access="admin",
    example="connect dbms lab where type = sqlite",
)
def connect_dbms(session: Session, arguments: Arguments) -> None:
    """Add a logical database, and create it if need be. One that is down is tried again while its messages wait.

    `system_query`, `almgm` and `blockchain` are accepted and need no database.
    """
    if (name := arguments["name"]) in SYSTEM_DATABASES:
        return
    url = _url(session, arguments)
    node, spec = session.node, DatabaseSpec(name, None if session.dry_run else url)
    present = node.config.read().databases.get(spec.name)
    if present and _place(present) != _place(spec) and not arguments["replace"] and _may_hold_rows(node, spec.name):
        raise CommandError(
            f"database {spec.name} has rows in {present.location}, which queries would no longer see:"
            " connect the new place under another name, or run `connect dbms` with replace = true"
        )
    with node.config.edit() as config:
        config.databases[spec.name] = spec
    await_database(node, spec.name)


@command("disconnect dbms", positional=(_NAME,), access="admin", example="disconnect dbms lab")
def disconnect_dbms(session: Session, arguments: Arguments) -> None:
    """Forget a database that this node has stored nothing in."""
    node, name = session.node, arguments["name"]
    if name in SYSTEM_DATABASES or (session.trusted and name not in node.config.read().databases):
        return
    if connected(node.config.read(), name) == DEFAULT_DBMS:
        raise CommandError(f"{DEFAULT_DBMS} is always connected")
    if _may_hold_rows(node, name):
        raise CommandError(f"database {name} has rows, or messages that wait for it, which would be lost from view")
    with node.config.edit() as config:
        config.databases.pop(name, None)
        config.partitions = [rule for rule in config.partitions if rule.dbms != name]
        config.retention = [rule for rule in config.retention if rule.dbms != name]


@command("get databases", FORMAT)
def get_databases(session: Session, arguments: Arguments) -> Reply:
    """List the logical databases, and say why one is down."""
    status = session.node.status()
    entries = {
        name: {
            "dbms_type": "psql" if spec.url else "sqlite",
            "ip_port": urlsplit(spec.url).netloc.rpartition("@")[2] if spec.url else "Local",
            "storage": spec.location,
            "status": _state(name, status),
        }
        for name, spec in sorted(session.node.config.read().databases.items())
    }
    if arguments["format"] == "json":
        return json_reply(entries)
    titles = ("Logical DBMS", "Database Type", "Owner", "IP:Port", "Configuration", "Storage", "Status")
    rows = [
        (name, each["dbms_type"], "user", each["ip_port"], "Synced on commit", each["storage"], each["status"])
        for name, each in entries.items()
    ]
    return text_reply(text_table(titles, rows, "Active DBMS Connections"))


def _url(session: Session, arguments: Arguments) -> str | None:
    given = [option for option in _SERVER_OPTIONS if option in arguments]
    url: str | None = arguments["url"]
    if arguments["type"] == "sqlite":
        if given or url:
            raise CommandError(f"expected no {given[0] if given else 'url'} with type = sqlite", BAD_SYNTAX)
        return None
    if not url:
        host, port, database = arguments["ip"] or "127.0.0.1", arguments["port"] or 5432, arguments["database"]
        url = postgres_url(host, port, arguments["user"], arguments["password"], database or arguments["name"])
        return f"{url}?sslmode={arguments['sslmode']}" if arguments["sslmode"] else url
    if given:
        raise CommandError(f"expected no {given[0]} with url", BAD_SYNTAX)
    check_url(url)
    # libpq takes the paths of files and sockets from a URL's host and parameters.
    parts = urlsplit(url)
    if not session.trusted and not re.fullmatch(
        r"[\w.:-]+\?(sslmode=[a-z-]+)?", f"{parts.hostname or ''}?{parts.query}"
    ):
        raise AccessError("only a start-up script may give a url with no host name, or with more than sslmode after ?")
    return url


def _place(spec: DatabaseSpec) -> tuple[object, ...]:
    """What decides where the rows are, which a login does not."""
    parts = urlsplit(spec.url or "")
    named = parse_qs(parts.query)
    return bool(spec.url), parts.hostname, parts.port or 5432, parts.path, *map(named.get, ("host", "port", "dbname"))


def _may_hold_rows(node: Node, name: str) -> bool:
    """One that is down keeps its messages in the journal, and only the ledger shows that they are there."""
    if node.status().alive:
        with suppress(UnavailableError):
            node.flush()
    me = node.config.read().identity.folder_id
    with node.ledger.view() as catalog:
        if not any(me in table.holders for table in matching_tables(catalog, name, "*")):
            return False
    try:
        with node.database(name) as database:
            return any(stats.rows_written for stats in database.table_stats().values())
    except UnavailableError:
        return True


def _state(name: str, status: IngestStatus) -> str:
    if not status.alive:
        return "unknown: no ingest process is running"
    store = status.stores.get(name)
    return "up" if store and store.up else f"down: {(store and store.error) or 'connecting'}"
