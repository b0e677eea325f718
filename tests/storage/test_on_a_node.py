from datetime import UTC, datetime, timedelta

import pytest

from tests.support.tools import wait_for

TOTALS = "select count(*) as n, sum(value) as total from level_1"


@pytest.mark.parametrize("back_end", ["sqlite", "postgres"])
def test_segments_partitions_and_retention_through_commands(request, start_node, back_end):
    arguments = ["--db", request.getfixturevalue("postgres").new_database_url()] if back_end == "postgres" else []
    node, today = start_node(*arguments), datetime.now(UTC)
    for age in (30, 20, 10, 0):
        node.post("tank/level", [{"ts": (today - timedelta(days=age)).isoformat(), "value": age}] * 3000)
    node.flush()
    wait_for(lambda: ".parquet" in str(node.sql(f"explain {TOTALS}")))
    assert node.sql(TOTALS) == [{"n": 12_000, "total": 180_000}]

    node.command("partition mydb * using timestamp by 1 day")
    node.flush()
    assert f"par_level_1_{today:%Y_%m_%d}_d01_timestamp" in node.command(
        "get partitions where dbms = mydb and table = level_1"
    )
    assert node.sql(TOTALS) == [{"n": 12_000, "total": 180_000}]

    node.command("drop partition where dbms = mydb and table = level_1 and keep = 3")
    assert node.sql(TOTALS) == [{"n": 9000, "total": 90_000}]
    node.command("set retention where dbms = mydb and table = * and keep = 15 days")
    node.post("tank/level", {"value": 1})
    node.flush()
    assert node.sql(TOTALS) == [{"n": 6001, "total": 30_001}]
    assert node.sql("select max(row_id) as last from level_1") == [{"last": 12_001}]
