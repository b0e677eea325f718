import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage.clock import now
from storage.config.databases import PARTITION_UNITS, PartitionRule, RetentionRule
from storage.databases.periods import END_OF_DATED, FIRST_DATED, Scheme
from storage.errors import HeadraceError, UnavailableError
from tests.storage.site import DAY, HOUR, START, at

DAILY = ("timestamp", 1, "day")


def names(site, table="t"):
    return [partition.name for partition in site.reader.partitions(table)]


def days(*numbers):
    return [START + number * DAY for number in numbers]


@pytest.mark.parametrize(
    ("size", "unit", "label", "start", "end"),
    [
        (1, "hour", "2026_04_17_13_h01", (2026, 4, 17, 13), (2026, 4, 17, 14)),
        (7, "hour", "2026_04_17_01_h07", (2026, 4, 17, 7), (2026, 4, 17, 14)),
        (1, "day", "2026_04_17_d01", (2026, 4, 17), (2026, 4, 18)),
        (14, "day", "2026_04_01_d14", (2026, 4, 15), (2026, 4, 29)),
        (16, "day", "2026_04_01_d16", (2026, 4, 17), (2026, 5, 1)),
        (1, "week", "2026_16_w01", (2026, 4, 13), (2026, 4, 20)),
        (1, "month", "2026_04_m01", (2026, 4, 1), (2026, 5, 1)),
        (3, "month", "2026_01_m03", (2026, 4, 1), (2026, 7, 1)),
        (1, "year", "2026_y01", (2026, 1, 1), (2027, 1, 1)),
    ],
)
def test_names_and_bounds(size, unit, label, start, end):
    partition = Scheme("timestamp", size, unit).partition("t", at(2026, 4, 17, 13, 30))
    assert partition == (f"par_t_{label}_timestamp", "t", at(*start), at(*end))


@given(st.integers(FIRST_DATED, END_OF_DATED - 1), st.integers(1, 999), st.sampled_from(PARTITION_UNITS))
def test_periods_neither_overlap_nor_leave_gaps(time, size, unit):
    scheme = Scheme("c" * 63, size, unit)
    partition = scheme.partition("t" * 63, time)
    assert partition.start <= time < partition.end
    assert scheme.partition("t" * 63, partition.start) == partition == scheme.partition("t" * 63, partition.end - 1)
    assert scheme.partition("t" * 63, partition.end).name != partition.name
    assert len(partition.name) <= 63


def test_a_bad_rule_is_refused():
    with pytest.raises(HeadraceError, match="fortnight"):
        PartitionRule("mydb", "*", "timestamp", 1, "fortnight")


def test_late_rows_and_new_columns_reach_every_partition(site):
    site.rules(partition=DAILY)
    site.add("t", timestamp=days(1, 2), value=[1.0, 2.0])
    site.add("t", timestamp=[START + DAY - 1, *days(2, 1)], tag=["late", "b", "c"])
    assert names(site) == [f"par_t_2026_04_{day}_d01_timestamp" for day in (17, 18, 19)]
    assert [site.db.count_rows(name) for name in (*names(site), "t")] == [1, 2, 2, 5]
    assert site.sql("select row_id, tag from t order by row_id") == ["1|", "2|", "3|late", "4|b", "5|c"]
    scan = site.scan("t", "row_id", bounds={"timestamp": (START + DAY, START + 2 * DAY - 1)})
    assert scan.lazy().collect().rows() == [(1,), (5,)]
    assert (scan.read, scan.skipped) == (names(site)[1:2], names(site)[::2])


def test_a_table_with_rows_is_converted_and_its_rule_changed(site):
    site.add("t", timestamp=days(0, 40, 1), seen=[None, -1, START], value=[1.0, 2.0, 3.0])
    site.add("untouched", value=[1.0])
    site.sql("alter table t add column note text", "update t set note = 'mine' where row_id = 2")
    for rule, count in ((DAILY, 3), (("timestamp", 1, "month"), 2), (("seen", 1, "hour"), 2)):
        assert site.rules(partition=rule, table="t") == []
        assert len(names(site)) == count
        assert sorted(site.rows("t", "row_id", "value")) == [(1, 1.0), (2, 2.0), (3, 3.0)]
    site.add("t", value=[4.0])
    assert site.sql("select row_id, note from t order by row_id") == ["1|", "2|mine", "3|", "4|"]
    assert names(site) == ["par_t_1969_12_31_23_h01_seen", "par_t_2026_04_17_00_h01_seen"]
    assert names(site, "untouched") == []


def test_a_rule_applies_once_the_table_has_its_column(site):
    site.rules(partition=("seen", 1, "day"))
    site.add("t", value=[1.0])
    site.add("t", seen=[START])
    site.settle()
    assert (names(site), site.db.count_rows("t")) == (["par_t_2026_04_17_d01_seen"], 2)


def test_a_conversion_keeps_grants_and_yields_to_a_users_view(postgres_site):
    site = postgres_site
    site.add(["t", "viewed"], value=[1.0, 2.0])
    site.sql("grant select on t to public", "create view mine as select * from viewed")
    (problem,) = site.rules(partition=DAILY)
    assert "viewed cannot be partitioned" in problem
    assert "view mine depends" in problem
    assert site.sql("select has_table_privilege('public', 't', 'select'), (select value from mine)") == ["t|2"]
    assert len(names(site)) == 1


