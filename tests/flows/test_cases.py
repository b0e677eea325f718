"""Each folder in `cases` is a script, a capture, and the tables and rejects that they must give on both back ends."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from flows.replay import replay
from headrace.commands.startup import run_startup
from headrace.node import Node
from query.engine import Engine
from query.requests import QueryRequest
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.folder import DataFolder
from storage.names import quote

CASES = sorted((Path(__file__).parent / "cases").iterdir())
ARRIVAL = "2026-11-03T12:00:00.000000Z"


def outcome(case, path, url):
    """Rows are shown without their nulls and system columns, and without `timestamp` where it is the arrival time."""
    folder = DataFolder(path)
    with closing(Node(folder)) as node, closing(Engine(folder)) as engine:
        with node.config.edit() as config:
            config.databases["mydb"] = DatabaseSpec("mydb", url)
        run_startup(node, case / "script.al")
        replay(folder, case / "capture.jsonl")
        with node.ledger.view() as catalog:
            columns = {name: list(table.columns) for name, table in catalog.tables["mydb"].items()}
        tables = {}
        for name in columns:
            _, chunks = engine.answer(QueryRequest(f"select * from {quote(name)} order by row_id"))
            rows = [
                {
                    key: row[key]
                    for key in columns[name]
                    if row[key] is not None and (key, row[key]) != ("timestamp", ARRIVAL)
                }
                for row in json.loads(b"".join(chunks))
            ]
            tables[name] = {"columns": " ".join(columns[name]), "rows": rows}
        rejects = []
        for store in ("mydb", LOCAL_STORE):
            with node.database(store) as database:
                rejects += [
                    [r.topic, r.payload.decode(errors="backslashreplace"), r.reason] for r in database.rejects()
                ]
    return {"tables": tables, "rejects": rejects}


@pytest.mark.parametrize("back_end", ["sqlite", "postgres"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, back_end, tmp_path, request):
    url = request.getfixturevalue("postgres").new_database_url() if back_end == "postgres" else None
    found, expected = outcome(case, tmp_path, url), json.loads((case / "expected.json").read_text())
    assert found["tables"] == expected["tables"]
    assert json.dumps(found["tables"]) == json.dumps(expected["tables"])  # 7 is not 7.0, and 1 is not true.
    assert len(found["rejects"]) == len(expected["rejects"])
    for (*message, reason), (*expected_message, words) in zip(found["rejects"], expected["rejects"], strict=True):
        assert message == expected_message
        assert words in reason
