"""Starting, stopping, crashing, and what /health says meanwhile."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from storage.config.store import ConfigStore
from storage.folder import DataFolder
from tests.service.load import Load, assert_stored_once
from tests.support.node import environment, has_ended, headrace
from tests.support.tools import free_port, wait_for


def test_what_was_acknowledged_survives_every_kill_once(start_node):
    node = start_node()
    name = node.health()["name"]
    with Load(node, "counter") as load:
        for kind in ("ingest", "http"):
            load.let_through()
            victim = node.child(kind)
            victim.kill()
            wait_for(lambda kind=kind, victim=victim: node.child(kind) not in (None, victim))
            node.wait_ready()
        load.let_through()
        family = psutil.Process(node.process.pid).children(recursive=True)
        node.process.kill()
        wait_for(lambda: all(map(has_ended, family)), 10)
        node.start()
        load.let_through()
        node.kill()
    assert_stored_once(node.start(), "counter_1", load.acknowledged)
    assert node.health()["name"] == name


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_drains_into_the_database_and_exits_0(start_node, number):
    node = start_node()
    node.command("set buffer threshold where time = 60 seconds")
    with Load(node, "counter") as load:
        load.let_through()
        node.process.send_signal(number)
        assert node.process.wait(60) == 0
    with closing(sqlite3.connect(node.folder / "databases" / "mydb.db")) as database:
        assert sorted(n for (n,) in database.execute("select n from counter_1")) == sorted(load.acknowledged)
    assert "Traceback" not in node.log
    late_joiner = headrace("start", "--data", node.folder, "--port", 0, "--master", f"127.0.0.1:{free_port()}")
    assert late_joiner.returncode == 1 and "a ledger of its own" in late_joiner.stderr


def test_a_stuck_process_shows_and_is_restarted(start_node):
    node = start_node("--stuck-seconds", 3)
    ingest, http = node.child("ingest"), node.child("http")
    ingest.suspend()
    node.post("patient", 1)
    wait_for(lambda: node.health().get("status") == "down")
    reply = node.http.get("/health")
    assert reply.status_code == 503 and "ingest process" in reply.json()["problems"][0]
    http.suspend()
    wait_for(lambda: has_ended(ingest) and has_ended(http))
    node.wait_ready().flush()
    assert node.sql("select value from patient_1") == [{"value": 1}]


def test_a_second_node_is_refused_before_it_changes_anything(node, tmp_path):
    store = ConfigStore(DataFolder(node.folder))
    before = store.read()
    for subcommand in ("start", "serve"):
        same_folder = headrace(subcommand, "--data", node.folder, "--port", free_port(), "--name", "usurper")
        assert same_folder.returncode == 1 and "is using the data folder" in same_folder.stderr
    same_port = headrace("start", "--data", tmp_path, "--port", node.port)
    assert same_port.returncode == 1 and f"port {node.port}" in same_port.stderr
    assert store.read() == before and not (tmp_path / "config.db").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["bad.al"], "line 2"),
        (["missing.al"], "missing.al"),
        (["--role", "operator"], "needs --master"),
        (["--role", "master", "--master", "127.0.0.1:1"], "takes no --master"),
        (["--master", "nowhere"], "HOST:PORT"),
        (["--role", "master", "--listen-mqtt", "1"], "stores no data"),
        (["--mqtt", "http://user:hunter2@127.0.0.1"], "mqtt"),
        (["--db", "mysql://user:hunter2@127.0.0.1/db"], "postgresql://"),
        (["--peer-token", "hunter2"], "16"),
        (["--tls-cert", "bad.al"], "PEM"),
    ],
)
def test_a_bad_start_names_its_cause(tmp_path, flags, cause):
    (tmp_path / "bad.al").write_text("connect dbms lab where type = sqlite\nrun msg klient\n")
    done = headrace("start", "--port", 0, *flags, cwd=tmp_path)
    assert done.returncode == 1 and cause in done.stderr
    assert "Traceback" not in done.stderr and "hunter2" not in done.stderr


def test_health_names_what_is_missing_and_the_rest_goes_on(start_node):
    nowhere = free_port()
    node = start_node(
        *("--mqtt", f"mqtt://user:hunter2@127.0.0.1:{nowhere}/plant/#"),
        *("--db", f"postgresql://user:hunter2@127.0.0.1:{nowhere}/plant"),
    )
    node.post("waiting", 1)
    health = wait_for(
        lambda: (health := node.health())["backlog"]["batches"] and len(health["problems"]) > 1 and health
    )
    assert (health["status"], health["ready"]) == ("degraded", True)
    problems = "\n".join(health["problems"])
    assert "is disconnected: " in problems and "database mydb is down: " in problems
    assert "hunter2" not in problems + node.log + " ".join(node.child("ingest").cmdline())


def test_the_two_halves_run_by_hand(start_node, tmp_path):
    node = start_node(subcommand="serve", wait=False)
    wait_for(lambda: node.health().get("ingest") == "stopped")
    node.post("early/bird", 1)
    (tmp_path / "plant.al").write_text("run msg client where broker = rest and topic = (name = late and table = t)")
    command = [sys.executable, "-m", "bytewax.run", f"headrace:flow('plant.al', data='{node.folder}')"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as ingest:
        try:
            node.wait_ready().post("late", 2)
            node.flush()
            assert node.sql("select value from bird_1 union all select value from t order by 1") == [
                {"value": 1},
                {"value": 2},
            ]
            refused = node.http.post("/data/early/bird", content=b"3")
            assert refused.status_code == 400 and "no REST subscription matches" in refused.json()["error"]
        finally:
            ingest.terminate()
    assert ingest.returncode == node.stop() == 0
