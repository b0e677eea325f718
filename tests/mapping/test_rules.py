"""One test for each rule that turns a message into rows, on both the general and the fast path."""

import json

import pytest

from flows.mapping.rules import check_rule
from storage.config.rules import TopicRule
from storage.config.sources import PUT
from storage.errors import HeadraceError
from storage.ledger.namespace import match
from tests.mapping.harness import ALWAYS_FAST, GENERAL_ONLY, Mapper, generic, mapped

T = "2026-11-03T08:15:00.000000Z"
SECONDS = 1793693700


@pytest.fixture(params=[GENERAL_ONLY, ALWAYS_FAST], ids=["general", "fast"])
def node(request, tmp_path):
    return lambda *rules, **limits: Mapper(tmp_path, *rules, smallest_block=request.param, **limits)


GENERIC = {
    "bare values": (
        ["1", " 2.5\r\n", "nan", "007", "true"],
        [{"value": 1}, {"value": 2.5}, {}, {"value_str": "007"}, {"value_bool": True}],
    ),
    "array": (['[{"a":1},null,2,[3]]'], [{"a": 1}, {"value": 2}, {"value_str": "[3]"}]),
    "json lines": ([b'\xef\xbb\xbf{"a":1}\r\n\r\n{"a":2}\r\n'], [{"a": 1}, {"a": 2}]),
    "indented json": (['{\r\n  "a": [\r\n{"b":1}\r\n]\r\n}\r\n'], [{"a": '[{"b":1}]'}]),
    "text over lines": (["12\nmonkeys"], [{"value": "12\nmonkeys"}]),
    "not a number": (['{"a":NaN,"b":-Infinity,"c":"nan","d":1e999}'], [{"c": "nan", "d": "1e999"}]),
    "unstorable text": ([b'{"a":"x\\u0000\\ud83d"}\0\0'], [{"a": "x\ufffd\ufffd"}]),
    "placeholder first": ([{"a": "n/a"}, {"a": 1}, {"a": "N/A"}], [{"a_str": "n/a"}, {"a": 1}, {"a_str": "N/A"}]),
    "large integers": (
        [{"a": 1}, {"a": 2**53 + 1}, {"a": 2**64}],
        [{"a": 1}, {"a_int": 2**53 + 1}, {"a_str": str(2**64)}],
    ),
    "bigint first": ([{"a": 2**60}, {"a": 3}, {"a": 0.5}], [{"a": 2**60}, {"a": 3}, {"a_num": 0.5}]),
    "quoted in a number": (
        [{"a": 1}, {"a": "4.30"}, {"a": ""}, {"a": "007"}],
        [{"a": 1}, {"a": 4.3}, {}, {"a_str": "007"}],
    ),
    "quoted first": ([{"a": "5"}, {"a": 5}], [{"a": "5"}, {"a_num": 5}]),
    "case is shared": (
        [{"a": 1}, {" A": 2}, {"A": 3, "a": 4}, {"A": 5}],
        [{"a": 1}, {"a": 2}, {"a": 4, "a_2": 3}, {"a_2": 5}],
    ),
    "other clashes": (
        [{"A+": 1}, {"A-": 2}, {"row_id": 3, "1st": 4, "%": 5}],
        [{"a": 1}, {"a_2": 2}, {"row_id_2": 3, "_1st": 4, "key": 5}],
    ),
    "sibling's name is taken": ([{"a": 1, "a_str": "x"}, {"a": "y"}], [{"a": 1, "a_str": "x"}, {"a_str_2": "y"}]),
    "epochs": ([{"ts": SECONDS * 10**n} for n in (0, 3, 6, 9)] + [{"TS": str(SECONDS)}], [{"timestamp": T}] * 5),
    "best time key": ([{"t": SECONDS - 9, "Time": "2026-11-03 09:15+01:00"}], [{"t": SECONDS - 9, "timestamp": T}]),
    "unusable times": (
        [{"timestamp": "noon", "ts": SECONDS}, {"timestamp": 14}, {"timestamp": "1970-01-01T00:00:00Z"}],
        [
            {"timestamp": T, "timestamp_str": "noon"},
            {"timestamp_num": 14},
            {"timestamp_ts": "1970-01-01T00:00:00.000000Z"},
        ],
    ),
}


@pytest.mark.parametrize("name", GENERIC)
def test_generic_mapping(node, name):
    payloads, rows = GENERIC[name]
    mapper = node().send(*payloads)
    assert (mapper.rows(), mapper.rejects) == (rows, [])


