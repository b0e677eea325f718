"""The ASGI application. Every request passes the guard here, and every error becomes a reply here."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from connectors.rest import RestIntake
from headrace.console import routes as console
from headrace.grafana import routes as grafana
from headrace.http import anylog
from headrace.http.data import DATA_PREFIX, DataPath, is_data
from headrace.http.guard import Guard, require, unauthorized
from headrace.http.replies import describe, json_response, text_response
from headrace.http.requests import Headers, agent, limited
from headrace.http.routes import routes
from headrace.node import Node
from storage.config.settings import Limits

_PEER_PREFIX = "/node/"
_STATIC_PREFIX = "/console/static/"


class App:
    def __init__(self, node: Node, exposed: bool) -> None:
        """An `exposed` node listens beyond loopback, and always asks for credentials."""
        self.node = node
        self.guard = Guard(node.config, exposed)
        self.data = DataPath(RestIntake(node.config, node.journal))
        self.router = Router([*routes(node), *console.routes(node)], redirect_slashes=False)
        self._grafana = Router([*grafana.routes(node), *self.router.routes], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: Headers = dict(scope["headers"])
        try:
            await self._dispatch(scope, receive, send, headers)
        except Exception as error:
            await failure(scope, error)(scope, receive, send)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send, headers: Headers) -> None:
        path = scope["path"]
        index = path == "/" and anylog.wants_console(scope, headers)
        public = index or path.startswith(_STATIC_PREFIX)
        access = self.guard.known_access(headers, public) or await self.guard.sign_in(headers)
        if access is None and not public and path != "/health":
            raise unauthorized(headers)
        config = self.guard.config
        if access and is_data(scope["method"], scope["raw_path"], headers):
            require(access, "write")
            await self.data(scope, receive, send, headers, config)
            return

        scope["state"], scope["app"] = {"access": access}, self
        # A low message limit must not lock out the command that raises it, or other nodes.
        limit = max(config.limits.message_bytes, Limits().message_bytes)
        receive = limited(receive, headers, limit * 8 if path.startswith(_PEER_PREFIX) else limit)
        if index:
            await console.index_page(Request(scope, receive))(scope, receive, send)
        elif agent(headers) == b"grafana" and b"command" not in headers:
            await self._grafana(scope, receive, send)
        elif path == "/":
            try:
                response = await anylog.answer(self.node, Request(scope, receive), headers)
            finally:
                self.guard.refresh()
            await response(scope, receive, send)
        elif scope["raw_path"].startswith(DATA_PREFIX):
            raise HTTPException(405, "data is sent by POST", {"Allow": "POST"})
        else:
            await self.router(scope, receive, send)


def failure(scope: Scope, error: BaseException) -> Response:
    """An error, in the form that the route's clients read."""
    if scope["path"] == "/":
        return anylog.failure(scope, error)
    status, message, headers = describe(error)
    if scope["path"].startswith(_PEER_PREFIX):
        return text_response(message, status, headers)
    return json_response({"error": message}, status, headers)
