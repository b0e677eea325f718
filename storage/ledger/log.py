"""The ledger's file: numbered blocks, each with a hash that covers all before it."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from storage.errors import HeadraceError
from storage.folder import DataFolder
from storage.sqlite_file import SqliteFile

_SCHEMA = ("create table blocks (number integer primary key, body blob not null, hash text not null) strict",)


class Link(NamedTuple):
    number: int
    body: bytes
    hash: str


def chain(previous_hash: str, body: bytes) -> str:
    return hashlib.sha256(previous_hash.encode() + body).hexdigest()


def check_chain(last: Link, links: Sequence[Link]) -> None:
    for link in links:
        if link.number != last.number + 1 or link.hash != chain(last.hash, link.body):
            raise HeadraceError(f"ledger block {link.number} fails its hash check: it was changed or damaged")
        last = link


class Log:
    ORIGIN = Link(0, b"", "")

    def __init__(self, folder: DataFolder) -> None:
        self.file = SqliteFile(folder.ledger, _SCHEMA)

    def after(self, number: int) -> list[Link]:
        rows = self.file.read("select number, body, hash from blocks where number > ? order by number", number)
        return [Link(*row) for row in rows]

    def hash_at(self, number: int) -> str | None:
        rows = self.file.read("select hash from blocks where number = ?", number)
        return rows[0][0] if rows else None if number else self.ORIGIN.hash

    def copy_in(self, links: Sequence[Link]) -> None:
        """Another process of this node may have copied some of them already."""
        if links:
            with self.file.transaction() as connection:
                connection.executemany("insert or ignore into blocks values (?, ?, ?)", links)
