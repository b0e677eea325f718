from pathlib import Path

import pytest

from headrace.commands.errors import CommandError
from headrace.commands.scheduler import Scheduler
from storage.config.rules import TopicRule
from storage.config.sources import ListenerSource, MqttSource, RestSource, Tls
from tests.support.tools import wait_for

EVERYTHING = (
    (Path(__file__).parents[2] / "examples/isa95.al").read_text()
    + """
    connect dbms lab where type = sqlite
    connect dbms remote where type = psql and ip = 127.0.0.1 and port = 1 and user = u and password = p
    run message broker where external_ip = !external_ip and external_port = 2883 and bind = false and threads = 6
    run msg client where broker = 127.0.0.1 and port = 1 and topic = a/# and topic = b/#
    run kafka consumer where ip = 127.0.0.1 and port = 1 and topic = plant.line1.#
    map = {"mapping": {"id": "m", "dbms": "lab", "table": "t", "schema": {"v": {"type": "float"}}}}
    blockchain prepare policy !map
    blockchain insert where policy = !map and local = true and master = !ledger_conn
    run msg client where broker = 127.0.0.1 and port = 2883 and topic = (name = c and policy = m)
    partition lab * using insert_timestamp by 14 days
    set retention where dbms = lab and table = t and keep = 90 days
    drop retention where dbms = lab and table = other
    schedule time = 1 day and name = "Drop old" and task drop partition where dbms = lab and table = * and keep = 3
    schedule time = 1 hour task get status
    id add user where name = ann and password = s3cret
    set limit where message_bytes = 1MB and query_seconds = 1 minute
"""
)


def filters(config):
    return {(each.id, rule.filter) for each in config.subscriptions for rule in each.topics}


def test_the_same_script_again_changes_nothing(start, node):
    start(EVERYTHING)
    settled = start(EVERYTHING)
    with node.ledger.view() as catalog:
        length = catalog.length
    assert start(EVERYTHING) == settled
    with node.ledger.view() as catalog:
        assert catalog.length == length
    assert filters(settled) == {(1, "plant/#"), (2, "a/#"), (2, "b/#"), (3, "plant/line1/#"), (4, "c")}
    assert settled.subscriptions[3].source == ListenerSource()
    assert (len(settled.schedules), settled.limits.message_bytes, settled.limits.query_seconds) == (2, 2**20, 60)


def test_a_scripts_subscriptions_are_one_change(start):
    lines = [f"run msg client where broker = rest and topic = t{number}" for number in range(50)]
    text = "\n".join([*lines, "run msg client where broker = rest and topic = (name = t0 and table = last)"])
    config = start(text)
    assert (len(config.subscriptions), config.subscriptions[0].topics[0].table) == (50, "last")
    assert (config.revision, start(text).revision) == (1, 1)


def test_what_start_up_no_longer_makes_goes_and_the_rest_stays(start, run, node):
    start(EVERYTHING)
    run("run msg client where broker = rest and topic = mine")
    run("schedule time = 1 day and name = mine task get status")
    first_version = node.config.read().mapping_version
    config = start("run msg client where broker = 127.0.0.1 and port = 1 and topic = b/#")
    assert filters(config) == {(2, "b/#"), (5, "mine")}
    assert ([each.name for each in config.schedules], config.listener) == (["mine"], None)
    assert (set(config.databases), len(config.retention)) == ({"mydb", "lab", "remote"}, 1)
    for version in range(first_version, config.mapping_version + 1):
        assert "b/#" in [rule.filter for rule in node.config.mapping_at(version).rules["mqtt://127.0.0.1:1"]]


def test_a_script_that_fails_removes_nothing(start, node):
    before = start(EVERYTHING)
    with pytest.raises(CommandError):
        start("get nonsense")
    assert node.config.read() == before
    assert start("on error ignore\nget nonsense") == before


def test_the_default_subscription_gives_way(start, run):
    assert start(None).subscriptions[0].topics == [TopicRule("#", "mydb", dynamic=True)]
    assert start("").subscriptions == []
    flag = (MqttSource("127.0.0.1", 1), TopicRule("a", dynamic=True))
    assert [each.source for each in start(None, subscriptions=[flag]).subscriptions] == [RestSource(), flag[0]]
    run("run msg client where broker = rest and topic = (name = # and table = everything)")
    assert [rule.table for each in start(None).subscriptions for rule in each.topics] == ["everything"]


def test_subscribing_again_replaces_the_mapping_and_keeps_the_login(start, run, node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head = "run msg client where broker = 127.0.0.1 and port = 1 and user = u"
    start(f"{head} and password = p and tls_ca = ca.pem and topic = a and topic = b")
    run(f"{head} and topic = (name = b and table = t)")
    config = node.config.read()
    assert [(each.id, rule.filter, rule.table) for each in config.subscriptions for rule in each.topics] == [
        (1, "a", None),
        (2, "b", "t"),
    ]
    assert {(each.source.password, each.source.tls) for each in config.subscriptions} == {
        ("p", Tls(str(tmp_path / "ca.pem")))
    }
    assert {each.source.tls for each in start(f"{head} and topic = a").subscriptions} == {None}


def test_tasks_repeat_and_report_their_errors(node, run, monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    run("schedule time = 1 second and name = count task n = incr !n")
    run("schedule time = 1 second and name = peek task print $PLACE")
    scheduler = Scheduler(node)
    scheduler.start()
    try:
        wait_for(lambda: int(run("print !n") or 0) >= 2)
        wait_for(lambda: "only a start-up script" in run("get scheduler"))
        run("task remove where name = count")
        assert [each.name for each in node.config.read().schedules] == ["peek"]
    finally:
        scheduler.stop()


def test_what_deployment_scripts_write_is_taken(start):
    config = start("""
        set anylog home /app
        set node name op1
        host = get hostname
        blockchain seed from !ledger_conn
        blockchain reload metadata
        connect dbms system_query where type = psql and unlog = true
        threshold = 60 seconds
        set volume = 10 KB
        set buffer threshold where time = !threshold and volume = !volume
        drop partition where dbms = mydb and table = not_yet and keep = 3
        <run msg client where broker = rest and only_log = false and topic = (name = a and persist = false and
            table = 'bring [t]' and column.code = (type = char(3) and value = 'bring [code]'))>
    """)
    (rule,) = config.subscriptions[0].topics
    assert (config.buffer.seconds, config.buffer.volume) == (60, 10240) and config.variables["host"]
    assert (rule.table, rule.columns[0].value) == ("bring [t]", "bring [code]")
    with pytest.raises(CommandError, match="expected false for persist"):
        start("run msg client where broker = rest and topic = (name = a and table = t and persist = true)")
