"""This node"""

import socket
from importlib.metadata import version

from headrace.commands import reference
from headrace.commands.kinds import REST
from headrace.commands.reply import Reply, json_reply, listing, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from headrace.health import Health
from storage.config.databases import LOCAL_STORE
from storage.config.sources import LISTENER
from storage.config.store import Config
from storage.terminal import one_line

Process = tuple[str, str]  # Its status, and details.

_NOT_DECLARED = ("Not declared", "")


@command("help", tail=Option("command", REST), example="help run msg client")
def show_help(session: Session, arguments: Arguments) -> Reply:
    """List the commands, or describe those that start with the words given."""
    return text_reply(reference.help_text(arguments["command"] or ""))


@command("get status", FORMAT)
def get_status(session: Session, arguments: Arguments) -> Reply:
    """Say that this node answers. `get processes` says how well it is doing."""
    identity = session.node.config.read().identity
    name = f"{identity.name}@{identity.address}"
    if arguments["format"] == "table":
        return text_reply(one_line(f"{name} running"))
    # EdgeLake has the first three keys, and AnyLog's Python client looks for the last.
    return json_reply({"assigned_name": name, "status": "running", "profiling": False, "Status": f"{name} running"})


@command("get version")
def get_version(session: Session, arguments: Arguments) -> Reply:
    """Print this node's version."""
    return text_reply(f"headrace {version('headrace')}")


@command("get hostname")
def get_hostname(session: Session, arguments: Arguments) -> Reply:
    """Print the machine's name, which AnyLog's scripts put into policies."""
    return text_reply(socket.gethostname())


@command("get processes", FORMAT)
def get_processes(session: Session, arguments: Arguments) -> Reply:
    """Show each part of the node, and what is wrong with any: a dead or stuck step, a backlog, a lost connection."""
    config, health = session.node.config.read(), session.node.health()
    identity, sync_error = config.identity, session.node.membership.error
    listening = ("Running", f"Listening on: {identity.address}")
    ingest = {"running": "Running", "stuck": "Stuck", "stopped": "Not running", "none": "Not declared"}[health.ingest]
    backlog = f"Backlog: {health.backlog.batches} batches; journal: {health.backlog.bytes} bytes"
    master = f"Master: {identity.master or 'this node'}"
    processes = {
        "TCP": listening,
        "REST": listening,
        "Operator": (ingest, "; ".join(health.problems)),
        "Streamer": (ingest, backlog if identity.ingests else ""),
        "Blockchain Sync": ("Failing", f"{master}; {sync_error}") if sync_error else ("Running", master),
        "Scheduler": ("Running", f"Tasks: {len(config.schedules)}"),
        "MQTT": _sources(config, health, "mqtt://"),
        "Message Broker": _sources(config, health, LISTENER),
        "Kafka Consumer": _sources(config, health, "kafka://"),
        **{
            f"Database {name}": ("Running", "") if database.up else ("Down", database.error)
            for name, database in health.databases.items()
            if name != LOCAL_STORE or not database.up
        },
    }
    if arguments["format"] == "table":
        return text_reply(
            text_table(("Process", "Status", "Details"), [(name, *each) for name, each in processes.items()])
        )
    return json_reply(
        {
            name: {"Status": state} | ({"Details": details} if details else {})
            for name, (state, details) in processes.items()
        }
    )


@command("get operator", FORMAT, aliases=("get operator summary",))
def get_operator(session: Session, arguments: Arguments) -> Reply:
    """Show the rows and rejects that this node has stored since its ingest process started."""
    stores, health = session.node.status().stores.values(), session.node.health()
    summary = {
        "node name": health.name,
        "status": health.status,
        "total rows": sum(store.rows for store in stores),
        "total errors": sum(store.rejects for store in stores),
        "parked": sum(store.parked for store in stores),
        "backlog bytes": health.backlog.bytes,
    }
    return listing(arguments["format"], list(summary), [list(summary.values())])


@command("flush buffers", access="write")
def flush_buffers(session: Session, arguments: Arguments) -> None:
    """Return once everything acknowledged so far is queryable. In a start-up script there is nothing to wait for."""
    if not session.trusted or session.node.status().alive:
        session.node.flush()


def _sources(config: Config, health: Health, kind: str) -> Process:
    keys = {each.source.key for each in config.subscriptions} - {LISTENER} | ({LISTENER} if config.listener else set())
    if not (mine := sorted(key for key in keys if key.startswith(kind))):
        return _NOT_DECLARED
    if health.ingest == "stopped":
        return "Not running", "the ingest process is not running"
    sources = {key: health.sources[key] for key in mine if key in health.sources}
    names = {LISTENER: f"{config.listener.host}:{config.listener.port}"} if config.listener else {}
    details = [f"{names.get(key, key)}: {each.detail or 'connected'}" for key, each in sources.items()]
    return "Running" if all(each.connected for each in sources.values()) else "Disconnected", "; ".join(details)
