"""`start` and `serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from headrace import supervisor
from headrace.cli import options
from headrace.launch import Place, Setup, announce, apply_defaults, claim, ensure_admin, listen, take_place
from headrace.node import Node
from headrace.terminal import start_logging
from storage.config.identity import DEFAULT_PORT
from storage.folder import DataFolder


def start(
    context: Context,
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
    host: options.Host = Place.host,
    port: options.Port = DEFAULT_PORT,
    advertise: options.Advertise = None,
    role: options.NodeRole = None,
    master: options.Master = None,
    name: options.Name = None,
    company: options.Company = None,
    peer_token: options.PeerToken = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
    stuck_seconds: Annotated[
        float, Option(min=2, metavar="SECONDS", help="Restart a process that is silent for this long.")
    ] = supervisor.STUCK_SECONDS,
) -> None:
    """Run a node until SIGTERM or Ctrl-C.

    With no script it has a SQLite database `mydb`, and stores what is POSTed to /data/<topic>.
    """
    start_logging("node")
    setup = Setup(script, mqtt or (), kafka or (), db, listen_mqtt)
    supervisor.start(DataFolder(data), _place(context), setup, stuck_seconds)


def serve(
    context: Context,
    data: options.Data = options.FOLDER,
    host: options.Host = Place.host,
    port: options.Port = DEFAULT_PORT,
    advertise: options.Advertise = None,
    role: options.NodeRole = None,
    master: options.Master = None,
    name: options.Name = None,
    company: options.Company = None,
    peer_token: options.PeerToken = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Run the HTTP service alone.

    Its other half is: python -m bytewax.run "flows.ingest:flow(data='DIR')"
    """
    from headrace import serve as service

    start_logging("http")
    folder, place = DataFolder(data), _place(context)
    folder.lock("node")
    claim(folder, "http")
    listener = listen(place.host, place.port)
    node = Node(folder)
    take_place(node, place, listener)
    apply_defaults(node)
    ensure_admin(node, listener)
    announce(node)
    service.serve(node, listener, place.tls_cert, place.tls_key)


def _place(context: Context) -> Place:
    """Its fields are named after the options."""
    given = {name: context.params[name] for name in Place.__dataclass_fields__}
    files: dict[str, Any] = {name: str(value) for name, value in given.items() if isinstance(value, Path)}
    return Place(**given | files)