def test_columns_keep_the_order_first_seen_and_nulls_set_no_type(node):
    mapper = node().send({"b": None, "ts": SECONDS, "a": 1}, {"c": None, "b": "x"})
    assert list(mapper.types().items()) == [("b", "str"), ("timestamp", "ts"), ("a", "num"), ("c", None)]


def test_the_ledger_learns_of_the_first_fraction(node):
    mapper = node().send({"a": 1}, {"a": 2})
    assert mapper.table().columns["a"].whole
    assert not mapper.send({"a": 2.5}).table().columns["a"].whole


def test_long_names_fit_and_stay_apart(node):
    long = "é" * 80
    mapper = node().send({long + "a": 1, long + "b": 2}, {long + "a": "x"}, topic=long)
    with mapper.ledger.view() as catalog:
        (table,) = catalog.numbered_tables
    assert len(table.columns) == 4
    assert all(len(name.encode()) <= 63 for name in (table.name, *table.columns))


def test_a_repeated_local_hour_is_the_one_nearest_to_arrival(node):
    mapper = node(generic(timezone="europe/berlin")).send({"time": "2026-10-25T02:30:00"}, {"time": "2026-11-03 09:15"})
    assert mapper.rows() == [{"timestamp": "2026-10-25T01:30:00.000000Z"}, {"timestamp": T}]


def test_time_option(node):
    mapper = node(generic(time="bring [p][at]")).send({"p": {"at": SECONDS + 0.005}, "timestamp": T})
    assert mapper.rows() == [{"timestamp": "2026-11-03T08:15:00.005000Z", "timestamp_ts": T}]


def test_encoding_option(node):
    assert node(generic(encoding="latin-1")).send(b'{"u":"\xb0C"}').rows() == [{"u": "°C"}]


def test_readings_repeat_the_outer_fields(node):
    message = {"id": "gw", "ts": SECONDS, "values": [{"id": "a", "t": SECONDS + 1}, {"id": "b"}]}
    assert node(generic(readings="values")).send(message, {"id": "alone"}).rows() == [
        {"parent_id": "gw", "ts": SECONDS, "id": "a", "timestamp": "2026-11-03T08:15:01.000000Z"},
        {"parent_id": "gw", "id": "b", "timestamp": T},
        {"id": "alone"},
    ]


def test_a_reject_holds_only_the_part_that_failed(node):
    mapper = node(mapped("v.int=bring [v]")).send('[{"v":1},{"v":1.5},{"v":"2"}]', '{"v":3}\n{"v":\n{"w":1}', "{oops")
    assert mapper.rows() == [{"v": 1}, {"v": 2}, {"v": 3}]
    assert {reject.payload: reject.reason.split(":")[0] for reject in mapper.rejects} == {
        b'{"v":1.5}': "column v",
        b'{"v":': "not valid JSON",
        b'{"w":1}': "the row has none of the mapped fields",
        b"{oops": "not valid JSON",
    }


def test_a_rejected_reading_keeps_its_outer_fields(node):
    rule = mapped("v.int=bring [r][][v]", "site.str=bring [site]")
    mapper = node(rule).send({"site": "n", "r": [{"v": 1}, {"v": "x"}, {"v": 3}]})
    assert mapper.rows() == [{"v": 1, "site": "n"}, {"v": 3, "site": "n"}]
    assert [json.loads(reject.payload) for reject in mapper.rejects] == [{"site": "n", "r": [{"v": "x"}]}]


def test_empty_messages_are_counted(node):
    mapper = node().send({"a": 1}, "", "null", "{}", "[]", " \r\n", "[{}]")
    assert (mapper.counts().messages, mapper.counts().rows, mapper.counts().empty) == (7, 1, 6)


@pytest.mark.parametrize(
    ("type", "sent", "stored"),
    [
        ("float", "7.93e+01", 79.3),
        ("int", 2.0, 2),
        ("int", str(2**63 - 1), 2**63 - 1),
        ("str", 5, "5"),
        ("bool", "TRUE", True),
        ("timestamp", "2026-11-03T08:15:00.000000999Z", T),
    ],
)
def test_explicit_types_convert(node, type, sent, stored):
    assert node(mapped(f"v.{type}=bring [v]")).send({"v": sent}, {"v": sent}).rows() == [{"v": stored}] * 2


@pytest.mark.parametrize(
    ("type", "sent"),
    [("int", 2**63), ("int", True), ("float", 2**53 + 1), ("float", "1,5"), ("bool", 2), ("timestamp", "03/11/2026")],
)
def test_explicit_types_refuse_to_change_a_value(node, type, sent):
    assert len(node(mapped(f"v.{type}=bring [v]")).send({"v": sent}).rejects) == 1


