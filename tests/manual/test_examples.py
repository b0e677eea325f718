"""The manual's examples. Each is parsed, and those that need only one node run on one, in the order of their page."""

import ast
import importlib
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from headrace.cli.app import build
from headrace.commands import registry
from headrace.commands.check import check_line
from headrace.commands.lines import split_lines
from tests.support.node import environment
from tests.support.tools import require

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "docker/README.md"]
ADDRESS = "127.0.0.1:32149"
NAMED_FILES = ("plant.al", "plant.jsonl", "node.pem", "node.key", "op1.pem", "op1.key", "plant-ca.pem")
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_SHELL_WORDS = ("headrace", "curl", "docker", "cd", "make", "python")
_NEEDS_A_SERVER = re.compile(r"\b(ip|port|servers|url)\s*=|broker\s*=\s*+(?!rest|local)|message broker|client \([^)]")


def by_page(pages):
    with_examples = [page for page in pages if _FENCE.search(page.read_text())]
    return pytest.mark.parametrize("page", with_examples, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page):
    """Each block with its language, which for a plain block follows from its first word."""
    commands = {name.split()[0] for name in registry.commands()}
    for language, text in _FENCE.findall(page.read_text()):
        first = text.split()[0].lstrip("<")
        if language in ("", "text"):
            if first in _SHELL_WORDS:
                language = "sh"
            elif first in commands or re.match(r"\w+ = ", text):
                language = "commands"
            elif first == "select" and "$__" not in text:  # Grafana expands its own macros.
                language = "sql"
        yield language, text


def shell_lines(text):
    return [line for line in text.replace("\\\n", " ").splitlines() if shlex.split(line, comments=True)]


def parse_shell(line):
    match shlex.split(line.partition(" < ")[0], comments=True):
        case ["headrace", name, *arguments]:
            build().commands[name].make_context(name, arguments)
        case ["python", "-m", "bytewax.run", target, *_]:
            module, _, text = target.partition(":")
            call = ast.parse(text, mode="eval").body
            function = getattr(importlib.import_module(module), call.func.id)
            inspect.signature(function).bind(*call.args, **{each.arg: each.value for each in call.keywords})
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@by_page(PAGES)
def test_every_example_parses(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMED_FILES:
        (tmp_path / name).touch()
    for language, text in examples(page):
        if language == "sh":
            subprocess.run(["sh", "-n"], input=text, text=True, check=True)
            for line in shell_lines(re.sub(r"/mnt/backups/\w+", str(tmp_path), text)):
                parse_shell(line)
        elif language == "commands":
            for line in split_lines(text.replace("<id>", "an-id")):
                check_line(line)
        elif language == "json":
            json.loads(text)
        elif language == "python":
            ast.parse(text)


@pytest.fixture(scope="module")
def plant(start_module_node):
    """A node with the tables and paths that the examples name."""
    node = start_module_node()
    for topic in ("plant/line1/temperature", "plant/Line 1/temp"):
        node.post(topic, {"value": 20.5})
    node.http.put("/", headers={"dbms": "mydb", "table": "ping_sensor"}, json={"value": 1}).raise_for_status()
    node.flush()
    return node


def run_shell(node, line, folder):
    """Only what asks the node under test runs. A line after a write waits for it, where a reader would be slower."""
    if not (line.startswith("headrace sql '") or (line.startswith("curl") and ADDRESS in line)):
        return ""
    failing_curl = f'curl() {{ {require("curl")} -fsS --noproxy "*" "$@"; }}\n'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-c", failing_curl + line.replace(ADDRESS, node.address)],
        cwd=folder,
        env=environment({"PATH": path, "HEADRACE_URL": node.url}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stderr}"
    node.flush()
    return done.stdout


def run_page(node, page, folder):
    """Gives what the examples printed."""
    shown = []
    for language, text in examples(page):
        if language == "sh":
            shown += (run_shell(node, line, folder) for line in shell_lines(text))
        elif language == "sql":
            shown.append(json.dumps(node.sql(text)))
        elif language == "commands":
            root = node.command("blockchain get uns where namespace = plant bring [uns][id]")
            lines = split_lines(text.replace("<id>", root))
            shown += (node.command(line.text) for line in lines if not _NEEDS_A_SERVER.search(line.text))
    return "\n".join(shown)


def test_the_readme_publishes_and_then_finds_its_row(plant, tmp_path):
    shown = run_page(plant, ROOT / "README.md", tmp_path)
    assert '"temperature":181.5,"door":"closed"' in shown and re.search(r"plant/line1/temperature +20\.5", shown)


# The reference's examples undo each other, and the page on security would lock the node.
@by_page(page for page in PAGES[1:-1] if page.stem not in ("commands", "security"))
def test_the_examples_for_one_node_run(plant, page, tmp_path):
    run_page(plant, page, tmp_path)
    assert plant.health()["status"] == "ok"
