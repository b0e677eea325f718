"""A route, option, metric or query parameter that the docs do not name fails here."""

from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from headrace.cli.app import build
from headrace.http.metrics import exposition
from headrace.http.openapi import document
from headrace.http.routes import QueryParameters, routes
from headrace.node import Node
from storage.folder import DataFolder

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def idle_node(tmp_path):
    with closing(Node(DataFolder(tmp_path))) as node:
        yield node


def test_every_route_is_documented_and_described(idle_node):
    paths = {"/data/{topic}", *(route.path for route in routes(idle_node))}
    page = (DOCS / "http.md").read_text().replace("<topic>", "{topic}")
    assert [name for name in (*paths, *QueryParameters.__struct_fields__) if f"`{name}`" not in page] == []
    assert set(document(QueryParameters)["paths"]) == {path for path in paths if not path.startswith("/node/")}


def test_every_metric_is_documented(idle_node):
    page = (DOCS / "operations.md").read_text()
    families = list(text_string_to_metric_families(exposition(idle_node).body.decode()))
    assert families and [family.name for family in families if f"`{family.name}" not in page] == []


@pytest.mark.parametrize("name", build().commands)
def test_every_option_is_documented_and_has_a_variable(name):
    sections = (DOCS / "cli.md").read_text().split("\n## ")
    text = "".join(section for section in sections if f"`{name}`" in section.partition("\n")[0])
    assert text
    for option in build().commands[name].params:
        if option.param_type_name == "option":
            assert f"`{option.opts[0]}" in text, option.opts
            assert option.help and option.envvar.startswith("HEADRACE_")
