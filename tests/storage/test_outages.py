import socket
import subprocess
import sys

import pytest

from storage.config.databases import DatabaseSpec, check_url, postgres_url
from storage.databases import sqlite
from storage.databases.database import open_database
from storage.databases.writer import Writer
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from tests.storage.site import Site
from tests.support.postgres import Postgres
from tests.support.tools import free_port

HOLD_LOCK = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("begin immediate")
print("locked", flush=True)
sys.stdin.read()
"""


def test_postgres_stops_and_comes_back(tmp_path):
    with Postgres() as server, Site(tmp_path, server) as site:
        site.add("t", value=[1.0])
        write = site.next_write(site.frame("t", value=[2.0]))
        server.stop()
        for attempt in (lambda: site.db.write(write), lambda: site.rows("t", "value"), site.open):
            with pytest.raises(UnavailableError, match="database mydb: ") as failure:
                attempt()
            assert server.password not in str(failure.value)
        server.start()
        assert site.reopen() == 1
        site.db.write(write)
        assert site.sql("select row_id, value from t order by 1") == ["1|1", "2|2"]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("postgresql://headrace:wrong-pw@127.0.0.1:{port}/headrace", "password authentication failed"),
        ("postgresql://headrace:wrong-pw@127.0.0.1:{closed}/db", "refused"),
        ("postgresql://headrace:wrong-pw%zz@127.0.0.1:{port}/db", "percent-encoded"),
        ("postgresql://headrace:wrong-pw@127.0.0.1:{silent}/db?connect_timeout=2", "timeout"),
    ],
)
def test_a_failed_connection_gives_its_reason_and_no_password(tmp_path, postgres, url, reason):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UnavailableError, match=reason) as failure:
        url = url.format(port=postgres.port, closed=free_port(), silent=silent.getsockname()[1])
        open_database(DataFolder(tmp_path), DatabaseSpec("mydb", url), "a")
    assert "wrong-pw" not in str(failure.value)


def test_addresses_keep_their_password_to_themselves():
    url = postgres_url("127.0.0.1", 5432, "me", "p@ss/w#rd", "plant")
    check_url(url)
    assert DatabaseSpec("mydb", url).location == "postgresql://127.0.0.1:5432/plant"
    for bad in ("postgresql://me:p@ss@127.0.0.1/db", "postgresql://me:p/ss@127.0.0.1/db", "mysql://127.0.0.1/db"):
        with pytest.raises(HeadraceError, match="percent-encoded"):
            check_url(bad)


def test_a_wide_window_is_finished_after_a_crash(postgres_site, monkeypatch):
    site, names = postgres_site, [f"t{number}" for number in range(330)]
    site.sql("create table t329 (mine text)")
    commit = Writer._commit

    def die_after_one_piece(writer, *arguments, any_width):
        if any_width and site.reader.table_stats():
            raise UnavailableError("gone")
        return commit(writer, *arguments, any_width=any_width)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="gone"):
        patch.setattr(Writer, "_commit", die_after_one_piece)
        site.add(names, value=[float(number) for number in range(330)])
    assert site.reopen() == 1
    assert {name: stats.rows_written for name, stats in site.db.table_stats().items()} == dict.fromkeys(names[:-1], 1)
    (reject,) = site.db.rejects()
    assert (reject.source, reject.topic) == ("put", "mydb/t329")
    assert reject.payload == b'{"timestamp":"2026-04-17T00:05:29.000000Z","value":329.0}'


def test_a_locked_sqlite_file_is_an_outage_and_can_still_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_MILLISECONDS", 50)
    with Site(tmp_path) as site:
        site.add("t", value=[1.0])
        write = site.next_write(site.frame("t", value=[2.0]))
        command = [sys.executable, "-c", HOLD_LOCK, site.folder.databases / "mydb.db"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
            assert user.stdout.readline() == b"locked\n"
            with pytest.raises(UnavailableError, match="locked"):
                site.db.write(write)
            with site.open() as reader:
                assert reader.count_rows("t") == 1
        assert site.reopen() == 1
        site.db.write(write)
        assert site.column("t", "value") == [1.0, 2.0]


def test_a_full_sqlite_file_is_an_outage_and_rejects_nothing(sqlite_site):
    site = sqlite_site
    site.add("t", tag=["x"])
    site.db._connection.execute("pragma max_page_count = 50")
    write = site.next_write(site.frame("t", tag=["x" * 1000] * 1000))
    with pytest.raises(UnavailableError, match="full"):
        site.db.write(write)
    assert (site.reopen(), site.db.write(write), site.db.count_rows("t")) == (1, 0, 1001)
