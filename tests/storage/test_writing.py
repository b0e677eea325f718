import random

import msgspec
import polars as pl
import pytest

from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.databases.appender import Appender
from storage.databases.database import open_database
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.rejects import Reject
from storage.rows import TABLE, StoredColumn, TableLayout
from tests.storage.site import BIGINT, NUMBER, START, TEXT, TIME, TYPES, Site, layout


def test_every_type_comes_back_unchanged(site):
    values = {
        "timestamp": [START, -1_000_001, START + 1],
        "value": [None, 3.0, 1e-300],
        "big": [2**63 - 1, None, -(2**63)],
        "tag": ['it\'s "x"; -- \\ 温度 🙂', "", None],
        "on": [True, False, None],
        "seen": [None, None, 5],
    }
    assert site.add("select", **values) == 0
    assert site.rows("select", *values) == list(zip(*values.values(), strict=True))
    frame = site.reader.scan("select", {"tsd_name": TEXT, "insert_timestamp": TIME, "row_id": BIGINT}).lazy().collect()
    assert frame.schema == {"tsd_name": pl.String, "insert_timestamp": pl.Datetime("us"), "row_id": pl.Int64}
    assert (frame["tsd_name"].to_list(), frame["row_id"].to_list()) == (["7"] * 3, [1, 2, 3])


def test_a_fraction_after_many_nulls_keeps_its_type(site):
    site.add("t", value=[None] * 1500 + [2.0, 2.5], tag=[None] * 1501 + ["007"])
    assert site.rows("t", "value", "tag")[-2:] == [(2.0, None), (2.5, "007")]


def test_row_ids_follow_arrival_across_frames_and_tables(site):
    chance, expected = random.Random(1), {name: [] for name in "abc"}
    for _ in range(2):
        frames = []
        for _ in range(12):
            tables = chance.choices("abc", k=chance.choice([1, 5, 900]))
            values = [chance.random() for _ in tables]
            extra = {name: [None] * len(tables) for name in chance.sample(["tag", "on", "big"], chance.randrange(3))}
            frames.append(site.frame(tables, value=values, **extra).sample(fraction=1, shuffle=True, seed=1))
            for table, value in zip(tables, values, strict=True):
                expected[table].append(value)
        chance.shuffle(frames)
        site.write(*frames)
    for table, values in expected.items():
        assert site.rows(table, "row_id", "value") == list(enumerate(values, 1))
        assert site.db.table_stats()[table].rows_written == site.db.count_rows(table) == len(values)


def test_one_name_can_have_a_different_type_in_each_table(site):
    frames = [site.frame("a", value=[1.5]), site.frame("b", tag=["x"]).rename({"tag": "value"})]
    write = site.next_write(*frames, site.frame("b", big=[4]))
    write.tables[1] = layout("b", {"timestamp": TIME, "value": TEXT, "big": BIGINT})
    assert site.db.write(write) == 0
    assert site.column("a", "value") == [1.5]
    assert site.reader.scan("b", {"value": TEXT, "big": BIGINT}).lazy().collect().rows() == [("x", None), (None, 4)]


def test_new_columns_are_null_in_old_rows_and_missing_things_read_as_empty(site):
    site.add("t", value=[1.0])
    assert site.rows("t", "value", "tag") == [(1.0, None)]
    site.add("t", tag=["x"])
    assert site.rows("t", "value", "tag") == [(1.0, None), (None, "x")]
    assert site.reader.scan("t", {"untyped": None}).lazy().collect().rows() == [(None,), (None,)]
    assert site.scan("absent", "value").lazy().collect().schema == {"value": pl.Float64}
    assert site.db.count_rows("absent") == 0
    assert site.sql("select row_id, tag from t order by row_id") == ["1|", "2|x"]


def test_the_position_commits_with_the_rows_or_not_at_all(site):
    site.write()
    write = site.next_write(site.frame("t", value=[1.0]), site.frame("theirs", value=[1.0]))
    site.sql("create table theirs (a integer)")
    write.reject_row = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        site.db.write(write)
    assert (site.reopen(), site.rows("t", "value")) == (1, [])
    site.add("t", value=[2.0])
    assert (site.reopen(), site.rows("t", "row_id", "value")) == (3, [(1, 2.0)])


