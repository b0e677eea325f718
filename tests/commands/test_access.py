import socket

import pytest

from headrace.commands import registry
from headrace.commands.errors import AccessError, CommandError
from headrace.commands.session import Session
from storage import credentials
from storage.errors import HeadraceError

COMMANDS = {command.name: command for command in registry.commands().values()}


@pytest.fixture
def elsewhere():
    """An address of this test's own, where nothing answers, so that a guard that fails reaches no one else."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("prefix", ["", "if not !unset then ", "run client ({}) "])
def test_roles_and_methods_are_enforced_wherever_a_command_stands(run, node, prefix, elsewhere):
    prefix = prefix.format(elsewhere)
    for command in COMMANDS.values():
        if command.access != "read":
            with pytest.raises(AccessError, match="access"):
                run(prefix + command.example, "read" if command.access == "write" else "write")
        if command.changes:
            with pytest.raises(CommandError) as caught:
                run(prefix + command.example, method="GET")
            assert caught.value.code == 156
    assert node.config.read().revision == 0


def test_only_an_admins_variables_outlive_the_request(node, run, elsewhere):
    assert Session(node, "read").run_text("default_dbms = other\nprint !default_dbms").text == "other\n"
    assert run("print !default_dbms") == "mydb"
    with pytest.raises(CommandError, match="POST"):
        run("x = 1", method="GET")
    with pytest.raises(AccessError, match="needs admin"):
        run(f"run client ({elsewhere}) set policy default_dbms [a] = 1", "write")


def test_only_an_admin_may_call_an_address_outside_the_ledger(run, elsewhere):
    with pytest.raises(AccessError, match="not a node of this network"):
        run(f"run client ({elsewhere}) get status", "write")


@pytest.mark.parametrize(
    "text",
    [
        "print $PLACE",
        "if $PLACE == a then print yes",
        'x = {"a": $PLACE}',
        "print !place",
        "print !joined",
        "json !document",
        "if !place startswith s then print yes",
        "blockchain get uns where name = !place",
        'sql mydb "select !place"',
        "run client (!place) get status",
        "run client (ELSEWHERE) print !place",
        "run msg client where broker = 127.0.0.1 and user = u and password = !place and topic = a",
        "run msg client where broker = 127.0.0.1 and user = u and password = !login and topic = a",
        "run msg client where broker = 127.0.0.1 and tls_ca = ca.pem and topic = a",
        "run kafka consumer where ip = 127.0.0.1 and tls_cert = cert.pem and topic = a",
        "run message broker where tls_cert = cert.pem",
        "connect dbms a where type = psql and url = postgresql://127.0.0.1/a?passfile=pass.txt",
        "connect dbms a where type = psql and url = postgresql://%2Ftmp/a",
        "process start.al",
    ],
)
def test_http_reads_no_file_and_no_environment(start, run, monkeypatch, text, elsewhere):
    monkeypatch.setenv("PLACE", "somewhere")
    start("""
        place = $PLACE
        joined = at + !place
        document = {"a": !place}
        login = $PLACE
        id add user where name = u and password = !login
    """)
    with pytest.raises(AccessError):
        run(text.replace("ELSEWHERE", elsewhere))
    assert "somewhere" not in run("get dictionary")


@pytest.mark.parametrize(
    "text",
    [
        "id add user where name = u and password = my hunter2",
        "id add user where name = u and password hunter2",
        'id add user where name = u and password = "hunter2',
        "id add user where name = u and password = $hunter2",
        "id add user where name = u and password = !hunter2",
        "id add user where name = u and pasword=hunter2",
        "password = my hunter2",
        "connect dbms a where type = psql and url = mysql://u:hunter2@h/a",
        "run msg client where broker = mqtt://u:hunter2@h and topic = a",
        "run msg client where broker = u:hunter2@h and topic = a",
        'db_password = hunter2\nblockchain insert where policy = {"note": {"text": !db_password}}',
    ],
)
def test_no_error_shows_a_secret(script, text):
    with pytest.raises(HeadraceError) as caught:
        script(text)
    assert "hunter2" not in str(caught.value)


def test_no_reply_shows_a_secret(start, run, capsys):
    start("""
        db_password = hunter2
        print !db_password
        connect dbms a where type = psql and ip = 127.0.0.1 and port = 1 and user = u and password = !db_password
        run msg client where broker = 127.0.0.1 and port = 1 and user = u and password = hunter2 and topic = a
        id add user where name = u and password = hunter2
        schedule time = 1 day task id add user where name = u and password = hunter2
        schedule time = 1 day task connect dbms a where type = psql and url = postgresql://u:hunter2@127.0.0.1:1/a
    """)
    assert capsys.readouterr().out == "***\n"
    for name in ("dictionary", "databases", "msg client", "users", "scheduler", "processes"):
        assert "hunter2" not in run(f"get {name}") + run(f"get {name} where format = json")


def test_a_password_in_a_variable_can_be_used_and_not_read(run, node):
    run("phrase = hunter2")
    for name in ("ann", "bob"):
        run(f"id add user where name = {name} and password = !phrase")
    assert credentials.check_password(node.config.read(), "bob", "hunter2") == "write"
    with pytest.raises(AccessError):
        run("print !phrase")


def test_users_and_tokens(run, node):
    with pytest.raises(CommandError, match="first add an admin"):
        run("set user authentication on")
    run("id add user where name = ann and password = a=b#c")
    run("id add user where name = bob and password = b")
    token = run("id add token where name = screen and role = read")
    run("set user authentication on")
    config = node.config.read()
    assert credentials.check_password(config, "ann", "a=b#c") == "admin"
    assert credentials.check_password(config, "bob", "b") == "write"
    assert (credentials.check_token(config, token), config.authentication) == ("read", True)
    with pytest.raises(CommandError, match="last admin"):
        run("id remove user where name = ann")
    run("id remove user where name = screen")
    assert list(node.config.read().users) == ["ann", "bob"]


def test_no_name_becomes_a_path(run, node):
    run("connect dbms ../../Up where type = sqlite")
    assert list(node.config.read().databases) == ["mydb", "up"]
    with pytest.raises(CommandError, match="host name"):
        run("connect dbms a where type = psql and ip = /tmp")
