"""Who may call the node. Only hashes of secrets are kept."""

from typing import Literal

from msgspec import Struct

Access = Literal["read", "write", "admin"]


class User(Struct):
    name: str
    access: Access
    password_hash: str | None = None
    token_hash: str | None = None
