"""Requests as Grafana's JSON datasource sends them, to a real node."""

import json
from datetime import UTC, datetime, timedelta

import pytest

GRAFANA = {"User-Agent": "Grafana/11.2.0"}
START = datetime(2026, 1, 2, 3, 0, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def millis(seconds):
    return int(START.timestamp() + seconds) * 1000


@pytest.fixture(scope="module")
def node(start_module_node):
    node = start_module_node("--name", "edge")
    node.command("connect dbms lab where type = sqlite")
    # A reading every 20 s for five minutes, whose value is its second.
    rows = [{"timestamp": at(s), "order": 1, "value": s, "side": "ab"[s // 20 % 2]} for s in range(0, 301, 20)]
    node.post("plant/one/flow", rows)
    node.post("plant/two/flow", {"timestamp": at(10), "value": 1000})
    node.post("plant/notes", {"timestamp": at(10), "text": "no numbers"})
    node.flush()
    node.http.put("/", headers={"dbms": "lab", "table": "t"}, json={"timestamp": at(5), "ph": 7.5}).raise_for_status()
    node.flush()
    return node


def post(node, payload=None, target="mydb.flow_1", start=0, end=120, headers=None, **fields):
    panel = {
        "range": {"from": at(start), "to": at(end), "raw": {"from": "now-6h", "to": "now"}},
        "interval": "1m",
        "intervalMs": 60_000,
        "maxDataPoints": 500,
        "targets": [{"refId": "A", "target": target, "payload": payload}],
    }
    return node.http.post("/query", json=panel | fields, headers=GRAFANA | (headers or {}))


def ask(node, *arguments, **options):
    reply = post(node, *arguments, **options)
    assert reply.status_code == 200, reply.text
    return reply.json()


def values(series):
    return {one["target"]: [value for value, _ in one["datapoints"]] for one in series}


def test_the_connection_test_and_table_lists(node):
    assert node.http.get("/", headers=GRAFANA).text == "OK"
    for path in ("/search", "/metrics"):
        listed = node.http.post(path, json={}, headers=GRAFANA).json()
        assert listed == ["lab.t", "mydb.flow_1", "mydb.flow_2", "mydb.notes_1"]
        assert node.http.post(path, json={}, headers=GRAFANA | {"al.dbms.lab": ""}).json() == ["t"]


def test_default_series_include_both_ends_and_carry_each_buckets_newest_time(node):
    times = [millis(40), millis(100), millis(120)]
    expected = {"avg": [20, 80, 120], "min": [0, 60, 120], "max": [40, 100, 120]}
    assert ask(node) == [
        {"target": f"flow_1<{function}>", "datapoints": [list(point) for point in zip(points, times, strict=True)]}
        for function, points in expected.items()
    ]


def test_table_form(node):
    assert ask(node, {"functions": ["count", "Range"], "grafana": {"format_as": "table"}}, end=60) == [
        {
            "columns": [
                {"text": "Date", "type": "time"},
                {"text": "Count", "type": "number"},
                {"text": "Range", "type": "number"},
            ],
            "rows": [[millis(40), 3, 40], [millis(60), 1, 0]],
            "type": "table",
        }
    ]


@pytest.mark.parametrize(
    ("payload", "options", "expected"),
    [
        ({"where": "side = 'a' or side = 'c' -- note"}, {}, {"flow_1<sum>": [40, 80, 120]}),
        ({"value_column": "order"}, {}, {"flow_1<sum>": [3, 3, 1]}),
        ({"value_column": ["order", "value"]}, {"end": 0}, {"flow_1.order<sum>": [1], "flow_1.value<sum>": [0]}),
        ({"Type": "Increments", "where": None, "timezone": ""}, {"end": 59}, {"flow_1<sum>": [60]}),
        ({"time_column": "insert_timestamp"}, {}, {}),
        ({"time_range": False}, {}, {"flow_1<sum>": [60, 240, 420, 600, 780, 300]}),
        ({"include": ["flow_2"]}, {"end": 59}, {"flow_1<sum>": [1060]}),
        (
            {"include": "flow_2", "extend": ["@table_name as source"]},
            {"end": 59},
            {"flow_1 flow_1<sum>": [60], "flow_2 flow_1<sum>": [1000]},
        ),
        ({"timezone": "Asia/Kolkata", "type": "aggregations"}, {"end": 59}, {"flow_1<sum>": [60]}),
        ({"grafana": {"data_points": 2}}, {}, {"flow_1<sum>": [300, 120]}),
        ({}, {"maxDataPoints": 3, "interval": "1s"}, {"flow_1<sum>": [60, 240, 120]}),
        ({}, {"interval": "200ms", "end": 40}, {"flow_1<sum>": [0, 20, 40]}),
        ({"type": "period"}, {"start": 3000, "end": 3600}, {"flow_1<sum>": [260 + 280 + 300]}),
        ({"type": "period", "where": "side = 'a'"}, {"end": 3600}, {"flow_1<sum>": [240 + 280]}),
        ({"grafana": {"data_points": "fixed"}}, {"end": 60}, {"flow_1<sum>": [60, 60]}),
        ({"type": "period"}, {"start": -60, "end": -1}, {}),
        ({}, {"target": "t", "headers": {"al.dbms.lab": ""}}, {"t<sum>": [7.5]}),
        ({}, {"target": "mydb.plant/+/flow", "end": 59}, {"plant/one/flow<sum>": [60], "plant/two/flow<sum>": [1000]}),
        ({}, {"start": 1000, "end": 2000}, {}),
        ({}, {"target": ""}, {}),
    ],
)
def test_payload_keys(node, payload, options, expected):
    assert values(ask(node, {"functions": ["sum"], **payload}, **options)) == expected


def test_servers_and_time_zones_leave_the_points_as_they_are(node):
    assert ask(node, {"servers": node.address, "timezone": "pt"}) == ask(node)


def test_older_plugins_several_targets_and_hidden_ones(node):
    targets = [
        {"target": "mydb.flow_2", "type": "table", "data": json.dumps({"functions": ["max"]})},
        {"target": "lab.t", "type": "timeseries", "data": {"functions": ["max"]}},
        {"target": "mydb.flow_1", "hide": True, "payload": ""},
    ]
    table, series = ask(node, targets=targets)
    assert table["rows"] == [[millis(10), 1000]]
    assert series == {"target": "t<max>", "datapoints": [[7.5, millis(5)]]}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select timestamp, value from flow_1;", {"value": [60, 80, 100, 120]}),
        ("select timestamp, value from flow_1 WHERE value < 70 or value > 110 limit 9", {"value": [60, 120]}),
        ("select timestamp, value from flow_1 where side != ' limit (' -- where", {"value": [60, 80, 100, 120]}),
        ("select timestamp, value from (select * from flow_1 where side = 'a') as a", {"value": [80, 120]}),
        (
            "select increments(), max(timestamp), side, sum(value) as v from flow_1 group by side",
            {"a v": [80, 120], "b v": [160]},
        ),
    ],
)
def test_own_sql_is_kept_to_the_range(node, sql, expected):
    assert values(ask(node, {"sql": sql}, start=60)) == expected


def test_own_sql_as_a_table(node):
    (table,) = ask(node, {"sql": "select timestamp, side, value from flow_1", "grafana": {"format_as": "table"}}, end=0)
    assert [column["type"] for column in table["columns"]] == ["time", "string", "number"]
    assert table["rows"] == [[millis(0), "a", 0]]


@pytest.mark.parametrize(
    ("path", "body", "key", "expected"),
    [
        ("/metric-payload-options", {"metric": "mydb.flow_1", "name": "value_column"}, "value", ["order", "value"]),
        ("/metric-payload-options", {"metric": "mydb.flow_1", "name": "where"}, "value", []),
        ("/variable", {"payload": {"target": "select distinct side from flow_1"}}, "__value", ["a", "b"]),
        ("/variable", {"payload": {"target": "plant/+/flow"}}, "__text", ["plant/one/flow", "plant/two/flow"]),
        ("/variable", {}, "__text", ["lab.t", "mydb.flow_1", "mydb.flow_2", "mydb.notes_1"]),
        ("/tag-keys", {}, "text", ["side", "text"]),
        ("/tag-values", {"key": "side"}, "text", ["a", "b"]),
        ("/tag-values", {"key": "none"}, "text", []),
    ],
)
def test_choices(node, path, body, key, expected):
    assert [choice[key] for choice in node.http.post(path, json=body, headers=GRAFANA).json()] == expected


def test_ad_hoc_filters_apply_to_the_tables_that_have_their_column(node):
    filters = [{"key": "side", "operator": "=~", "value": "a"}, {"key": "side", "operator": "!=", "value": "it's"}]
    assert values(ask(node, {"functions": "sum", "where": "value > 40 or value = 20"}, filters=filters)) == {
        "flow_1<sum>": [80, 120]
    }
    assert values(ask(node, {"functions": "sum"}, "mydb.flow_2", adhocFilters=filters)) == {"flow_2<sum>": [1000]}


def test_info_and_map(node):
    (table,) = ask(node, {"type": "info", "details": "blockchain get operator"})
    assert dict(zip((column["text"] for column in table["columns"]), table["rows"][0], strict=True))["name"] == "edge"
    assert ask(node, {"type": "info", "details": "get status"})[0]["rows"] == [[f"edge@{node.address} running"]]
    node.command("blockchain insert where policy = !p", '<p = {"pump": {"name": "P1", "loc": "52.5, -1.25"}}>')
    (table,) = ask(node, {"type": "map", "member": ["operator", "pump"], "metric": [0, 3]})
    assert table["rows"] == [["P1", 52.5, -1.25, 3]]


def test_a_dashboard_changes_nothing(node):
    assert post(node, {"type": "info", "details": "connect dbms other where type = sqlite"}).status_code in (400, 403)
    assert "other" not in node.json("get databases where format = json")


@pytest.mark.parametrize(
    ("payload", "options", "words"),
    [
        ({}, {"target": "mydb.flw_1"}, 'the nearest is "flow_1"'),
        ({}, {"target": "mydb.notes_1"}, "value_column"),
        ({"value_column": 'value") from t --'}, {}, 'value") from t --'),
        ({"functions": ["avg(1)"]}, {}, "not one of the functions"),
        ({"type": "pie"}, {}, "pie"),
        ("{not json", {}, "bad payload"),
        ({}, {"interval": "soon"}, "interval"),
        ({}, {"start": 60, "end": 0}, "ends before it starts"),
        ({"sql": "select value from flow_1"}, {}, "needs a column of times"),
        ({"sql": "select * from flow_1 union select * from flow_1"}, {}, "time_range"),
    ],
)
def test_errors_have_grafanas_shape(node, payload, options, words):
    reply = post(node, payload, **options)
    assert reply.status_code == reply.json()["status"] == 400
    assert words in reply.json()["message"]
