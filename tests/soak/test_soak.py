"""The soak's short form, and proof that its reckoning sees each kind of damage."""

import pytest

from tests.soak.messages import Book
from tests.soak.reconcile import Account
from tests.soak.run import soak

# Kafka's group takes seconds to form again after each kill of ingest, so those come first.
SHORT_FORM = (
    "kill-at-journal-synced-kafka",
    "kill-at-journal-synced-mqtt",
    "kill-at-journal-synced-local",
    "kill-at-ledger-answered",
    "kill-at-ddl-sqlite",
    "kill-at-inserted-postgres",
    "kill-at-committed-sqlite",
    "kill-at-trimmed",
    "replace-mapping",
    "kill-supervisor",
    "kill-at-journal-synced-rest",
    "jump-clock",
    "cut-postgres",
    "cut-mosquitto",
    "restart-broker",
    "crash-postgres",
    "restart-master",
    "fill-disk",
    "fill-journal",
)


@pytest.mark.timeout(400)
def test_all_that_was_acknowledged_is_stored_once_through_the_faults(tmp_path):
    outcome = soak(tmp_path, seed=1, faults=SHORT_FORM, messages=10_000, rate=1200)
    assert outcome.problems == []
    assert all(account.counts["acknowledged"] and account.counts["rows"] for account in outcome.accounts.values())
    assert outcome.accounts["listener"].counts["rejects"] > 0
    assert outcome.accounts["mosquitto"].counts["MQTT repeats"] > 0


def failures(damage, offers=1, acknowledged=1):
    """Store 5,000 messages as they should be but for `damage`, which is given the rows and rejects to change."""
    book = Book("listener", seed=1)
    messages = book.take(5000)
    for message in messages:
        book.offers[message.n] = book.acknowledged[message.n] = 1
    book.offers[0], book.acknowledged[0] = offers, acknowledged
    rows = [(message.dbms, message.name, message.row) for message in messages if message.row]
    rejects = [message.reject for message in messages if message.reject]
    damage(rows, rejects)
    account = Account(book)
    for row in rows:
        account.add_row(*row)
    for payload in rejects:
        account.add_reject(payload)
    account.close()
    return {kind: count for kind, count in account.counts.items() if kind not in ("acknowledged", "rows", "rejects")}


def drop_first_row(rows, rejects):
    del rows[0]


def repeat_first_row(rows, rejects):
    rows.append(rows[0])


@pytest.mark.parametrize(
    ("damage", "first_message", "expected"),
    [
        (lambda rows, rejects: None, {}, {}),
        (drop_first_row, {}, {"lost": 1}),
        (drop_first_row, {"acknowledged": 0}, {}),
        (lambda rows, rejects: rejects.remove(next(r for r in rejects if b"bad" in r)), {}, {"lost": 1}),
        (repeat_first_row, {}, {"stored twice": 1}),
        (repeat_first_row, {"offers": 2}, {"MQTT repeats": 1}),
        (lambda rows, rejects: rejects.append(next(r for r in rejects if b"bad" not in r)), {}, {"stored twice": 1}),
        (lambda rows, rejects: rows[0][2].update(value=0.5), {}, {"changed": 1}),
        (lambda rows, rejects: rejects.append(rejects.pop() + b" "), {}, {"changed": 1}),
        (lambda rows, rejects: None, {"offers": 0, "acknowledged": 0}, {"stored unsent": 1}),
    ],
)
def test_the_reckoning_sees_damage(damage, first_message, expected):
    assert failures(damage, **first_message) == expected
