"""Common payloads stay on the fast path, and give the tables that the general path gives."""

import json
import random

import pytest

from flows.mapping import blocks, shapes
from flows.mapping.layouts import Layouts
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
        (None, [{"v": [{"x": [1]}]}, {"v": [[2.5], {"y": None}]}, {"v": [3]}]),
        (BY_NAME, [{"list": MIXED}]),
        (BY_NAME, ["\n".join(map(json.dumps, MIXED))]),
        (BROUGHT, [{"site": "north", "list": TYPED}]),
    ],
)
def test_a_topic_learns_every_kind_that_it_sends(tmp_path, policy, payloads):
    mapper = both_ways(tmp_path, generic(policies=(policy,) if policy else ()), payloads * 100)
    mapper.fast_rows = 0
    assert mapper.send(*payloads).fast_rows == 3


def test_topics_with_keys_of_their_own_share_blocks_and_frames(tmp_path):
    def message(n):
        own = {f"z{n}": n + 0.5, f"s{n}": "on", **{f"a{n}_{more}": more for more in range(n % 4)}}
        return f"plant/t{n}", own if n % 2 else dict(reversed(own.items()))

    fast, slow = Mapper(tmp_path / "fast", smallest_block=48), Mapper(tmp_path / "slow", smallest_block=GENERAL_ONLY)
    for mapper in (fast, slow, fast, slow):
        mapper.frames = 0
        mapper.send_all([message(n) for n in range(60)])
    assert (fast.fast_rows, fast.frames) == (60, 1)
    assert fast.everything() == slow.everything()


def test_a_column_keeps_its_slot_when_an_earlier_one_gets_its_type(tmp_path):
    mapper = Mapper(tmp_path).send({"a": None, "b": 1})
    before = Layouts().slots(mapper.table())
    after = Layouts().slots(mapper.send({"a": 2, "b": 3}).table())
    assert before.items() < after.items() and len(set(after.values())) == 3


def test_topics_learn_the_keys_that_they_share_once(tmp_path):
    mapper, rng = Mapper(tmp_path), random.Random(1)
    for _ in range(2):
        mapper.fast_rows = 0
        mapper.send_all([(f"p/t{n % 100}", {f"k{key}": n for key in rng.sample(range(20), 3)}) for n in range(3000)])
    assert mapper.fast_rows == 3000


def test_a_wide_shape_does_not_make_small_rows_take_its_room(tmp_path, monkeypatch):
    for module in (blocks, shapes):
        monkeypatch.setattr(module, "SPARE_CELLS", 10_000)
    wide = {f"k{n}": n for n in range(100)}
    for small in ([[{"k1": 1}] * 1000], [{"k1": 1}] * 1000):
        mapper = both_ways(tmp_path / str(len(small)), generic(), [wide, *small])
        assert mapper.cells < 40_000 and len(mapper.rows()) == 1001


def test_a_known_list_does_not_let_a_deeper_one_past_the_limit(tmp_path):
    known, deep = {"v": [{"x": 1}]}, {"v": [{"x": [1]}]}
    mapper = both_ways(tmp_path, generic(), [known] * 5 + [deep], nesting=3)
    assert mapper.fast_rows == 4 and [reject.payload for reject in mapper.rejects] == [json.dumps(deep).encode()]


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
