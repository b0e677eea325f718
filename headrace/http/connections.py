"""Limits on connections and slow clients, which the server does not have on its own."""

import asyncio
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from headrace.http.app import failure
from headrace.http.direct import DirectPosts
from storage.errors import UnavailableError

HEAD_BYTES = 256 * 1024
_SLOWEST_BODY = 1024  # Bytes a second. A body that comes at least this fast can take as long as it needs.
_SHORT_SECONDS = 2  # For a connection past the limit, or while the node stops.


class Connection(DirectPosts):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._head_bytes = 0
        self._recent_bytes = 0
        self._unsent = 0
        self._requests = 0
        self._waiting_for: tuple[str | None, int] = (None, 0)
        self._waited = 0
        self._stopping = False
        self._running: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self.service.guard.config.limits.connections:
            # The refusal waits for the request: closing on unread bytes would reset the connection and lose the reply.
            self.refused = True
            self.app = self._refuse

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def connection_lost(self, exc: Exception | None) -> None:
        # Of several pipelined requests, the server tells only the last, and the one that runs is the first.
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._stopping = True
        super().shutdown()

    def data_received(self, data: bytes) -> None:
        self._recent_bytes += len(data)
        request = self.scope
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._close_with(400, "the request is not valid HTTP")
        else:
            self._head_bytes = self._head_bytes + len(data) if self.scope is request and self._reading_head() else 0
            if self._head_bytes > HEAD_BYTES:
                self._close_with(431, f"the request's headers are over {HEAD_BYTES} bytes")

    def _should_upgrade(self) -> bool:
        """Makes the server leave a request alone until `_decline_upgrade` brings it back as a plain one."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """The parser skips the body of a request that asks for HTTP/2, as Java's client does. So parse it again."""
        if self.scope["method"] == "CONNECT":
            self._close_with(405, "this is not a proxy")
            return
        lines = [b"%s %s HTTP/1.1" % (self.scope["method"].encode(), self.url)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", rest]))

    def on_response_complete(self) -> None:
        self._requests += 1
        # The server would set a timer for each response. `tick` closes idle connections for less.
        if self.pipeline:
            super().on_response_complete()
            self._unset_keepalive_if_required()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._waited = 0

    def tick(self, client_seconds: int) -> None:
        """Called once a second: drop a client that has kept us waiting for one thing for too long."""
        what = self._awaited()
        same = what is not None and self._waiting_for == (what, self._requests)
        self._waited = self._waited + 1 if same and (what == "headers" or not self._progressed(what)) else 0
        self._waiting_for = (what, self._requests)
        self._recent_bytes = 0
        if self._waited < (_SHORT_SECONDS if self.refused or self._stopping else client_seconds):
            return
        if what in ("headers", "body") and self._waited >= client_seconds:
            self._close_with(408, f"the request's {what} took too long (client_seconds = {client_seconds})")
        elif what == "request":
            self.transport.close()
        else:
            self.transport.abort()

    def _awaited(self) -> str | None:
        if self.flow.write_paused or self.transport.is_closing():
            return "reading"
        if self._reading_head():
            return "headers"
        if self.cycle is None or self.cycle.response_complete:
            return "request"
        reading = not (self.flow.read_paused or self.cycle.waiting_for_100_continue or self.cycle.response_started)
        return "body" if self.cycle.more_body and reading else None

    def _progressed(self, what: str | None) -> bool:
        if what == "reading":
            unsent, self._unsent = self._unsent, self.transport.get_write_buffer_size()
            return self._unsent != unsent
        return self._recent_bytes >= _SLOWEST_BODY

    def _reading_head(self) -> bool:
        return self.scope is not None and "path" not in self.scope

    def _close_with(self, status: int, text: str) -> None:
        if self.cycle and not (self.cycle.response_complete or self.cycle.more_body):
            # An earlier request is whole and may be stored by now, so this error must not pass for its answer.
            self.cycle.keep_alive = False
            self.flow.pause_reading()
            return
        if self.cycle is None or self.cycle.response_complete or not self.cycle.response_started:
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: text/plain\r\nconnection: close"
            self.transport.write(f"{head}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode())
        if self.cycle is not None:
            self.cycle.disconnected = True
        self.transport.close()

    async def _refuse(self, scope: Any, receive: Any, send: Any) -> None:
        limit = self.service.guard.config.limits.connections
        response = failure(scope, UnavailableError(f"there are too many open connections (connections = {limit})"))
        response.headers["Connection"] = "close"
        await response(scope, receive, send)
