"""A master, two operators and a query node. The tests share them and leave them as they found them."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.tools import wait_for


@pytest.fixture(scope="module")
def network(start_module_node, mosquitto):
    """The others start first, so they all start with their master down."""
    master = start_module_node("--role", "master", wait=False)
    master.kill()
    shared = "--mqtt", f"mqtt://127.0.0.1:{mosquitto.port}/$share/operators/shared/#"
    joining = "--master", master.address
    operators = [
        start_module_node("--role", "operator", "--name", name, *joining, *shared, wait=False)
        for name in ("op1", "op2")
    ]
    query = start_module_node("--role", "query", *joining, wait=False)
    for node in (*operators, query):
        assert "master" in node.wait_ready().health()["problems"][0]
    master.start()
    wait_for(lambda: all(node.health()["status"] == "ok" for node in (*operators, query)))
    return SimpleNamespace(master=master, operators=operators, query=query)


def send(operator, topic, payload):
    operator.post(topic, payload)
    operator.flush()


def test_each_node_registers_itself(network):
    def ports(kind):
        return sorted(policy[kind]["port"] for policy in network.query.json(f"blockchain get {kind}"))

    wait_for(lambda: ports("operator") == sorted(operator.port for operator in network.operators))
    assert (ports("master"), ports("query")) == ([network.master.port], [network.query.port])
    assert network.query.command(f"run client ({network.operators[1].address}) get status").count("op2@") == 1
    for node in (network.master, network.query):
        assert node.child("ingest") is None
        assert "stores no rows" in node.json("sql mydb select 1")["Statistics"][0]["Warning"]
        refused = node.http.post("/data/misplaced", content=b"1")
        assert refused.status_code == 400 and "operator" in refused.json()["error"]


def test_operators_that_meet_names_in_different_orders_agree(network):
    keys = ["A+", "A-", "a.b", "a_b"]
    messages = [(f"race/{place}/flow", key) for place in ("x", "y", "X", "x!") for key in keys]

    def feed(seed):
        for topic, key in random.Random(seed).sample(messages, len(messages)):
            network.operators[seed].post(topic, {key: f"{topic} {key}"})
        network.operators[seed].flush()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(feed, (0, 1)))

    trees = [node.http.get("/uns").json() for node in (*network.operators, network.query, network.master)]
    assert all(tree == trees[0] for tree in trees)
    places = {}
    for table in (f"flow_{number}" for number in range(1, 5)):
        for row in network.query.sql(f"select a, a_2, a_b, a_b_2 from {table}"):
            ((column, value),) = ((column, value) for column, value in row.items() if value)
            places.setdefault(value, []).append((table, column))
    assert len(places) == len(messages) == len({first for first, _ in places.values()})
    assert all(first == second for first, second in places.values())


def test_operators_share_one_stream(network, mosquitto):
    mosquitto.publish("shared/meter", [json.dumps({"n": n}) for n in range(200)])
    sql = "select count(*) as n, count(distinct n) as different, count(distinct tsd_name) as operators from meter_1"
    wait_for(lambda: network.query.rows(sql) == [{"n": 200, "different": 200, "operators": 2}])


def test_a_dead_operator_is_named(network):
    first, second = network.operators
    for operator in network.operators:
        send(operator, "split", 1)
    second.kill()
    try:
        sql = {"sql": "select count(*) as n from split_1"}
        failed = network.query.http.get("/query", params=sql)
        assert failed.status_code == 503 and "op2" in failed.json()["error"]
        partial = network.query.http.get("/query", params=sql | {"subset": "true"})
        assert partial.json() == [{"n": 1}] and "op2" in partial.headers["Headrace-Missing-Nodes"]
        by_header = network.query.request(f'sql mydb "{sql["sql"]}"', "GET", destination="network", subset="true")
        assert by_header.json()["Query"] == [{"n": 1}]
    finally:
        second.start()
    assert first.sql(sql["sql"]) == [{"n": 2}]


def test_without_the_master_known_topics_go_on_and_new_ones_wait(network):
    operator, query = network.operators[0], network.query
    send(operator, "known", 1)
    assert query.sql("select value from known_1") == [{"value": 1}]
    network.master.kill()
    try:
        operator.post("fresh", 7)
        send(operator, "known", 2)
        reply = query.http.get("/query", params={"sql": "select sum(value) as total from known_1"})
        assert reply.json() == [{"total": 3}] and "master" in reply.headers["Headrace-Warning"]
        wait_for(lambda: len(operator.health()["problems"]) == 2)
        assert "parked" in operator.health()["problems"][1]
    finally:
        network.master.start()
    assert wait_for(lambda: query.rows("select value from fresh_1")) == [{"value": 7}]
    wait_for(lambda: operator.health()["status"] == "ok")
