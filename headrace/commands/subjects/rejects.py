"""Rejects

A reject is a message, or one element of it, that did not become a row. It is kept with its bytes and the reason.
"""

import base64
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice

import msgspec

from connectors.journal import Batch
from headrace.commands.kinds import COUNT, MOMENT, Kind, whole_number
from headrace.commands.lookups import connected
from headrace.commands.reply import JSON, Reply, show_time, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage import clock
from storage.config.databases import LOCAL_STORE
from storage.names import database_name
from storage.rejects import Reject
from storage.topics import check_filter

_PAGE = 200
_TABLE_ROWS = 100
_SHOWN_BYTES = 80


def _filter(text: str) -> str:
    check_filter(text)
    return text


def _id(text: str) -> tuple[str, int]:
    store, _, number = text.rpartition(":")
    if not store:
        raise ValueError
    return store, COUNT.convert(number)


_FILTERS = (
    Option("topic", Kind("a topic filter", _filter), "Only these topics"),
    Option("since", MOMENT, "Only those that arrived at this time or later"),
    Option("until", MOMENT, "Only those that arrived up to this time"),
    Option(
        "dbms",
        Kind("a database", lambda text: text if text == LOCAL_STORE else database_name(text)),
        f"Only those kept in this database. `{LOCAL_STORE}` keeps those that belong to none",
    ),
)


@command(
    "get rejected",
    *_FILTERS,
    Option("limit", whole_number(1), f"At most this many. A table shows {_TABLE_ROWS} by default, and JSON all"),
    Option("after", Kind("a reject's id such as mydb:17", _id), "Start after the reject with this `id`"),
    Option("offset", COUNT, "Skip this many", default="0"),
    FORMAT,
    example="get rejected where topic = plant/# and since = now() - 1 hour and format = json",
)
def get_rejected(session: Session, arguments: Arguments) -> Reply:
    """List rejects, oldest first in each database. JSON has `id`, `topic`, `time`, `reason`, `source`, and `payload` or
    `payload_base64`."""
    first_store, after = arguments["after"] or ("", 0)
    stores = [store for store in _stores(session, arguments) if store >= first_store]
    found = (
        (f"{store}:{reject.id}", reject)
        for store in stores
        for page in _pages(session, store, arguments, after if store == first_store else 0)
        for reject in page
    )
    found_here = islice(found, arguments["offset"], None)
    if arguments["format"] == "json":
        _count(session, stores)  # A database that is down must fail now, and not halfway through the reply.
        return Reply(JSON, _json_chunks(islice(found_here, arguments["limit"])))
    rows = [
        [
            id,
            show_time(each.time),
            each.topic,
            each.reason,
            each.payload[:_SHOWN_BYTES].decode(errors="backslashreplace"),
        ]
        for id, each in islice(found_here, arguments["limit"] or _TABLE_ROWS)
    ]
    more = f"There are more: add after = {rows[-1][0]}\n" if next(found_here, None) else ""
    return text_reply(text_table(("ID", "Time", "Topic", "Reason", "Payload"), rows) + more)


@command("replay rejected", *_FILTERS, access="admin", chore=True)
def replay_rejected(session: Session, arguments: Arguments) -> Reply:
    """Run rejects through today's mapping, and return when their rows are queryable. Those that fail again stay."""
    node, stores, replayed = session.node, _stores(session, arguments), 0
    lock = node.folder.lock("reject-replay")  # Two replays at once would store each row twice.
    try:
        node.flush()
        # What fails again gets a new id, and must not be met again in this run.
        ends = {store: deque(_pages(session, store, arguments), maxlen=1) for store in stores}
        for store, last_id in {store: pages[0][-1].id for store, pages in ends.items() if pages}.items():
            for page in _pages(session, store, arguments):
                if not (rejects := [reject for reject in page if reject.id <= last_id]):
                    break
                config = node.config.read()
                node.journal.append(
                    Batch.replaying(store, rejects, config.mapping_version), config.limits.journal_bytes
                )
                replayed += len(rejects)
        node.flush()
    finally:
        os.close(lock)
    return text_reply(f"Replayed: {replayed}. Rejects now stored: {_count(session, stores)}.")


@command("drop rejected", *_FILTERS, access="admin", chore=True, example="drop rejected where until = now() - 30 days")
def drop_rejected(session: Session, arguments: Arguments) -> Reply:
    """Delete rejects for good: all of them, unless a filter is given."""
    dropped = 0
    for store in _stores(session, arguments):
        with session.node.database(store) as database:
            dropped += database.drop_rejects(arguments["topic"], arguments["since"], arguments["until"])
    return text_reply(f"Dropped: {dropped}.")


def _stores(session: Session, arguments: Arguments) -> list[str]:
    config = session.node.config.read()
    if name := arguments["dbms"]:
        return [name if name == LOCAL_STORE else connected(config, name)]
    return sorted([LOCAL_STORE, *config.databases]) if config.identity.ingests else []


def _pages(session: Session, store: str, arguments: Arguments, after: int = 0) -> Iterator[list[Reject]]:
    """Each page has a connection of its own, because the chunks of one reply are made on different threads."""
    while True:
        with session.node.database(store) as database:
            page = database.rejects(arguments["topic"], arguments["since"], arguments["until"], after, _PAGE)
        if not page:
            return
        yield page
        after = page[-1].id


def _count(session: Session, stores: list[str]) -> int:
    total = 0
    for store in stores:
        with session.node.database(store) as database:
            total += database.count_rejects()
    return total


def _json_chunks(rejects: Iterator[tuple[str, Reject]]) -> Iterator[bytes]:
    chunk = bytearray(b"[")
    for index, (id, reject) in enumerate(rejects):
        try:
            payload = {"payload": reject.payload.decode()}
        except UnicodeDecodeError:
            payload = {"payload_base64": base64.b64encode(reject.payload).decode()}
        entry = {"id": id, "topic": reject.topic, "time": clock.to_iso(reject.time), "reason": reject.reason}
        chunk += b",\n" * bool(index) + msgspec.json.encode(entry | {"source": reject.source} | payload)
        if len(chunk) > 1 << 20:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk + b"]")
