import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from headrace.commands import registry
from headrace.commands.check import check_line, check_script
from headrace.commands.errors import CommandError
from headrace.commands.lines import Line, is_complete
from headrace.commands.reference import markdown
from storage.config.rules import ColumnRule, TopicRule

ROOT = Path(__file__).parents[2]
FACTORY = (ROOT / "examples/factory.al").read_text()
KEYWORDS = r"\b(run|msg|client|where|and|broker|rest|topic|name|dbms|column|dynamic|true|false|str|float)\b"


@pytest.mark.parametrize(
    "saved",
    [
        FACTORY.replace("\n", "\r\n"),
        FACTORY.replace("\n", "\r"),
        "\ufeff" + FACTORY,
        FACTORY.replace("\n", " \t\n\n  "),
        FACTORY.replace(" = ", "="),
        FACTORY.replace(" = ", "\u00a0= "),
        FACTORY.rstrip(),
        re.sub(KEYWORDS, lambda word: word[0].upper(), FACTORY),
    ],
)
def test_a_script_means_the_same_however_it_was_saved(start, saved):
    clean = start(FACTORY)
    assert len(clean.subscriptions[0].topics[0].columns) == 5
    assert start(saved) == clean


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        *((plain, plain) for plain in ("demo4Pass!", "a!b", "a#b", "#ab", "a$B", "a=b==", "(a", "it's", 'a"b', "!a!")),
        ('"$ecret word"', "$ecret word"),
        ('"!a"', "!a"),
        (r'"a\"b\\"', 'a"b\\'),
        (r'"C:\a # b"', r"C:\a # b"),
    ],
)
@pytest.mark.parametrize("equals", ["=", " = "])
def test_passwords_survive(start, run, typed, password, equals):
    config = start(f"<run msg client where broker=h and user=u and password{equals}{typed} and\n topic=a/#> # why")
    assert config.subscriptions[0].source.password == password
    assert password not in run("get msg client") + run("get msg client where format = json")


def test_a_topic_block_takes_every_form(start):
    config = start("""<run msg client where broker = rest and topic = (name = # and table = bring [a] _ [b] and
        column.v = (type = float and value = bring [x y] and optional = false) and column.Unit.STR = "deg C" and
        column.at.timestamp = now() and time = "bring [t]" and timezone = Europe/Berlin and encoding = latin-1 and
        readings = list and qos = 0) and topic = other/+>""")
    columns = (
        ColumnRule("v", "float", "bring [x y]", False),
        ColumnRule("Unit", "str", "deg C"),
        ColumnRule("at", "timestamp", "now()"),
    )
    first = TopicRule("#", "mydb", "bring [a] _ [b]", columns=columns, readings="list", time="bring [t]", qos=0)
    assert config.subscriptions[0].topics == [
        replace(first, timezone="Europe/Berlin", encoding="latin-1"),
        TopicRule("other/+", "mydb", dynamic=True),
    ]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("\n\nget statuss", 1, r"line 3: expected status, .* after `get`, found 'statuss'"),
        ("frobnicate", 1, r"line 1: expected a command .* found 'frobnicate'"),
        (
            "<run msg client where broker = rest and\n topic = (name = a and\n dynamc = 1)>",
            2,
            r"line 3: .*dynamic.*'dynamc'",
        ),
        ("<run msg client where broker = h and\n port = x and topic = a>", 2, r"line 2: expected a whole number.*'x'"),
        ("run msg client where broker = rest", 2, r"line 1: expected the option topic"),
        ("run msg client where broker = rest topic = a", 2, r"expected and, found 'topic'"),
        ("run msg client where broker = rest and topic = (name = a", 2, r"expected a bracket to close"),
        ("run msg client where broker = rest and topic = a/#/b", 2, r"line 1: topic 'a/#/b'"),
        ("run msg client where broker = rest and topic = (name = a and dbms = !typo)", 2, r"'!typo', which is not set"),
        ("run msg client where broker = rest and topic = (name = a and table = t and column.v = 1)", 2, r"'column.v'"),
        ("run msg client where broker = rest and topic = (name = a and policy = nope)", 2, r"mapping policy.*'nope'"),
        ("get status where format = json and format = json", 2, r"format once"),
        ("get status where", 2, r"expected an option .* found nothing more"),
        ("flush buffers now", 2, r"expected the end of `flush buffers`, found 'now'"),
        ("\n<get status", 2, r"line 2: expected > "),
        ("partition mydb t using timestamp by 3 fortnights", 2, r"found '3 fortnights'"),
        ("set retention where dbms = mydb and table = * and keep = 3", 2, r"expected an age"),
        ("set retention where dbms = nope and table = * and keep = 3 days", 10, r"'nope' is not connected"),
        ("schedule time = 1 day task get nothing", 1, r"found 'nothing'"),
        ("blockchain get uns bring.frist", 2, r"first.*found 'frist'"),
        ("run client () get status", 2, r"expected sql"),
    ],
)
def test_a_bad_command_gets_its_line_the_word_and_what_was_expected(script, node, text, code, message):
    with pytest.raises(CommandError, match=message) as caught:
        script(text)
    assert (caught.value.code, node.config.read().revision) == (code, 0)


def test_the_offline_check_reports_every_line_and_follows_process(tmp_path):
    (tmp_path / "more.al").write_text("process main.al\nget nonsense")
    (tmp_path / "main.al").write_text(
        "connect dbms a where type = sqlite and port = !port\nconnect dbms a where type = oracle\n"
        "if !x then goto nowhere\nelse process more.al\nrun msg client where broker = rest and topic = (name = a)\n"
    )
    places = [problem.partition(":")[0] for problem in check_script(tmp_path / "main.al")]
    assert places == ["main.al, line 2", "main.al, line 3", "main.al, line 5", "more.al, line 2"]
    assert "cannot read" in check_script(tmp_path / "missing.al")[0]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").rglob("*.al")), ids=lambda path: path.name)
def test_example_scripts_pass_the_check(path):
    assert check_script(path) == []


def test_each_command_has_help_and_an_example_that_parses(run):
    for name, command in registry.commands().items():
        check_line(Line(1, command.example))
        assert command.summary
        assert command.example in run(f"help {name}", "read", "GET")
        assert command.name in run("help")


def test_the_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == markdown(), "run python -m headrace.commands.reference"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("blockch", ["blockchain"]),
        ("run m", ["message", "mqtt", "msg"]),
        ("get status ", ["where"]),
        ("get status where f", ["format"]),
        ("get status where format = ", ["table", "json"]),
        ("<run msg client where broker = rest and topic = (name = a and dy", ["dynamic"]),
        ("help flush ", ["buffers"]),
    ],
)
def test_completion(typed, words):
    assert registry.completions(typed) == words


def test_a_block_is_complete_at_its_closing_bracket():
    assert [is_complete(text) for text in ("get status", "<get", '<print "a>\nb"', "<get\nstatus> # x")] == [1, 0, 0, 1]
