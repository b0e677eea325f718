"""Who this node is, and how it reaches the others."""

from typing import Literal

from msgspec import Struct

Role = Literal["all", "master", "operator", "query"]


class Identity(Struct):
    folder_id: str  # 32 hex digits, made with the folder. It is also the journal's id and the node's policy id.
    name: str = "headrace"
    company: str = "headrace"
    role: Role = "all"
    host: str = "127.0.0.1"  # As other nodes reach it.
    port: int = 32149
    tls: bool = False
    master: str | None = None  # host:port; None if this node is the master.
    peer_token: str | None = None  # Sent to other nodes.
    peer_ca: str | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"