def test_a_session_that_missed_a_commit_cannot_repeat_it(site):
    write = site.next_write(site.frame("t", value=[1.0]))
    with site.open() as old_session:
        assert old_session.position() == 0
        site.db.write(write)
        with pytest.raises(UnavailableError, match="another session"):
            old_session.write(write)
    assert site.column("t", "value") == [1.0]


def test_refused_rows_become_rejects_and_the_rest_are_stored(site):
    site.add("t", value=[0.0])
    site.sql("create unique index once on t (value)")
    assert site.write(site.frame("t", value=[1.0, 0.0, 2.0, 1.0, 3.0]), site.frame("u", value=[0.0])) == 2
    assert (site.column("t", "value"), site.column("u", "value")) == ([0.0, 1.0, 2.0, 3.0], [0.0])
    rejects = site.db.rejects()
    assert [reject.payload for reject in rejects] == [b"2", b"4"]
    assert all("unique" in reject.reason.lower() for reject in rejects)
    assert site.db.table_stats()["t"].rows_written == 4


def test_a_trigger_that_rolls_back_loses_only_its_row(sqlite_site):
    site = sqlite_site
    site.add("t", value=[0.0])
    site.sql(
        "create trigger no before insert on t when new.value = 2 begin select raise(rollback, 'disk is full'); end"
    )
    assert site.add("t", value=[1.0, 2.0, 3.0]) == 1
    assert (site.column("t", "value"), site.reopen()) == ([0.0, 1.0, 3.0], 2)


def test_a_table_that_we_did_not_make_is_left_alone(site):
    site.add("replaced", value=[1.0])
    site.sql("create table theirs (value real)", "drop table replaced", "create table replaced (value real)")
    assert site.add(["theirs", "ours", "replaced"], value=[1.0, 2.0, 3.0]) == 2
    assert all("not made by Headrace" in reject.reason for reject in site.db.rejects())
    assert site.sql("select count(*) from theirs union all select count(*) from replaced") == ["0", "0"]
    assert (site.column("ours", "value"), site.column("theirs", "value")) == ([2.0], [])


def test_another_folders_table_is_neither_written_nor_read(site):
    site.add("t", value=[1.0])
    with Site(site.folder.path, site.server, site.spec.url, folder_id="b" * 32) as other:
        assert other.position == 0
        assert other.add(["t", "u"], value=[2.0, 3.0]) == 1
        assert "another data folder" in other.db.rejects()[0].reason
        assert (other.column("t", "value"), list(other.db.table_stats())) == ([], ["u"])
    assert (site.column("t", "value"), site.db.count_rejects()) == ([1.0], 0)


def test_a_retyped_column_is_never_reinterpreted(site):
    site.add("t", value=[1.0], tag=["a"])
    site.sql("alter table t drop column value", "alter table t add column value text")
    assert site.add("t", value=[5.0, None], tag=["b", "c"]) == 1
    assert "column value has become text" in site.db.rejects()[0].reason
    assert site.sql("select tag, value from t order by row_id") == ["a|", "c|"]
    with pytest.raises(HeadraceError, match=r"column value of mydb\.t has become text"):
        site.rows("t", "value")


def test_a_type_of_the_same_width_is_not_reinterpreted(postgres_site):
    site = postgres_site
    site.add("t", value=[1.0], tag=["a"])
    site.sql("alter table t alter value type bigint, alter tag type varchar(3)")
    assert site.add("t", value=[5.0, None, None], tag=["b", "too long", "c"]) == 2
    assert site.sql("select tag, value from t order by row_id") == ["a|1", "c|"]


