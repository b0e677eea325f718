"""The command line, run as a user runs it."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import httpx
import polars as pl
import pytest

from tests.support.node import HEADRACE, environment, headrace
from tests.support.tools import free_port, wait_for

HOSTILE = "\x1b[2J\x9b1m\rgone"


@pytest.fixture(scope="module")
def filled(node):
    node.post("Plant/Line 1/temp", [{"value": 1.5, "note": "温度"}, {"value": 20, "note": None}])
    node.post(f"odd/{HOSTILE}", {"text": HOSTILE})
    node.flush()
    return node


def ask(node, *arguments, **options):
    done = headrace(*arguments, env={"HEADRACE_URL": node.url}, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Terminal:
    """The CLI on a pseudo-terminal."""

    def __init__(self, *arguments):
        self.screen, theirs = pty.openpty()
        self.seen = ""
        command = [*HEADRACE, *map(str, arguments)]
        variables = environment({"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"})
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables)
        self._theirs = theirs

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
        os.close(self._theirs)

    def expect(self, text, after=""):
        os.write(self.screen, after.encode())
        poll = select.poll()
        poll.register(self.screen, select.POLLIN)
        while text not in self.seen:
            assert poll.poll(30_000 if self.process.poll() is None else 0), self.seen
            self.seen += os.read(self.screen, 65536).decode(errors="replace")
        before, _, self.seen = self.seen.partition(text)
        return before


def test_sql_in_each_format(filled, tmp_path):
    sql = "select note, value from temp_1 order by value"
    assert ask(filled, "sql", sql) == "note  value\n----  -----\n温度    1.5\nNULL   20.0\n(2 rows)\n"
    assert ask(filled, "sql", "-", "--format", "CSV", input=sql).splitlines()[:2] == ["note,value", "温度,1.5"]
    assert json.loads(ask(filled, "sql", sql, "--format", "json"))[0] == {"note": "温度", "value": 1.5}
    ask(filled, "sql", sql, "-o", out := tmp_path / "out.parquet")
    refused = headrace("sql", "select vaule from temp_1", "--port", filled.port, "-o", out)
    assert refused.returncode == 1 and "vaule" in refused.stderr and "Traceback" not in refused.stderr
    assert pl.read_parquet(out)["value"].to_list() == [1.5, 20]


def test_tree_and_status(filled):
    assert ask(filled, "tree", "plant") == "plant (Plant)\n└── line_1 (Line 1)\n    └── temp  -> mydb.temp_1\n"
    assert ask(filled, "tree", "--depth", 1) == "plant (Plant)\nodd\n"
    status = headrace("status", "--data", filled.folder)
    assert status.returncode == 0 and f"at {filled.url}: ok" in status.stdout
    absent = headrace("status", "--port", free_port())
    assert absent.returncode == 3 and absent.stderr.startswith("headrace: no answer from a node")


def test_data_never_controls_the_terminal(filled):
    sql = 'select text from "odd/#"'
    shown = ask(filled, "tree") + ask(filled, "sql", sql) + ask(filled, "shell", input="blockchain get uns\n")
    with Terminal("sql", sql, "--format", "csv", "--url", filled.url) as terminal:
        shown += terminal.expect("gone").replace("\r\n", "\n")
    assert shown.count("[2J") >= 4 and not re.search("[\x1b\x9b\r]", shown)


def test_a_piped_shell_runs_blocks_and_stops_at_an_error(filled):
    script = "\ufeff# comment\r\n\r\n<get\r\n status>\r\nSELECT count(*) as n from temp_1;\r\nfly\r\nget status\r\n"
    done = headrace("shell", "--url", filled.url, input=script)
    assert done.stdout.splitlines()[1:] == ["n", "-", "2", "(1 row)"] and done.stdout.count("running") == 1
    assert done.returncode == 1 and "fly" in done.stderr


def test_a_typed_shell_completes_continues_and_remembers_no_secret(filled, tmp_path):
    with Terminal("shell", "--url", filled.url, "--history", tmp_path / "history") as terminal:
        terminal.expect("headrace>")
        terminal.expect("chain", after="block\t")
        terminal.expect("headrace>", after="\x03")
        terminal.expect("...", after="<get\r")
        terminal.expect("running", after="status>\r")
        terminal.expect("headrace>")
        terminal.expect("error:", after="fly where password = hunter2\r")
        terminal.expect("headrace>")
        os.write(terminal.screen, b"exit\r")
        assert terminal.process.wait(30) == 0
    history = (tmp_path / "history").read_text()
    assert "status>" in history and "hunter2" not in history


def test_check(tmp_path):
    (script := tmp_path / "plant.al").write_text("connect dbms lab where type = sqlite\n")
    assert headrace("check", script).returncode == 0
    script.write_text("\nconnect dbms lab where tpye = sqlite\n")
    done = headrace("check", script)
    assert done.returncode == 1 and "line 2" in done.stderr and "tpye" in done.stderr


def test_record_then_dry_run_then_replay(mosquitto, start_node, tmp_path):
    mosquitto.publish("taped/pump", '{"Flow Rate": 2.5}', "-r")
    mosquitto.publish("taped/junk", "{oops", "-r")
    capture, data = tmp_path / "capture.jsonl", tmp_path / "data"
    assert headrace("record", f"mqtt://127.0.0.1:{mosquitto.port}/taped/#", "--count", 2, "-o", capture).returncode == 0

    nowhere = f"type = psql and ip = 127.0.0.1 and port = {free_port()} and user = u and password = p"
    subscribe = "run msg client where broker = rest and topic = (name = taped/# and dbms = lab and dynamic = true)"
    (script := tmp_path / "plant.al").write_text(f"connect dbms lab where {nowhere}\n{subscribe}\n")
    dry = headrace("replay", capture, "--data", data, "--script", script, "--dry-run")
    assert dry.returncode == 0, dry.stderr
    assert "Table lab.pump_1: 1 rows" in dry.stdout and re.search(r"flow_rate +double precision +Flow Rate", dry.stdout)
    assert "└── pump  -> lab.pump_1" in dry.stdout and "taped/junk: not valid JSON" in dry.stdout
    assert not data.exists()

    with Terminal("replay", capture, "--data", data) as terminal:
        assert "Replaying" in terminal.expect("2 messages: 1 rows, 1 rejects")
        assert terminal.process.wait(30) == 0
    assert start_node(folder=data).sql("select flow_rate from pump_1") == [{"flow_rate": 2.5}]


def test_the_demo_keeps_out_of_a_real_nodes_folder(node):
    done = headrace("demo", env={"HEADRACE_DATA": str(node.folder)})
    assert done.returncode == 1 and "belongs to another node" in done.stderr


def test_the_demo_shows_rows_keeps_publishing_and_stops_on_ctrl_c():
    with Terminal("demo", "--port", 0, "--listen-mqtt", free_port()) as terminal:
        shown = terminal.expect("Ctrl-C stops")
        assert re.search(r"plant/line1/temperature +\d{4} ", shown)
        url = re.search(r"console is at (\S+)", shown)[1]
        count = {"sql": "select count(*) as n from humidity_1"}
        wait_for(lambda: httpx.get(f"{url}query", params=count, trust_env=False).json()[0]["n"] > 1)
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(60) == 0
