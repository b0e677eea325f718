"""AnyLog's protocol, the plain routes, and the limits on clients."""

import contextlib
import gzip
import hashlib
import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from headrace.client import Client, RequestError
from storage.config.store import ConfigStore
from storage.errors import UnavailableError
from storage.folder import DataFolder
from tests.support.node import has_ended
from tests.support.tools import free_port, wait_for


@contextlib.contextmanager
def limits(node, **values):
    store = ConfigStore(DataFolder(node.folder))
    before = store.read().limits
    with store.edit() as config:
        for name, value in values.items():
            setattr(config.limits, name, value)
    node.command("get status")  # The service reads its configuration again after each command.
    try:
        yield
    finally:
        with store.edit() as config:
            config.limits = before
        wait_for(lambda: node.request("get status").status_code == 200)


def connect(node, sent=b""):
    connection = socket.create_connection(("127.0.0.1", node.port), timeout=30)
    connection.sendall(sent)
    return connection


def read_to_end(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def test_a_command_comes_by_header_url_or_browser_form(node):
    replies = [
        node.request("get status", "GET"),
        node.http.get("/", headers={"COMMAND": "GET Status", "User-Agent": "curl/8"}),
        node.http.get("/?User-Agent=AnyLog/1.23?command=get status"),
        node.http.get("/?User-Agent=AnyLog/1.23&command=get%20status"),
        node.http.post("/", json={"command": "get status", "AnyLog-Agent": "AnyLog/1.23"}),
        node.http.post("/", json={"command": "get status", "destination": None, "timeout": ""}),
    ]
    assert {reply.text for reply in replies} == {f"{node.health()['name']}@{node.address} running"}


def test_a_failed_command_has_anylogs_shape_and_an_error_status(node):
    for command, code in (("fly away", 1), ('sql mydb "selec 1"', 16), ("flush buffers", 156), ("", 1)):
        reply = node.request(command, "GET")
        assert reply.status_code == 400
        assert reply.json() == {
            "method": "get",
            "node": "127.0.0.1",
            "err_code": code,
            "err_text": reply.json()["err_text"],
        }
    assert "timeout" in node.request("get status", timeout="soon").json()["err_text"]
    assert "no command" in node.http.post("/", content=b'{"value": 1}').json()["err_text"]
    assert "UTF-8" in node.http.get("/", headers={"command": b"get \xff"}).json()["err_text"]


def test_topics_and_commands_can_be_in_any_script(node):
    assert node.request("data", body='{"température": 1}', topic="工場/Größe").status_code == 200
    node.post("工場/Größe", {"température": 2})
    node.flush()
    reply = node.request('sql mydb format=json:list and stat=false "select température from größe_1"', "GET")
    assert reply.json() == [{"température": 1}, {"température": 2}]
    assert node.http.post("/data/%ff", content=b"1").status_code == 400


def test_put_stores_as_is_and_says_what_is_wrong(node):
    def put(body, **headers):
        return node.http.put("/", content=body, headers={"dbms": "MyDB", "table": "Put Me", "type": "json"} | headers)

    lines = b'{"n": 1}\r\n{"n": oops}\r\n{"n": NaN}'
    assert put(lines).json() == {"AnyLog.status": "Success", "AnyLog.hash": hashlib.md5(lines).hexdigest()}
    assert put(b'[{"n": 2}]', mode="streaming").json()["AnyLog.hash"] == "0"
    for reply, cause in (
        (put(b"{}", dbms="nodb"), "'nodb' is not connected"),
        (put(b"{}", table=""), "`table`"),
        (put(b"{}", type="xml"), "must be json"),
        (put(b'{"n": oops'), "not valid JSON"),
    ):
        assert reply.status_code == 400 and cause in reply.json()["err_text"]
    node.flush()
    assert node.sql("select n from put_me order by row_id") == [{"n": 1}, {"n": None}, {"n": 2}]


def test_a_body_can_be_chunked_compressed_or_sent_with_an_upgrade_offer(node):
    assert node.http.post("/data/ways", content=iter([b'{"n":', b" 1}"])).status_code == 200
    zipped = {"Content-Encoding": "gzip"}
    assert node.http.post("/data/ways", content=gzip.compress(b'{"n": 2}'), headers=zipped).status_code == 200
    assert node.http.post("/data/ways", content=b"not gzip", headers=zipped).status_code == 400
    start = b"POST /data/ways HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8\r\n"
    upgrade = start + b'Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n{"n": 3}'
    pipelined = start + b'\r\n{"n": 4}' + start + b'Connection: close\r\n\r\n{"n": 5}'
    assert read_to_end(connect(node, upgrade + pipelined)).count(b"HTTP/1.1 200") == 3
    then_garbage = read_to_end(connect(node, start + b'\r\n{"n": 6}\0\0'))
    assert then_garbage.startswith(b"HTTP/1.1 200") and then_garbage.count(b"HTTP/1.1") == 1
    connect(node, start + b"\r\n7").close()
    node.flush()
    assert [row["n"] for row in node.sql("select n from ways_1 order by row_id")] == [1, 2, 3, 4, 5, 6]


def test_many_posts_at_once_are_each_stored_once(node):
    def send(worker):
        with Client(node.url) as client:
            for number in range(50):
                client.publish("crowd", {"n": worker * 50 + number, "pad": "x" * (100_000 if number == 7 else 1)})

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(send, range(16)))
    node.flush()
    assert node.sql("select count(*) as n, count(distinct n) as different from crowd_1") == [
        {"n": 800, "different": 800}
    ]


