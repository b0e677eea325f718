"""Real nodes for tests: `headrace start` in a process of its own, on a free port of 127.0.0.1.

node = start_node(script="connect dbms lab where type = sqlite")   # `start_module_node` in module fixtures
node.post("plant/temp", {"value": 1})
node.flush()
assert node.sql("select value from temp_1") == [{"value": 1}]
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest

from tests.support.tools import free_port, wait_for

HEADRACE = [sys.executable, "-m", "headrace"]
AGENT = {"User-Agent": "AnyLog/1.23"}


def headrace(*arguments, env=None, **options):
    """Run the CLI to its end."""
    command = [*HEADRACE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment(env), **options)


def environment(extra=None):
    return {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")} | (extra or {})


class RunningNode:
    """`script` is a script's text or its Path. `arguments` are further flags. `verify` is an SSL context, for TLS."""

    def __init__(self, folder, *arguments, script=None, env=None, subcommand="start", token=None, verify=None):
        self.folder = Path(folder)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.arguments, self.script, self.env, self.subcommand = arguments, script, env, subcommand
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if verify else 'http'}://{self.address}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=verify or False
        )
        self.process = None
        self._log = self.folder.with_name(f"{self.folder.name}.log")

    def start(self, wait=True):
        script = self.script
        if isinstance(script, str):
            script = self.folder.with_name(f"{self.folder.name}.al")
            script.write_bytes(self.script.encode())
        words = [self.subcommand, *filter(None, [script]), "--data", self.folder, "--port", self.port, *self.arguments]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*HEADRACE, *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(self.env),
            )
        return self.wait_ready() if wait else self

    def wait_ready(self):
        wait_for(lambda: self.health().get("ready"), 90)
        return self

    def health(self):
        """The body of /health, or {} while the node does not answer."""
        assert self.process.poll() is None, f"the node ended with {self.process.returncode}:\n{self.log}"
        try:
            return self.http.get("/health").json()
        except httpx.TransportError:
            return {}

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def request(self, command, method="POST", body=None, **headers):
        """AnyLog's protocol. Gives the response, whatever its status."""
        headers = {name: value.encode() for name, value in {**AGENT, "command": command, **headers}.items()}
        return self.http.request(method, "/", headers=headers, content=body)

    def command(self, command, body=None, **headers):
        """The text of a command that must succeed. Lines are joined, as a header needs."""
        return _ok(self.request(" ".join(command.strip().splitlines()), "POST", body, **headers)).text

    def json(self, command, **headers):
        return json.loads(self.command(command, **headers))

    def post(self, topic, payload):
        """Bytes and text go as they are, and anything else as JSON."""
        content = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return _ok(self.http.post(f"/data/{quote(topic)}", content=content))

    def flush(self):
        self.command("flush buffers")

    def sql(self, sql, dbms="mydb"):
        """Rows as dicts, from /query."""
        return _ok(self.http.post("/query", json={"sql": sql, "dbms": dbms})).json()

    def rows(self, sql, dbms="mydb"):
        """Like `sql`, but [] while the table does not exist yet: for `wait_for`."""
        reply = self.http.post("/query", json={"sql": sql, "dbms": dbms})
        return reply.json() if reply.status_code == 200 else []

    def child(self, kind):
        """The `ingest` or `http` process, as a psutil.Process, or None between restarts."""
        word = {"ingest": "bytewax.run", "http": "headrace.serve"}[kind]
        for process in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if word in process.cmdline():
                    return process
        return None

    def stop(self):
        """SIGTERM. Gives the exit code."""
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        """`kill -9` of every process of the node."""
        if self.process is None or self.process.poll() is not None:
            return
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self.process.wait()
        wait_for(lambda: all(map(has_ended, family)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _ok(reply):
    assert reply.status_code == 200, f"{reply.status_code}: {reply.text}"
    return reply


def _starter(tmp_path_factory):
    nodes = []

    def start(*arguments, wait=True, folder=None, **options):
        nodes.append(RunningNode(folder or tmp_path_factory.mktemp("node") / "data", *arguments, **options))
        return nodes[-1].start(wait)

    yield start
    for node in nodes:
        node.kill()
        node.http.close()
        print(node.log)


@pytest.fixture
def start_node(tmp_path_factory):
    """`start_node(*flags, script=..., wait=True)` gives a RunningNode that is killed after the test."""
    yield from _starter(tmp_path_factory)


@pytest.fixture(scope="module")
def start_module_node(tmp_path_factory):
    yield from _starter(tmp_path_factory)
