"""What must hold for any sequence of messages."""

import json
import random
import tempfile
from contextlib import closing, contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.mapping import blocks, extract, frames, learner
from flows.mapping.values import flatten
from tests.mapping.harness import ALWAYS_FAST, GENERAL_ONLY, Mapper, generic, mapped

POLICY = {
    "id": "p",
    "table": "bring [name]",
    "schema": {
        "timestamp": {"type": "timestamp", "bring": "[ts]", "default": "now()"},
        "a": {"type": "float", "default": 1.5},
        "site": {"type": "str", "value": "north"},
        "*": {"type": "*", "bring": ["n", "b", "A"]},
    },
}
BROUGHT = {
    "id": "q",
    "schema": {
        "__start__": {"script": ["if [name] == other or [n][x] == off then streaming data ignore event"]},
        "b": {"type": "bring [db]", "bring": "[b]"},
    },
}
RULES = {
    "generic": generic(),
    "local time": generic(timezone="Europe/Berlin", time="bring [n][x]"),
    "split": generic(table="bring [name]"),
    "named": generic(dynamic=False, table="bring [name]", dbms="bring [db]"),
    "shared": generic(table="all"),
    "readings": generic(readings="list"),
    "mapped": mapped("timestamp.timestamp=bring [ts]", "a.float=bring [a]", "b.str=bring [b]", "x.int=bring [n][x]"),
    "mapped, strict": mapped(
        "!a.int=bring [a]", "!b.str=bring [b]", "at.timestamp=bring [time]", "seen.timestamp=now()"
    ),
    "mapped value": mapped("value.float=bring [value]", "on.bool=bring [b]", "k.float=2.5"),
    "mapped readings": mapped("a.float=bring [a]", "b.str=bring [b]", readings="list"),
    "policy": generic(policies=(POLICY,)),
    "conditions": generic(policies=(BROUGHT,)),
    "conditions, readings": generic(policies=({**BROUGHT, "readings": "list"},)),
    "policy, readings": generic(policies=({**POLICY, "readings": "list"},)),
}
KEYS = ["a", "b", "A", "a_str", "ts", "time", "timestamp", "Timestamp", "t", "name", "table", "db", "value", "n_x"]
FAMILIES = [
    [0, 1, -7, 20.0],
    [1, 2.5, -0.25, 1e300, 2**53, 2**53 + 1],
    [2**60, 2**63 - 1, -(2**63), 2**64, 5],
    [1793693700, 1793693701000, 1793693702000000, 1793693703000000123, 14, 9793693700],
    [1793693700.25, 1793693700123.5, 1793693700.0000005, 1793693700],
    [True, False],
    ["on", "off", "mydb", "other", "é"],
    ["mydb", "other"],
    ["N/A", "unknown", "ok", "", "a\0b", "\ud83d"],
    ["4.30", "7", "007", "", "1793693700", "1e999", "9007199254740993", "+5", "nan"],
    ["2026-11-03T08:15:00Z", "2026-11-03T08:15:00.123456Z", "2026-11-03 08:15:00.1234567+01:00", "2026-11-03t08:15z"],
    ["2026-10-25T02:30:00", "2026-03-29T02:30:00", "2026-11-03 08:15:00.12", "2026-11-03T08:15:00,5 -0330"],
    [
        "2026-11-03T08:15:00Z",
        "1970-01-01T00:00:14",
        "2286-01-01T00:00:00Z",
        "2026-02-30T08:15:00Z",
        "2026-11-03T24:00Z",
    ],
    ["2026-11-03T08:15:00.123+02", "2026-11-03T08:15:60Z", "0001-01-01T00:00:00Z", "2026-11-03T08:15:00.123456789Z"],
    [[1, 2.5], [], ["a", None], [[1]], [{"x": 1}], ["\0"], [2**70]],
    [None],
    ["Int32", "Bool", "Float64", "String"],
    ["1", "0", "-007", "+5", " 1", "1.0", "9007199254740993"],
    ["true", "false", "TRUE", "1", ""],
]
BEFORE_TEXT = ["", "", "", "", " ", "\ufeff", "true", "nan ", "1\n", '\ufeff"']
AFTER_TEXT = ["", "", "", "", "\r\n", "\0", "\nmore", '"', " " * 70]


