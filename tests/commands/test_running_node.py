"""Commands that need the ingest process, over HTTP. The tests share one node, each with topics of its own."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from urllib.parse import urlsplit

import pytest

from tests.support.mosquitto import publish
from tests.support.tools import free_port, wait_for

TOKEN = "the-networks-own-token"


@pytest.fixture(scope="module")
def live(start_module_node):
    return start_module_node("--name", "op1", "--peer-token", TOKEN)


def refusal(live, command, method="POST"):
    reply = live.request(command, method)
    assert reply.status_code == 400, reply.text
    return reply.json()


def test_inspection_and_sql(live):
    live.post("seen/Pump", [{"v": 1, "note": None}, {"v": "off", "note": "x"}])
    live.flush()
    assert live.command("get status") == f"op1@{live.address} running"
    assert live.command("get version") == f"headrace {version('headrace')}"
    assert live.json("get tables where dbms = mydb and format = json")["mydb"]["pump_1"]["local"] is True
    columns = live.json("get columns where dbms = mydb and table = Pump_1 and sys_col = false and format = json")
    assert set(columns) == {"timestamp", "v", "note", "v_str"}
    assert live.json("get rows count where table = pump_1 and format = json") == {"mydb.pump_1": 2}
    (streaming,) = live.json("get streaming where table = pump_1 and format = json")
    assert (streaming["Streaming Put"], streaming["Streaming Rows"]) == (1, 2) and None not in streaming.values()
    titles, _, cells = live.command("get streaming where table = pump_1").splitlines()[3:]
    assert titles.split()[:4] == ["DBMS-Table", "files", "Rows", "Calls"]
    assert [cell.strip() for cell in cells.split("|")[:7]] == ["mydb.pump_1", "0", "0", "", "1", "2", "0"]
    changes = live.json("get schema changes where table = pump_1 and format = json")
    assert ("v_str", "sibling", "v") in [(each["column"], each["change"], each["key"]) for each in changes]
    assert [each["Node Name"] for each in live.json("get data nodes where table = pump_1 and format = json")] == ["op1"]
    assert "pump_1" in live.command("get virtual tables")
    assert live.json("get processes where format = json")["Operator"]["Status"] == "Running"
    assert live.json("get databases where format = json")["mydb"]["status"] == "up"
    wait_for(lambda: live.json("get operator where format = json")[0]["total rows"] >= 2)
    report = live.command("get msg client where topic = seen/Pump")
    assert report.startswith("\nSubscription ID: 0001\n")
    assert [line for line in report.splitlines() if "seen/Pump" in line and "pump_1" in line]
    query = 'sql mydb stat=false and extend=(+node_name as node) "select count(*) as n from "seen/#" where v != 2";'
    assert live.json(f"run client () {query}") == {"Query": [{"node": "op1", "n": 1}]}
    assert live.json("sql mydb format=json:list and stat=false select max(v) as v from pump_1") == [{"v": 1}]
    assert refusal(live, "sql mydb select nope from pump_1")["err_code"] == 16
    assert refusal(live, "sql mydb select * from nope")["err_code"] == 73
    assert "pump_1" in refusal(live, "get columns where dbms = mydb and table = pump")["err_text"]
    assert refusal(live, "flush buffers", "GET")["err_code"] == 156


def test_rejects_are_listed_paged_replayed_and_dropped(live):
    subscribe = (
        'run msg client where broker = rest and topic = (name = bad/# and table = r and column.v.{} = "bring [v]")'
    )
    live.command(subscribe.format("int"))
    live.post("bad/many", [{"v": index + 0.5} for index in range(450)])
    live.post("bad/bytes", b"\xff\x1b")
    live.flush()
    everything = live.json("get rejected where topic = bad/# and since = now() - 1 hour and format = json")
    assert len(everything) == 451
    assert [base64.b64decode(each["payload_base64"]) for each in everything if "payload" not in each] == [b"\xff\x1b"]
    page = live.json(
        f"get rejected where topic = bad/# and after = {everything[9]['id']} and limit = 5 and format = json"
    )
    assert page == everything[10:15]
    assert live.json("get rejected where until = 2020-01-01 and format = json") == []
    assert "There are more" in live.command("get rejected")
    assert "\x1b" not in live.command("get rejected where topic = bad/bytes")
    wait_for(lambda: live.json("get msg client where topic = bad/# and format = json")[-1]["rejects"] == 451)
    assert live.command("replay rejected where topic = bad/#").startswith("Replayed: 451.")
    live.command(subscribe.format("float"))
    live.command("replay rejected where topic = bad/#")
    assert live.sql("select count(*) as n, sum(v) as total from r") == [{"n": 450, "total": 450 * 450 / 2}]
    assert live.command("drop rejected where topic = bad/bytes") == "Dropped: 1."
    assert live.json("get rejected where topic = bad/# and format = json") == []


@pytest.mark.parametrize(
    ("name", "options", "payload"),
    [
        (
            "nested",
            "",
            {"ts": 1767323045000, "Energy": {"Power": 1.5}, "A+": 1, "A-": 2, "it's": "x", "l": [1], "on": True},
        ),
        ("bare", "", 21.5),
        ("split", "and table = bring [kind]", {"kind": "Oil Temp", "value": 2**60}),
        ("shared", "and table = together", {"value": 1}),
        ("listed", "and readings = items", {"site": "a", "items": [{"v": 1, "time": "2026-01-02T03:04:05Z"}]}),
        ("keyed", "", {"table": "Blower", "value": 1}),
    ],
)
def test_the_printed_mapping_keeps_the_namespace_the_table_and_the_rows(live, name, options, payload):
    live.command(f"run msg client where broker = rest and topic = (name = {name}/# and dynamic = true {options})")
    topic = f"{name}/Line 1"
    live.post(topic, payload)
    live.flush()
    before = live.command("blockchain get (uns, table)")
    block = live.command(f'get mapping where topic = "{topic}"')
    assert "column." in block
    live.command(block)
    live.post(topic, payload)
    live.flush()
    assert live.command("blockchain get (uns, table)") == before
    varying = ("row_id", "insert_timestamp", "tsd_id", *(() if name in ("nested", "listed") else ("timestamp",)))
    first, second = (
        {key: row[key] for key in row if key not in varying} for row in live.sql(f'select * from "{name}/#"')
    )
    assert first == second


def test_partitions_and_retention(live):
    live.command("connect dbms aged where type = sqlite")
    live.command("run msg client where broker = rest and topic = (name = aged and dbms = aged and table = t)")
    live.post("aged", [{"timestamp": f"2021-03-0{day}T12:00:00Z", "v": day} for day in range(1, 6)] + [{"v": 6}])
    live.flush()

    def values():
        return [row["v"] for row in live.sql("select v from t order by v", "aged")]

    assert "time column" in refusal(live, "partition aged t using v by day")["err_text"]
    live.command("partition aged * using timestamp by 1 day")
    assert live.json("get partitions where format = json") == {"aged.*": [1, "days", "timestamp"]}
    parts = live.json("get partitions where dbms = aged and table = t and format = json")
    assert live.json("get rows count where dbms = aged and format = json") == {
        f"aged.{p['partition']}": 1 for p in parts
    }
    live.command(f"drop partition {parts[1]['partition']} where dbms = aged and table = t")
    live.command("drop partition where dbms = aged and table = t")
    assert values() == [3, 4, 5, 6]
    live.command(
        "schedule time = 1 day and name = trim task drop partition where dbms = aged and table = * and keep = 3"
    )
    wait_for(lambda: values() == [4, 5, 6])
    live.command("set retention where dbms = aged and table = * and keep = 90 days")
    assert live.json("get retention where format = json") == [{"dbms": "aged", "table": "*", "keep": "90 days"}]
    wait_for(lambda: values() == [6])
    live.command("drop retention where dbms = aged and table = *")
    live.command("drop partition rule where dbms = aged and table = *")
    assert (live.json("get partitions where format = json"), values()) == ({}, [6])
    moved = refusal(live, f"connect dbms aged where type = psql and port = {free_port()}")
    assert "replace = true" in moved["err_text"]
    assert "has rows" in refusal(live, "disconnect dbms aged")["err_text"]


def test_a_database_that_is_down_says_why_and_can_be_disconnected(live):
    live.command(f"connect dbms gone where type = psql and port = {free_port()} and user = u and password = hunter2")
    state = wait_for(lambda: "refused" in (text := live.command("get databases")) and text)
    assert "hunter2" not in state
    live.command("disconnect dbms gone")
    live.flush()


def test_publishing_right_after_the_command_loses_nothing(live, mosquitto):
    port = free_port()
    assert "did not start" in refusal(live, f"run message broker where port = {live.port}")["err_text"]
    live.command("run msg client where broker = local and topic = direct/#")
    live.command(f"run message broker where port = {port}")
    publish(port, "direct/at_once", "1")
    for name in ("first", "second"):
        live.command(f"run msg client where broker = 127.0.0.1 and port = {mosquitto.port} and topic = far/{name}")
        publish(mosquitto.port, f"far/{name}", "1")
    wait_for(lambda: all(live.rows(f"select * from {name}_1") for name in ("at_once", "first", "second")))
    live.command(f"run msg client where broker = 127.0.0.1 and port = {free_port()} and topic = nowhere")
    (down,) = live.json("get msg client where broker = 127.0.0.1 and topic = nowhere and format = json")
    assert "refused" in down["connection"].lower()
    live.command(f"exit msg client {down['id']}")
    assert live.command(f"get msg client where id = {down['id']}") == "No message client subscriptions"


def test_kafka_into_a_postgresql_database_that_is_made_on_demand(live, kafka, postgres):
    server = urlsplit(postgres.url("unused"))
    login = f"user = {server.username}" + (f" and password = {server.password}" if server.password else "")
    live.command(f"connect dbms by_command where type = psql and ip = 127.0.0.1 and port = {server.port} and {login}")
    kafka.publish("commands.line.oven", b'{"v": 1}')
    block = "topic = (name = commands.+.oven and dbms = by_command and dynamic = true)"
    live.command(f"run kafka consumer where servers = {kafka.servers} and {block}")
    assert wait_for(lambda: live.rows("select v from oven_1", "by_command")) == [{"v": 1}]
    assert "name = commands.line.oven" in live.command("get mapping where topic = commands/#")
    assert "has rows" in refusal(live, "connect dbms by_command where type = sqlite")["err_text"]


def test_other_nodes(live, start_node):
    other = start_node("--role", "query", "--master", live.address, "--name", "q1", "--peer-token", TOKEN)
    assert live.command(f"run client ({other.address}) get status") == f"q1@{other.address} running"
    both = other.json("get status", destination="blockchain get (operator, query) bring.ip_port")
    assert list(both) == [live.address, other.address]
    assert refusal(other, f"run client ({live.address}) get columns where dbms = no and table = t")["err_code"] == 10
    assert "takes no messages" in refusal(other, "run msg client where broker = rest and topic = a")["err_text"]
    retired = {"name": "old", "company": "c", "ip": "127.0.0.1", "port": free_port(), "cluster": "none"}
    other.command("blockchain insert where policy = !p", body=f"<p = {json.dumps({'operator': retired})}>")
    answers = {each["Node Name"]: each["Status"] for each in other.json("test network where format = json")}
    assert answers == {"op1": "+", "old": "-", "q1": "+"}
    some = other.json(f"run client ({live.address}, 127.0.0.1:{retired['port']}, subset = true) get status")
    assert "did not answer" in some[f"127.0.0.1:{retired['port']}"]["error"]
    other.command("drop operator old")
    assert live.command("blockchain get operator bring [operator][name]") == "op1"


def test_the_token_never_goes_to_a_stranger(live):
    seen = []

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.headers["Authorization"], self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        live.command(f"run client (127.0.0.1:{server.server_port}) get tables where dbms = !default_dbms")
    assert seen == [(None, b'{"command":"get tables where dbms = mydb"}')]


def test_the_counters_take_each_element_for_a_message(live):
    live.command(
        'run msg client where broker = rest and topic = (name = tally and table = t and column.n.int = "bring [n]")'
    )
    live.post("tally", [{"n": 1}, {"n": 2}, {"n": "x"}, {"n": 1.5}, {"n": 3}])
    live.post("tally", "null")
    live.flush()
    lines = live.command("get msg client where topic = tally").split("Subscription ID")[-1].splitlines()
    assert lines[[line.split()[:1] for line in lines].index(["Messages"]) + 2].split()[:3] == ["6", "4", "2"]
