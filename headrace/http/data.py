"""Messages that arrive over HTTP. This is the hot path, so it is bare ASGI."""

import asyncio
import gzip
import hashlib
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote_to_bytes

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from connectors.rest import RestIntake
from flows.mapping.decode import parse, split_message
from headrace.http.replies import text_response
from headrace.http.requests import Headers, limited, read_body, text, too_large
from headrace.http.threads import STREAMS
from storage.config.settings import MB
from storage.config.sources import PUT, REST
from storage.config.store import Config
from storage.errors import HeadraceError
from storage.names import database_name, table_name

DATA_PREFIX = b"/data/"
SMALL_BODY = 64 * 1024  # The server buffers this much for a connection in any case.
_BODIES_AT_ONCE = 96 * MB

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_ACCEPTED = {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]}
_END = {"type": "http.response.body"}


def is_data(method: str, path: bytes, headers: Headers) -> bool:
    if path == b"/":
        return method == "PUT" or (method == "POST" and headers.get(b"command", b"").lower() == b"data")
    return method == "POST" and path.startswith(DATA_PREFIX)


class DataPath:
    def __init__(self, intake: RestIntake) -> None:
        self.intake = intake
        self._held = 0
        self._room = asyncio.Condition()

    async def __call__(self, scope: Scope, receive: Receive, send: Send, headers: Headers, config: Config) -> None:
        source, topic = self.address(scope["method"], scope["raw_path"], headers, config)
        limit = config.limits.message_bytes
        receive = limited(receive, headers, limit)
        known_size = b"transfer-encoding" not in headers and b"content-encoding" not in headers
        async with self._memory(int(headers.get(b"content-length", 0)) if known_size else limit):
            payload = await read_body(receive)
            if (encoding := headers.get(b"content-encoding", b"identity").lower()) != b"identity":
                payload = await STREAMS.run(_decompress, payload, encoding, limit)
            if source == PUT and not _is_json(payload):
                await STREAMS.run(_refuse_unreadable, payload)
            await self.intake.accept(source, topic, payload)
        if source == PUT:
            await text_response(put_receipt(headers, payload))(scope, receive, send)
        else:
            await send(_ACCEPTED)
            await send(_END)

    def address(self, method: str, path: bytes, headers: Headers, config: Config) -> tuple[str, str]:
        """The source and topic to journal the request's body under."""
        if not config.identity.ingests:
            raise HeadraceError(f"this is a {config.identity.role} node, which stores no data: send it to an operator")
        if path != b"/":
            topic = unquote_to_bytes(path[len(DATA_PREFIX) :]) if b"%" in path else path[len(DATA_PREFIX) :]
            if not topic:
                raise HeadraceError("the topic is missing: POST to /data/<topic>")
            return REST, text(topic, "the topic")
        if method == "PUT":
            return PUT, _put_target(headers, config)
        topic = headers.get(b"topic", b"")
        return REST, text(topic, "the topic header") if topic else self.intake.first_topic()

    @asynccontextmanager
    async def _memory(self, size: int) -> AsyncIterator[None]:
        """Large bodies take turns, so that many at once cannot use up memory."""
        if size <= SMALL_BODY:
            yield
            return
        async with self._room:
            await self._room.wait_for(lambda: not self._held or self._held + size <= _BODIES_AT_ONCE)
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            async with self._room:
                self._room.notify_all()


def put_receipt(headers: Headers, payload: bytes) -> str:
    streaming = headers.get(b"mode", b"").lower() == b"streaming"
    digest = "0" if streaming else hashlib.md5(payload, usedforsecurity=False).hexdigest()
    return f'{{"AnyLog.status":"Success", "AnyLog.hash": "{digest}" }}'


def _put_target(headers: Headers, config: Config) -> str:
    dbms, table = (text(headers.get(name, b""), f"the {name.decode()} header") for name in (b"dbms", b"table"))
    if not dbms or not table:
        raise HeadraceError("a PUT needs the headers `dbms` and `table`")
    if headers.get(b"type", b"json").lower() != b"json":
        raise HeadraceError("the `type` header of a PUT must be json")
    if headers.get(b"mode", b"file").lower() not in (b"file", b"streaming"):
        raise HeadraceError("the `mode` header of a PUT must be file or streaming")
    if (name := database_name(dbms)) not in config.databases:
        raise HeadraceError(f"database {name!r} is not connected: run `connect dbms {name} where type = sqlite` first")
    return f"{name}/{table_name(table)}"


def _is_json(payload: bytes) -> bool:
    try:
        _skim(payload)
    except (ValueError, RecursionError):
        return False
    return True


def _refuse_unreadable(payload: bytes) -> None:
    """AnyLog's clients expect an error from a PUT with no data in it. Bad parts of any other become rejects."""
    errors = []
    for element in split_message(payload, "utf-8"):
        try:
            parse(element.json)
        except HeadraceError as error:
            errors = errors or [error]
        else:
            return
    if errors:
        raise errors[0]


def _decompress(body: bytes, encoding: bytes, limit: int) -> bytes:
    if encoding != b"gzip":
        raise HTTPException(415, "the only Content-Encoding that is accepted is gzip")
    try:
        payload = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HeadraceError(f"the body is not valid gzip: {error}") from None
    if len(payload) > limit:
        raise too_large(limit)
    return payload
