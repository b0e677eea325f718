"""Options that several commands share. `app.build` gives each its HEADRACE_* variable."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from storage.config.identity import Role
from storage.folder import DEFAULT_FOLDER

FOLDER = Path(DEFAULT_FOLDER)


def _file(help: str) -> Any:
    return Option(exists=True, dir_okay=False, resolve_path=True, metavar="FILE", help=help)


Data = Annotated[Path, Option(metavar="DIR", help="The node's data folder.")]

Host = Annotated[str, Option(metavar="HOST", help="The address to listen on. Any but loopback needs credentials.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="PORT", help="The HTTP port. 0 picks a free one.")]
Advertise = Annotated[str | None, Option(metavar="HOST", help="How other nodes reach this one, if not by --host.")]
NodeRole = Annotated[Role | None, Option(case_sensitive=False, help="A new node is all three. Remembered.")]
Master = Annotated[str | None, Option(metavar="HOST:PORT", help="The master to join. Remembered.")]
Name = Annotated[str | None, Option(metavar="TEXT", help="The node's name in its network. Remembered.")]
Company = Annotated[str | None, Option(metavar="TEXT", help="The company in the node's policies. Remembered.")]
PeerToken = Annotated[str | None, Option(metavar="TOKEN", help="The secret that a network's nodes share. Remembered.")]
TlsCert = Annotated[Path | None, _file("Serve TLS with this PEM certificate chain.")]
TlsKey = Annotated[Path | None, _file("Its private key, unless that is in the same file.")]
TlsCa = Annotated[Path | None, _file("Trust this authority's certificates, in place of the system's.")]

Url = Annotated[str | None, Option("--url", metavar="URL", help="The node to ask. Default: that of --data.")]
LocalPort = Annotated[int | None, Option(min=1, max=65535, metavar="PORT", help="Or the port of a node on 127.0.0.1.")]
Token = Annotated[str | None, Option("--token", metavar="TOKEN", help="Default: the admin token in --data.")]
User = Annotated[str | None, Option(metavar="NAME", help="Sign in with a user and password.")]
Password = Annotated[str | None, Option(metavar="TEXT", help="Asked for if --user is given without it.")]