def device(rng, noise):
    """Sends rows that are mostly alike, so that the fast path has something to learn, and sometimes are not."""
    fields = {key: rng.choice(FAMILIES) for key in rng.sample(KEYS, rng.randint(1, 5))}
    usual = {
        "a": FAMILIES[:2],
        "b": FAMILIES[6:10] + FAMILIES[-2:],
        "ts": FAMILIES[3:5] + FAMILIES[10:14],
        "name": FAMILIES[6:8],
        "db": [FAMILIES[7], FAMILIES[-3]],
    }
    if rng.random() < 0.6:
        fields |= {key: rng.choice(families) for key, families in usual.items() if rng.random() < 0.8}
    nested = rng.choice(FAMILIES) if rng.random() < 0.4 else None

    def value(family):
        if rng.random() < noise:
            return rng.choice(rng.choice(FAMILIES))
        return rng.choice(family[:2] if rng.random() < 0.7 else family)

    def row():
        sent = {key: value(family) for key, family in fields.items() if rng.random() >= noise}
        if rng.random() < noise:
            sent[rng.choice(KEYS)] = value([{}, None])
        return sent | ({"n": {"x": value(nested)}} if nested else {})

    bare = nested or rng.choice([FAMILIES[1], *FAMILIES[6:12]])
    return row if rng.random() < 0.8 else lambda: value(bare)


def messages_from(seed, with_lists):
    rng = random.Random(seed)
    noise, wraps = rng.choice([0, 0.02, 0.15]), rng.random() < 0.7
    swaps, mixes = rng.choice([0, 0.4]), rng.choice([0, 0.4])  # Two kinds on a topic, and in a message.
    devices = {f"p/{n}/t": (device(rng, noise), device(rng, noise)) for n in range(rng.randint(1, 3))}
    for _ in range(rng.randint(5, 30)):
        topic = rng.choice(list(devices))
        row, outer = devices[topic][:: -1 if rng.random() < swaps else 1]
        rows = [(outer if rng.random() < mixes else row)() for _ in range(rng.choice([0, 1, 3, 8]))]
        if with_lists and rng.random() < 0.8 and isinstance(wrapper := outer() if wraps else {}, dict):
            message = json.dumps({**wrapper, "list": rows})
            yield topic, message if rng.random() < 0.9 else f"{json.dumps(row())}\n{message}\n{json.dumps(row())}"
        elif rows and isinstance(rows[0], str) and rng.random() < 0.7:
            yield topic, (rng.choice(BEFORE_TEXT) + rows[0] + rng.choice(AFTER_TEXT)).encode(errors="replace")
        else:
            yield topic, rng.choice([json.dumps(row()), json.dumps(rows), "\n".join(map(json.dumps, rows))])


@contextmanager
def mapper(*rules, **options):
    with tempfile.TemporaryDirectory() as path, closing(Mapper(path, *rules, **options)) as opened:
        yield opened


def compare_paths(name, seed):
    rng, messages = random.Random(seed), list(messages_from(seed, "readings" in name))
    columns = rng.choice([500, 500, 4])
    with (
        mapper(RULES[name], smallest_block=GENERAL_ONLY, columns=columns) as slow,
        mapper(RULES[name], smallest_block=rng.choice([ALWAYS_FAST, ALWAYS_FAST, 6]), columns=columns) as fast,
    ):
        for message in messages:
            slow.send_all([message])
        while messages:
            size = rng.choice([1, 3, 10, 30])
            fast.send_all(messages[:size])
            messages = messages[size:]
        assert fast.everything() == slow.everything(), f"seed {seed}"
        assert not [reject for reject in slow.rejects if "internal" in reject.reason]
        return fast.fast_rows


@pytest.mark.parametrize("name", RULES)
def test_neither_batching_nor_the_fast_path_changes_a_table(name, monkeypatch):
    monkeypatch.setattr(extract, "_SLICE_BYTES", 600)
    monkeypatch.setattr(blocks, "_CHUNK_ROWS", 7)
    assert sum(compare_paths(name, seed) for seed in range(25)) > 0


