import itertools
import os
import random
import shutil
import subprocess
import threading

import polars as pl
import pytest

from storage.databases import segment_builder
from storage.rows import TABLE
from tests.storage.site import BIGINT, DAY, NUMBER, START, TIME
from tests.support.tools import require, wait_for

ROWS = 12_000
SECOND = 1_000_000


def fill(site, count=ROWS):
    site.add("t", value=[float(number) for number in range(count)], tag=["ab"[n % 2] for n in range(count)])


def segments_read(site, **more):
    return [name for name in site.scan("t", "value", **more).read if name.endswith(".parquet")]


def assert_true_to_the_database(site):
    stored = site.sql("select row_id, cast(value as bigint), tag from t order by row_id")
    rows = sorted(site.rows("t", "row_id", "value", "tag"))
    assert [f"{id}|{'' if value is None else int(value)}|{tag or ''}" for id, value, tag in rows] == stored


def test_a_scan_reads_segments_and_then_the_rows_after_them(site):
    fill(site)
    before = site.scan("t", "row_id", "timestamp", "value", "tag", "on").lazy().collect()
    site.settle()
    assert len(segments_read(site)) == 1
    assert site.scan("t", *before.columns).lazy().collect().equals(before)
    site.add("t", value=[-1.0], on=[True])
    parts = [part.collect() for part in site.scan("t", "row_id", "on").parts()]
    assert [part.height for part in parts] == [ROWS, 1]
    assert pl.concat(parts)["on"].sum() == 1
    assert site.column("t", "value", equals={"tag": "b"}) == [float(n) for n in range(1, ROWS, 2)]
    assert site.reader.scan("t", {"untyped": None}).lazy().collect().height == ROWS + 1
    late = site.scan("t", "value", bounds={"timestamp": (START + ROWS * SECOND, None)})
    assert (late.lazy().collect().rows(), len(late.skipped)) == ([(-1.0,)], 1)


@pytest.mark.parametrize("equals", [{}, {"tag": "b"}])
def test_small_segments_of_many_tables_are_read_together(site, equals):
    tables = [f"t{number}" for number in range(10)]
    for number, table in enumerate(tables):
        count = 5000 + number
        site.add(table, value=[float(number)] * count, tag=["ab"[n % 2] for n in range(count)])

    def scan():
        return site.reader.scan_many(tables, {"value": NUMBER, "row_id": BIGINT}, {}, equals)

    before = scan().lazy().collect()
    site.settle()
    assert len(list(scan().parts())) == 1
    assert sum(name.endswith(".parquet") for name in scan().read) == len(tables)
    for engine in ("streaming", "in-memory"):
        assert scan().lazy().collect(engine=engine).equals(before)
        assert scan().lazy().select(pl.len()).collect(engine=engine).item() == before.height
        assert scan().lazy().slice(4990, 30).collect(engine=engine).equals(before.slice(4990, 30))
    next(site.folder.segments.rglob("t4.*")).write_bytes(b"damaged")
    assert scan().lazy().collect().sort(TABLE, "row_id").equals(before)


def test_a_long_autovacuum_does_not_hold_back_the_first_segment(postgres_site):
    site = postgres_site
    fill(site)
    site.sql("alter table t set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)")
    vacuuming = "select 1 from pg_locks where relation = 't'::regclass and mode = 'ShareUpdateExclusiveLock'"
    site.reopen()  # A session reports its inserts when it ends, at the latest.
    try:
        for sql in ("alter system set autovacuum_naptime = 1", "select pg_reload_conf()"):
            site.sql(sql)
        wait_for(lambda: site.sql(vacuuming))
    finally:
        for sql in ("alter system reset autovacuum_naptime", "select pg_reload_conf()"):
            site.sql(sql)
    site.settle()
    assert len(segments_read(site)) == 1


