"""What the listener's connections share: logins, sessions, a memory budget, and one sync of the journal."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from connectors.arrivals import Arrivals
from connectors.connector import Connector
from connectors.listener.connection import Connection
from connectors.listener.handshake import Refusal, Will
from connectors.listener.sessions import Session, Sessions
from connectors.memo import Memo
from connectors.mqtt.packets import HEADER_BYTES, decode_topic
from storage.config.settings import MB, Limits
from storage.config.sources import Listener
from storage.config.store import Config, ConfigStore
from storage.credentials import allows, check_password, is_loopback

log = logging.getLogger(__name__)

_HOLD_SECONDS = 0.2
_BATCH_BYTES = 2 * MB
_BUFFER_BYTES = 128 * MB
_NOTES_A_SECOND = 5


class Hub:
    """Lives on the listener's event loop."""

    def __init__(self, connector: Connector[Listener], config_store: ConfigStore, host: str) -> None:
        self.arrivals = Arrivals()
        self.topics: Memo[bytes, str] = Memo(decode_topic)
        self.connections: set[Connection] = set()
        self.holding_back = False
        self._connector = connector
        self._config_store = config_store
        self._exposed = not is_loopback(host)
        self._loop = asyncio.get_running_loop()
        self._sessions = Sessions(connector.journal)
        self._signed_in: dict[str, Connection] = {}
        self._delayed_wills: dict[str, asyncio.TimerHandle] = {}
        self._to_answer: set[Connection] = set()
        self._commit: asyncio.Handle | None = None
        self._held = 0
        self._taken = 0
        self._notes = (0, 0)  # The second, and how many in it.
        # Hashing a password is slow on purpose, so it is done off the loop.
        self._checker = ThreadPoolExecutor(2, "listener-login")
        self._checks: set[asyncio.Task[None]] = set()
        self._config = connector.plan.config

    @property
    def limits(self) -> Limits:
        return self._connector.plan.config.limits

    @property
    def packet_bytes(self) -> int:
        return self.limits.message_bytes + HEADER_BYTES

    def log_in(self, connection: Connection) -> None:
        check = self._loop.create_task(self._log_in(connection))
        self._checks.add(check)
        check.add_done_callback(self._checks.discard)

    def sign_in(self, connection: Connection, name: str) -> tuple[Session, bool]:
        if earlier := self._signed_in.get(name):
            earlier.take_over()
        self._signed_in[name] = connection
        session, resumed = self._sessions.open(name, connection.connect.clean, connection.connect.persistent)
        if (will := self._delayed_wills.pop(name, None)) and resumed:
            will.cancel()
        return session, resumed

    def sign_out(self, name: str, will: Will | None) -> None:
        del self._signed_in[name]
        if will and will.delay and len(self._delayed_wills) < self.limits.connections:
            self._delayed_wills[name] = self._loop.call_later(will.delay, self._publish_will, name, will)
        elif will:
            self._publish_will(name, will)

    def forget(self, connection: Connection) -> None:
        self.connections.discard(connection)
        self._to_answer.discard(connection)
        self.count(connection, 0)

    def commit_soon(self, connection: Connection | None) -> None:
        """Sync once every connection that has bytes ready has been read, and then let them reply."""
        self.arrivals.stamp()
        if connection:
            self._to_answer.add(connection)
        if self._commit is None:
            self._commit = self._loop.call_soon(self.commit)

    def took(self, size: int) -> None:
        """One turn of the loop can read megabytes from each connection, so a full batch does not wait for its end."""
        self._taken += size
        if self._taken >= _BATCH_BYTES and not self.holding_back:
            self.commit()

    def commit(self) -> None:
        if self._commit:
            self._commit.cancel()
        self._commit, self._taken = None, 0
        was_holding_back = self.holding_back
        self.holding_back = not self._connector.store(self.arrivals, self._sessions.marks())
        if self.holding_back:
            self._commit = self._loop.call_later(_HOLD_SECONDS, self.commit)
            return
        self._sessions.stored()
        answered, self._to_answer = self._to_answer, set()
        for connection in answered:
            connection.reply()
        if was_holding_back:
            for connection in list(self.connections):
                connection.resume()

    def count(self, connection: Connection, held: int) -> None:
        """Keep half-received packets and unread replies within one budget. The largest holder pays for an excess."""
        self._held += held - connection.held
        connection.held = held
        if held and self._held > max(_BUFFER_BYTES, 2 * self.packet_bytes):
            max(self.connections, key=lambda other: other.held).drop("the listener's buffers are full")

    def sweep(self) -> None:
        """Close connections that are too slow, or whose login has been taken away."""
        if not self.holding_back:
            now = time.monotonic()
            for connection in list(self.connections):
                connection.check_time(now, self.limits.client_seconds)
        before, config = self._config, self._connector.plan.config
        self._config = config
        if (before.users, before.authentication) != (config.users, config.authentication):
            for connection in self._signed_in.values():
                self.log_in(connection)

    def note(self, text: str) -> None:
        second, count = self._notes
        now = int(time.monotonic())
        self._notes = now, count + 1 if now == second else 1
        if self._notes[1] <= _NOTES_A_SECOND:
            log.warning("listener: %s", text)

    async def close(self) -> None:
        for connection in list(self.connections):
            connection.shut_down()
        self.commit()
        self._checker.shutdown(wait=False, cancel_futures=True)
        if leaving := [asyncio.create_task(connection.gone.wait()) for connection in self.connections]:
            await asyncio.wait(leaving, timeout=1)
        for connection in list(self.connections):
            connection.drop("the listener stopped")

    async def _log_in(self, connection: Connection) -> None:
        connect = connection.connect
        config = self._config_store.read()  # The plan's copy can be a moment behind a user who was just added.
        refusal = connect.refusal
        if refusal is None and (self._exposed or config.authentication):
            refusal = await self._loop.run_in_executor(self._checker, _check_login, config, connection)
        if connection.session is None:
            full = len(self._signed_in) >= self.limits.connections
            connection.admit(refusal or (Refusal.BUSY if full else None))
        elif refusal:
            connection.revoke()

    def _publish_will(self, name: str, will: Will) -> None:
        self._delayed_wills.pop(name, None)
        self.arrivals.add(will.topic, will.payload)
        self.commit_soon(None)


def _check_login(config: Config, connection: Connection) -> Refusal | None:
    connect = connection.connect
    if connect.password is None or connection.gone.is_set():
        return Refusal.ACCESS
    access = check_password(config, connect.user, connect.password)
    if access is None:
        return Refusal.LOGIN
    return None if allows(access, "write") else Refusal.ACCESS
