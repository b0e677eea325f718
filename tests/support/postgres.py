"""A private PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.tools import free_port, require

USER = "headrace"
PASSWORD = "pg-s3cret"


class Postgres:
    """Starts at once. `durable=False` skips disk syncs, which only matter if the machine itself crashes."""

    user = USER
    password = PASSWORD

    def __init__(self, durable=False):
        self._programs = Path(require("initdb")).resolve().parent
        self._durable = durable
        self._running = False
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="headrace-postgres-"))
        # PostgreSQL refuses to run as root.
        self._account = "postgres" if os.geteuid() == 0 else None
        if self._account:
            shutil.chown(self.folder, self._account)
        (self.folder / "password").write_text(PASSWORD)
        self._run(
            "initdb", "-D", "data", "-U", USER, "--pwfile=password", "-A", "md5", "-E", "UTF8", "--locale=C", "-N"
        )
        self.start()

    def url(self, database):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database_url(self):
        """The address of a database that does not exist yet. Headrace creates it."""
        return self.url(f"test_{uuid.uuid4().hex[:12]}")

    def psql(self, url, sql):
        """Run SQL as a user would, and return the output's lines."""
        return self._run("psql", url, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql).splitlines()

    def start(self):
        if not self._running:
            options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if self._durable else 'off'}"
            self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
            self._running = True

    def stop(self, mode="fast"):
        if self._running:
            self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)
            self._running = False

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments], cwd=self.folder, user=self._account, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"
        return done.stdout


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server
