"""Changes to the ledger that a start-up script made while the master was down.

The node starts all the same. The script's later lines see them, and the master gets them, in order, once it is back.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from storage.errors import HeadraceError, UnavailableError
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.ledger import Ledger
from storage.ledger.policies import Delete, Insert
from storage.terminal import one_line

if TYPE_CHECKING:
    from headrace.node import Node

_FILE = "waiting-for-master.json"

log = logging.getLogger(__name__)


class Link(Struct, frozen=True, array_like=True, tag_field="request", tag="link"):
    path: str
    under: str
    name: str | None


Change = Insert | Delete | Link


def submit(ledger: Ledger, change: Change) -> str:
    """Gives a link's new path."""
    match change:
        case Insert():
            ledger.insert_all([change])
        case Delete():
            ledger.delete(change.id)
        case Link():
            return namespace.link(ledger, change.path, change.under, change.name)
    return ""


@contextmanager
def view_after(ledger: Ledger, changes: Sequence[Change]) -> Iterator[Catalog]:
    """This node's copy as the master will leave it, but for links. Raises if it would refuse a change."""
    with ledger.view() as catalog:
        if not changes:
            yield catalog
            return
        draft = ledger.begin()
        try:
            for change in changes:
                if not isinstance(change, Link):
                    change.decide(draft)
            yield catalog
        finally:
            ledger.discard()


def keep(node: "Node", changes: Sequence[Change]) -> None:
    """In place of an earlier start's."""
    path = node.folder.path / _FILE
    if not changes:
        path.unlink(missing_ok=True)
        return
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(changes))
    draft.replace(path)
    log.warning("the master is down, so %d of the script's changes to the ledger wait for it", len(changes))


def deliver(node: "Node") -> None:
    """A try that is cut short starts again from the first change, which does no harm."""
    path = node.folder.path / _FILE
    if node.membership.error != "":
        return
    with suppress(FileNotFoundError, UnavailableError):
        kept = path.read_bytes()
        for change in msgspec.json.decode(kept, type=list[Change]):
            try:
                submit(node.ledger, change)
            except UnavailableError:
                raise
            except HeadraceError as error:
                log.error("the master refused a change that the start-up script made: %s", one_line(str(error)))
        if path.read_bytes() == kept:
            path.unlink()
