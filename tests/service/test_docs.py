"""A route, option, metric or query parameter that the docs do not name fails here, as does a broken example."""

import re
import subprocess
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
from tests.support.tools import require

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def idle_node(tmp_path):
    with closing(Node(DataFolder(tmp_path))) as node:
        yield node


def examples(page, language, node):
    text = (DOCS / page).read_text().replace("127.0.0.1:32149", node.address)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_http_and_python_examples_run(node, capsys):
    (example,) = examples("python.md", "python", node)
    exec(example, {})
    assert "['temperature_1']" in capsys.readouterr().out
    failing_curl = f'set -e; curl() {{ {require("curl")} -fsS --noproxy "*" "$@"; }}\n'
    script = failing_curl + "".join(examples("http.md", "sh", node))
    shown = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert '"value":21.5' in shown and '"Count": 2' in shown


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
