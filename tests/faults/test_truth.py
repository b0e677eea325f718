"""/health and `get processes` name each fault while it lasts and forget it afterwards, and its messages are kept."""

import itertools
import sqlite3
import time
from contextlib import closing

import pytest

from storage.status import STALE_SECONDS
from tests.soak.disk import Disk
from tests.soak.proxy import Proxy
from tests.soak.traps import Traps
from tests.support.mosquitto import Mosquitto
from tests.support.node import RunningNode
from tests.support.tools import wait_for

SCRIPT = """
connect dbms lab where type = sqlite
<run msg client where broker = rest and
    topic = (name = plant/# and dbms = mydb and dynamic = true) and
    topic = (name = lab/# and dbms = lab and dynamic = true)>
run msg client where broker = 127.0.0.1 and port = {port} and topic = (name = plant/# and dynamic = true)
"""
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    return Traps(tmp_path_factory.mktemp("saboteur") / "orders")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture(scope="module")
def master_link(start_module_node):
    with Proxy(start_module_node("--role", "master", wait=False).port) as link:
        yield link


@pytest.fixture(scope="module")
def node(start_module_node, traps, broker, master_link):
    env = traps.env | {"SABOTEUR_STUCK_SECONDS": "2"}
    flags = "--role", "operator", "--master", f"127.0.0.1:{master_link.port}"
    node = start_module_node(*flags, script=SCRIPT.format(port=broker.port), env=env)
    await_well(node)
    return node


def await_problem(node, words):
    """Gives /health and `get processes`, once both have the words."""

    def look():
        health, processes = node.health(), node.json("get processes where format = json")
        return words in "\n".join(health["problems"]) and words in str(processes) and (health, processes)

    return wait_for(look, 60)


def await_well(node):
    wait_for(lambda: node.health().get("status") == "ok", 60)
    wait_for(lambda: states(node.json("get processes where format = json")) == {"Running", "Not declared"}, 60)


def states(processes):
    return {process["Status"] for process in processes.values()}


def post(node, topic="plant/meter"):
    node.post(topic, {"n": (n := next(NUMBERS))})
    return n


def assert_heals(node, n, table="meter_1"):
    await_well(node)
    sql = f"select n from {table} where n = {n}"
    wait_for(lambda: node.rows(sql), 60)
    node.flush()
    assert node.sql(sql) == [{"n": n}]


def test_a_step_that_hangs(node, traps):
    traps.arm("extracted", "hang")
    n = post(node)
    health, processes = await_problem(node, "the dataflow has been stuck")
    assert (health["status"], processes["Operator"]["Status"]) == ("down", "Stuck")
    assert node.http.get("/health").status_code == 503
    traps.release("extracted")
    assert_heals(node, n)


def test_a_step_that_raises_ends_the_process_and_is_logged(node, traps):
    ingest = node.child("ingest")
    traps.arm("extracted", "raise")
    n = post(node)
    wait_for(lambda: node.child("ingest") not in (None, ingest))
    assert "sabotage at extracted" in node.log
    assert_heals(node, n)


def test_a_write_that_hangs(node, traps):
    traps.arm("inserted-mydb", "hang")
    n = post(node)
    health, _ = await_problem(node, "a write to database mydb has been stuck")
    assert health["status"] == "degraded" and health["databases"]["mydb"]["backlog_batches"] > 0
    traps.release("inserted-mydb")
    assert_heals(node, n)


@pytest.mark.parametrize("step", ["inserted-mydb", "committed-mydb", "trimmed"])
def test_a_thread_outlives_an_error_that_nobody_expects(node, traps, step):
    traps.arm(step, "raise")
    n = post(node)
    wait_for(lambda: f"sabotage at {step}" in node.log)
    assert_heals(node, n)


def test_a_source_outlives_an_error_that_nobody_expects(node, traps, broker):
    traps.arm("mqtt-received", "raise")
    broker.publish("plant/meter", f'{{"n": {(n := next(NUMBERS))}}}')
    wait_for(lambda: "sabotage at mqtt-received" in node.log)
    assert_heals(node, n)


