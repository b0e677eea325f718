"""The plain routes, and the two that other nodes call."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headrace.http import threads
from headrace.http.guard import require
from headrace.http.metrics import exposition
from headrace.http.openapi import document
from headrace.http.replies import INERT, json_response, reply_from
from headrace.http.requests import parameters, read_body, text
from headrace.node import Node
from query.requests import PLAIN_FORMATS, QueryRequest
from storage.config.databases import DEFAULT_DBMS
from storage.errors import HeadraceError
from storage.ledger import namespace
from storage.names import database_name

_BINARY = "application/octet-stream"


class QueryParameters(Struct, forbid_unknown_fields=True):
    sql: Annotated[str, Meta(description="One read-only statement.")]
    dbms: Annotated[str, Meta(description="The database whose tables the statement names.")] = DEFAULT_DBMS
    format: Annotated[str, Meta(extra_json_schema={"enum": list(PLAIN_FORMATS)})] = "json"
    timezone: Annotated[str, Meta(description="Of the times in the result: an IANA name.")] = "utc"
    subset: Annotated[bool, Meta(description="Answer without the operators that fail, and name them.")] = False
    timeout: Annotated[float, Meta(gt=0, le=1e6, description="Seconds that another operator has to answer.")] = 20


def routes(node: Node) -> list[Route]:
    async def query(request: Request) -> Response:
        wanted = await _query_request(request)
        return await reply_from(threads.QUERIES, request, lambda: node.queries.run(wanted))

    async def uns(request: Request) -> Response:
        return await threads.COMMANDS.run(_tree, node)

    async def health(request: Request) -> Response:
        report = await threads.WATCH.run(node.health)
        body = report if request.state.access else {"status": report.status, "ready": report.ready}
        return json_response(body, 200 if report.ready else 503)

    async def metrics(request: Request) -> Response:
        return await threads.WATCH.run(exposition, node)

    async def openapi(request: Request) -> Response:
        return json_response(document(QueryParameters))

    async def peer_ledger(request: Request) -> Response:
        # Whoever can add an operator to the ledger is sent the network's token, so write access is not enough.
        require(request.state.access, "admin")
        reply = await threads.LEDGER.run(node.ledger.serve, await read_body(request.receive))
        return Response(reply, 200, INERT, _BINARY)

    async def peer_query(request: Request) -> Response:
        require(request.state.access, "admin")
        body = await read_body(request.receive)
        return await reply_from(threads.PARTIALS, request, lambda: node.queries.serve_partial(body))

    return [
        Route("/query", query, methods=["GET", "POST"]),
        Route("/uns", uns),
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/openapi.json", openapi),
        Route("/node/ledger", peer_ledger, methods=["POST"]),
        Route("/node/query", peer_query, methods=["POST"]),
    ]


async def _query_request(request: Request) -> QueryRequest:
    """Parameters come in the URL, or in a body that is JSON, a form or the statement itself."""
    given: dict[str, object] = {**parameters(request.scope["query_string"])}
    body = text(await read_body(request.receive), "the body").strip()
    try:
        # curl labels any body as a form, so the content decides.
        if body.startswith("{"):
            given |= msgspec.json.decode(body, type=dict[str, str | float | bool])
        elif body.partition("=")[0] in QueryParameters.__struct_fields__:
            given |= parameters(body.encode())
        elif body:
            given["sql"] = body
        wanted = msgspec.convert(given, QueryParameters, strict=False)
    except msgspec.DecodeError as error:
        raise HeadraceError(f"bad query parameters: {error}") from None
    if (format := wanted.format.lower()) not in PLAIN_FORMATS:
        raise HeadraceError(f"format must be one of {', '.join(PLAIN_FORMATS)}, not {wanted.format!r}")
    return QueryRequest(
        wanted.sql,
        database_name(wanted.dbms),
        format,
        timezone=wanted.timezone,
        subset=wanted.subset,
        timeout=wanted.timeout,
    )


def _tree(node: Node) -> Response:
    node.membership.catch_up()
    with node.ledger.view() as catalog:
        return json_response(namespace.tree(catalog))
