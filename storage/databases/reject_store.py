"""Rejects and parked messages, kept in the database that their rows were meant for."""

from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from storage import topics
from storage.databases.catalog import BIGINT, TEXT, Catalog
from storage.databases.connection import in_groups, storable
from storage.rejects import Reject

_PAGE = 5000
# In the order of Reject's fields.
_TYPES = {
    "time": BIGINT,
    "source": TEXT,
    "topic": TEXT,
    "payload": None,
    "reason": TEXT,
    "policy": TEXT,
    "parked_under": BIGINT,
    "id": BIGINT,
}


class RejectStore:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._connection = catalog, catalog.connection

    def add(self, rejects: Sequence[Reject]) -> None:
        if not rejects:
            return
        owned = self._catalog.owned
        ((last,),) = self._connection.numbers(f"select last_reject_id from _headrace_stores where {owned}")
        self._connection.execute(f"update _headrace_stores set last_reject_id = {last + len(rejects)} where {owned}")
        columns = [
            pl.Series("owner", [self._catalog.owner] * len(rejects)),
            pl.Series("id", range(last + 1, last + 1 + len(rejects)), pl.Int64),
            pl.Series("parked", [int(reject.parked_under is not None) for reject in rejects], pl.Int64),
            pl.Series("parked_under", [reject.parked_under for reject in rejects], pl.Int64),
            pl.Series("time", [reject.time for reject in rejects], pl.Int64),
            pl.Series("payload", [bytes(reject.payload) for reject in rejects], pl.Binary),
        ]
        for name in ("source", "topic", "reason", "policy"):
            columns.append(pl.Series(name, [storable(getattr(reject, name)) for reject in rejects]))
        self._connection.insert("_headrace_rejects", pl.DataFrame(columns))

    def remove(self, ids: Sequence[int]) -> int:
        deletes = (f"delete from _headrace_rejects where {self._among(group)}" for group in in_groups(ids, _PAGE))
        return sum(map(self._connection.execute, deletes))

    def find(
        self, topic_filter: str | None, since: int | None, until: int | None, after_id: int, limit: int, parked: bool
    ) -> list[Reject]:
        page = _PAGE if topic_filter else min(max(limit, 1), _PAGE)
        ids = list(islice(self._ids(topic_filter, since, until, after_id, parked, page), max(limit, 0)))
        found: list[Reject] = []
        for group in in_groups(ids, _PAGE):
            sql = f"select {', '.join(_TYPES)} from _headrace_rejects where {self._among(group)}"
            found += [Reject(*row) for row in self._connection.select(sql, _TYPES).sort("id").iter_rows()]
        return found

    def count(self, parked: bool) -> int:
        sql = f"select count(*) from _headrace_rejects where {self._catalog.owned} and parked = {int(parked)}"
        return self._connection.numbers(sql)[0][0]

    def drop(self, topic_filter: str | None, since: int | None, until: int | None, after_id: int, parked: bool) -> int:
        ids, dropped = self._ids(topic_filter, since, until, after_id, parked, _PAGE), 0
        while group := list(islice(ids, 10 * _PAGE)):
            with self._connection.transaction():
                dropped += self.remove(group)
        return dropped

    def _among(self, ids: Sequence[int]) -> str:
        return f"{self._catalog.owned} and id in ({', '.join(str(int(id)) for id in ids)})"

    def _ids(
        self, topic_filter: str | None, since: int | None, until: int | None, after_id: int, parked: bool, page: int
    ) -> Iterator[int]:
        where = f"{self._catalog.owned} and parked = {int(parked)}"
        where += "" if since is None else f" and time >= {int(since)}"
        where += "" if until is None else f" and time <= {int(until)}"
        while True:
            sql = f"select id, topic from _headrace_rejects where {where} and id > {int(after_id)} order by id"
            rows = self._connection.select(f"{sql} limit {page}", {"id": BIGINT, "topic": TEXT}).rows()
            yield from (id for id, topic in rows if not topic_filter or topics.matches(topic_filter, topic))
            if len(rows) < page:
                return
            after_id = rows[-1][0]