def test_a_broker_that_goes_away(node, broker):
    broker.stop()
    health, processes = await_problem(node, f"mqtt://127.0.0.1:{broker.port} is disconnected")
    assert (health["status"], processes["MQTT"]["Status"]) == ("degraded", "Disconnected")
    broker.start()
    broker.publish("plant/meter", f'{{"n": {(n := next(NUMBERS))}}}')
    assert_heals(node, n)


def test_a_locked_file_builds_a_backlog_and_holds_up_no_other_database(node):
    with closing(sqlite3.connect(node.folder / "databases" / "mydb.db", timeout=30)) as intruder:
        intruder.execute("begin immediate")
        n = post(node)
        await_problem(node, "a backlog of")
        health, processes = await_problem(node, "database is locked")
        assert not health["databases"]["mydb"]["up"] and health["backlog"]["bytes"] > 0
        assert [processes[f"Database {name}"]["Status"] for name in ("mydb", "lab")] == ["Down", "Running"]
        other = post(node, "lab/scale")
        assert wait_for(lambda: node.rows("select n from scale_1", "lab")) == [{"n": other}]
    assert_heals(node, n)


def test_a_full_journal_holds_back_every_source(node, traps, broker):
    traps.arm("inserted-mydb", "hang")
    node.post("plant/meter", {"note": "x" * 2000})
    wait_for(lambda: traps.victim("inserted-mydb"))
    node.command("set limit where journal_bytes = 1KB")
    refused = node.http.post("/data/plant/refused", content=b"1")
    assert refused.status_code == 503 and "journal_bytes" in refused.text
    broker.publish("plant/meter", f'{{"n": {(n := next(NUMBERS))}}}')
    await_problem(node, "holding back: the journal is at its limit")
    traps.release("inserted-mydb")
    assert_heals(node, n)
    node.command("set limit where journal_bytes = 1GB")
    assert node.rows("select * from refused_1") == []


def test_a_master_out_of_reach(node, master_link):
    assert_heals(node, post(node))
    master_link.unplugged = True
    await_problem(node, "not in sync with the master")
    new, known = post(node, "plant/newcomer"), post(node)
    _, processes = await_problem(node, "1 messages are parked in mydb")
    assert processes["Blockchain Sync"]["Status"] == "Failing"
    wait_for(lambda: node.rows(f"select n from meter_1 where n = {known}"))
    master_link.unplugged = False
    assert_heals(node, new, "newcomer_1")


@pytest.mark.parametrize("seconds", [400 * 86_400, -400 * 86_400, 0])
def test_a_jump_of_the_clock_raises_no_alarm_and_holds_up_no_row(node, traps, seconds):
    ingest = node.child("ingest")
    traps.shift_clock(seconds)
    assert_heals(node, post(node))
    assert node.child("ingest") == ingest


@pytest.mark.parametrize("mount", [True, False], ids=["tmpfs if allowed", "file size limit"])
def test_a_full_disk_is_named_and_kills_no_process(tmp_path, mount):
    with Disk(tmp_path / "disk", mount) as disk:
        node = RunningNode(tmp_path / "node")
        node.folder = disk.path / "data"
        try:
            n = post(node.start())
            node.flush()
            ingest = node.child("ingest")
            with disk.full(node):
                # The journal's own free pages last for a while.
                refused = wait_for(lambda: (r := node.http.post("/data/big", content="x" * 10**6)).is_error and r)
                assert refused.status_code == 503 and "disk" in refused.text
                await_problem(node, "disk")
                time.sleep(STALE_SECONDS + 0.5)  # Long enough for a process that cannot report to be taken for dead.
                wait_for(lambda: node.health()["ingest"] == "running", 10)
                assert node.sql("select n from meter_1") == [{"n": n}]
            assert_heals(node, post(node))
            assert node.child("ingest") == ingest
        finally:
            node.kill()
            node.http.close()
