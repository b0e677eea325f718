"""The ASGI application. Every request passes the guard here, and every error becomes a reply here."""

from contextlib import closing

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from connectors.rest import RestIntake
from headrace.console import routes as console
from headrace.grafana import routes as grafana
from headrace.http import anylog
from headrace.http.bodies import Body, BodyMemory
from headrace.http.data import DATA_PREFIX, DataPath, is_data
from headrace.http.guard import Guard, require, unauthorized
from headrace.http.replies import describe, json_response, text_response
from headrace.http.requests import Headers, agent
from headrace.http.routes import routes
from headrace.node import Node
from storage.config.settings import MB, Limits
from storage.config.store import ConfigStore

_PEER_PREFIX = "/node/"
_PEER_BYTES = 128 * MB
_STATIC_PREFIX = "/console/static/"


class App:
    def __init__(self, node: Node, exposed: bool) -> None:
        """An `exposed` node listens beyond loopback, and always asks for credentials."""
        self.node = node
        config = ConfigStore(node.folder)  # The event loop's own, so that it never waits for a command's edit.
        self.guard = Guard(config, exposed)
        self.data = DataPath(RestIntake(config, node.journal), node.watch)
        self._memory = BodyMemory()
        self.router = Router([*routes(node), *console.routes(node)], redirect_slashes=False)
        self._grafana = Router([*grafana.routes(node), *self.router.routes], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: Headers = dict(scope["headers"])
        try:
            await self._admit(scope, receive, send, headers)
        except Exception as error:
            await failure(scope, error)(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send, headers: Headers) -> None:
        path = scope["path"]
        public = _wants_console(scope, headers) or path.startswith(_STATIC_PREFIX)
        access = self.guard.known_access(headers, public) or await self.guard.sign_in(headers)
        if access is None and not public and path != "/health":
            raise unauthorized(headers, from_peer=path.startswith(_PEER_PREFIX))
        config = self.guard.config
        if access and is_data(scope["method"], scope["raw_path"], headers):
            require(access, "write")
            with closing(Body(receive, headers, config.limits.message_bytes, self._memory)) as body:
                await self.data(scope, body, send, headers, config)
            return
        scope["state"], scope["app"] = {"access": access}, self
        # A low message limit must not lock out the command that raises it. Other nodes never wait behind users.
        limit, memory = max(config.limits.message_bytes, Limits().message_bytes), self._memory
        if path.startswith(_PEER_PREFIX):
            limit, memory = _PEER_BYTES, BodyMemory()
        with closing(Body(receive, headers, limit, memory)) as body:
            await self._route(scope, body.receive, send, headers)

    async def _route(self, scope: Scope, receive: Receive, send: Send, headers: Headers) -> None:
        if _wants_console(scope, headers):
            await console.index_page(Request(scope, receive))(scope, receive, send)
        elif agent(headers) == b"grafana" and not anylog.has_command(scope, headers):
            await self._grafana(scope, receive, send)
        elif scope["path"] == "/":
            try:
                response = await anylog.answer(self.node, Request(scope, receive), headers)
            finally:
                self.guard.refresh()
            await response(scope, receive, send)
        elif scope["raw_path"].startswith(DATA_PREFIX):
            raise HTTPException(405, "data is sent by POST", {"Allow": "POST"})
        else:
            await self.router(scope, receive, send)


def _wants_console(scope: Scope, headers: Headers) -> bool:
    return (
        scope["path"] == "/"
        and scope["method"] in ("GET", "HEAD")
        and not anylog.has_command(scope, headers)
        and agent(headers) not in (b"anylog", b"grafana")
    )


def failure(scope: Scope, error: BaseException) -> Response:
    """An error, in the form that the route's clients read."""
    if scope["path"] == "/":
        return anylog.failure(scope, error)
    status, message, headers = describe(error)
    if scope["path"].startswith(_PEER_PREFIX):
        return text_response(message, status, headers)
    return json_response({"error": message}, status, headers)
