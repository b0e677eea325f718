"""Messages that arrive over HTTP. This is a hot path, so it is bare ASGI. `direct` takes the smallest ones."""

import gzip
import hashlib
import io
import zlib
from urllib.parse import unquote_to_bytes

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Scope, Send

from connectors.rest import RestIntake
from flows.mapping.decode import parse, split_message
from headrace.health import HealthWatch
from headrace.http.bodies import Body
from headrace.http.replies import text_response
from headrace.http.requests import Headers, read_body, text
from headrace.http.threads import STREAMS
from storage.config.sources import PUT, REST
from storage.config.store import Config
from storage.errors import HeadraceError, UnavailableError
from storage.names import database_name, table_name

DATA_PREFIX = b"/data/"

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_ACCEPTED = {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]}
_END = {"type": "http.response.body"}


def is_data(method: str, path: bytes, headers: Headers) -> bool:
    if path == b"/":
        return method == "PUT" or (method == "POST" and headers.get(b"command", b"").lower() == b"data")
    return method == "POST" and path.startswith(DATA_PREFIX)


class DataPath:
    def __init__(self, intake: RestIntake, watch: HealthWatch) -> None:
        self.intake = intake
        self.watch = watch

    async def __call__(self, scope: Scope, body: Body, send: Send, headers: Headers, config: Config) -> None:
        source, topic = self.address(scope["method"], scope["raw_path"], headers, config)
        payload = await read_body(body.receive)
        if (encoding := headers.get(b"content-encoding", b"identity").lower()) != b"identity":
            await body.hold(config.limits.message_bytes)
            payload = await STREAMS.run(_decompress, payload, encoding, config.limits.message_bytes + 1)
            body.check(len(payload))
        if source == PUT and not _is_json(payload):
            await STREAMS.run(_refuse_unreadable, payload, config.limits.message_rows)
        try:
            await self.intake.accept(source, topic, payload)
        except UnavailableError as error:
            self.watch.note_append(error)
            raise
        self.watch.note_append(None)
        if source == PUT:
            await text_response(_put_receipt(headers, payload))(scope, body.receive, send)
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


def _put_receipt(headers: Headers, payload: bytes) -> str:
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


def _refuse_unreadable(payload: bytes, max_rows: int) -> None:
    """AnyLog's clients expect an error from a PUT with no data in it. Bad parts of any other become rejects."""
    first_error = None
    for element in split_message(payload, "utf-8", max_rows):
        try:
            parse(element.json)
        except HeadraceError as error:
            first_error = first_error or error
        else:
            return
    if first_error:
        raise first_error


def _decompress(body: bytes, encoding: bytes, most: int) -> bytes:
    if encoding != b"gzip":
        raise HTTPException(415, "the only Content-Encoding that is accepted is gzip")
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise HeadraceError(f"the body is not valid gzip: {error}") from None
