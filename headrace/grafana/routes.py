"""The routes that a request from Grafana gets in place of the plain ones."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headrace.grafana import choices
from headrace.grafana.protocol import Panel, read
from headrace.grafana.targets import answer
from headrace.http import threads
from headrace.http.replies import describe, json_response, text_response
from headrace.http.requests import read_body
from headrace.node import Node
from storage.names import database_name

_DBMS_HEADER = "al.dbms."  # The database is the rest of the header's name.


def routes(node: Node) -> list[Route]:
    async def ready(request: Request) -> Response:
        return text_response("OK")

    def posted(path: str, respond: Callable[[Node, bytes, str | None], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            named = (name.removeprefix(_DBMS_HEADER) for name in request.headers if name.startswith(_DBMS_HEADER))
            dbms = next(map(database_name, named), None)
            try:
                return json_response(await threads.QUERIES.run(respond, node, await read_body(request.receive), dbms))
            except Exception as error:
                status, message, headers = describe(error)
                return json_response({"message": message, "status": status}, status, headers)

        return Route(path, endpoint, methods=["POST"])

    answers = {
        "/search": choices.metrics,
        "/metrics": choices.metrics,
        "/metric-payload-options": choices.payload_options,
        "/variable": choices.variable,
        "/tag-keys": choices.tag_keys,
        "/tag-values": choices.tag_values,
        "/query": _query,
    }
    return [Route("/", ready), *(posted(path, respond) for path, respond in answers.items())]


def _query(node: Node, body: bytes, dbms: str | None) -> list[object]:
    panel = read(body, Panel)
    return [shape for target in panel.targets if not target.hide for shape in answer(node, panel, target, dbms)]
