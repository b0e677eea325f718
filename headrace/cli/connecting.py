"""Which node a client command asks, and as whom."""

import getpass
import sys
import warnings
from pathlib import Path

from msgspec.structs import replace
from typer import Context

from headrace.client import Client
from headrace.launch import ADMIN_TOKEN_FILE
from headrace.terminal import one_line
from storage.config.identity import DEFAULT_PORT
from storage.config.store import ConfigStore
from storage.folder import DataFolder


def connect(context: Context) -> Client:
    """By the command's `url`, `port`, `data`, `token`, `user`, `password` and `tls_ca`."""
    warnings.showwarning = lambda message, *_: print(f"headrace: {one_line(str(message))}", file=sys.stderr)
    url, port, token, user, ca = (context.params[name] for name in ("url", "port", "token", "user", "tls_ca"))
    data = Path(context.params["data"]).expanduser()
    if not url and (data / "config.db").is_file():
        identity = ConfigStore(DataFolder(data)).read().identity
        # The folder's token goes to the folder's own node, and to no other.
        if port in (None, identity.port):
            # A certificate names the address that the node advertises.
            url = (identity if identity.tls else replace(identity, host=identity.local_host)).url
            ca = ca or identity.peer_ca
            if not (token or user) and (data / ADMIN_TOKEN_FILE).is_file():
                token = (data / ADMIN_TOKEN_FILE).read_text()
    login = (user, context.params["password"] or getpass.getpass()) if user else None
    return Client(url or f"http://127.0.0.1:{port or DEFAULT_PORT}", token=token, login=login, ca=ca)
