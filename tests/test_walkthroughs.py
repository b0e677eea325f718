"""The three jobs that AnyLog's guides teach, typed as they are there, against real nodes."""

import json
import re
import subprocess

import pytest

from tests.support.mosquitto import Mosquitto, publish
from tests.support.tools import free_port, require, wait_for

REST = "broker=rest and user-agent=anylog"
VESSEL = """<run msg client where {source} and log=false and
    master_node=!ledger_conn and
    topic=(name=vessel-data2/# and dbms=!default_dbms and dynamic=true)>
"""
FACTORY = """<run msg client where {source} and log = false and master_node = !ledger_conn and
    topic = (name = "factory-x/#" and dbms = !default_dbms and
        column.timestamp.timestamp = "bring [ts]" and column.tag.str = "bring [tag]" and
        column.plc.str = "bring [plc]" and column.mac.str = "bring [mac]" and
        column.value.float = "bring [value]" and dynamic = true)>
"""
CHARGE_TOPIC = "vessel-data2/batteryStateOfChargePercent"
CHARGE = """{"component": "batteryStateOfChargePercent", "IP": null, "ID": null, "side": "B", "boat": "Helios",
       "end_ts": "2026-11-06T21:44:46.863435Z", "start_ts": "2026-09-25T21:44:46.863435Z",
       "timestamp": "2026-09-25T21:44:46.863435Z", "value": 99}"""
FLOOR = {
    "factory-x/plc/192.168.78.10/RobotRead": ["Main Robot.RobotRead.j1.cur", "Main Robot.RobotRead.j1.torq"],
    "factory-x/device/AC233FAD6A3C/motor": ["Infeed 3 / Scale Motor Temp", "Infeed 3 / Scale Motor Vibr"],
    "factory-x/plc/192.168.78.10/Blower/VFD": ["Blower Info", "Blower Info"],
}
FLOOR_ROWS = {
    "main_robot_robotread_j1_cur_1": 1,
    "main_robot_robotread_j1_torq_1": 1,
    "infeed_3_scale_motor_temp_1": 1,
    "infeed_3_scale_motor_vibr_1": 1,
    "blower_info_1": 2,
}


def floor_messages():
    for topic, tables in FLOOR.items():
        rows = [
            {"table": name, "tag": "Blower.VFD", "plc": "192.168.78.10", "mac": "", "value": 281.45} for name in tables
        ]
        yield topic, json.dumps(rows)


def get(node, command, **headers):
    reply = node.request(command, "GET", **headers)
    assert reply.status_code == 200, reply.text
    return reply.text


def curl(node, topic, payload):
    headers = ["command: data", f"topic: {topic}", "AnyLog-Agent: AnyLog/1.23", "Content-Type: application/json"]
    command = [
        require("curl"),
        "-fsS",
        "--noproxy",
        "*",
        "-X",
        "POST",
        node.url,
        *(f"-H{h}" for h in headers),
        "-d",
        payload,
    ]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b""


@pytest.mark.parametrize("way", ["mosquitto", "rest"])
def test_generic_mapping(way, start_node, tmp_path):
    if way == "rest":
        node = start_node(script=VESSEL.format(source=REST))
        check_generic_mapping(node, REST, lambda topic, payload: curl(node, topic, payload))
        return
    with Mosquitto(tmp_path, users={"demo": "demo4Pass!"}) as broker:
        source = f"broker=127.0.0.1 and port={broker.port} and user=demo and password=demo4Pass!"
        node = start_node(script=VESSEL.format(source=source))
        check_generic_mapping(node, source, lambda *message: broker.publish(*message, "-u", "demo", "-P", "demo4Pass!"))
        assert "demo4Pass!" not in get(node, "get msg client") + node.log + node.http.get("/health").text


