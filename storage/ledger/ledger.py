"""A node's copy of the ledger, and the one way to change it: requests that the master decides."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from storage.config.store import ConfigStore
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.folder import DataFolder
from storage.ledger.catalog import Catalog
from storage.ledger.draft import Draft
from storage.ledger.entries import Block
from storage.ledger.log import Link, Log, chain, check_chain
from storage.ledger.naming import WantColumn, WantFraction, WantRowTime, WantTable
from storage.ledger.policies import Delete, Insert, Join, prepare
from storage.peers import call_peer

Request = WantTable | WantRowTime | WantColumn | WantFraction | Insert | Delete | Join

_SYNC_SECONDS = 2.0
_decode_block = msgspec.json.Decoder(Block).decode


class _Call(Struct):
    """To the master: decide these, then send the blocks after mine."""

    after: int
    hash: str
    date: str | None
    requests: list[Request]


class Ledger:
    def __init__(self, folder: DataFolder, config: ConfigStore) -> None:
        self._config = config
        self._log = Log(folder)
        self.file = self._log.file
        self._lock = threading.RLock()
        self._catalog = Catalog()
        self._last = Log.ORIGIN

    @contextmanager
    def view(self) -> Iterator[Catalog]:
        """This node's copy, as of now. Other threads wait meanwhile."""
        with self._lock:
            self._catch_up()
            yield self._catalog

    def sync(self) -> None:
        """Bring this node's copy up to the master's."""
        if self._config.read().identity.master:
            self._submit([])

    def probe(self) -> None:
        """Raises unless the master answers. It leaves the catalog alone, so any thread may call it during a draft."""
        if self._config.read().identity.master:
            self._call_master([], None)

    def close(self) -> None:
        self.file.close()

    def join(self) -> None:
        self._submit([self.join_request()])

    def join_request(self) -> Join:
        me = self._config.read().identity
        return Join(me.folder_id, me.role, me.name, me.company, me.host, me.port)

    def insert(self, policy: object) -> str:
        """Inserting the same policy again changes nothing."""
        ((type, body),) = prepare(policy).items()
        self._submit([Insert(type, body)])
        return str(body["id"])

    def insert_all(self, policies: Sequence[Insert]) -> None:
        self._submit(policies)

    def delete(self, id: str) -> None:
        self._submit([Delete(id)])

    def serve(self, body: bytes) -> bytes:
        """Answer another node's call."""
        if self._config.read().identity.master:
            raise HeadraceError("this node is not the master")
        try:
            call = msgspec.json.decode(body, type=_Call)
        except msgspec.DecodeError as error:
            raise HeadraceError(f"not a ledger call: {error}") from error
        if self._log.hash_at(call.after) != call.hash:
            raise HeadraceError("this node's ledger is not a copy of the master's: it belongs to another network")
        self._decide(call.requests, call.date)
        return msgspec.json.encode(self._log.after(call.after))

    def begin(self) -> Draft:
        """Start deciding requests on this copy, ahead of the master. End with `publish` or `discard`.

        The draft shows in the catalog meanwhile, so only a Ledger that one thread has to itself may use this.
        """
        self._catch_up()
        return Draft(self._catalog)

    def discard(self) -> None:
        self._catalog.undo.take_back()

    def publish(self, draft: Draft, requests: Sequence[Request]) -> bool:
        """Put the draft's requests to the master. True if it decided the same.

        Otherwise the catalog now shows what the master did decide, and all that was built on the draft is void.
        """
        if not draft.entries:
            self._catalog.undo.keep()
            return True
        expected = self._next_link(draft)
        try:
            if self._config.read().identity.master:
                links = self._call_master(requests, draft.date)
                self._log.copy_in(links)
                if links[:1] == [expected]:
                    return self._keep(expected)
                return False
            with self.file.transaction() as connection:
                first = not self._log.after(self._last.number)
                if first:
                    connection.execute("insert into blocks values (?, ?, ?)", expected)
            if first:
                return self._keep(expected)
        finally:
            self.discard()
        self._decide(requests, draft.date)
        return False

    def _next_link(self, draft: Draft) -> Link:
        body = msgspec.json.encode(Block(draft.date, draft.entries))
        return Link(self._last.number + 1, body, chain(self._last.hash, body))

    def _keep(self, link: Link) -> bool:
        self._catalog.undo.keep()
        self._move_to(link)
        return True

    def _move_to(self, link: Link) -> None:
        self._last = link._replace(body=b"")
        self._catalog.length = link.number

    def _catch_up(self) -> None:
        links = self._log.after(self._last.number)
        check_chain(self._last, links)
        for link in links:
            block = _decode_block(link.body)
            for entry in block.entries:
                self._catalog.apply(entry, block.date)
            self._move_to(link)

    def _submit(self, requests: Sequence[Request]) -> None:
        if self._config.read().identity.master:
            with self._lock:
                self._catch_up()  # So as not to fetch what another process of this node already has.
            self._log.copy_in(self._call_master(requests, None))
        else:
            self._decide(requests, None)

    def _call_master(self, requests: Sequence[Request], date: str | None) -> list[Link]:
        identity, last = self._config.read().identity, self._last
        call = msgspec.json.encode(_Call(last.number, last.hash, date, list(requests)))
        seconds = _SYNC_SECONDS + (3 + len(requests) / 1000 if requests or not last.number else 0)
        try:
            reply = call_peer(identity, identity.master or "", "/node/ledger", call, seconds)
            links = msgspec.json.decode(reply, type=list[Link])
        except (UnavailableError, msgspec.DecodeError) as error:
            raise UnavailableError(f"the master is not available: {error}") from error
        check_chain(last, links)
        return links

    def _decide(self, requests: Sequence[Request], date: str | None) -> None:
        """As the master: all the requests in one block, or none if one is refused."""
        if not requests:
            return
        with self._lock:
            try:
                with self.file.transaction() as connection:
                    self._catch_up()
                    draft = Draft(self._catalog, date)
                    for request in requests:
                        with suppress(LimitError):  # The asker meets the limit again on its own copy.
                            request.decide(draft)
                    if not draft.entries:
                        return
                    link = self._next_link(draft)
                    connection.execute("insert into blocks values (?, ?, ?)", link)
                self._keep(link)
            finally:
                self.discard()
