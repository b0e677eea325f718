"""Bounds on request bodies: each one's size, and the memory that all of them take together."""

import asyncio

from starlette.types import Message, Receive

from headrace.http.requests import Headers
from storage.config.settings import MB
from storage.errors import LimitError

SMALL_BODY = 64 * 1024  # The server buffers this much for a connection in any case.
_ALL_BODIES = 64 * MB


class BodyMemory:
    """Past the budget, large bodies go on one at a time.

    Only bytes that have arrived count, so a client that announces a large body and stalls keeps nobody waiting.
    """

    def __init__(self) -> None:
        self.held = 0
        self.turn = asyncio.Lock()


class Body:
    """One request's body. It is refused before it is read if its declared length is over the limit."""

    def __init__(self, receive: Receive, headers: Headers, limit: int, memory: BodyMemory) -> None:
        self._receive, self._limit, self._memory = receive, limit, memory
        self._held = 0
        self._has_turn = False
        self.check(int(headers.get(b"content-length", 0)))

    def check(self, size: int) -> None:
        if size > self._limit:
            raise LimitError(f"the request's body is over the limit (message_bytes = {self._limit})")

    async def receive(self) -> Message:
        message = await self._receive()
        if size := len(message.get("body", b"")):
            self.check(self._held + size)
            await self.hold(size)
        return message

    async def hold(self, size: int) -> None:
        memory = self._memory
        self._held += size
        memory.held += size
        if memory.held > _ALL_BODIES and self._held > SMALL_BODY and not self._has_turn:
            await memory.turn.acquire()
            self._has_turn = memory.held > _ALL_BODIES
            if not self._has_turn:
                memory.turn.release()

    def close(self) -> None:
        self._memory.held -= self._held
        if self._has_turn:
            self._memory.turn.release()