def test_a_missing_field_is_null_unless_it_is_not_optional(node):
    mapper = node(mapped("!a.int=bring [a]", "b.str=bring [b]", "timestamp.timestamp=bring [ts]")).send(
        {"a": 1}, {"b": "x"}
    )
    assert mapper.rows() == [{"a": 1}]
    assert "not optional" in mapper.rejects[0].reason


def test_an_explicit_mapping_takes_over_a_generic_table(node):
    mapper = node().send({"Flow": {"Rate": 1}, "state": "on"})
    mapper.subscribe(mapped("flow_rate.int=bring [Flow][Rate]", "state.int=bring [code]"))
    assert mapper.send({"Flow": {"Rate": 2}, "code": 7}).rows() == [
        {"flow_rate": 1, "state": "on"},
        {"flow_rate": 2, "state_int": 7},
    ]
    assert "state_int" in mapper.counts().notes[0]


@pytest.mark.parametrize(
    ("options", "table", "namespace"),
    [
        ({"dynamic": False, "table": "My Table"}, "my_table", None),
        ({"dynamic": False, "table": "bring [k]"}, "x_y", None),
        ({}, "t_1", "plant/t"),
        ({"table": "bring [k]"}, "x_y_1", "plant/t/x_y"),
        ({"table": "all"}, "all", "plant/t"),
        ({"table_prefix": "p"}, "p_t_1", "plant/t"),
        ({"table_name_as_topic": True}, "plant_t_1", "plant/t"),
    ],
)
@pytest.mark.parametrize("columns", [(), ("k.str=bring [k]",)])
def test_tables_and_namespace(node, options, table, namespace, columns):
    mapper = node(mapped(*columns, **options)).send({"k": "X / Y"}, {"k": "X / Y"})
    assert mapper.rows(table) == [{"k": "X / Y"} | ({"namespace": namespace} if table == "all" else {})] * 2
    with mapper.ledger.view() as catalog:
        assert [(leaf.namespace, leaf.table) for leaf in match(catalog, "#")] == (
            [(namespace, table)] if namespace else []
        )


def test_topics_that_normalise_alike_stay_apart(node):
    mapper = node().send_all([("a/L-1/t", 1), ("a/l 1/t", 2), ("/sqlite", 3)])
    with mapper.ledger.view() as catalog:
        assert [leaf[:3:2] for leaf in match(catalog, "#")] == [
            ("a/l_1/t", "t_1"),
            ("a/l_1_2/t", "t_2"),
            ("level/sqlite", "_sqlite_1"),
        ]


def test_the_most_specific_filter_wins(node):
    rules = [
        TopicRule(wanted, table=name)
        for name, wanted in [("all", "#"), ("one", "a/+"), ("exact", "a/b"), ("tree", "a/#")]
    ]
    mapper = node(*rules).send_all([("a/b", 1), ("a/c", 2), ("a/c/d", 3), ("a", 4), ("b", 5)])
    values = {name: [row["value"] for row in mapper.rows(name)] for name in ("exact", "one", "tree", "all")}
    assert values == {"exact": [1], "one": [2], "tree": [3, 4], "all": [5]}


def test_the_payload_can_name_the_database(node):
    mapper = node(generic(dbms="bring [db]")).send([{"db": "Other"}, {"db": "nowhere"}, {"db": "mydb"}])
    assert (mapper.rows(dbms="other"), mapper.rows()) == ([{"db": "Other"}], [{"db": "mydb"}])
    assert "nowhere is not connected" in mapper.rejects[0].reason


def test_put_stores_as_sent(node):
    assert node(mapped("x.int=bring [x]")).send_all([("mydb/Raw", {"a": "b"})], PUT).rows("raw") == [{"a": "b"}]


def test_policy_conditions_and_variants(node):
    schema = {
        "__start__": {"script": ["if [q] == bad then streaming data ignore event"]},
        "v": [{"table": "CO2", "type": "int"}, {"type": "str"}],
        "unit": {"type": "str", "default": "ppm", "script": "if [name] != CO2 then streaming data ignore attribute"},
    }
    mapper = node(generic(dynamic=False, policies=({"id": "p", "table": "bring [name]", "schema": schema},)))
    mapper.send([{"name": "CO2", "v": "5"}, {"name": "door", "v": "5"}, {"name": "CO2", "v": 1, "q": "bad"}])
    assert (mapper.rows("co2"), mapper.rows("door")) == ([{"v": 5, "unit": "ppm"}], [{"v": "5"}])


