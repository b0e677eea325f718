import re
from pathlib import Path

from query.binder import aggregates, windows
from query.functions.catalog import OVERLOADS
from query.requests import ANYLOG_FORMATS, PLAIN_FORMATS

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()


def test_every_function_and_format_is_documented():
    functions = {*filter(str.isidentifier, OVERLOADS), *aggregates.NAMES, *windows.NAMES}
    formats = {name.removeprefix("anylog:") for name in (*PLAIN_FORMATS, *ANYLOG_FORMATS)}
    assert (functions | formats) - set(re.findall(r"\w+(?::\w+)?", PAGE.lower())) == set()
