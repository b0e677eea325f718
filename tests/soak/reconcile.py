"""Holds what the node stored against the books."""

import base64
import io
import re
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from tests.soak.messages import DATABASES

_SYSTEM_COLUMNS = ("row_id", "insert_timestamp", "tsd_name", "tsd_id")
# Which type keeps the plain name depends on which came first.
_SIBLING = re.compile("_(str|num|int|bool)$")
_EXAMPLES = 10

COUNTS = ("acknowledged", "rows", "rejects", "lost", "stored twice", "changed", "stored unsent", "MQTT repeats")


@dataclass
class Account:
    """For one book. `stored unsent` is a message that the node only ever refused, or that was never sent."""

    book: object
    counts: Counter = field(default_factory=Counter)
    examples: list = field(default_factory=list)

    def __post_init__(self):
        self._rows, self._rejects = bytearray(len(self.book)), Counter()
        self._bad = set()  # Messages with a row that need a reject too.

    def add_row(self, dbms, name, row):
        self.counts["rows"] += 1
        if message := self._find(row.get("n"), row):
            self._rows[message.n] += 1
            if message.reject:
                self._bad.add(message.n)
            if (dbms, name, row) != (message.dbms, message.name, message.row):
                self._fail("changed", f"{dbms}.{name} has {row} for {message}")

    def add_reject(self, payload):
        self.counts["rejects"] += 1
        found = re.search(rb'"(?:n|bad)":(\d+),', payload)
        if message := self._find(found and int(found[1]), payload):
            self._rejects[message.n] += 1
            if payload != message.reject:
                self._fail("changed", f"the reject {payload} for {message}")

    def close(self):
        book = self.book
        self.counts["acknowledged"] = book.acknowledged.count(1)
        for n, (rows, offers, acknowledged) in enumerate(zip(self._rows, book.offers, book.acknowledged, strict=True)):
            if rows == 1 and offers and n not in self._bad:
                continue
            message = book[n]
            copies = [rows] * bool(message.row) + [self._rejects[n]] * bool(message.reject)
            story = f"message {n} was offered {offers} times, and stored {copies} times"
            # Even without an acknowledgement, half a message is a loss.
            if min(copies) < max(acknowledged, *copies):
                self._fail("lost", story)
            elif copies[0] > offers:
                self._fail("stored twice" if offers else "stored unsent", story)
            elif copies[0] > 1:
                self.counts["MQTT repeats"] += copies[0] - 1

    def _find(self, n, stored):
        if isinstance(n, int) and 0 <= n < len(self.book):
            return self.book[n]
        return self._fail("stored unsent", stored)

    def _fail(self, kind, example):
        self.counts[kind] += 1
        if self.counts[kind] <= _EXAMPLES:
            self.examples.append(f"{self.book.source}: {kind}: {example}")


def tables(plant):
    """The database, book and topic level of each table that a book's messages went to."""
    for holder in plant.node.json("get data nodes where format = json"):
        if (source := holder["Table"].partition("_")[0]) in plant.books and holder["DBMS"] in DATABASES:
            yield holder["DBMS"], source, holder["Table"].removesuffix("_1")


def reconcile(plant):
    """Each source's account, and whatever else is wrong. Values are read as users read them, through queries."""
    accounts = {source: Account(book) for source, book in plant.books.items()}
    problems = []
    for dbms, source, name in tables(plant):
        reply = plant.node.http.get(
            "/query", params={"sql": f"select * from {name}_1", "dbms": dbms, "format": "arrow"}
        )
        frame = pl.read_ipc_stream(io.BytesIO(reply.raise_for_status().content))
        # A query can be answered from segments, so the database is asked too.
        queried = frame.height, frame["row_id"].n_unique(), frame["n"].sum()
        sql = f"select count(*), count(*), cast(coalesce(sum(n), 0) as bigint) from {name}_1"
        if frame.height and (held := plant.ask_directly(dbms, sql)) != queried:
            problems.append(f"{dbms}.{name}_1 holds (rows, row ids, sum) {held}, and a query gave {queried}")
        frame = frame.drop(_SYSTEM_COLUMNS).with_columns(pl.col("timestamp").dt.epoch("ms"))
        keys = [_SIBLING.sub("", column) for column in frame.columns]
        for values in frame.iter_rows():
            row = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
            accounts[source].add_row(dbms, name, row)
    for reject in plant.node.json("get rejected where format = json"):
        payload = reject["payload"].encode() if "payload" in reject else base64.b64decode(reject["payload_base64"])
        accounts[reject["topic"].partition("/")[2].partition("_")[0]].add_reject(payload)
    for account in accounts.values():
        account.close()
        problems += account.examples
    return accounts, problems
