"""The journal: what has been acknowledged and is not yet in every database. One SQLite row is one batch."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import msgspec
from msgspec import Struct

from storage.errors import UnavailableError
from storage.folder import DataFolder
from storage.rejects import Reject
from storage.sqlite_file import SqliteFile

_SCHEMA = (
    # `total` is the running sum of sizes, so the backlog's size is a subtraction.
    "create table batches (id integer primary key autoincrement, size integer, total integer, body blob) strict",
    "create table marks (key text primary key, value blob not null) strict, without rowid",
)
_PRAGMAS = ("page_size = 16384", "secure_delete = off", "journal_size_limit = 67108864")
_ENDS = """select coalesce((select total from batches order by id desc limit 1), 0),
                  coalesce((select total - size from batches order by id limit 1), 0)"""

_READ = """select id, body from batches where id > ?1 and id <= coalesce((
               select id from batches where id > ?1 and id <= ?2
               and total >= ?3 + (select total - size from batches where id > ?1 order by id limit 1)
               order by id limit 1), ?2) order by id"""


class Batch(Struct, array_like=True):
    """Messages from one source, as parallel lists. A batch with none asks for the buffers to be flushed."""

    source: str = ""
    mapping_version: int = 0
    topics: list[str] = []
    payloads: list[bytes] = []
    times: list[int] = []  # Of arrival.
    # When rejects or parked items are run again: their store, their ids there, and the one policy to apply, if any.
    replay_store: str = ""
    replay_ids: list[int] = []
    replay_policy: str = ""

    @classmethod
    def replaying(cls, store: str, rejects: Iterable[Reject], mapping_version: int = 0) -> list["Batch"]:
        """Batches that run a store's rejects again. Parked items keep the mapping that they were accepted under."""
        batches: list[Batch] = []
        for (source, policy, version), run in groupby(rejects, lambda r: (r.source, r.policy, r.parked_under)):
            batch = cls(source, mapping_version if version is None else version, [], [], [], store, [], policy)
            for reject in run:
                batch.topics.append(reject.topic)
                batch.payloads.append(reject.payload)
                batch.times.append(reject.time)
                batch.replay_ids.append(reject.id)
            batches.append(batch)
        return batches

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class JournalFullError(UnavailableError):
    pass


decode_batch = msgspec.msgpack.Decoder(Batch).decode


class Journal:
    """Any process appends. Only the ingest process reads and trims."""

    def __init__(self, folder: DataFolder) -> None:
        self.file = SqliteFile(folder.journal, _SCHEMA, _PRAGMAS)

    def append(self, batches: Sequence[Batch], limit: int | None = None, marks: dict[str, bytes] | None = None) -> int:
        """Sync the batches to disk and return the last one's number. Acknowledge only after this returns.

        `marks` are a source's own notes, such as Kafka offsets, and commit with the batches; an empty one is deleted.
        Raises UnavailableError, with nothing stored, on a full disk or if the journal already holds `limit` bytes.
        """
        return self.append_encoded([batch.encode() for batch in batches], limit, marks)

    def append_encoded(self, bodies: Sequence[bytes], limit: int | None, marks: dict[str, bytes] | None = None) -> int:
        with self.file.transaction() as connection:
            total, trimmed = connection.execute(_ENDS).fetchone()
            if limit is not None and total - trimmed >= limit:
                raise JournalFullError(f"the journal is at its limit (journal_bytes = {limit}): try again later")
            for body in bodies:
                total += len(body)
                connection.execute("insert into batches (size, total, body) values (?, ?, ?)", (len(body), total, body))
            if marks:
                connection.executemany("insert or replace into marks values (?, ?)", marks.items())
                connection.executemany("delete from marks where key = ?", [(key,) for key in marks if not marks[key]])
            return self.head()

    def head(self) -> int:
        """The number of the newest batch there has been."""
        rows = self.file.read("select seq from sqlite_sequence where name = 'batches'")
        return int(rows[0][0]) if rows else 0

    def read(self, after: int, upto: int, max_bytes: int) -> list[tuple[int, Batch]]:
        """Numbered batches in `(after, upto]`, ending with the one that passes `max_bytes`."""
        rows = self.file.read(_READ, after, upto, max_bytes)
        return [(number, decode_batch(body)) for number, body in rows]

    def trim(self, upto: int) -> None:
        with self.file.transaction() as connection:
            connection.execute("delete from batches where id <= ?", (upto,))

    def skip_to(self, number: int) -> None:
        """Leave the batch numbers up to this one unused. A restored journal must not repeat those used since."""
        with self.file.transaction() as connection:
            head = max(number, self.head())
            connection.execute("delete from sqlite_sequence where name = 'batches'")
            connection.execute("insert into sqlite_sequence values ('batches', ?)", (head,))

    def size(self) -> int:
        """Bytes held."""
        ((total, trimmed),) = self.file.read(_ENDS)
        return int(total - trimmed)

    def marks(self, prefix: str) -> dict[str, bytes]:
        return dict(
            self.file.read("select key, value from marks where key between ? and ?", prefix, prefix + "\U0010ffff")
        )
