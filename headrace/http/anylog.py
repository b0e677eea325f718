"""Commands in AnyLog's protocol: everything goes to `/`."""

import re

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from headrace.commands import errors as codes
from headrace.commands.errors import CommandError
from headrace.commands.reply import Reply
from headrace.commands.session import Session
from headrace.http.replies import INERT, describe, reply_from
from headrace.http.requests import Headers, parameters, read_body, text
from headrace.http.threads import COMMANDS
from headrace.node import Node
from query.errors import SqlError
from storage.config.users import Access
from storage.errors import HeadraceError

_FIELDS = ("command", "destination", "subset", "timeout")
# EdgeLake separates the URL form's fields with `?`, and AnyLog's docs with `&`.
_URL_SEPARATOR = re.compile(rb"\?(?=(?:command|destination|subset|timeout|user-agent|anylog-agent)=)", re.IGNORECASE)
_URL_COMMAND = re.compile(rb"(?:^|[?&])command=", re.IGNORECASE)


def has_command(scope: Scope, headers: Headers) -> bool:
    return b"command" in headers or bool(_URL_COMMAND.search(scope["query_string"]))


async def answer(node: Node, request: Request, headers: Headers) -> Response:
    if request.method not in ("GET", "POST"):
        raise HTTPException(405, "commands come by GET or POST, and data by POST or PUT", {"Allow": "GET, POST, PUT"})
    in_url = parameters(_URL_SEPARATOR.sub(b"&", request.scope["query_string"]))
    fields = {name.lower(): value for name, value in in_url.items()}
    fields |= {name: text(headers[key], f"the {name} header") for name in _FIELDS if (key := name.encode()) in headers}
    before = text(await read_body(request.receive), "the body") if request.method == "POST" else ""
    if "command" not in fields:
        fields, before = fields | _browser_form(before), ""
    return await reply_from(COMMANDS, request, lambda: _run(node, request.state.access, request.method, fields, before))


def failure(scope: Scope, error: BaseException) -> Response:
    status, message, headers = describe(error)
    code = error.code if isinstance(error, CommandError) else codes.SQL_FAILURE if isinstance(error, SqlError) else 0
    body = {
        "method": scope["method"].lower(),
        "node": scope["client"][0] if scope["client"] else "",
        "err_code": code or (codes.FAILED if status == 400 else status),
        "err_text": message,
    }
    return Response(msgspec.json.encode(body), status, {**INERT, **headers}, "text/json")


def _browser_form(body: str) -> dict[str, str]:
    try:
        form = msgspec.json.decode(body, type=dict[str, object])
    except msgspec.DecodeError:
        form = {}
    fields = {name.lower(): str(value) for name, value in form.items() if value not in (None, "")}
    if "command" not in fields:
        raise CommandError(
            'there is no command: send a `command` header, or POST {"command": "..."}. Data goes to /data/<topic>',
            codes.UNKNOWN_COMMAND,
        )
    return fields


def _run(node: Node, access: Access, method: str, fields: dict[str, str], before: str) -> Reply:
    subset, timeout = _subset(fields.get("subset", "false")), _timeout(fields.get("timeout"))
    session = Session(node, access)
    if before.strip():
        session.run_text(before)
    return session.run(fields["command"], method, fields.get("destination"), subset=subset, timeout=timeout)


def _subset(value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise HeadraceError(f"subset must be true or false, not {value!r}")
    return value.lower() == "true"


def _timeout(value: str | None) -> float | None:
    if value is None:
        return None
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", value) or not float(value):
        raise HeadraceError(f"timeout must be a number of seconds above zero, not {value!r}")
    return float(value)
