"""Reading what a client sent."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.types import Receive

from storage.errors import HeadraceError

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


async def read_body(receive: Receive) -> bytes:
    parts = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the client left before it had sent its request")
        parts.append(message["body"])
        if not message["more_body"]:
            return b"".join(parts)