def test_row_ids_survive_what_users_do(site):
    site.add("t", value=[1.0, 2.0])
    site.sql("insert into t (value) values (3)")
    site.add("t", value=[4.0])
    site.sql("insert into t (row_id, value) values (100, 5)")
    site.add("t", value=[6.0])
    assert site.rows("t", "row_id", "value") == [(1, 1.0), (2, 2.0), (3, 3.0), (4, 4.0), (100, 5.0), (101, 6.0)]
    for statement, row_id in (("delete from t", 102), ("drop table t", 103), ("alter table t rename to old", 104)):
        site.sql(statement)
        assert site.add("t", value=[7.0]) == 0
        assert site.rows("t", "row_id", "value") == [(row_id, 7.0)]


def test_names_that_the_server_uses_itself(site):
    names = ["pg_class", "text", "timestamp", "t" * 62 + "a", "t" * 62 + "b", "温度"]
    assert site.add(names, value=[float(number) for number in range(6)]) == 0
    assert [site.column(name, "value") for name in names] == [[float(number)] for number in range(6)]


@pytest.mark.parametrize("more", [0, 110])
def test_a_table_with_too_many_columns_holds_up_no_other(site, more):
    write = site.next_write(site.frame(["wide", "t", *map("t{}".format, range(more))], value=[1.0, 2.0, *[3.0] * more]))
    write.tables[0] = layout("wide", site.layouts["wide"] | {f"c{n}": NUMBER for n in range(2100)})
    assert site.db.write(write) == 1
    assert "columns" in site.db.rejects()[0].reason
    assert site.column("t", "value") == [2.0]


def test_many_tables_are_made_widened_and_read_together(site):
    names = [f"t{number}" for number in range(420)]
    site.add(names, value=[float(number) for number in range(420)])
    site.add(names, tag=names)
    found = site.reader.scan_many(["absent", *names], {name: TYPES[name] for name in ("value", "tag")}).lazy().collect()
    assert found.columns == ["value", "tag", TABLE]
    assert found.rows() == [row for n in range(420) for row in ((float(n), None, n + 1), (None, f"t{n}", n + 1))]
    assert site.reopen() == 2
    if not site.server:
        assert site.sql("pragma integrity_check") == ["ok"]


def test_rejects_are_filtered_paged_replayed_and_dropped(site):
    rejects = [Reject(time, "rest", f"plant/{time % 2}/x", b"\0\xff" * time, "why") for time in range(6)]
    site.write(rejects=[*rejects, Reject(9, "rest", "a\0\ud800", b"", "master", "policy", parked_under=0)])
    db = site.reader
    assert [(r.id, r.time, r.payload) for r in db.rejects()] == [(n + 1, n, b"\0\xff" * n) for n in range(6)]
    assert db.rejects(parked=True) == [Reject(9, "rest", "a\ufffd?", b"", "master", "policy", 0, 7)]
    assert [r.time for r in db.rejects("plant/1/#", since=1, until=5, after_id=2, limit=1)] == [3]
    site.write(replayed=[1, 7])
    assert db.drop_rejects("+/1/x") == 3
    assert (db.count_rejects(), db.count_rejects(parked=True)) == (2, 0)
    site.write(rejects=rejects[:1])
    assert [r.id for r in db.rejects()] == [3, 5, 8]


def test_waiting_rows_whose_columns_have_no_slots_are_stored_by_name(site):
    tables = {0: {"name": "t", "columns": [["timestamp", "ts"], ["value", "num"]]}}
    frames = [site.frame("t", value=[1.5]).write_ipc_stream(None).getvalue()]
    body = msgspec.msgpack.encode({"member": "7", "tables": tables, "frames": frames}).hex()
    body = f"decode('{body}', 'hex')" if site.server else f"x'{body}'"
    site.sql(f"insert into _headrace_overflow select owner, 0, {body} from _headrace_stores")
    site.reopen()
    assert site.column("t", "value") == [1.5]


def test_a_newer_format_is_refused(site):
    site.sql("update _headrace_stores set format_version = 2")
    with pytest.raises(HeadraceError, match="format version 2"):
        site.open()


def test_a_backup_is_a_working_database(sqlite_site, tmp_path):
    sqlite_site.add("t", value=[1.0])
    restored = DataFolder(tmp_path / "it's a copy?")
    sqlite_site.reader.copy_to(restored.databases / "mydb.db")
    with Site(restored.path) as copy:
        assert (copy.position, copy.column("t", "value")) == (1, [1.0])