def test_query_takes_its_parameters_in_every_form(node):
    node.post("forms", {"timestamp": "2026-01-02T03:04:05Z", "text": "=1+1 & 5%"})
    node.flush()
    sql = "select timestamp, text from forms_1 where text like '%1+1 &%'"
    replies = [
        node.http.get("/query", params={"sql": sql}),
        node.http.post("/query", json={"sql": sql, "dbms": "MyDB", "format": "JSON"}),
        node.http.post("/query", data={"sql": sql, "dbms": "mydb"}),
        node.http.post("/query?dbms=mydb", content=f"\ufeff{sql}\r\n".encode()),
    ]
    assert [reply.json() for reply in replies] == [
        [{"timestamp": "2026-01-02T03:04:05.000000Z", "text": "=1+1 & 5%"}]
    ] * 4
    assert ",=1" not in node.http.get("/query", params={"sql": sql, "format": "csv"}).text.replace('"', "")
    parquet = node.http.get("/query", params={"sql": sql, "format": "parquet"}).content
    assert pl.read_parquet(io.BytesIO(parquet))["text"].to_list() == ["=1+1 & 5%"]


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/query", 400, "`sql`"),
        ("GET", "/query?sql=select+1&format=xml", 400, "format must be one of"),
        ("GET", "/query?sql=select+1&fromat=csv", 400, "fromat"),
        ("GET", "/query?sql=select+*+from+nowhere", 400, "nowhere"),
        ("POST", "/data/", 400, "topic"),
        ("POST", "/data/" + "a/" * 70, 413, "topic_levels"),
        ("GET", "/data/a", 405, "POST"),
        ("GET", "/nowhere", 404, "Not Found"),
    ],
)
def test_plain_routes_name_the_mistake(node, method, path, status, cause):
    reply = node.http.request(method, path)
    assert reply.status_code == status and cause in reply.json()["error"]


def test_deeply_nested_parameters_are_refused(node):
    assert node.http.post("/query", content=b'{"sql":' + b"[" * 100_000).status_code == 400


def test_the_python_client(node):
    with Client(node.url) as client:
        client.publish("Client Site/tank #1?", {"timestamp": "2026-01-02T03:04:05Z", "level": 0.5})
        client.flush()
        frame = client.query('select timestamp, level from "client_site/#"')
        assert frame.dtypes == [pl.Datetime, pl.Float64] and frame["level"].to_list() == [0.5]
        leaves = [level for root in client.tree() for level in root.walk() if level.namespace == "client_site/tank_1"]
        assert [(leaf.original, leaf.table) for leaf in leaves] == [("tank #1?", "tank_1_1")]
        assert client.command("get status").endswith("running")
        assert client.health().ready
        with pytest.raises(RequestError, match="levle") as refusal:
            client.query("select levle from tank_1_1")
        assert refusal.value.status == 400
    with pytest.raises(UnavailableError, match="no answer"):
        Client(f"127.0.0.1:{free_port()}").tree()


def test_metrics_count_what_was_stored(node):
    def samples():
        families = text_string_to_metric_families(node.http.get("/metrics").text)
        return {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }

    node.flush()
    before = samples()
    node.post("counted", [1, 2, 3])
    key = "headrace_stored_rows_total", "mydb"
    wait_for(lambda: samples()[key] == before[key] + 3)
    assert before["headrace_ready",] == 1 and all(name.startswith("headrace_") for name, *_ in before)


def test_a_reply_that_fails_midway_breaks_the_connection(node):
    node.post("long", [{"n": n, "text": "x" * 200} for n in range(1000)])
    node.flush()
    sql = "select a.text, b.n from long_1 a cross join long_1 b"
    with node.http.stream("GET", "/query", params={"sql": sql}) as reply:
        assert reply.status_code == 200
        for worker in node.child("http").children():
            with contextlib.suppress(psutil.Error):
                worker.kill()
        with pytest.raises(httpx.TransportError):
            reply.read()
    assert node.sql("select count(*) as n from long_1") == [{"n": 1000}]


