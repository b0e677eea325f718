"""`start` and `serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from headrace import supervisor
from headrace.cli import options
from headrace.launch import Place, Setup, announce, apply_defaults, claim, ensure_admin, listen, take_place
from headrace.node import Node
from storage.config.identity import DEFAULT_PORT, Role
from storage.folder import DataFolder
from storage.terminal import start_logging


@options.first_from
def _with_place(
    host: Annotated[
        str, Option(metavar="ADDRESS", help="To listen on. Any but loopback needs credentials.")
    ] = Place.host,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="For HTTP. 0 picks a free one.")] = DEFAULT_PORT,
    advertise: Annotated[str | None, Option(metavar="HOST", help="How other nodes reach this one.")] = None,
    role: Annotated[Role | None, Option(case_sensitive=False, help="A new node is all three. Remembered.")] = None,
    master: Annotated[str | None, Option(metavar="HOST:PORT", help="The master to join. Remembered.")] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="The node's name in its network. Remembered.")] = None,
    company: Annotated[str | None, Option(metavar="TEXT", help="For the node's policies. Remembered.")] = None,
    peer_token: Annotated[str | None, Option(metavar="TOKEN", help="The secret that nodes share. Remembered.")] = None,
    tls_cert: Annotated[Path | None, options.existing_file("Serve TLS with this PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, options.existing_file("Its private key, unless that is in the same file.")] = None,
    tls_ca: options.TlsCa = None,
) -> Place:
    files = (str(path) if path else None for path in (tls_cert, tls_key, tls_ca))
    return Place(host, port, advertise, role, master, name, company, peer_token, *files)


@_with_place
def start(
    place: Place,
    script: Annotated[Path | None, Argument(envvar="HEADRACE_SCRIPT", help="Commands to run first.")] = None,
    data: options.Data = options.FOLDER,
    mqtt: Annotated[list[str] | None, Option(metavar="URL", help="Store mqtt://HOST/FILTER. Repeatable.")] = None,
    kafka: Annotated[list[str] | None, Option(metavar="URL", help="Store kafka://HOST/FILTER. Repeatable.")] = None,
    listen_mqtt: Annotated[
        int | None, Option(min=1, max=65535, metavar="PORT", help="Store what devices publish to this port.")
    ] = None,
    db: Annotated[
        str | None, Option(metavar="URL", help="Keep `mydb` in postgresql://USER:PASSWORD@HOST/NAME.")
    ] = None,
    stuck_seconds: Annotated[
        float, Option(min=2, metavar="SECONDS", help="Restart a process that is silent for this long.")
    ] = supervisor.STUCK_SECONDS,
) -> None:
    """Run a node until SIGTERM or Ctrl-C.

    With no script it has a SQLite database `mydb`, and stores what is POSTed to /data/<topic>.
    """
    start_logging("node")
    setup = Setup(script, mqtt or (), kafka or (), db, listen_mqtt)
    supervisor.start(DataFolder(data), place, setup, stuck_seconds)


@_with_place
def serve(
    place: Place,
    data: options.Data = options.FOLDER,
) -> None:
    """Run the HTTP service alone.

    Its other half is: python -m bytewax.run "flows.ingest:flow(data='DIR')"
    """
    from headrace import serve as service

    start_logging("http")
    folder = DataFolder(data)
    folder.lock("node")
    claim(folder, "http")
    listener = listen(place.host, place.port)
    node = Node(folder)
    take_place(node, place, listener)
    apply_defaults(node)
    ensure_admin(node, listener)
    announce(node)
    service.serve(node, listener, place.tls_cert, place.tls_key)
