"""Start-up scripts beside what they cannot count on, or must not touch: the master, and real servers in a dry run."""

import socket

import pytest

from tests.support.node import headrace
from tests.support.tools import free_port, wait_for

SITE = """
map = {"mapping": {"id": "m", "dbms": "mydb", "table": "mapped", "schema": {"v": {"type": "float"}}}}
blockchain insert where policy = !map and local = true and master = !ledger_conn
run msg client where broker = rest and topic = (name = in and policy = m)
blockchain insert where policy = {"uns": {"name": "acme", "namespace": "acme"}}
top = blockchain get uns where namespace = acme bring [uns][id]
blockchain insert where policy = {"uns": {"name": "leeds", "namespace": "acme/leeds", "parent": !top}}
blockchain link acme/leeds under sites
blockchain insert where policy = {"note": {"id": "gone"}}
blockchain delete policy where id = gone
"""


def test_ledger_changes_at_start_up_wait_for_the_master(start_node):
    master = start_node("--role", "master", wait=False)
    master.kill()
    operator = start_node("--master", master.address, script=SITE)
    operator.post("in", {"v": 1.5})
    assert operator.request('blockchain insert where policy = {"note": {"id": "later"}}').status_code == 503
    operator.kill()
    operator.start()
    master.start()

    def namespaces():
        return {each["uns"]["namespace"]: each["uns"] for each in master.json("blockchain get uns")}

    wait_for(lambda: not (operator.folder / "waiting-for-master.json").exists())
    assert set(namespaces()) == {"acme", "acme/leeds", "sites", "sites/leeds"}
    assert namespaces()["acme/leeds"]["parent"] == namespaces()["acme"]["id"]
    assert (master.command("blockchain get mapping bring [*][id]"), master.json("blockchain get note")) == ("m", [])
    assert wait_for(lambda: operator.rows("select v from mapped")) == [{"v": 1.5}]


def test_a_start_goes_on_past_a_database_that_is_down(start, caplog):
    config = start(f"""
        connect dbms lab where type = psql and ip = 127.0.0.1 and port = {free_port()} and user = u and password = p
        drop rejected where dbms = lab
        run msg client where broker = rest and topic = (name = a and dbms = lab and table = t)
    """)
    assert config.subscriptions[0].topics[0].table == "t" and "line 3: database lab" in caplog.text


def test_a_dry_run_calls_no_server_that_its_script_names(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = f"ip = 127.0.0.1 and port = {(port := server.getsockname()[1])}"
        (tmp_path / "plant.al").write_text(f"""
            connect dbms lab where type = psql and {place} and user = u and password = p
            drop rejected
            get rejected
            drop partition where dbms = lab and table = * and keep = 1
            peer = {{"operator": {{"name": "o", "company": "c", "ip": "127.0.0.1", "port": {port}, "cluster": "c"}}}}
            blockchain insert where policy = !peer and master = 127.0.0.1:{port}
            run blockchain sync where connection = 127.0.0.1:{port}
            test network
            run client (127.0.0.1:{port}) drop rejected
            answer = run client (127.0.0.1:{port}) sql lab "select 1"
            schedule time = 1 second task run client (127.0.0.1:{port}) drop rejected
            run kafka consumer where {place} and topic = other.#
            <run msg client where broker = 127.0.0.1 and port = {port} and
                topic = (name = a and dbms = lab and table = t)>
        """)
        (tmp_path / "capture").write_text('a {"v": 1}\n')
        done = headrace("replay", "capture", "--script", "plant.al", "--dry-run", cwd=tmp_path)
        assert done.returncode == 0 and "Table lab.t: 1 rows" in done.stdout, done.stderr
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capture", "plant.al"]
