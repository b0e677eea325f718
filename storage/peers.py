"""Calls from one node to another."""

import http.client
import ssl
from contextlib import closing

from storage.config.identity import Identity
from storage.errors import HeadraceError, UnavailableError


def call_peer(
    identity: Identity, address: str, path: str, body: bytes, timeout: float, headers: dict[str, str] | None = None
) -> bytes:
    """POST to the node at `host:port`. Nodes of one network all use TLS, or none does."""
    headers = dict(headers or {})
    if identity.peer_token:
        headers["Authorization"] = f"Bearer {identity.peer_token}"
    try:
        with closing(_connection(identity, address, timeout)) as connection:
            connection.request("POST", path, body, headers)
            reply = connection.getresponse()
            content = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise UnavailableError(f"{address} did not answer: {error}") from error
    if reply.status == 200:
        return content
    text = content.decode(errors="replace")
    if reply.status in (400, 413):
        raise HeadraceError(text)
    raise UnavailableError(f"{address} answered {reply.status}: {text}")


def _connection(identity: Identity, address: str, timeout: float) -> http.client.HTTPConnection:
    if identity.tls:
        context = ssl.create_default_context(cafile=identity.peer_ca)
        return http.client.HTTPSConnection(address, timeout=timeout, context=context)
    return http.client.HTTPConnection(address, timeout=timeout)