def test_dropping_partitions(site):
    site.rules(partition=DAILY)
    site.add(["t"] * 5 + ["u"] * 2, timestamp=days(0, 1, 2, 3, 4, 0, 1))
    t, u = names(site), names(site, "u")
    assert site.reader.drop_partitions("t") == t[:1]
    assert site.reader.drop_partitions("t", name=t[4]) == t[4:]
    assert site.reader.drop_partitions("*", keep=9) == []
    assert sorted(site.reader.drop_partitions("*", keep=1)) == [*t[1:3], u[0]]
    with pytest.raises(HeadraceError, match="no partition"):
        site.reader.drop_partitions("t", name=u[1])
    site.reader.drop_partitions("t", keep=0)
    assert site.sql("select count(*) from t") == ["0"]
    site.add("t", timestamp=days(0))
    assert site.sql("select row_id from t") == ["6"]


def test_a_user_may_drop_a_partition_or_hold_its_name(site):
    site.rules(partition=DAILY)
    site.sql("create table par_t_2026_04_19_d01_timestamp (mine text)")
    site.add("t", timestamp=days(0, 1, 2))
    assert names(site)[2] == "par_t_2026_04_19_d01_timestamp_2"
    site.sql(f"drop table {names(site)[0]}")
    assert site.column("t", "row_id") == [2, 3]
    site.settle()
    assert site.sql("select count(*) from t") == ["2"]
    site.sql(f"drop table {names(site)[0]}")
    assert site.add("t", timestamp=days(1)) == 0
    assert site.sql("select row_id from t order by row_id") == ["3", "4"]


def test_a_dropped_partitioned_table_is_made_again(site):
    site.rules(partition=DAILY)
    site.add("t", timestamp=days(0))
    site.sql("drop table t" if site.server else f"drop table {names(site)[0]}", "drop view if exists t")
    assert site.add("t", timestamp=days(0), tag=["x"]) == 0
    assert site.sql("select row_id, tag from t") == ["2|x"]


def test_over_500_partitions(site):
    site.rules(partition=("timestamp", 1, "hour"))
    site.add("t", timestamp=[START + hour * HOUR for hour in reversed(range(520))])
    site.add("t", tag=["x"])
    assert len(names(site)) == 520
    assert site.sql("select count(*), count(tag) from t") == ["521|1"]
    assert sorted(site.column("t", "row_id")) == list(range(1, 522))
    assert site.reader.edge(["t"], {}, "timestamp", True, 2).rows() == [(1,), (2,)]


def test_a_scan_survives_a_drop_and_never_hides_a_conversion(site):
    site.rules(partition=DAILY)
    site.add("t", timestamp=days(0, 1, 2))
    scan = site.scan("t", "row_id")
    site.db.drop_partitions("t")
    assert scan.lazy().collect().rows() == [(2,), (3,)]
    site.rules(partition=("timestamp", 1, "year"))
    with pytest.raises(UnavailableError, match="run it again"):
        scan.lazy()


@pytest.mark.parametrize("partition", [None, DAILY, ("seen", 1, "day")])
def test_retention_goes_by_the_rows_time(site, partition):
    site.rules(partition=partition)
    ages = [now() - age for age in (9 * DAY, 0, 3 * DAY + HOUR, 3 * DAY - HOUR)]
    site.add(["t"] * 4 + ["kept"], timestamp=[*ages, START], seen=[START - DAY, *[START] * 4])
    site.settle()
    assert site.db.count_rows("t") == 4
    rules = [RetentionRule("mydb", "*", 3 * 86400), RetentionRule("mydb", "kept", 10**12), RetentionRule("b", "t", 1)]
    site.db.apply_rules([], rules)
    assert (sorted(site.column("t", "row_id")), site.db.count_rows("kept")) == ([2, 4], 1)
    assert all(site.db.count_rows(name) for name in names(site))
    site.add("t", timestamp=ages[:2])
    site.settle()
    assert sorted(site.column("t", "row_id")) == [2, 4, 6]
    site.rules()
    site.add("t", timestamp=ages[:1])
    site.settle()
    assert site.db.count_rows("t") == 4


def test_retention_works_in_slices_and_stops_with_its_rule(site):
    site.rules(keep_days=1)
    site.add("t", timestamp=[START - 400 * DAY] * 45_000)
    assert site.db.maintain(lambda: True)
    left = site.db.count_rows("t")
    assert 0 < left < 45_000
    site.rules()
    site.settle()
    assert site.db.count_rows("t") == left


def test_many_tables_are_converted_together(sqlite_site):
    site, tables = sqlite_site, [f"t{number}" for number in range(250)]
    site.add(tables * 2, seen=days(0) * 250 + days(1) * 250)
    for rule, count in ((("seen", 1, "day"), 2), (("seen", 1, "year"), 1)):
        assert site.rules(partition=rule) == []
        assert {(len(names(site, table)), site.reader.count_rows(table)) for table in tables} == {(count, 2)}
    assert site.sql("pragma integrity_check", "select count(*) from t249") == ["ok", "2"]
