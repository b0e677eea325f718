"""Credentials, roles and TLS."""

import asyncio
import socket
import ssl
import stat
import subprocess
from contextlib import closing
from unittest.mock import Mock

import httpx
import pytest

from headrace.client import Client, RequestError
from headrace.http.app import App
from headrace.launch import ensure_admin
from headrace.node import Node
from storage import credentials
from storage.config.identity import Identity
from storage.config.store import Config, ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from tests.support.node import headrace
from tests.support.tools import require, wait_for

PEER_TOKEN = "one-secret-for-the-network"
PASSWORD = "pässword:1"


@pytest.fixture(scope="module")
def tls_flags(tmp_path_factory):
    cert, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=node"
    subprocess.run(
        [require("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key


@pytest.fixture(scope="module")
def start_closed(start_module_node, tmp_path_factory, tls_flags):
    def start(*flags, **options):
        folder = tmp_path_factory.mktemp("closed") / "data"
        with ConfigStore(DataFolder(folder)).edit() as config:
            config.authentication = True
            for access in ("read", "write"):
                credentials.add_user(config, access, PASSWORD, access)
        verify = ssl.create_default_context(cafile=tls_flags[1])
        return start_module_node(*tls_flags, *flags, folder=folder, verify=verify, **options)

    return start


@pytest.fixture(scope="module")
def closed(start_closed):
    return start_closed("--peer-token", PEER_TOKEN)


def admin(node):
    return {"Authorization": f"Bearer {(node.folder / 'admin.token').read_text().strip()}"}


CALLS = [
    ("read", "GET", "/uns", {}),
    ("read", "GET", "/metrics", {}),
    ("read", "GET", "/openapi.json", {}),
    ("read", "POST", "/query?sql=select+1", {}),
    ("read", "GET", "/?command=get status", {}),
    ("read", "POST", "/search", {"User-Agent": "Grafana/11"}),
    ("write", "POST", "/data/a", {}),
    ("write", "POST", "/", {"command": "data", "topic": "a"}),
    ("write", "PUT", "/", {"dbms": "mydb", "table": "a"}),
    ("admin", "POST", "/", {"command": "connect dbms more where type = sqlite"}),
    ("admin", "POST", "/node/ledger", {}),
    ("admin", "POST", "/node/query", {}),
]


@pytest.mark.parametrize(("needed", "method", "path", "headers"), CALLS)
def test_each_route_needs_its_role(closed, needed, method, path, headers):
    def status(more=None, auth=None):
        return closed.http.request(method, path, headers=headers | (more or {}), auth=auth).status_code

    assert status() == status({"Authorization": "Bearer wrong"}) == status({"Authorization": "Basic ?"}) == 401
    allowed = 400 if path.startswith("/node/") else 200  # Those two are let in, and then miss their body.
    for access in ("read", "write"):
        assert status(auth=(access, PASSWORD)) == (allowed if credentials.allows(access, needed) else 403)
    assert status(admin(closed)) == allowed


def test_only_health_and_the_sign_in_page_are_open(closed, tmp_path):
    assert closed.http.get("/health").json() == {"status": "ok", "ready": True}
    assert "databases" in closed.http.get("/health", headers=admin(closed)).json()
    assert closed.http.get("/").status_code == 200
    with closing(Node(DataFolder(tmp_path))) as node:
        paths = {route.path for route in App(node, exposed=False).router.routes}
    for path in paths - {"/health"}:
        if not path.startswith("/console/static"):
            assert closed.http.get(path).status_code == closed.http.post(path).status_code == 401, path
    assert closed.http.get("/uns").headers["WWW-Authenticate"].startswith("Basic")
    assert closed.http.get("/uns", auth=("read", "wrong")).status_code == 401


def test_a_removed_user_is_locked_out(closed):
    closed.command("id add user where name = brief and password = secret", **admin(closed))
    assert closed.http.get("/uns", auth=("brief", "secret")).status_code == 200
    with ConfigStore(DataFolder(closed.folder)).edit() as config:
        credentials.remove_user(config, "brief")
    wait_for(lambda: closed.http.get("/uns", auth=("brief", "secret")).status_code == 401, 5)


def test_secrets_are_kept_from_others(closed):
    token = admin(closed)["Authorization"].split()[1]
    for name in (".", "admin.token", "config.db"):
        assert stat.S_IMODE((closed.folder / name).stat().st_mode) & 0o077 == 0
    stored = b"".join(path.read_bytes() for path in closed.folder.glob("*.db*"))
    assert token.encode() not in stored and PASSWORD.encode() not in stored
    shown = closed.log + "".join(
        closed.command(text, **admin(closed)) for text in ("blockchain get *", "get processes")
    )
    assert token not in shown and PEER_TOKEN not in shown


def test_clients_sign_in_and_check_the_certificate(closed, tls_flags):
    assert Client(closed.url, login=("read", PASSWORD), ca=tls_flags[1]).health().ready
    with pytest.raises(RequestError, match="needs credentials"):
        Client(closed.url, ca=tls_flags[1]).health()
    with pytest.raises(UnavailableError, match="certificate"):
        Client(closed.url, login=("read", PASSWORD)).health()
    assert headrace("status", "--data", closed.folder).returncode == 0


def test_nodes_join_and_query_over_tls_with_the_shared_token(closed, start_closed):
    joining = "--role", "query", "--master", closed.address, "--peer-token"
    stranger = start_closed(
        *joining, "not-the-secret-of-the-network", token="not-the-secret-of-the-network", wait=False
    )
    member = start_closed(*joining, PEER_TOKEN, token=PEER_TOKEN)
    closed.http.post("/data/guarded", content=b"7", auth=("write", PASSWORD))
    closed.command("flush buffers", **admin(closed))
    assert member.sql("select value from guarded_1") == [{"value": 7}]
    assert "401" in stranger.wait_ready().health()["problems"][0]
    assert stranger.rows("select value from guarded_1") == []


def test_an_exposed_node_gets_an_admin_token_and_asks_for_it(tmp_path):
    """The socket is a stand-in, since tests listen on loopback alone."""
    listener = Mock(socket.socket, getsockname=lambda: ("0.0.0.0", 32149))

    async def statuses(app, token):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://plant.example") as client:
            return [(await client.get("/uns", headers=headers)).status_code for headers in ({}, token)]

    with closing(Node(DataFolder(tmp_path))) as node:
        ensure_admin(node, listener)
        token = admin(Mock(folder=tmp_path))
        ensure_admin(node, listener)
        assert asyncio.run(statuses(App(node, exposed=True), token)) == [401, 200]


def test_credentials():
    config = Config(Identity("0" * 32))
    credentials.add_user(config, "ann", PASSWORD, "write")
    first_hash = config.users["ann"].password_hash
    credentials.add_user(config, "ann", PASSWORD, "write")
    assert config.users["ann"].password_hash == first_hash
    logins = [("ann", PASSWORD), ("ann", PASSWORD), ("ann", ""), ("bob", PASSWORD)]
    assert [credentials.check_password(config, *login) for login in logins] == ["write", "write", None, None]
    old, new = (credentials.add_token(config, "meter", "read") for _ in range(2))
    assert [credentials.check_token(config, token) for token in (old, new, "")] == [None, "read", None]
    assert [credentials.check_password(config, "meter", password) for password in (new, "")] == ["read", None]
    with pytest.raises(HeadraceError, match="colon"):
        credentials.add_user(config, "a:b", PASSWORD, "read")
    hosts = ["127.0.0.1", "[::1]", "LocalHost", "0.0.0.0", "", "localhost.example"]
    assert list(map(credentials.is_loopback, hosts)) == [True] * 3 + [False] * 3
