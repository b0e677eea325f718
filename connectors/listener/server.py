"""The listener's socket and event loop."""

import asyncio
import socket
import ssl
from functools import partial

import uvloop

from connectors.connector import Connector, Plan
from connectors.journal import Journal
from connectors.listener.connection import Connection
from connectors.listener.hub import Hub
from connectors.tls import server_context
from storage.config.sources import Listener
from storage.config.store import ConfigStore
from storage.errors import UnavailableError

_SWEEP_SECONDS = 0.2
_SPARE_SOCKETS = 64  # Past the limit on connections, so many more may stay long enough to be told why.


class ListenerConnector(Connector[Listener]):
    """Every publish is journalled, whether or not a subscription matches it, and is acknowledged after the sync."""

    def __init__(self, config_store: ConfigStore, journal: Journal, plan: Plan[Listener]) -> None:
        super().__init__(journal, plan)
        self._config_store = config_store

    def run_session(self, source: Listener) -> None:
        context = server_context(source.tls) if source.tls else None
        with _listen(source) as server:
            uvloop.run(self._serve(source, server, context))

    async def _serve(self, source: Listener, server: socket.socket, context: ssl.SSLContext | None) -> None:
        hub = Hub(self, self._config_store, source.host)
        loop = asyncio.get_running_loop()
        clients: set[asyncio.Task[None]] = set()

        def accept() -> None:
            try:
                client, _ = server.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # Out of descriptors. The next sweep tries again.
                hub.note(f"cannot accept a connection: {error.strerror}")
                loop.remove_reader(server)
                return
            if len(clients) >= hub.limits.connections + _SPARE_SOCKETS:
                hub.note(f"closed a connection past the limit connections = {hub.limits.connections}")
                client.close()
                return
            task = loop.create_task(_attend(hub, client, context))
            clients.add(task)
            task.add_done_callback(clients.discard)

        try:
            while self.wants(source):
                loop.add_reader(server, accept)
                self.confirm(Plan(self.plan.key, source, {}, self.plan.config))
                await asyncio.sleep(_SWEEP_SECONDS)
                hub.sweep()
        finally:
            loop.remove_reader(server)
            await hub.close()


def _listen(source: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in source.host else socket.AF_INET
    try:
        server = socket.create_server((source.host, source.port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise UnavailableError(f"cannot listen on {source.host}:{source.port}: {error}") from error
    server.setblocking(False)
    return server


async def _attend(hub: Hub, client: socket.socket, context: ssl.SSLContext | None) -> None:
    try:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # For clients that ask for no MQTT keep-alive.
        _, connection = await asyncio.get_running_loop().connect_accepted_socket(
            partial(Connection, hub),
            client,
            ssl=context,
            ssl_handshake_timeout=hub.limits.client_seconds if context else None,
        )
    except OSError as error:
        hub.note(f"closed a connection before it was set up: {error!r}")
        client.close()
    else:
        await connection.gone.wait()