def check_generic_mapping(node, source, send):
    send(CHARGE_TOPIC, CHARGE)
    wait_for(lambda: node.rows("select * from batterystateofchargepercent_1"))

    table = get(node, 'run client () sql mydb format=table "select * from batterystateofchargepercent_1"')
    titles, _, row = table.strip().splitlines()[:3]
    system = ["row_id", "insert_timestamp", "tsd_name", "tsd_id"]
    assert titles.split() == [
        *system,
        "component",
        "ip",
        "id",
        "side",
        "boat",
        "end_ts",
        "start_ts",
        "timestamp",
        "value",
    ]
    assert row.split()[5:10] == ["batteryStateOfChargePercent", "None", "None", "B", "Helios"]
    assert row.split()[-3:] == ["2026-09-25", "21:44:46.863435", "99"]
    (statistics,) = json.loads(table[table.index('{"Statistics"') :])["Statistics"]
    assert statistics == {"Count": 1, "Time": statistics["Time"], "Nodes": 1}

    root, leaf = json.loads(get(node, "blockchain get uns bring.extend"))
    assert root["uns"]["name"] == "vessel_data2"
    assert leaf["uns"]["namespace"] == "vessel_data2/batterystateofchargepercent"
    assert (leaf["uns"]["parent"], leaf["uns"]["object_id"]) == (root["uns"]["id"], leaf["object"]["id"])
    assert leaf["uns"]["source_node"].endswith(node.address)
    assert [leaf["object"][key] for key in ("dbms", "name", "table")] == [
        "mydb",
        *["batterystateofchargepercent_1"] * 2,
    ]
    for policy in (*root.values(), *leaf.values()):
        assert re.fullmatch("[0-9a-f]{32}", policy["id"]) and policy["date"] and policy["ledger"] == "global"

    send("vessel-data2/speed", '{"knots": 7.5}')
    assert wait_for(lambda: node.rows("select knots from speed_1")) == [{"knots": 7.5}]
    siblings = json.loads(get(node, f"blockchain get uns where parent = {root['uns']['id']}"))
    assert [policy["uns"]["name"] for policy in siblings] == ["batterystateofchargepercent", "speed"]
    subscription = get(node, "get msg client")
    assert subscription.strip().startswith("Subscription ID: 0001")
    assert CHARGE_TOPIC in subscription and "speed_1" in subscription

    mapped = 'dbms=mydb and dynamic=true and column.knots.float="bring [kn]"'
    node.command(f"run msg client where {source} and topic=(name=vessel-data2/speed and {mapped})")
    node.flush()
    send("vessel-data2/speed", '{"kn": "8"}')
    wait_for(lambda: node.rows("select knots from speed_1 order by row_id") == [{"knots": 7.5}, {"knots": 8}])
    assert json.loads(get(node, f"blockchain get uns where parent = {root['uns']['id']}")) == siblings


def test_factory_floor(start_node):
    node = start_node()
    node.command(FACTORY.format(source="broker = rest and user-agent = anylog"))
    for topic, payload in floor_messages():
        curl(node, topic, payload)
    node.flush()

    assert set(json.loads(get(node, "get tables where dbms = mydb and format = json"))["mydb"]) == set(FLOOR_ROWS)
    for table, count in FLOOR_ROWS.items():
        rows = node.sql(f"select timestamp = insert_timestamp as arrived, tag, plc, value from {table}")
        assert rows == [{"arrived": True, "tag": "Blower.VFD", "plc": "192.168.78.10", "value": 281.45}] * count

    (level,) = json.loads(get(node, "blockchain get root policies exclude cluster"))
    path = [level["uns"]["name"]]
    while below := json.loads(get(node, f"blockchain get uns where parent={level['uns']['id']} bring.first")):
        (level,) = below
        path.append(level["uns"]["name"])
    assert path == ["factory_x", "plc", "192_168_78_10", "robotread", "main_robot_robotread_j1_cur"]
    vibration = "factory_x/device/ac233fad6a3c/motor/infeed_3_scale_motor_vibr"
    (leaf,) = json.loads(get(node, f"blockchain get uns where namespace = {vibration}"))
    assert (leaf["uns"]["dbms"], leaf["uns"]["table"]) == ("mydb", "infeed_3_scale_motor_vibr_1")

    for parent in ("maintenance", "energy"):
        policy = {"uns": {"name": parent, "namespace": parent, "object_id": leaf["uns"]["object_id"]}}
        node.command("blockchain insert where policy=!p and local=true", body=f"<p={json.dumps(policy)}>")
        assert node.sql(f'select value from "{parent}/#"') == [{"value": 281.45}]


