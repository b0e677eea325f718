"""A data folder of format version 1 opens whole. `tests/fixtures/make_folder.py` shows what went into it."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from connectors.journal import Journal
from storage.config.store import ConfigStore
from storage.credentials import check_password
from storage.folder import DataFolder
from tests.support.node import headrace

ARCHIVE = Path(__file__).parent.parent / "fixtures" / "format_1.tar.xz"


def unpack(target):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(target, filter="data")
    return target / "data"


@pytest.fixture(scope="module")
def node(start_module_node, tmp_path_factory):
    node = start_module_node(folder=unpack(tmp_path_factory.mktemp("format_1")))
    node.flush()
    return node


def table(node, sql, dbms="mydb"):
    return [tuple(row.values()) for row in node.sql(sql, dbms)]


def test_the_journal_is_undrained(tmp_path):
    journal = Journal(DataFolder(unpack(tmp_path)))
    payloads = [payload for _, batch in journal.read(0, journal.head(), 10**6) for payload in batch.payloads]
    assert b'"quality"' in payloads[0] and payloads[1:] == [b'{"w": 2}', b'{"w": 3}']


def test_stored_rows_keep_their_values_and_the_journal_adds_its_own(node):
    sql = "select row_id, extract(day from timestamp), value, value_str, quality from temperature_1 order by row_id"
    assert table(node, sql) == [
        (1, 1, 20, None, None),
        (2, 2, 21.5, None, None),
        (3, 3, None, "fault", None),
        (4, 4, 23, None, "good"),
    ]
    assert table(node, 'select "on", serial, drive_a, x from motor_1') == [(True, 2**60 + 1, 1, None)]
    assert table(node, "select count(*), sum(n) from samples_1") == [(6000, sum(range(6000)))]
    assert (node.health()["status"], node.health()["name"]) == ("ok", "fixture")


def test_each_waiting_message_gets_the_mapping_that_it_was_accepted_under(node):
    node.post("scale", {"w": 4})
    node.flush()
    assert table(node, "select weight, unit from scale order by row_id", "lab") == [
        (1, "kg"),
        (2, "kg"),
        (3, "lb"),
        (4, "lb"),
    ]


def test_partitions(node):
    listed = node.command("get partitions where dbms = mydb and table = temperature_1")
    assert all(f"2026-01-0{day}" in listed for day in (1, 2, 3, 4))
    assert table(node, "select value from temperature_1 where timestamp >= '2026-01-04'") == [(23,)]


def test_rejects_keep_their_bytes_and_can_be_replayed(node):
    def payloads():
        rejects = node.json("get rejected where format = json")
        return sorted(reject.get("payload") or reject["payload_base64"] for reject in rejects)

    assert payloads() == ["//4=", '{"value": ', '{"w": 1.5}']
    assert "Replayed: 3" in node.command("replay rejected")
    assert payloads() == ["//4=", '{"value": ', '{"w": 1.5}']


def test_the_namespace_keeps_its_spellings_and_its_curation(node):
    roots = {root["name"]: root for root in node.http.get("/uns").json()}
    assert roots["acme"]["metadata"] == {"owner": "maintenance"}
    assert sorted(level["original"] for level in roots["plant"]["children"]) == ["Line 2", "line1"]
    assert table(node, 'select count(*) from "acme/leeds/line1/temperature"') == [(4,)]
    node.post("plant/line3/temperature", 30)
    node.flush()
    assert table(node, "select value from temperature_2") == [(30,)]


def test_settings_users_and_schedules(node):
    store = ConfigStore(DataFolder(node.folder))
    assert check_password(store.read(), "viewer", "fixture-password") == "read"
    assert [rule.dbms for rule in store.read().retention] == ["lab"]
    assert node.json("get limits where format = json")["nesting"] == 20
    assert "Daily flush" in node.command("get scheduler")


@pytest.mark.parametrize("store", ["config.db", "journal.db", "ledger.db"])
def test_a_newer_format_is_refused(tmp_path, store):
    folder = unpack(tmp_path)
    with closing(sqlite3.connect(folder / store)) as connection:
        connection.execute("pragma user_version = 999")
    done = headrace("start", "--data", folder, "--port", 0)
    assert done.returncode == 1 and f"{store} has format version 999" in done.stderr
