"""The HTTP process. It also runs schedules, keeps the ledger in sync and owns the query workers.

The supervisor starts it as `python -m headrace.serve FOLDER SOCKET_FD HEARTBEAT_FD [CERT KEY]`.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import uvicorn
import uvloop

from headrace.commands.scheduler import Scheduler
from headrace.http.app import App
from headrace.http.connections import Connection
from headrace.http.threads import WATCH
from headrace.launch import server_tls
from headrace.node import Node
from storage.credentials import is_loopback
from storage.errors import UnavailableError
from storage.folder import DataFolder
from storage.process import allow_many_open_files, fit_address_limit
from storage.terminal import start_logging

DRAIN_SECONDS = 10


def serve(
    node: Node,
    listener: socket.socket,
    cert: str | None,
    key: str | None,
    heartbeat: Callable[[], object] = lambda: None,
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in hand."""
    fit_address_limit()
    allow_many_open_files()
    # The journal's thread gives up the GIL at each system call, and waits this long behind the event loop for it.
    sys.setswitchinterval(0.0005)
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    scheduler = Scheduler(node)
    node.membership.start()
    scheduler.start()
    try:
        uvloop.run(_run(node, listener, cert, key, heartbeat))
    finally:
        scheduler.stop()
        node.close()


async def _run(
    node: Node, listener: socket.socket, cert: str | None, key: str | None, heartbeat: Callable[[], object]
) -> None:
    app = Connection.service = App(node, exposed=not is_loopback(listener.getsockname()[0]))
    tls = server_tls(cert, key)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        # The server raises the signal again when it is done, which would end the process before it has tidied up.
        signal.signal(number, server.handle_exit)

    async def every_second() -> None:
        while True:
            heartbeat()
            for connection in list(server.server_state.connections):
                assert isinstance(connection, Connection)
                connection.tick(app.guard.config.limits.client_seconds)
            await asyncio.sleep(1)

    async def watch_backlog() -> None:
        """A backlog's age is counted from when it was first seen, so look even if nobody asks."""
        while True:
            await asyncio.sleep(2)
            with suppress(UnavailableError, OSError):  # /health reports these itself.
                await WATCH.run(node.health)

    node.queries  # noqa: B018  Starts the first worker, so that the first query need not wait for it.
    async with asyncio.TaskGroup() as tasks:
        chores = [tasks.create_task(chore()) for chore in (every_second, watch_backlog)]
        await server.serve([listener])
        for task in chores:
            task.cancel()
    await app.data.intake.close()


def _supervised(path: str, socket_fd: str, heartbeat_fd: str, cert: str | None = None, key: str | None = None) -> None:
    def beat() -> None:
        with suppress(BlockingIOError):
            os.write(int(heartbeat_fd), b".")

    start_logging("http")
    folder = DataFolder(path)
    folder.lock("http")
    serve(Node(folder), socket.socket(fileno=int(socket_fd)), cert, key, beat)


if __name__ == "__main__":
    _supervised(*sys.argv[1:])