def test_a_query_stops_when_its_client_hangs_up(node):
    node.post("endless", list(range(3000)))
    node.flush()
    sql = b"select sum(a.value * b.value + c.value) from endless_1 a cross join endless_1 b cross join endless_1 c"
    spent = {worker: worker.cpu_times().user for worker in node.child("http").children()}
    with connect(node, b"POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(sql), sql)):
        (busy,) = wait_for(
            lambda: [w for w in node.child("http").children() if w.cpu_times().user > spent.get(w, 1) + 0.3]
        )
    wait_for(lambda: has_ended(busy), 10)


def test_a_body_over_the_limit_is_refused_unread(node):
    with limits(node, message_bytes=1000):
        head = b"POST /data/big HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 9999999999\r\n\r\n"
        reply = read_to_end(connect(node, head))
        assert reply.startswith(b"HTTP/1.1 413") and b"message_bytes = 1000" in reply
        assert node.http.post("/data/big", content=iter([b"1" * 600] * 2)).status_code == 413
        bomb = gzip.compress(b" " * 100_000)
        assert node.http.post("/data/big", content=bomb, headers={"Content-Encoding": "gzip"}).status_code == 413


def test_large_bodies_take_turns_and_stalled_ones_hold_up_nobody(node):
    head = b"POST /data/stalled HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16000000\r\n\r\n[1,"
    blank = b" " * 12_000_000
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        for _ in range(20):
            stack.enter_context(connect(node, head))
        replies = pool.map(
            lambda n: node.http.post("/query", content=b"select %d as n" % n + blank, timeout=20), range(8)
        )
        assert [reply.json() for reply in replies] == [[{"n": n}] for n in range(8)]


def test_endless_headers_and_other_protocols_are_refused(node):
    with connect(node, b"GET / HTTP/1.1\r\nx: ") as connection, pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"x" * 65536)
    assert read_to_end(connect(node, b"\x10\x0c\x00\x04MQTT")).startswith(b"HTTP/1.1 400")


def test_slow_clients_are_dropped(node):
    node.post("wide", [{"text": "x" * 200}] * 500)
    node.flush()
    with limits(node, client_seconds=1):
        silent = connect(node)
        in_headers = connect(node, b"GET /health HTTP/1.1\r\nHost: loc")
        in_body = connect(node, b"POST /data/slow HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n12")
        sql = b"select a.text from wide_1 a cross join wide_1 b"
        deaf = connect(
            node, b"POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(sql), sql)
        )
        assert read_to_end(silent) == b""
        for connection in (in_headers, in_body):
            reply = read_to_end(connection)
            assert reply.startswith(b"HTTP/1.1 408") and b"client_seconds = 1" in reply
        with deaf:
            assert deaf.recv(12) == b"HTTP/1.1 200"
            peer = deaf.getsockname()
            wait_for(lambda: all(each.raddr != peer for each in node.child("http").net_connections()))


def test_connections_past_the_limit_are_told_so(node):
    with limits(node, connections=5), contextlib.ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(connect(node))
        reply = read_to_end(connect(node, b"POST /data/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n1"))
        assert reply.startswith(b"HTTP/1.1 503")
        assert "connections = 5" in json.loads(reply.partition(b"\r\n\r\n")[2])["error"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Referer": "https://other.example/page"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example:32149"},
    ],
)
def test_another_sites_page_can_neither_read_nor_write(node, headers):
    for reply in (
        node.http.post("/data/forged", content=b"1", headers=headers),
        node.http.post("/", json={"command": "get status"}, headers=headers),
        node.http.get("/?command=get status", headers=headers),
        node.http.get("/query?sql=select+1", headers=headers),
        node.http.get("/health", headers=headers),
    ):
        assert reply.status_code == 403
        assert "access-control-allow-origin" not in reply.headers


def test_the_console_links_to_it_and_grafana_are_let_in(node):
    own = {"Origin": node.url, "Sec-Fetch-Site": "same-origin", "Referer": f"{node.url}/"}
    assert node.http.post("/data/own", content=b"1", headers=own).status_code == 200
    assert node.http.get("/uns", headers={"Host": f"localhost:{node.port}"}).status_code == 200
    page = node.http.get("/", headers={"Accept": "text/html", "Sec-Fetch-Site": "cross-site"})
    assert page.headers["content-type"].startswith("text/html")
    assert node.http.get("/", headers={"User-Agent": "Grafana/11.0"}).text == "OK"
    assert node.http.get("/?command=flush buffers").json()["err_code"] == 156
