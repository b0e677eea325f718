"""Routes under /console/. They only read: the console changes a node through commands, like any other client."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headrace.console import network, tables
from headrace.http import threads
from headrace.http.replies import INERT, json_response
from headrace.http.requests import parameters, read_body
from headrace.node import Node
from storage import clock
from storage.config.databases import DEFAULT_DBMS
from storage.errors import HeadraceError

_STATIC = Path(__file__).parent / "static"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# Trusted Types make the browser itself refuse any string that is assigned as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

Wanted = TypeVar("Wanted")


def index_page(request: Request) -> Response:
    return _static("index.html")


def routes(node: Node) -> list[Route]:
    def reading(path: str, answer: Callable[[Node], object], methods: tuple[str, ...] = ("GET",)) -> Route:
        async def endpoint(request: Request) -> Response:
            return json_response(await threads.COMMANDS.run(answer, node))

        return Route(path, endpoint, methods=methods)

    def asking(path: str, type: type[Wanted], answer: Callable[[Node, Wanted], object], method: str) -> Route:
        async def endpoint(request: Request) -> Response:
            wanted = await _wanted(request, type)
            return json_response(await threads.QUERIES.run(answer, node, wanted))

        return Route(path, endpoint, methods=[method])

    async def static(request: Request) -> Response:
        return _static(request.path_params["name"])

    return [
        Route("/console/static/{name:path}", static),
        reading("/console/session", _session),
        reading("/console/nodes", network.members),
        reading(network.REPORT_PATH, network.report, ("GET", "POST")),  # Nodes call each other by POST.
        asking("/console/tables", tables.Known, tables.outside_namespace, "GET"),
        asking("/console/columns", tables.Place, tables.describe, "GET"),
        asking("/console/latest", list[tables.Place], tables.latest, "POST"),
    ]


async def _wanted(request: Request, type: type[Wanted]) -> Wanted:
    try:
        if request.method == "POST":
            return msgspec.json.decode(await read_body(request.receive), type=type)
        return msgspec.convert(parameters(request.scope["query_string"]), type, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HeadraceError(f"bad parameters: {error}") from None


@cache
def _files() -> dict[str, Path]:
    """A name is looked up here and never joined to a folder, so none can lead out of it."""
    return {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES}


def _static(name: str) -> Response:
    if (path := _files().get(name)) is None:
        raise HTTPException(404, "the console has no such file")
    return Response(path.read_bytes(), 200, {**INERT, "Content-Security-Policy": _POLICY}, _MEDIA_TYPES[path.suffix])


def _session(node: Node) -> dict[str, object]:
    config = node.config.read()
    with node.ledger.view() as catalog:
        with_tables = sorted(catalog.tables)
    likely = with_tables or list(config.databases) or [DEFAULT_DBMS]
    return {
        "name": config.identity.name,
        "ingests": config.identity.ingests,
        "healthy": node.health().status == "ok",
        "now": clock.to_iso(clock.now()),
        "databases": sorted({*likely, *config.databases}),
        "local_databases": sorted(config.databases),
        "default_dbms": DEFAULT_DBMS if DEFAULT_DBMS in likely else likely[0],
    }