def test_a_policy_takes_a_bare_key_a_path_of_readings_and_a_sized_type(node):
    schema = {"v": {"type": "decimal(4, 1)", "bring": "raw"}, "by": {"type": "char(2)", "bring": "dev", "root": True}}
    policy = {"id": "p", "table": "t", "readings": "[data][list]", "schema": schema}
    mapper = node(generic(dynamic=False, policies=(policy,)))
    mapper.send({"dev": "pump", "data": {"list": [{"raw": 1.25}, {"raw": 2.5}]}})
    assert mapper.rows("t") == [{"v": 1.25, "by": "pump"}, {"v": 2.5, "by": "pump"}]


def test_each_policy_sees_every_message_and_a_reject_names_its_own(node):
    policies = tuple({"id": type, "table": type, "schema": {"v": {"type": type}}} for type in ("int", "str"))
    mapper = node(generic(dynamic=False, policies=policies)).send({"v": 1}, {"v": "x"})
    assert (mapper.rows("int"), mapper.rows("str")) == ([{"v": 1}], [{"v": "1"}, {"v": "x"}])
    assert [reject.policy for reject in mapper.rejects] == ["int"]


@pytest.mark.parametrize(
    ("limit", "topic", "payload"),
    [
        ("message_bytes", "a", '"xxxxxxxx"'),
        ("nesting", "a", '{"a":[[[[1]]]]}'),
        ("topic_levels", "a/b/c/d/e", "1"),
        ("tables", "e", "1"),
    ],
)
def test_a_limit_gives_a_reject_that_names_it(node, limit, topic, payload):
    mapper = node(**{limit: 4}).send_all([(name, 1) for name in "abcd"] + [(topic, payload)])
    assert [f"{limit} = 4" in reject.reason for reject in mapper.rejects] == [True]


def test_readings_cannot_multiply_a_message_without_bound(node):
    small, large = ({"image": "x" * size, "r": [{"v": 1}] * 200} for size in (1, 1000))
    mapper = node(generic(readings="r"), message_bytes=4000).send(small, large, small)
    assert (len(mapper.rows()), ["message_bytes" in reject.reason for reject in mapper.rejects]) == (400, [True])


def test_rows_with_few_of_many_columns(node):
    rows = [{f"k{n * 7 % 300}": n, f"k{n * 11 % 300}": n} for n in range(900)]
    assert node().send(rows).rows() == rows


@pytest.mark.parametrize(
    ("options", "form"),
    [({}, "[%s]"), ({}, "%s"), ({"readings": "r"}, '{"r":[%s]}'), ({"readings": "r"}, '[{"r":[1,1]},{"r":[%s]}]')],
)
def test_a_message_with_too_many_rows_is_one_reject(node, options, form):
    allowed, refused = (form % ("\n" if form == "%s" else ",").join("1" * rows) for rows in (3, 6 - form.count("1")))
    mapper = node(generic(**options), message_rows=5).send(allowed, allowed, refused)
    assert len(mapper.rows()) == 2 * allowed.count("1")
    assert ["message_rows = 5" in reject.reason for reject in mapper.rejects] == [True]


def test_nesting_too_deep_to_parse(node):
    (reject,) = node().send(b'{"a":' * 100_000 + b"1" + b"}" * 100_000).rejects
    assert "nesting" in reject.reason


def test_keys_past_the_column_limit_go_into_extra(node):
    (row,) = node(columns=3).send({"a": 1, "b": 2, "c": {"d": [3], "e": "4"}}).rows()
    assert (row["a"], row["b"], json.loads(row["extra"])) == (1, 2, {"c": {"d": [3], "e": "4"}})


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (generic(dynamic=False), "needs table"),
        (generic(timezone="Mars"), "not a time zone"),
        (generic(encoding="rot13"), "not a text encoding"),
        (TopicRule("a/#/b", dynamic=True), "whole last level"),
        (mapped("v.colour=bring [v]"), "not a column type"),
        (mapped("row_id.int=bring [v]"), "system column"),
        (mapped("v.int=bring [a]", "V.int=bring [b]"), "mapped twice"),
        (mapped("v.int=[v]"), "no int and no bring"),
        (generic(policies=({"id": "p", "schema": {"v": {"type": "int", "brnig": "[v]"}}},)), "brnig"),
    ],
)
def test_a_bad_rule_is_refused(rule, complaint):
    with pytest.raises(HeadraceError, match=complaint):
        check_rule(rule)
