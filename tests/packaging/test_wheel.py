"""The wheel, in a new environment outside the checkout. It borrows this one's dependencies, and nothing of ours."""

import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.node import environment
from tests.support.tools import free_port, wait_for

ROOT = Path(__file__).parents[2]
PACKAGES = ("storage", "connectors", "flows", "query", "headrace")


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=clean(), capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def clean():
    return {name: value for name, value in environment().items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The new environment's `bin`. The wheel is built from a copy, so that no leftover of another build gets in."""
    work = tmp_path_factory.mktemp("wheel")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, work / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, work / "source")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", "source", cwd=work)
    venv.create(work / "env", symlinks=True)
    (wheel,), python = (work / "dist").iterdir(), work / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel, cwd=work)
    (site,) = (work / "env").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return python.parent


@contextmanager
def running(*command, cwd):
    """Gives a function that reads its output so far. Ctrl-C must end it cleanly."""
    log = cwd / f"{Path(command[0]).name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=clean(), stdout=file, stderr=file)

    def output():
        assert process.poll() is None, log.read_text()
        return log.read_text()

    try:
        yield output
    finally:
        process.send_signal(signal.SIGINT)
        try:
            code = process.wait(60)
        finally:
            process.kill()
    assert code == 0, log.read_text()


def stores_a_post(programs, folder, output):
    url = wait_for(lambda: re.search(r"is at (http://\S+),", output()), 90)[1]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        wait_for(lambda: http.get("/health").status_code == 200, 90)
        http.post("/data/lab/oven", json={"celsius": 180.5}).raise_for_status()
        http.post("/", headers={"command": "flush buffers"}).raise_for_status()
    shown = run(programs / "headrace", "sql", "select celsius from oven_1", "--format=csv", "--url", url, cwd=folder)
    assert shown.split() == ["celsius", "180.5"]
    return url


def test_every_source_file_is_installed_and_is_the_one_imported(programs, tmp_path):
    code = f"for name in {PACKAGES}: print(__import__(name).__path__[0])"
    installed = [Path(line) for line in run(programs / "python", "-c", code, cwd=tmp_path).splitlines()]
    assert all(folder.is_relative_to(programs.parent) for folder in installed)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}

    assert [files(folder) for folder in installed] == [files(programs.parents[1] / "source" / n) for n in PACKAGES]


def test_a_node_starts_and_serves_the_console(programs, tmp_path):
    with running(programs / "headrace", "start", "--port", 0, cwd=tmp_path) as output:
        url = stores_a_post(programs, tmp_path, output)
        with httpx.Client(base_url=url, trust_env=False, headers={"Accept": "text/html"}) as http:
            assets = re.findall(r'(?:src|href)="([^"]+)"', http.get("/").text)
            assert assets and {http.get(asset).status_code for asset in assets} == {200}


def test_bytewax_runs_the_dataflow_beside_the_service(programs, tmp_path):
    (tmp_path / "plant.al").write_text(
        "run msg client where broker = rest and topic = (name = lab/# and dynamic = true)"
    )
    with (
        running(programs / "python", "-m", "bytewax.run", "headrace:flow('plant.al')", cwd=tmp_path),
        running(programs / "headrace", "serve", "--port", 0, cwd=tmp_path) as output,
    ):
        stores_a_post(programs, tmp_path, output)


def test_the_demo_shows_rows(programs, tmp_path):
    with running(programs / "headrace", "demo", "--port", 0, "--listen-mqtt", free_port(), cwd=tmp_path) as output:
        wait_for(lambda: "Ctrl-C stops" in output(), 120)
        assert re.search(r"plant/line1/temperature +\d{4} ", output())
