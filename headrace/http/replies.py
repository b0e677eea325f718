"""Turning results and errors into responses."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import Context
from typing import Protocol

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from headrace.commands.errors import AccessError
from headrace.http.threads import STREAMS, Threads
from query.pool import CALLER_GONE
from storage.errors import HeadraceError, LimitError, UnavailableError

# A reply holds users' text, so a browser must never take it for a page, or let another site embed it.
INERT = {
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class Chunked(Protocol):
    """The reply to a query or a command."""

    @property
    def content_type(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def chunks(self) -> Iterable[bytes]: ...
    @property
    def close(self) -> Callable[[], None]: ...


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, {**INERT, **(headers or {})}, "application/json")


def text_response(text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(text.encode(errors="replace"), status, {**INERT, **(headers or {})}, "text/plain")


def describe(error: BaseException) -> tuple[int, str, Mapping[str, str]]:
    """The status, text and headers that tell a client about an error."""
    match error:
        case HTTPException():
            return error.status_code, error.detail, error.headers or {}
        case UnavailableError():
            return 503, str(error), {"Retry-After": "1"}
        case LimitError():
            return 413, str(error), {}
        case AccessError():
            return 403, str(error), {}
        case HeadraceError():
            return 400, str(error), {}
    log.error("a request failed", exc_info=error)
    return 500, "internal error: the node's log has the details", {}


async def reply_from(threads: Threads, request: Request, make: Callable[[], Chunked]) -> Response:
    """Make a reply on a thread, once the request's body is read. Its query is stopped if the client hangs up."""
    gone = threading.Event()

    def work() -> Response:
        CALLER_GONE.set(gone)
        return stream(make())

    watching = asyncio.ensure_future(_disconnect(request.receive))
    watching.add_done_callback(lambda _: None if watching.cancelled() else gone.set())
    try:
        return await threads.run(Context().run, work)
    finally:
        watching.cancel()


def stream(reply: Chunked) -> Response:
    """Blocks until the reply is known to be short or long. Only a long one is sent as it is made."""
    headers, chunks = {**INERT, **reply.headers}, iter(reply.chunks)
    try:
        first, second = next(chunks, b""), next(chunks, None)
    except BaseException:
        reply.close()
        raise
    if second is None:
        reply.close()
        return Response(first, 200, headers, reply.content_type)
    return _Stream(reply, first + second, chunks, headers)


class _Stream(Response):
    def __init__(self, reply: Chunked, start: bytes, rest: Iterator[bytes], headers: Mapping[str, str]) -> None:
        self._reply = reply
        self._start = start
        self._rest = rest
        self.status_code = 200
        self.media_type = reply.content_type
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gone = asyncio.ensure_future(_disconnect(receive))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            chunk: bytes | None = self._start
            while chunk is not None and not gone.done():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await STREAMS.run(next, self._rest, None)
            await send({"type": "http.response.body"})
        except Exception as error:
            # Returning with no last chunk makes the server close the connection, which clients report as an error.
            log.warning("a reply was broken off: %s", describe(error)[1])
        finally:
            gone.cancel()
            await STREAMS.run(self._reply.close)


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