def test_one_query_over_many_nodes(start_node, postgres):
    master = start_node("--role", "master")
    joining = ("--master", master.address)
    script = "partition mydb * using timestamp by 1 day\nset buffer threshold where time = 60 seconds and volume = 10KB"
    operators = [
        start_node(
            "--role",
            "operator",
            "--name",
            name,
            *joining,
            *store,
            script=VESSEL.format(source=REST) + script,
            wait=False,
        )
        for name, store in (("op1", ()), ("op2", ("--db", postgres.new_database_url())))
    ]
    query = start_node("--role", "query", *joining)
    for offset, operator in enumerate(operators):
        rows = [{"timestamp": f"2026-03-0{day}T12:00:00Z", "value": day + offset * 10} for day in (1, 2, 3)]
        curl(operator.wait_ready(), "vessel-data2/depth", json.dumps(rows))
        operator.flush()

    holders = json.loads(get(query, "get data nodes where format = json"))
    assert sorted((holder["Node Name"], holder["Table"]) for holder in holders) == [
        ("op1", "depth_1"),
        ("op2", "depth_1"),
    ]
    sql = "select count(*), avg(value) from depth_1 where timestamp >= '2026-03-03'"
    reply = json.loads(get(query, f'sql mydb format=json "{sql}"', destination="network"))
    assert reply["Query"] == [{"count(*)": 2, "avg(value)": 8}]
    assert reply["Statistics"][0]["Nodes"] == 2
    assert json.loads(get(operators[0], f'sql mydb stat=false "{sql}"')) == {
        "Query": [{"count(*)": 1, "avg(value)": 3}]
    }


def test_every_source_and_store_gives_the_same_tables(start_node, postgres, tmp_path, kafka):
    """Each way in and each store gets a database of its own, so each starts with no tables."""
    messages = [(CHARGE_TOPIC, CHARGE), *floor_messages()]
    listener_port = free_port()
    with Mosquitto(tmp_path) as broker:
        ways = {
            "rest": f"run msg client where {REST}",
            "listener": "run msg client where broker = local",
            "mosquitto": f"run msg client where broker = 127.0.0.1 and port = {broker.port}",
            "kafka": f"run kafka consumer where ip = {kafka.host} and port = {kafka.port}"
            " and path_from = key and kafka_topic = walkthroughs",
        }
        for topic, payload in messages:
            kafka.publish("walkthroughs", payload, key=topic)
        results = {}
        for store in ("sqlite", "postgres"):
            script = f"run message broker where internal_ip = 127.0.0.1 and internal_port = {listener_port}\n"
            for way, start in ways.items():
                kind = "sqlite" if store == "sqlite" else f'psql and url = "{postgres.new_database_url()}"'
                blocks = [text[text.index("topic") :].strip("\n>") for text in (VESSEL, FACTORY)]
                script += f"connect dbms {way} where type = {kind}\n"
                script += f"<{start} and {' and '.join(blocks).replace('!default_dbms', way)}>\n"
            node = start_node(script=script)
            for topic, payload in messages:
                node.post(topic, payload)
                publish(listener_port, topic, payload)
                broker.publish(topic, payload)
            results |= {(store, way): stored_tables(node, way) for way in ways}
            node.kill()
    expected = results["sqlite", "rest"]
    assert expected["batterystateofchargepercent_1"][1][0]["start_ts"].startswith("2026-09-25T21:44:46.863435")
    assert results == dict.fromkeys(results, expected)


def stored_tables(node, dbms):
    own = ("row_id", "insert_timestamp", "tsd_name", "tsd_id", "timestamp")
    tables = {}
    for table, count in (FLOOR_ROWS | {"batterystateofchargepercent_1": 1}).items():
        rows = wait_for(lambda table=table: node.rows(f"select * from {table}", dbms), 60)
        assert len(rows) == count
        columns = node.json(f"get columns where dbms = {dbms} and table = {table} and format = json")
        tables[table] = list(columns.items()), [{key: row[key] for key in row if key not in own} for row in rows]
    return tables
