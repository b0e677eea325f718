"""Calls from one node to another."""

import http.client
import ssl
from collections.abc import Iterator
from contextlib import closing

from storage.config.identity import Identity
from storage.errors import HeadraceError, UnavailableError

_CHUNK = 1 << 20


def call_peer(
    identity: Identity, address: str, path: str, body: bytes, timeout: float, headers: dict[str, str] | None = None
) -> bytes:
    return b"".join(stream_peer(identity, address, path, body, timeout, headers))


def stream_peer(
    identity: Identity, address: str, path: str, body: bytes, timeout: float, headers: dict[str, str] | None = None
) -> Iterator[bytes]:
    """POST to the node at `host:port`. Nodes of one network all use TLS, or none does."""
    headers = dict(headers or {})
    if identity.peer_token:
        headers["Authorization"] = f"Bearer {identity.peer_token}"
    try:
        with closing(_connection(identity, address, timeout)) as connection:
            connection.request("POST", path, body, headers)
            reply = connection.getresponse()
            if reply.status == 200:
                while chunk := reply.read(_CHUNK):
                    yield chunk
                if reply.length:
                    raise http.client.IncompleteRead(b"", reply.length)
                return
            text = reply.read(_CHUNK).decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        raise UnavailableError(f"{address} did not answer: {error}") from error
    if reply.status in (400, 413):
        raise HeadraceError(text)
    raise UnavailableError(f"{address} answered {reply.status}: {text}")


def _connection(identity: Identity, address: str, timeout: float) -> http.client.HTTPConnection:
    if identity.tls:
        context = ssl.create_default_context(cafile=identity.peer_ca)
        return http.client.HTTPSConnection(address, timeout=timeout, context=context)
    return http.client.HTTPConnection(address, timeout=timeout)
