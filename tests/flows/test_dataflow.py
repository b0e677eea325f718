"""The dataflow as Bytewax runs it, and what it does while a database is away."""

import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from connectors.journal import Batch, Journal
from flows.mapping.origins import Origin
from flows.mapping.work import Work
from flows.window import Window
from headrace.node import Node
from storage.config.settings import Buffer
from storage.config.sources import PUT
from storage.config.store import ConfigStore
from storage.errors import UnavailableError
from storage.folder import DataFolder
from storage.rejects import Reject
from storage.types import ColumnType
from tests.support.postgres import Postgres
from tests.support.tools import wait_for


def bytewax(call, *options):
    command = [sys.executable, "-m", "bytewax.run", call, *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def count(folder, table):
    with closing(Node(folder)) as node, node.database("mydb") as database:
        return database.count_rows(table)


def item(rejects, flush=False):
    work = Work([], {"mydb": 1}, flush=flush, read_at=time.monotonic())
    work.outputs["mydb"].rejects = [Reject(0, "", "", b"", "")] * rejects
    return work


def test_the_window_closes_on_size_on_request_and_on_time_from_its_first_row(monkeypatch):
    window, buffer, start = Window(), Buffer(seconds=10, rows=3), time.monotonic()
    assert [len(window.add(work, buffer)) for work in (item(2), item(1), item(1), item(0, flush=True))] == [0, 2, 0, 2]
    for seconds, closed in ((0, 0), (9, 0), (10, 3)):
        monkeypatch.setattr(time, "monotonic", lambda now=start + seconds: now)
        assert len(window.add(item(seconds < 10), buffer)) == closed


@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_flow_alone_stores_in_order_and_drains_on_sigterm(tmp_path, workers):
    folder = DataFolder(tmp_path)
    with ConfigStore(folder).edit() as config:
        config.buffer.seconds = 3600
    journal, call = Journal(folder), f"flows.ingest:flow(data={str(tmp_path)!r})"
    with bytewax(call, "-w", workers) as process:
        wait_for(folder.status.exists, 60)
        with bytewax(call) as second:
            assert "another ingest process" in second.communicate(timeout=60)[0]
        for number in range(50):
            journal.append([Batch(PUT, 0, ["mydb/t"], [b"%d" % number], [1])])
        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
    with closing(Node(folder)) as node, node.database("mydb") as database:
        rows = database.edge(["t"], {"value": ColumnType.NUMBER}, "row_id", False, 100)
    assert (rows["value"].to_list(), journal.size()) == (list(range(50)), 0)


def test_the_replay_flow_stores_all_of_a_capture_or_none(tmp_path):
    capture, folder = tmp_path / "capture", DataFolder(tmp_path / "data")
    good = json.dumps({"topic": "a/b", "payload": "1", "time": "2026-11-03T12:00:00Z"}) + "\n"
    call = f"flows.replay:flow({str(capture)!r}, data={str(folder.path)!r})"
    capture.write_text(good * 2 + '{"topic": \n')
    with bytewax(call) as process:
        assert "line 3" in process.communicate(timeout=60)[0]
    capture.write_text(good * 3)
    with bytewax(call) as process:
        assert process.communicate(timeout=60)[0] == "3 messages: 3 rows, 0 rejects, 0 empty\n"
    assert count(folder, "b_1") == 3


def test_a_database_that_is_down_holds_up_no_other_and_catches_up(start_node):
    with Postgres() as server:
        server.stop()
        node = start_node(
            script=f"""
            connect dbms far where type = psql and url = "{server.new_database_url()}"
            run msg client where broker = rest and topic = (name = t and dbms = "bring [db]" and table = t)
            """
        )
        sent = 0

        def send_to_both():
            nonlocal sent
            node.post("t", [{"db": db, "n": n} for n in range(sent, sent + 100) for db in ("mydb", "far")])
            sent += 100
            wait_for(lambda: len(node.rows("select n from t")) == sent)

        for change in (server.start, lambda: server.stop("immediate"), server.start):
            send_to_both()
            send_to_both()
            change()
        wait_for(lambda: len(node.rows("select n from t", "far")) >= sent)
        node.flush()
        for dbms in ("mydb", "far"):
            assert [row["n"] for row in node.sql("select n from t order by row_id", dbms)] == list(range(sent))
        wait_for(lambda: Journal(DataFolder(node.folder)).size() == 0)


def test_a_row_that_the_database_refuses_is_a_reject_with_its_own_bytes(start_node, postgres):
    node = start_node("--db", url := postgres.new_database_url())
    node.post("t", {"n": 0})
    node.flush()
    postgres.psql(url, "alter table t_1 add constraint lucky check (n <> 13)")
    node.post("t", [{"n": n} for n in range(1, 200)])
    node.flush()
    (reject,) = node.json("get rejected where format = json")
    assert (reject["payload"], "lucky" in reject["reason"]) == ('{"n": 13}', True)
    postgres.psql(url, "alter table t_1 drop constraint lucky")
    node.command("replay rejected")
    assert sorted(row["n"] for row in node.sql("select n from t_1")) == list(range(200))
    assert node.json("get rejected where format = json") == []


def test_refused_rows_are_traced_through_the_journal_across_items_and_databases(start_node):
    node = start_node(
        script="""
        connect dbms other where type = sqlite
        run msg client where broker = rest and topic = (name = t and dbms = "bring [db]" and table = t)
        """
    )
    names = ("mydb", "other")
    node.post("t", [{"db": db, "n": 1} for db in names])
    node.flush()
    for db in names:
        with closing(sqlite3.connect(node.folder / "databases" / f"{db}.db")) as direct:
            direct.execute(
                "create trigger no before insert on t when new.n % 97 = 0 begin select raise(abort, 'no'); end"
            )
    node.command("set buffer threshold where time = 1 hour")
    rows = [{"db": names[n % 2], "n": n} for n in range(2, 2000)]
    for at in range(0, len(rows), 200):
        node.post("t", [])
        node.post("t", rows[at])
        node.post("t", rows[at + 1 : at + 200])
        time.sleep(0.03)  # So that the window holds several items.
    node.flush()
    refused = [json.loads(reject["payload"]) for reject in node.json("get rejected where format = json")]
    assert sorted(refused, key=lambda row: row["n"]) == [row for row in rows if row["n"] % 97 == 0]
    stored = [row["n"] for db in names for row in node.sql("select n from t where n > 1", db)]
    assert sorted(stored) == [row["n"] for row in rows if row["n"] % 97]


def test_a_trimmed_journal_never_gives_another_message_for_a_refused_row(tmp_path):
    journal = Journal(DataFolder(tmp_path))
    journal.append([Batch(PUT, 0, ["mydb/t"], [b"1"], [1]), Batch(), Batch(PUT, 0, ["mydb/t"], [b"2"], [2])])
    origin = Origin(0, [None, None], 1, 3)
    assert origin.read(journal).payloads == [b"1", b"2"]
    journal.trim(1)
    with pytest.raises(UnavailableError, match="trimmed"):
        origin.read(journal)
