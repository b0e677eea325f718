"""Results of many chunks, and tables large enough for segments and indexes to matter."""

import io
import random
import shutil
from datetime import datetime, timedelta

import httpx
import polars as pl
import pytest

from query.errors import SqlError
from query.execution import sorting
from tests.query.asker import Asker, edit_sqlite, put
from tests.support.tools import wait_for

COUNT = 150_000
TOTALS = "select tag, count(*), sum(value), max(timestamp), last(value), count(distinct value) from big group by tag"


@pytest.fixture(scope="module")
def table():
    rng = random.Random(2)
    return pl.DataFrame(
        {
            "id": range(COUNT),
            "timestamp": [datetime(2026, 1, 1) + timedelta(seconds=number // 50) for number in range(COUNT)],
            "tag": ["rare" if number == 7 else rng.choice(["a", "b", None]) for number in range(COUNT)],
            "value": [rng.randrange(400) / 4 for _ in range(COUNT)],
        }
    )


@pytest.fixture(scope="module")
def node(start_module_node, table):
    node = start_module_node()
    put(node, "big", table.to_dicts())
    for number in range(12):
        node.post(f"many/{number}/level", table[number : 3000 if number == 5 else 100 : 2].write_json())
    node.flush()
    return node


@pytest.fixture(scope="module")
def ask(node):
    asker = Asker(node.folder)
    wait_for(lambda: any(".parquet" in line for line in asker.plan(TOTALS)), 60)
    return asker


@pytest.mark.parametrize(
    ("format", "read"),
    [("json", pl.read_json), ("csv", pl.read_csv), ("arrow", pl.read_ipc_stream), ("parquet", pl.read_parquet)],
)
def test_every_format_holds_every_row(node, table, format, read):
    reply = node.http.get("/query", params={"sql": "select id, tag, value from big", "format": format})
    assert read(io.BytesIO(reply.content)).equals(table.drop("timestamp"))


@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_failure_after_rows_were_sent_breaks_the_connection(node, format):
    sql = f"select *, case when id = {COUNT - 1} then 1e308 * id end as overflow from big"
    with pytest.raises(httpx.RemoteProtocolError):
        node.http.get("/query", params={"sql": sql, "format": format})


def test_a_sort_too_large_for_memory_goes_through_disk(ask, table, monkeypatch):
    monkeypatch.setattr(sorting, "RANGE_BYTES", 200_000)
    _, body = ask.reply("select id from big order by tag desc, -value offset 10", format="arrow")
    wanted = table.sort("tag", "value", descending=True, maintain_order=True)["id"][10:]
    assert pl.read_ipc_stream(body)["id"].equals(wanted)


@pytest.mark.parametrize(
    "sql",
    [
        "select id from big order by KEY desc, row_id desc limit 100",
        "select id from big order by KEY desc, value, id limit 70 offset 5",
        "select id from big where value > 99 and tag = 'a' order by KEY, id desc limit 20",
        "select id from big where tag like 'r%' order by KEY desc limit 1",
        "select id from big where tag = 'rare' order by KEY desc limit 1",
        "select id from big where tag = 'b' order by KEY desc, id limit 40000",
        "select min(KEY) a, max(KEY) b from big where value = 0.25",
        'select namespace, id from "many/#" order by KEY desc, id desc, namespace limit 1600',
        'select namespace, id from "many/#" order by KEY desc, row_id desc, namespace limit 30 offset 1490',
        "select namespace, id from \"many/#\" where tag = 'a' and value > 50 order by KEY, id, namespace limit 9",
        'select min(KEY) a, max(KEY) b from "many/#" where id < 2000',
    ],
)
def test_an_index_gives_what_a_scan_gives(ask, sql):
    indexed, scanned = sql.replace("KEY", "timestamp"), sql.replace("KEY", "timestamp + interval '0 s'")
    assert [any("by index" in line for line in ask.plan(each)) for each in (indexed, scanned)] == [True, False]
    assert ask.rows(indexed) == ask.rows(scanned) != []


@pytest.mark.parametrize("rest", ["count(*) n, max(id) m", "count(distinct tag) n", "min(namespace) n"])
def test_groups_by_namespace_are_those_of_its_text(ask, rest):
    sql = f'select KEY k, tag, {rest} from "many/#" group by 1, 2 order by 1, 2'
    assert ask.rows(sql.replace("KEY", "namespace")) == ask.rows(sql.replace("KEY", "namespace || ''")) != []


def test_any_rows_of_a_wildcard_can_lie_in_its_last_table(ask):
    assert len(ask.rows('select id from "many/#" where id = 11 limit 50')) == 6


def test_a_wildcard_with_too_many_columns_says_so(node, ask):
    for number in range(5):
        node.post(f"wide/{number}", {f"k{number}_{key}": key for key in range(410)})
    node.flush()
    with pytest.raises(SqlError, match=r"reads 2,054 columns.*name the columns"):
        ask.rows('select * from "wide/#"')
    assert ask.tuples('select max(k4_409) from "wide/#"') == [(409,)]


def test_answers_are_the_same_without_segments_and_follow_edits(node, ask):
    """Last, because it changes the table."""
    with_segments = ask.tuples(TOTALS)
    edit_sqlite(ask.folder, "update big set tag = 'edited' where id = 7")
    assert [tag for tag, *_ in ask.tuples(TOTALS)] == ["a", "b", "edited", None]
    edit_sqlite(ask.folder, "update big set tag = 'rare' where id = 7")
    assert node.stop() == 0
    shutil.rmtree(ask.folder.segments)
    assert ask.tuples(TOTALS) == with_segments