def test_a_name_never_leads_out_of_the_folder(tmp_path):
    folder = DataFolder(tmp_path)
    with pytest.raises(HeadraceError, match="cannot name a database"):
        open_database(folder, DatabaseSpec("../x"), "a")
    open_database(folder, DatabaseSpec(LOCAL_STORE), "a").close()
    assert folder.local_store.exists()


def test_a_few_rows_for_each_of_many_tables(site):
    names = [f"t{number}" for number in range(20)]
    tags = [f"it's {name} %s $1" for name in names]
    site.add(names * 2, tag=tags * 2, on=[True] * 20 + [None] * 20, big=[2**63 - 1] * 40)
    site.sql("create unique index once on t3 (timestamp)")
    frames = site.frame(names, timestamp=[START + 3_000_000] * 20), site.frame("t0", value=[0.5] * 300)
    assert site.write(*frames) == 1
    for name, tag in zip(names, tags, strict=True):
        assert site.rows(name, "row_id", "tag", "on", "big")[:2] == [
            (1, tag, True, 2**63 - 1),
            (2, tag, None, 2**63 - 1),
        ]
    assert [site.db.count_rows(name) for name in names[:5]] == [303, 3, 3, 2, 3]


def test_a_type_changed_behind_our_back_is_not_converted_to(postgres_site):
    site, names = postgres_site, [f"t{number}" for number in range(20)]
    site.add(names, value=[1.0] * 20)
    site.sql("alter table t5 alter value type integer")
    assert site.add(names, value=[1.5] * 20) == 1
    assert site.column("t5", "value") == [1.0]


def test_one_frame_spans_tables_whose_columns_have_other_names(site):
    names = [f"t{number}" for number in range(12)]
    frame = site.frame([*names, *["t0"] * 2000], value=[float(n) for n in range(2012)], tag=[*names, *[None] * 2000])
    write = site.next_write(frame.rename({"value": "num 1", "tag": "str 1"}))
    for number, name in enumerate(names):
        own = StoredColumn(f"v{number}", NUMBER, "num 1"), StoredColumn(f"it's {number} %s", TEXT, "str 1")
        write.tables[number] = TableLayout(name, (StoredColumn("timestamp", TIME), *own))
    assert site.db.write(write) == 0
    for number, name in enumerate(names):
        rows = site.reader.scan(name, {f"v{number}": NUMBER, f"it's {number} %s": TEXT}).lazy().collect().rows()
        assert rows == [(number, name), *((float(n), None) for n in range(12, 2012 if number == 0 else 0))]


def test_a_users_trigger_keeps_its_own_conflict_rule_among_many_tables(sqlite_site, monkeypatch):
    site, names = sqlite_site, [f"t{number}" for number in range(20)]
    site.add(names, value=[0.0] * 20)
    site.sql(
        "create table latest (id integer primary key, value real)",
        "create trigger keep after insert on t3 begin insert or replace into latest values (1, new.value); end",
    )
    monkeypatch.delattr(Appender, "_append_with_care")
    assert site.add(names * 2, value=[1.0] * 20 + [2.0] * 20) == 0
    assert site.sql("select value from latest") == ["2.0"]


@pytest.mark.parametrize("auto_vacuum", ["none", "full"])
def test_many_tables_are_rewritten_whatever_a_user_has_set(sqlite_site, auto_vacuum):
    site, names = sqlite_site, [f"t{number}" for number in range(120)]
    site.add(names, value=[float(number) for number in range(120)])
    site.sql(
        f"pragma auto_vacuum = {auto_vacuum}",
        "vacuum",
        "create table theirs as select 7 as a",
        "create trigger noted after insert on T110 begin select 1; end",
    )
    assert site.rules(partition=("timestamp", 1, "day")) == []
    assert site.sql("pragma integrity_check", "select a from theirs", "select value from t110") == ["ok", "7", "110.0"]
