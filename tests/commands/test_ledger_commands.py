import json
import re
from pathlib import Path

import pytest

from headrace.commands import policy_search
from storage.errors import HeadraceError

POLICIES = [
    {"object": {"id": "o", "name": "t_1", "dbms": "mydb", "table": "t_1"}},
    {"uns": {"id": "a", "name": "acme", "namespace": "acme", "date": "2026-01-03", "rank": 10}},
    {"uns": {"id": "b", "name": "b", "namespace": "acme/b", "parent": "a", "date": "2026-01-01", "rank": 9}},
    {"uns": {"id": "c", "name": "c", "namespace": "acme/c", "parent": "a", "date": "2026-01-02", "object_id": "o"}},
    {"query": {"id": "q1", "name": "q", "ip": "10.0.0.1", "port": 1, "tags": ["x", "y"]}},
    {"query": {"id": "q2", "name": "q", "ip": "10.0.0.2", "port": 2}},
]


@pytest.fixture
def get(run):
    for policy in POLICIES:
        run(f"blockchain insert where policy = {json.dumps(policy)} and local = true")
    return lambda search: run(f"blockchain get {search}", "read", "GET")


@pytest.mark.parametrize(
    ("search", "ids"),
    [
        ("uns", "a b c"),
        ("UNS WHERE parent=a", "b c"),
        ("(object, query)", "o q1 q2"),
        ('* where [id] = "a" bring.children', "b c"),
        ("query where id = a", ""),
        ("query where port = 2 and name = q", "q2"),
        ("query where tags with y", "q1"),
        ("uns where [uns][rank] > 9 or [namespace] endswith /c", "a c"),
        ("uns where parent = a or id = a", "a b c"),
        ("uns where namespace childfrom acme", "b c"),
        ("uns where name = bring", ""),
        ("uns bring.first", "b"),
        ("uns bring.recent", "a"),
        ("root policies exclude cluster", "a"),
        ("root policies include uns query", "a q1 q2"),
        ("nothing bring [*][id]", ""),
        ("nothing bring.ip_port", ""),
    ],
)
def test_searches(get, search, ids):
    assert [body["id"] for policy in json.loads(get(search)) for body in policy.values()] == ids.split()


@pytest.mark.parametrize(
    ("search", "reply"),
    [
        ("query bring.ip_port", "10.0.0.1:1,10.0.0.2:2"),
        ("query bring [*][ip] : [*][port] separator = \\n", "10.0.0.1:1\n10.0.0.2:2"),
        ("query bring [*] separator = ,", "query,query"),
        ("query bring [query][tags][] separator = ,", "x,y"),
        ("query bring.unique [query][name]", "q"),
        ("uns bring.count", "3"),
        ("uns bring.count.json", '[{"count": 3}]'),
        ("query bring.unique.count [query][name]", '[{"count": 1}]'),
        ("uns bring.list.sort [uns][rank]", "[9, 10]"),
        ("uns bring.max [uns][rank]", "10"),
        ("uns bring.min [uns][rank]", "9"),
        ("uns where id = c bring.json [uns][name] [uns][rank]", '[{"name": "c"}]'),
        ("uns where id = c bring.json.null [uns][name] [uns][rank]", '[{"name": "c", "rank": ""}]'),
        ("uns where id = c bring.extend [uns][name] . [object][table]", "c.t_1"),
        ("object bring.parents [object][parents]", '["c"]'),
        ("object bring.paths [object][paths][c][][uns][name] separator = /", "acme/c"),
        (
            "uns where rank bring.table.sort(1,0) [uns][name] [uns][rank]",
            "\nName Rank \n----|----|\nb   |9   |\nacme|10  |\n",
        ),
    ],
)
def test_forms_of_bring(get, search, reply):
    assert get(search) == reply


def test_an_id_or_a_parent_is_found_without_a_scan(get, monkeypatch):
    monkeypatch.setattr(policy_search, "all_policies", None)
    assert get("uns where parent = a bring.count") == "2"
    assert get("* where [id] == a and name = acme bring.children.count") == "2"


def test_no_match_leaves_a_variable_empty(get, script):
    assert script("x = old\nx = blockchain get uns where name = nope\nif not !x then print empty") == ["empty"]


def test_prepare_gives_the_id_that_insert_uses(script):
    lines = script("""
        p = {"uns": {"name": "x", "namespace": "x"}}
        ready = blockchain prepare policy !p
        from !p bring [*][id]
        blockchain insert where policy = {"uns": {"name": "x", "namespace": "x"}}
        blockchain insert where policy = !p
        blockchain get uns bring [uns][id]
    """)
    assert (len(lines[0]), lines[1]) == (32, lines[0])


def test_links_and_deletions_keep_references_whole(get, run):
    assert run("blockchain link acme/c under pumps/big where name = p1") == "pumps/big/p1"
    assert get("uns where object_id = o bring [uns][namespace] separator = ,") == "acme/c,pumps/big/p1"
    with pytest.raises(HeadraceError, match="referred to"):
        run("blockchain delete policy where id = a")
    run("blockchain drop policy where id = b and master = 127.0.0.1:32048")
    assert get("uns where parent = a bring [uns][id]") == "c"


def test_users_text_cannot_break_a_table(run):
    run('blockchain insert where policy = {"note": {"text": "a\\u001b[2J\\nb\\u202e"}}')
    assert run("blockchain get note bring.table [note][text]").splitlines()[3:] == [r"a\u001b[2J\nb\u202e|"]
    assert "\x1b" not in run("blockchain get note bring [note][text]")


def test_the_curation_examples_in_the_docs_run(script, run):
    for path in ("plant", "plant/line_1", "plant/line_1/temp"):
        parent, _, name = path.rpartition("/")
        body = {"id": path, "name": name, "namespace": path, "object_id": f"o-{name}"}
        run(f"blockchain insert where policy = {json.dumps({'object': {'id': body['object_id']}})}")
        run(f"blockchain insert where policy = {json.dumps({'uns': body | ({'parent': parent} if parent else {})})}")
    page = (Path(__file__).parents[2] / "docs/namespace.md").read_text()
    script("".join(re.findall(r"```\n(.*?)```", page.partition("## A curated tree")[2], re.DOTALL)))
    found = run("blockchain get uns where object_id = o-temp bring.list [uns][namespace]")
    assert json.loads(found) == ["plant/line_1/temp", "acme/leeds/line_1/temp", "alarms/heat/oven", "acme/leeds/oven"]
