"""What comes before a node runs: claim its folder and port, then apply its flags and script."""

import errno
import fcntl
import ipaddress
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from headrace.commands.startup import run_startup
from headrace.node import Node
from storage.config.databases import DEFAULT_DBMS, check_url
from storage.config.identity import DEFAULT_PORT, Role
from storage.config.rules import TopicRule
from storage.config.sources import ListenerSource, Source
from storage.credentials import add_token, check_token, is_loopback
from storage.errors import HeadraceError
from storage.folder import DataFolder

ADMIN_TOKEN_FILE = "admin.token"
_SHORTEST_TOKEN = 16
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", re.ASCII)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """Where a node listens and what it is in its network. None keeps what the data folder remembers."""

    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    advertise: str | None = None
    role: Role | None = None
    master: str | None = None
    name: str | None = None
    company: str | None = None
    peer_token: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_ca: str | None = None


@dataclass(frozen=True)
class Setup:
    """What a node stores, and from where."""

    script: Path | None = None
    mqtt: Sequence[str] = ()
    kafka: Sequence[str] = ()
    db: str | None = None
    listen_mqtt: int | None = None
    dry_run: bool = False  # The script may reach no database server and no other node.


def claim(folder: DataFolder, holder: str, seconds: float = 1) -> int:
    """Lock the folder. The wait is for a process that has just been killed and is not quite gone."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return folder.lock(holder)
        except HeadraceError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0] if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise HeadraceError(f"port {port} on {host} is already in use: stop what has it, or pick another") from None
        raise HeadraceError(f"cannot listen on {host}:{port}: {error}") from None


def server_tls(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    if cert is None:
        if key:
            raise HeadraceError("--tls-key needs --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise HeadraceError(f"cannot use {cert} and its key for TLS (both must be unencrypted PEM): {error}") from None
    return context


def take_place(node: Node, place: Place, listener: socket.socket) -> None:
    """Record who and where the node is."""
    server_tls(place.tls_cert, place.tls_key)
    if place.peer_token and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", place.peer_token):
        raise HeadraceError(f"--peer-token needs at least {_SHORTEST_TOKEN} ASCII characters, with no spaces")
    if place.master and not ((match := _ADDRESS.fullmatch(place.master)) and 0 < int(match[2]) < 65536):
        raise HeadraceError(f"--master must be HOST:PORT, not {place.master!r}")
    bound, port = listener.getsockname()[:2]
    with node.ledger.view() as catalog:
        has_ledger = catalog.length > 0
    with node.config.edit() as config:
        me = config.identity
        if place.master and not me.master and has_ledger:
            raise HeadraceError(
                f"{node.folder.path} has a ledger of its own, so it cannot join: use a new --data folder"
            )
        me.role = place.role or ("operator" if place.master and not me.master else me.role)
        joins = me.role in ("operator", "query")
        if place.master and not joins:
            raise HeadraceError(f"a node with --role {me.role} keeps its own ledger, so it takes no --master")
        me.master = (place.master or me.master) if joins else None
        if joins and not me.master:
            raise HeadraceError(f"--role {me.role} needs --master HOST:PORT")
        me.name, me.company = place.name or me.name, place.company or me.company
        if not (me.name + me.company).isprintable():
            raise HeadraceError("--name and --company must be printable text")
        everywhere = ipaddress.ip_address(bound).is_unspecified
        me.host = place.advertise or (socket.gethostname() if everywhere else place.host)
        me.local_host = ("::1" if ":" in bound else "127.0.0.1") if everywhere else bound
        me.port, me.tls = port, place.tls_cert is not None
        if me.master == me.address:
            raise HeadraceError(f"--master {me.master} is this node itself")
        me.peer_token, me.peer_ca = place.peer_token or me.peer_token, place.tls_ca or me.peer_ca


def apply_setup(node: Node, setup: Setup, place: Place) -> None:
    """Run the script and what the flags stand for, and remove what they made last time and make no longer."""
    from connectors.urls import parse_kafka_url, parse_mqtt_url

    identity = node.config.read().identity
    if not identity.ingests and (setup.mqtt or setup.kafka or setup.db or setup.listen_mqtt):
        raise HeadraceError(f"a {identity.role} node stores no data: give the sources and --db to an operator")
    sources: list[tuple[Source, str]] = [*map(parse_mqtt_url, setup.mqtt), *map(parse_kafka_url, setup.kafka)]
    commands = []
    if setup.db:
        check_url(url := setup.db.replace('"', "%22"))
        commands.append(f'connect dbms {DEFAULT_DBMS} where type = psql and url = "{url}"')
    if setup.listen_mqtt:
        sources.append((ListenerSource(), "#"))
        commands.append(_listener_command(place, setup.listen_mqtt))
    if setup.script or not identity.master:
        node.membership.renew()  # A script can read the ledger.
    with _one_startup(node.folder):
        rules = [(source, TopicRule(wanted, DEFAULT_DBMS, dynamic=True)) for source, wanted in sources]
        run_startup(node, setup.script, commands, rules, setup.dry_run)


def apply_defaults(node: Node) -> None:
    """For the HTTP service alone, which must leave be what the ingest process's script made."""
    with _one_startup(node.folder):
        if not node.config.read().last_subscription_id:
            run_startup(node, None)


def ensure_admin(node: Node, listener: socket.socket) -> None:
    """A node that will ask for credentials keeps an admin's token in its folder. Deleting it makes a new one."""
    path = node.folder.path / ADMIN_TOKEN_FILE
    with node.config.edit() as config:
        hosts = [listener.getsockname()[0], *([config.listener.host] if config.listener else [])]
        closed = config.authentication or not all(map(is_loopback, hosts))
        if not closed or (path.exists() and check_token(config, path.read_text().strip()) == "admin"):
            return
        path.unlink(missing_ok=True)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(add_token(config, ADMIN_TOKEN_FILE, "admin"), file=file, flush=True)
            os.fsync(file.fileno())
    log.info("this node asks for credentials: its admin token is in %s", path)


def announce(node: Node) -> None:
    me = node.config.read().identity
    log.info("%s (role %s) is at %s, with its data in %s", me.name, me.role, me.url, node.folder.path)


def _listener_command(place: Place, port: int) -> str:
    command = f"run message broker where internal_ip = {place.host} and internal_port = {port} and bind = true"
    if place.tls_cert:
        key = place.tls_key or place.tls_cert
        command += f' and enable_tls = true and tls_cert = "{place.tls_cert}" and tls_key = "{key}"'
    return command


@contextmanager
def _one_startup(folder: DataFolder) -> Iterator[None]:
    """The two processes can be started by hand, side by side."""
    with open(folder.path / "startup.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
