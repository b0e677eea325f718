"""The corners of SQL where engines differ, each checked against PostgreSQL itself."""

import json
import re
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from query.errors import SqlError
from tests.support.tools import require

CASES = (Path(__file__).parent / "postgres_cases.sql").read_text().splitlines()[1:]
TABLE = """with t (i, x, s, b, ts) as (values
    (1::bigint, 2.5::float, 'a%', true, timestamp '2026-01-31 10:20:30.25'),
    (2, -3.5, 'b', false, '2026-03-08 02:30:00'),
    (3, null, '', true, '2026-11-01 01:30:00'),
    (null, 49, null, null, null))"""


def postgres_answers(postgres):
    """For each case its rows as lists, or None if it fails."""
    script = "set timezone = 'UTC';\n" + "".join(
        f"\\echo {number}\n{TABLE} select json_agg(q)::text from ({case}) q;\n" for number, case in enumerate(CASES)
    )
    command = [require("psql"), "-XqAt", "-d", postgres.url("postgres")]
    output = subprocess.run(command, input=script, capture_output=True, text=True, check=True).stdout
    answers = []
    for line in output.replace(", \n ", ",").splitlines():
        if line.isdigit():
            answers.append(None)
        else:
            answers[-1] = json.loads(line or "[]", object_pairs_hook=lambda pairs: [value for _, value in pairs])
    return answers


def named(case, rows):
    """The case with a name of its own for each column, as a JSON object needs."""
    names = ", ".join(f"c{number}" for number in range(len(rows[0]))) if rows else "c0"
    return f"{TABLE} select * from ({case}) q ({names})"


def as_we_give(value):
    if isinstance(value, str) and re.fullmatch(r"[\d-]{10}T[\d:.]+", value):
        return datetime.fromisoformat(value).isoformat(timespec="microseconds") + "Z"
    return pytest.approx(value, rel=1e-14) if isinstance(value, float) else value


@pytest.fixture(scope="module")
def answers(postgres):
    return dict(zip(CASES, postgres_answers(postgres), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_same_as_postgres(case, answers, empty):
    if (wanted := answers[case]) is None:
        with pytest.raises(SqlError):
            empty.rows(named(case, wanted))
    else:
        assert empty.tuples(named(case, wanted)) == [tuple(map(as_we_give, row)) for row in wanted]