def sparse_messages(rng):
    """Each has a few of many keys. A key's type can differ by topic, and now and then by message."""
    keys = [f"k{number}" for number in range(rng.choice([12, 90]))] + ["K1", "ts"]
    usual = [FAMILIES[0], FAMILIES[1][:3], FAMILIES[5], FAMILIES[6], FAMILIES[10], FAMILIES[14]]
    shared = {key: rng.choice(usual) for key in keys}
    topics = {f"p/t{n}": shared | {rng.choice(keys): rng.choice(usual) for _ in range(n % 3)} for n in range(4)}

    def row(families):
        chosen = rng.sample(keys, rng.choice([0, 2, 4, 4, 9]))
        return {key: rng.choice(families[key] if rng.random() > 0.002 else rng.choice(FAMILIES)) for key in chosen}

    for topic in rng.choices(list(topics), k=1200):
        yield topic, row(topics[topic]) if rng.random() < 0.9 else [row(topics[topic]) for _ in range(rng.randrange(4))]


def compare_sparse(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(learner, "_LONGEST_WAIT", rng.choice([0, 7]))
    for module in (blocks, frames):
        monkeypatch.setattr(module, "SPARE_CELLS", [0, 8_000_000][seed % 2])
    messages, rule = list(sparse_messages(rng)), RULES[rng.choice(["generic", "generic", "shared"])]
    with mapper(rule, smallest_block=GENERAL_ONLY) as slow, mapper(rule) as fast:
        slow.send_all(messages)
        for start in range(0, len(messages), size := rng.choice([100, 400])):
            fast.send_all(messages[start : start + size])
        assert fast.everything() == slow.everything(), f"seed {seed}"
        return fast.fast_rows


@pytest.mark.parametrize("seed", range(6))
def test_keys_that_vary_give_the_tables_of_the_general_path(seed, monkeypatch):
    assert compare_sparse(seed, monkeypatch) > 0


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
keys = st.sampled_from(["a", "A", "a.b", "a_b", "a_num", "b", "row_id", "xmin"]) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
)


def is_same(sent, stored):
    if isinstance(sent, list):
        return isinstance(stored, str) and stored.startswith("[") and json.loads(stored) == sent
    if isinstance(sent, bool) or isinstance(stored, bool):
        return sent is stored
    if isinstance(sent, str) and not isinstance(stored, str):
        return sent.lstrip("-")[:1].isdigit() and json.loads(sent) == stored
    return sent == stored or (isinstance(sent, int) and abs(sent) >= 2**63 and str(sent) == stored)


@settings(max_examples=120)
@given(
    st.lists(
        st.dictionaries(
            keys.filter(lambda key: key.strip().lower() not in ("t", "ts")), values, min_size=1, max_size=4
        ),
        min_size=1,
        max_size=6,
    )
)
def test_every_value_is_stored_unchanged_under_its_own_key(documents):
    with mapper() as node:
        rows, columns = node.send(*documents).rows(), node.table().columns
        assert len(rows) == len(documents)
        for document, row in zip(documents, rows, strict=True):
            for key, sent in flatten(document).items():
                folded = [part.strip().lower() for part in key]
                mine = [name for name in row if [part.strip().lower() for part in columns[name].key] == folded]
                found = next((name for name in mine if is_same(sent, row[name])), None)
                assert found or sent in (None, ""), (key, sent, row)
                row.pop(found, None)
            assert row == {}


scraps = st.sampled_from(
    [b"{", b"}", b"[", b"]", b'"a"', b":", b",", b"1", b"\n", b"nan", b"\\u0000", b'"', b"\xff", b"1e999", b"\0"]
)


@settings(max_examples=150)
@given(st.lists(st.binary(max_size=20) | st.lists(scraps, max_size=12).map(b"".join), min_size=1, max_size=8))
def test_any_bytes_end_as_rows_or_rejects_or_count_as_empty(payloads):
    with mapper() as node:
        for payload in payloads:
            counts = node.send(b'{"a": 1}').counts()
            before = counts.rows + counts.rejects + counts.empty
            node.send(payload)
            assert counts.rows + counts.rejects + counts.empty > before
        assert not [reject for reject in node.rejects if "internal" in reject.reason]
