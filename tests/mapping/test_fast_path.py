"""Common payloads stay on the fast path, and give the tables that the general path gives."""

import json

import pytest

from tests.mapping.harness import GENERAL_ONLY, Mapper, generic

BY_NAME = {"id": "p", "table": "bring [name]", "readings": "list", "schema": {"*": {"type": "*", "bring": ["v"]}}}
BROUGHT = {
    "id": "p",
    "readings": "list",
    "schema": {
        "__start__": {"script": ["if [kind] == Binary then streaming data ignore event"]},
        "site": {"type": "str", "bring": "[site]", "root": True},
        "v": {"type": "bring [kind]", "bring": "[v]"},
    },
}
MIXED = [{"name": "a", "v": 1.5}, {"name": "b", "v": True}, {"name": "c", "v": {"x": "run"}}]
TYPED = [{"kind": "Int16", "v": "-7"}, {"kind": "Bool", "v": "true"}, {"kind": "Float32", "v": "1.5e+00"}]


def both_ways(tmp_path, rule, payloads, **limits):
    fast = Mapper(tmp_path / "fast", rule, **limits)
    slow = Mapper(tmp_path / "slow", rule, smallest_block=GENERAL_ONLY, **limits)
    for mapper in (fast, slow):
        mapper.send(*payloads)
    assert fast.everything() == slow.everything()
    return fast


@pytest.mark.parametrize(
    ("policy", "payloads"),
    [
        (None, [b"ON", b"OFF\r\n", b"21,5"]),
        (None, [{"ts": 1793693700, "a": 1}, {"state": "ok"}, b"5"]),
        (None, [json.dumps([{"v": 1}, {"v": "off"}, {"v": True}])]),
        (BY_NAME, [{"list": MIXED}]),
        (BY_NAME, ["\n".join(map(json.dumps, MIXED))]),
        (BROUGHT, [{"site": "north", "list": TYPED}]),
    ],
)
def test_a_topic_learns_every_kind_that_it_sends(tmp_path, policy, payloads):
    mapper = both_ways(tmp_path, generic(policies=(policy,) if policy else ()), payloads * 100)
    mapper.fast_rows = 0
    assert mapper.send(*payloads).fast_rows == 3


def test_an_outer_field_is_renamed_only_in_a_message_where_it_clashes(tmp_path):
    clashing, alone = {"a": 0, "list": [{"b": 1}, {"a": 2}]}, {"a": 3, "list": [{"b": 4}]}
    mapper = both_ways(tmp_path, generic(readings="list"), [clashing, alone])
    assert mapper.rows()[-1] == {"a": 3, "b": 4}


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (json.dumps({"list": [*MIXED, {"name": "a", "v": [[[[[[1]]]]]]}]}), "nesting"),
        ("\n".join([json.dumps(MIXED[0]), *['{"list":[1,2]}'] * 12]), "message_rows"),
    ],
)
def test_a_limit_on_the_whole_message_holds_for_its_known_parts(tmp_path, odd, reason):
    known = [{"list": MIXED}, MIXED[0]] * 100
    mapper = both_ways(tmp_path, generic(policies=(BY_NAME,)), [*known, odd], nesting=6, message_rows=20)
    (reject,) = mapper.rejects
    assert reason in reject.reason and reject.payload == odd.encode()
