"""Reading what a client sent."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from storage.errors import HeadraceError, LimitError

Headers = dict[bytes, bytes]  # By lower-case name.


def text(raw: bytes, what: str) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise HeadraceError(f"{what} is not valid UTF-8") from None


def parameters(query: bytes) -> dict[str, str]:
    """Of a query string or a form."""
    try:
        return dict(parse_qsl(query.decode(), keep_blank_values=True, errors="strict", max_num_fields=100))
    except ValueError as error:
        raise HeadraceError(f"cannot read the parameters: {error}") from None


def agent(headers: Headers) -> bytes:
    """`anylog`, `grafana`, `curl`..."""
    return (headers.get(b"anylog-agent") or headers.get(b"user-agent", b"")).partition(b"/")[0].lower()


def too_large(limit: int) -> LimitError:
    return LimitError(f"the request's body is over the limit (message_bytes = {limit})")


def limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    """Refuse a body over the limit: before it is read if its length is declared, or else as soon as it passes it."""
    if b"transfer-encoding" not in headers:
        if int(headers.get(b"content-length", 0)) > limit:
            raise too_large(limit)
        return receive
    left = limit

    async def counting() -> Message:
        nonlocal left
        message = await receive()
        left -= len(message.get("body", b""))
        if left < 0:
            raise too_large(limit)
        return message

    return counting


async def read_body(receive: Receive) -> bytes:
    parts = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the client left before it had sent its request")
        parts.append(message["body"])
        if not message["more_body"]:
            return b"".join(parts)