def test_whatever_a_user_changes_is_seen_at_once(site):
    fill(site)
    changes = [
        "update t set value = -1 where row_id = 7",
        "delete from t where row_id in (9, 11)",
        "insert into t (row_id, value) values (9, 99)",
        "insert into t (value) values (5)",
        "update t set row_id = 11 where row_id = 12001",
        "insert into t (row_id, value) values (-5, 1)",
        "alter table t drop column tag; alter table t add column tag text",
    ]
    if site.server:
        changes += [
            "insert into t (row_id, value) values (3, 0) on conflict (row_id) do update set value = 42",
            "alter table t alter value type double precision using value * 2",
            "alter table t disable trigger all; update t set value = 1 where row_id = 1;"
            "alter table t enable trigger all",
            "set session_replication_role = replica; update t set value = 2 where row_id = 1",
            "truncate t",
        ]
    else:
        changes += [
            "replace into t (row_id, value) values (3, 42)",
            "delete from t where row_id > 9000",
            "create unique index one on t (timestamp); replace into t (timestamp) select min(timestamp) from t",
        ]
    for change in changes:
        site.settle()
        assert segments_read(site), change
        site.sql(*change.split(";"))
        assert_true_to_the_database(site)


def test_segments_do_not_outlive_their_table_or_column(site):
    fill(site)
    site.settle()
    site.sql("alter table t drop column tag")
    site.add("t", tag=["new"])
    assert_true_to_the_database(site)
    site.settle()
    site.sql("alter table t add column big bigint default 4" if site.server else "alter table t add big int default 4")
    assert set(site.column("t", "big")) == {4}
    site.settle()
    site.sql("drop table t")
    assert site.rows("t", "value") == []
    site.add("t", value=[1.0])
    assert_true_to_the_database(site)
    site.settle()
    assert site.segment_files() == []


