"""A client for a running node.

client = Client("http://127.0.0.1:32149")
client.publish("plant/line1/temperature", {"value": 21.5})
client.flush()
client.query('select * from "plant/#"')
"""

import base64
import http.client
import io
import ssl
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from select import POLLIN, poll
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from headrace.health import Health
from query.requests import MISSING_HEADER, WARNING_HEADER
from storage.config.databases import DEFAULT_DBMS
from storage.config.identity import DEFAULT_PORT
from storage.errors import HeadraceError, UnavailableError

if TYPE_CHECKING:
    import polars as pl

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


class RequestError(HeadraceError):
    """The node refused the request. `code` is AnyLog's, for commands."""

    def __init__(self, text: str, status: int, code: int | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.code = code


class IncompleteResultWarning(UserWarning):
    """A query was answered without some operators, or from an old copy of the ledger."""


class Level(Struct):
    """One level of the namespace. It has `dbms` and `table` if it holds data."""

    name: str
    namespace: str
    original: str
    children: list["Level"] = []
    dbms: Any = None
    table: Any = None
    metadata: dict[str, Any] = {}

    def walk(self) -> Iterator["Level"]:
        yield self
        for child in self.children:
            yield from child.walk()


class _Failure(Struct):
    error: str = ""
    err_text: str = ""
    err_code: int | None = None


class Client:
    """Threads can share it, and take turns on its one connection.

    Raises RequestError if the node refuses, and UnavailableError if trying again later can work.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        login: tuple[str, str] | None = None,
        ca: str | Path | None = None,
        timeout: float = 300,
    ) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            has_address = parts.hostname and parts.port != 0
            if parts.scheme not in ("http", "https") or not has_address or parts.username or parts.path.strip("/"):
                raise ValueError("it must be http://HOST:PORT or https://HOST:PORT")
            self._connection = (
                http.client.HTTPSConnection(
                    parts.netloc, timeout=timeout, context=ssl.create_default_context(cafile=ca)
                )
                if parts.scheme == "https"
                else http.client.HTTPConnection(parts.netloc, timeout=timeout)
            )
        except (ValueError, OSError, http.client.InvalidURL) as error:
            raise HeadraceError(f"cannot use the node's URL or its CA file: {error}") from None
        self.url = f"{parts.scheme}://{parts.netloc}"
        self._lock = threading.RLock()
        self._headers: dict[str, str] = {}
        if token:
            if not (token.strip().isascii() and token.strip().isprintable()):
                raise HeadraceError("a token is one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        elif login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"

    def publish(self, topic: str, payload: object) -> None:
        """Returns once the message is on the node's disk. Bytes and text go as they are, and the rest as JSON."""
        if isinstance(payload, str):
            payload = payload.encode()
        self._call(
            "POST", f"/data/{quote(topic)}", payload if isinstance(payload, bytes) else msgspec.json.encode(payload)
        )

    def flush(self) -> None:
        """Wait until all that was published can be queried."""
        self.command("flush buffers")

    def command(self, command: str) -> str:
        return self._call("POST", "/", msgspec.json.encode({"command": command})).decode(errors="replace")

    def tree(self) -> list[Level]:
        return msgspec.json.decode(self._call("GET", "/uns"), type=list[Level])

    def health(self) -> Health:
        with self._exchange("GET", "/health") as reply:
            body = reply.read()
        try:
            return msgspec.json.decode(body, type=Health)
        except msgspec.DecodeError:
            self._call("GET", "/openapi.json")  # /health tells a stranger little, and this says why we are one.
            raise _refusal(reply.status, body) from None

    def query(self, sql: str, dbms: str = DEFAULT_DBMS, *, subset: bool = False) -> "pl.DataFrame":
        import polars as pl

        return pl.read_ipc_stream(io.BytesIO(b"".join(self.export(sql, dbms, "arrow", subset=subset))))

    def export(
        self, sql: str, dbms: str = DEFAULT_DBMS, format: str = "csv", *, subset: bool = False
    ) -> Iterator[bytes]:
        """A result of any size, in pieces. `format` is json, csv, csv:raw, arrow or parquet."""
        request = msgspec.json.encode({"sql": sql, "dbms": dbms, "format": format, "subset": subset})
        with self._exchange("POST", "/query", request) as reply:
            _check(reply)
            if missing := reply.getheader(MISSING_HEADER):
                warnings.warn(f"these operators did not answer: {missing}", IncompleteResultWarning, stacklevel=2)
            if warning := reply.getheader(WARNING_HEADER):
                warnings.warn(warning, IncompleteResultWarning, stacklevel=2)
            while chunk := reply.read(1 << 20):
                yield chunk
            if reply.length:
                raise http.client.IncompleteRead(b"", reply.length)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with self._exchange(method, path, body) as reply:
            _check(reply)
            return reply.read()

    @contextmanager
    def _exchange(self, method: str, path: str, body: bytes | None = None) -> Iterator[http.client.HTTPResponse]:
        """Nothing is sent twice: a publish whose reply was lost may have been stored."""
        with self._lock:
            if self._connection.sock:
                closed_by_node = poll()
                closed_by_node.register(self._connection.sock, POLLIN)
                if closed_by_node.poll(0):
                    self.close()
            try:
                self._connection.request(method, path, body, self._headers)
                yield self._connection.getresponse()
            except BaseException as error:
                self.close()
                if isinstance(error, http.client.IncompleteRead):
                    raise UnavailableError(f"{self.url} broke off its reply: the node's log says why") from error
                if isinstance(error, OSError | http.client.HTTPException):
                    raise UnavailableError(f"no answer from a node at {self.url}: {error}") from error
                raise


def _check(reply: http.client.HTTPResponse) -> None:
    if reply.status != 200:
        raise _refusal(reply.status, reply.read())


def _refusal(status: int, body: bytes) -> Exception:
    try:
        failure = msgspec.json.decode(body, type=_Failure)
    except msgspec.DecodeError:
        failure = _Failure()
    text = failure.error or failure.err_text or f"unexpected reply ({status}): {body[:200].decode(errors='replace')}"
    return UnavailableError(text) if status == 503 else RequestError(text, status, failure.err_code)
