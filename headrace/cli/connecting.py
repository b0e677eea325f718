"""Which node a client command asks, and as whom."""

import getpass
import sys
import warnings
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from headrace.cli import options
from headrace.client import Client
from headrace.launch import ADMIN_TOKEN_FILE
from storage.config.identity import DEFAULT_PORT
from storage.config.store import ConfigStore
from storage.folder import DataFolder
from storage.terminal import one_line


@options.first_from
def with_client(
    url: Annotated[str | None, Option("--url", metavar="URL", help="The node to ask. Default: that of --data.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, metavar="N", help="Or a node's port on 127.0.0.1.")] = None,
    data: options.Data = options.FOLDER,
    token: Annotated[str | None, Option(metavar="TEXT", help="Default: the admin token in --data.")] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Sign in with a user and password.")] = None,
    password: Annotated[str | None, Option(metavar="TEXT", help="Asked for if --user is given without it.")] = None,
    tls_ca: options.TlsCa = None,
) -> Client:
    warnings.showwarning = lambda message, *_: print(f"headrace: {one_line(str(message))}", file=sys.stderr)
    data, peer_ca = data.expanduser(), None
    if not url and (data / "config.db").is_file():
        identity = ConfigStore(DataFolder(data)).read().identity
        # The folder's token goes to the folder's own node, and to no other.
        if port in (None, identity.port):
            # A certificate names the address that the node advertises.
            url = (identity if identity.tls else replace(identity, host=identity.local_host)).url
            peer_ca = identity.peer_ca
            if not (token or user) and (data / ADMIN_TOKEN_FILE).is_file():
                token = (data / ADMIN_TOKEN_FILE).read_text()
    login = (user, password or getpass.getpass()) if user else None
    return Client(url or f"http://127.0.0.1:{port or DEFAULT_PORT}", token=token, login=login, ca=tls_ca or peer_ca)
