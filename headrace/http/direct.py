"""Small data POSTs, answered straight from the parser's callbacks.

A task, a scope and ASGI's messages cost more than all else that such a request needs. Anything unusual, and every
refusal that the headers alone decide, is left to the application.
"""

import asyncio
from contextlib import suppress
from typing import Any, ClassVar

from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from headrace.http.app import App, failure
from headrace.http.bodies import SMALL_BODY
from headrace.http.data import is_data
from storage.errors import HeadraceError

_ACCEPTED = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"
_UNUSUAL = frozenset((b"transfer-encoding", b"content-encoding", b"expect", b"upgrade"))


class _Post:
    """Stands in for the server's request cycle, so that pipelining, timeouts and shutdown treat it as one."""

    message_event = asyncio.Event()  # The server sets it, and nobody waits for it.
    more_body = keep_alive = True
    response_started = response_complete = disconnected = waiting_for_100_continue = False

    def __init__(self, address: tuple[str, str], path: str) -> None:
        self.address = address
        self.path = path
        self.body = bytearray()


class DirectPosts(HttpToolsProtocol):
    service: ClassVar[App]
    cycle: Any
    refused = False  # The connection is past the limit.

    def on_headers_complete(self) -> None:
        if address := self._address():
            self.scope["path"] = "/" if self.url == b"/" else "/data/"
            self.cycle = _Post(address, self.scope["path"])
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if type(self.cycle) is _Post:
            self.cycle.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        post = self.cycle
        if type(post) is not _Post:
            super().on_message_complete()
        elif post.more_body:
            post.more_body = False
            stored = self.service.data.intake.accept(*post.address, bytes(post.body))
            stored.add_done_callback(lambda _: self._answer(post, stored.exception()))

    def _address(self) -> tuple[str, str] | None:
        parser, url = self.parser, self.url
        if (self.cycle and not self.cycle.response_complete) or self.flow.write_paused or self.refused:
            return None
        if parser.get_method() != b"POST" or not parser.should_keep_alive() or parser.get_http_version() != "1.1":
            return None
        headers = dict(self.headers)
        if not is_data("POST", url, headers) or not _UNUSUAL.isdisjoint(headers) or url.translate(None, b"?#") != url:
            return None
        if int(headers.get(b"content-length", 0)) <= SMALL_BODY:
            with suppress(HeadraceError, HTTPException):
                if self.service.guard.known_access(headers) in ("write", "admin"):
                    return self.service.data.address("POST", url, headers, self.service.guard.config)
        return None

    def _answer(self, post: _Post, error: BaseException | None) -> None:
        post.response_complete = True
        self.service.data.watch.note_append(error)
        if self.transport.is_closing():
            return
        if error is None:
            self.transport.write(_ACCEPTED)
        else:
            response = failure({"path": post.path, "method": "POST", "client": self.client}, error)
            headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(STATUS_LINE[response.status_code] + headers + b"\r\n" + response.body)
        if not post.keep_alive:
            self.transport.close()
        self.on_response_complete()
