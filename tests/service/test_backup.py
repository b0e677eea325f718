"""A backup of a running node restores with all that was acknowledged before it, once."""

import os
import subprocess
from pathlib import Path

from tests.service.load import Load, assert_stored_once
from tests.support.node import headrace
from tests.support.tools import require


def succeed(*arguments, **options):
    done = headrace(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_backup_under_load(start_node, tmp_path):
    node = start_node()
    node.post("broken", "{oops")
    with Load(node, "counter") as load:
        load.let_through()
        node.flush()
        load.let_through()
        before = list(load.acknowledged)
        succeed("backup", tmp_path / "copy", "--data", node.folder)
    again = headrace("backup", tmp_path / "copy", "--data", node.folder)
    assert again.returncode == 1 and "not an empty folder" in again.stderr
    assert headrace("restore", tmp_path / "copy", "--data", node.folder).returncode == 1
    node.kill()

    succeed("restore", tmp_path / "copy", "--data", tmp_path / "restored")
    restored = start_node(folder=tmp_path / "restored")
    restored.post("counter", {"n": -1})
    assert_stored_once(restored, "counter_1", [*before, -1])
    assert [reject["payload"] for reject in restored.json("get rejected where format = json")] == ["{oops"]


def test_postgres_is_dumped_and_may_also_outlive_the_folder(start_node, postgres, tmp_path):
    flags = "--db", (url := postgres.new_database_url())
    node = start_node(*flags)
    node.post("counter", {"n": 1})
    node.flush()
    path = {"PATH": f"{Path(require('pg_dump')).parent}{os.pathsep}{os.environ['PATH']}"}
    told = succeed("backup", tmp_path / "copy", "--data", node.folder, env=path)
    assert "pg_restore" in told and postgres.password not in told
    assert "NOT in the backup" in succeed("backup", tmp_path / "bare", "--data", node.folder, "--no-dump")
    for n in (2, 3):
        node.post("counter", {"n": n})
    node.flush()
    node.kill()

    survivor = start_node(*flags, folder=tmp_path / "bare")
    survivor.post("counter", {"n": 4})
    assert_stored_once(survivor, "counter_1", [1, 2, 3, 4])
    survivor.kill()

    name = url.rpartition("/")[2]
    for statement in (f"drop database {name} with (force)", f"create database {name}"):
        postgres.psql(postgres.url("postgres"), statement)
    dump = tmp_path / "copy" / "databases" / "mydb.dump"
    subprocess.run([require("pg_restore"), "--no-owner", "--dbname", url, dump], check=True)
    restored = start_node(*flags, folder=tmp_path / "copy")
    restored.post("counter", {"n": 5})
    restored.flush()
    assert restored.sql("select n from counter_1 order by n") == [{"n": 1}, {"n": 5}]


def test_only_a_data_folder_is_backed_up(tmp_path):
    done = headrace("backup", tmp_path / "copy", "--data", tmp_path / "typo")
    assert done.returncode == 1 and "not a Headrace data folder" in done.stderr
    assert list(tmp_path.iterdir()) == []