def test_a_change_that_commits_after_the_segment_was_built(postgres_site):
    site = postgres_site
    fill(site)
    site.settle()
    command = [require("psql"), site.spec.url, "-XAtq"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as user:
        fill(site)
        print("begin; update t set value = -1 where row_id = 20000; select 'done';", file=user.stdin, flush=True)
        assert user.stdout.readline() == "done\n"
        site.settle()
        assert [part.collect().height for part in site.scan("t", "value").parts()] == [2 * ROWS]
        user.communicate("commit;")
    assert_true_to_the_database(site)


def flip_a_byte(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x55
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("damage", [flip_a_byte, lambda p: p.write_bytes(b"PAR1"), lambda p: shutil.rmtree(p.parent)])
def test_a_damaged_file_changes_no_answer_and_is_made_again(site, damage):
    fill(site)
    site.settle()
    answer = site.rows("t", "row_id", "timestamp", "value", "tag")
    planned = site.scan("t", "value")
    (old,) = site.segment_files()
    damage(old)
    assert site.rows("t", "row_id", "timestamp", "value", "tag") == answer
    assert planned.lazy().collect().height == ROWS
    site.settle()
    (new,) = site.segment_files()
    assert new != old
    opened = site.scan("t", "value").lazy()
    new.unlink()
    assert opened.collect().height == ROWS


def test_partitions_have_segments_that_bounds_skip_and_changes_spoil(site):
    site.rules(partition=("seen", 1, "day"))
    site.add("t", seen=[START + n // 4000 * DAY for n in range(ROWS)], value=[1.0] * ROWS, tag=[None] * ROWS)
    site.settle()
    assert len(segments_read(site)) == 3
    assert len(segments_read(site, bounds={"timestamp": (START + 8000 * SECOND, None)})) == 1
    _, second, third = (partition.name for partition in site.db.partitions("t"))
    site.sql(f"update {'t' if site.server else second} set value = 2 where row_id = 5000")
    assert_true_to_the_database(site)
    site.settle()
    site.sql(f"delete from {third} where row_id = 9000")
    assert len(segments_read(site)) == 2
    site.reader.drop_partitions("t")
    assert_true_to_the_database(site)
    site.settle()
    assert len(site.segment_files()) == 2


def test_a_trickle_leaves_few_segments_of_bounded_size(site, monkeypatch):
    monkeypatch.setattr(segment_builder, "SEGMENT_BYTES", 2_000_000)
    for _ in range(16):
        fill(site, 5000)
        site.settle()
    sizes = [pl.read_parquet(file).height for file in site.segment_files()]
    assert sum(sizes) == 80_000
    assert 2 <= len(sizes) == len(segments_read(site)) <= 5
    assert site.column("t", "row_id") == list(range(1, 80_001))


def test_building_yields_to_ingest_and_resumes_after_a_restart(site):
    fill(site)
    site.db.maintain(lambda: True)
    assert site.segment_files() == []
    site.reopen()
    site.settle()
    assert segments_read(site)


def test_a_scan_sees_each_row_once_during_ingest(site):
    counts, done = [], threading.Event()

    def read():
        while not done.is_set():
            ids = site.scan("t", "row_id").lazy().collect()["row_id"]
            counts.append((len(ids), ids.to_list() == list(range(1, len(ids) + 1))))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(12):
            fill(site, 3000)
            site.settle()
        wait_for(lambda: counts and counts[-1][0] == 36_000)
    finally:
        done.set()
        reader.join()
    assert all(whole and count % 3000 == 0 for count, whole in counts)


@pytest.mark.parametrize("partition", [None, ("timestamp", 6, "hour"), ("seen", 1, "day")])
def test_bounds_and_edges_agree_with_a_filter_and_a_sort(site, partition):
    chance, count = random.Random(2), 60_000
    site.rules(partition=partition)
    times = [START + chance.randrange(count // 2) * 2 * SECOND for _ in range(count)]
    tags = chance.choices("ab", k=count)
    site.add("t", timestamp=times, seen=[chance.choice([None, START, START + DAY]) for _ in times], tag=tags)
    truth = pl.DataFrame({"row_id": range(1, count + 1), "timestamp": times, "tag": tags})
    for _ in ("without segments", "with them"):
        for width in (0, 50, 25_000, count):
            low = START + chance.randrange(0, 20_000, 2) * SECOND
            high = low + width * SECOND
            more = {"bounds": {"timestamp": (low, high)}, "equals": {"tag": "a"}}
            wanted = truth.filter(pl.col("timestamp").is_between(low, high), tag="a")
            rows = site.rows("t", "row_id", "timestamp", **more)
            assert sorted(id for id, time in rows if low <= time <= high) == wanted["row_id"].to_list()
            for order_by, descending in (("timestamp", True), ("timestamp", False), ("row_id", True)):
                found = site.reader.edge(["t"], {"row_id": BIGINT, "seen": TIME}, order_by, descending, 20, **more)
                best = wanted.sort(*dict.fromkeys([order_by, "row_id"]), descending=descending).head(20)
                assert found["row_id"].to_list() == best["row_id"].to_list()
        site.settle()


@pytest.mark.parametrize("partition", [None, ("timestamp", 6, "hour")])
def test_the_edge_of_many_tables_agrees_with_a_sort(site, partition):
    chance, names = random.Random(3), [f"t{number}" for number in range(14)]
    site.rules(partition=partition)
    tables = names + chance.choices(names, weights=range(1, 15), k=900)
    site.add(tables, timestamp=[START + chance.randrange(300) * 100 * SECOND for _ in tables])
    if not partition:
        site.sql("update t2 set timestamp = null where row_id = 1")
    columns = {"timestamp": TIME, "row_id": BIGINT}
    truth = site.reader.scan_many(names, columns).lazy().collect()
    for order_by, descending, limit in itertools.product(columns, (True, False), (1, 20, 400, 2000)):
        keys = dict.fromkeys([order_by, "row_id", TABLE])
        best = truth.sort(*keys, descending=descending, nulls_last=not descending).head(limit)
        assert site.reader.edge(names, columns, order_by, descending, limit).equals(best)


def test_a_short_time_range_over_many_tables_opens_no_segment(site):
    names = [f"t{number}" for number in range(10)]
    site.add(names * 5000, value=[1.0] * 50_000)
    site.settle()
    for seconds, files in ((100, 0), (40_000, 10)):
        scan = site.reader.scan_many(names, {"timestamp": TIME}, {"timestamp": (START, START + seconds * SECOND - 1)})
        assert sum(name.endswith(".parquet") for name in scan.read) == files
        assert (scan.lazy().collect()["timestamp"].to_physical() < START + seconds * SECOND).sum() == seconds


def test_a_users_open_transaction_puts_segments_off_and_ingest_goes_on(postgres_site):
    site = postgres_site
    fill(site)
    command = [require("psql"), site.spec.url, "-XAtq"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as user:
        print("begin; update t set value = -1 where row_id = 1; select 'done';", file=user.stdin, flush=True)
        assert user.stdout.readline() == "done\n"
        site.settle()
        site.add("t", value=[1.0])
        user.communicate("commit;")
    assert site.segment_files() == []
    assert_true_to_the_database(site)
