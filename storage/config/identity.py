"""Who this node is, and how it reaches the others."""

from typing import Literal

from msgspec import Struct

Role = Literal["all", "master", "operator", "query"]

DEFAULT_PORT = 32149


class Identity(Struct):
    folder_id: str  # 32 hex digits, made with the folder. It is also the journal's id and the node's policy id.
    name: str = ""  # By default it follows from the folder's id.
    company: str = "headrace"
    role: Role = "all"
    host: str = "127.0.0.1"  # As other nodes reach it.
    local_host: str = "127.0.0.1"  # As programs on its own machine reach it.
    port: int = DEFAULT_PORT
    tls: bool = False
    master: str | None = None  # host:port; None if this node is the master.
    peer_token: str | None = None  # The network's shared secret: sent to other nodes, and accepted from them.
    peer_ca: str | None = None

    def __post_init__(self) -> None:
        self.name = self.name or f"node-{self.folder_id[:6]}"

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"

    @property
    def ingests(self) -> bool:
        return self.role in ("all", "operator")
