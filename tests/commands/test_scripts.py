import json

import pytest

from headrace.commands.errors import CommandError
from storage.errors import LimitError


def test_variables_join_add_and_store_output(script, run):
    assert script("""
        a = plant
        b = !a + "/" + line1
        set c = help
        n = 2
        n = !n.int + 3
        n = incr !n
        status = get status
        print !b !c !n !a/x "!a" !unset.len
        if !status endswith running then print up
    """) == ["plant/line1 help 6 plant/x !a 0", "up"]
    assert run("get !b", "read", "GET") == "plant/line1"


@pytest.mark.parametrize(("n", "printed"), [(1, "one more"), (2, "two again"), (3, "other last")])
def test_if_do_else(script, n, printed):
    lines = script(f"""
        n = {n}
        IF !n == 1 THEN print one
        do if !n == 5 then print never
        <do print
            more>
        else if !n.int < 3 then
        do print two
        do print again
        else print other
        else print last
    """)
    assert lines == printed.split()


def test_else_on_the_same_line(script):
    assert script("if !x then print a else print b\nif not !x then print nothing else matters") == [
        "b",
        "nothing else matters",
    ]


def test_labels_loops_calls_and_recovery(script):
    lines = script("""
        :again:
        n = incr !n
        if !n < 3 then goto again
        on error call mend
        get nonsense
        print after !n
        on error goto out
        exit msg client 9
        print never
        :mend:
        print mending
        return
        :out:
        on error ignore
        if !n.bool then print never
        else print never
        end script
        print never
    """)
    assert [line.partition(":")[0] for line in lines] == ["line 6", "mending", "after 3", "line 9", "line 16"]


def test_a_failed_line_stops_the_script(script, run):
    with pytest.raises(CommandError, match="line 2: expected a label"):
        script("a = 1\ngoto nowhere\na = 2")
    assert run("print !a") == "1"


def test_json_is_filled_edited_and_read(script):
    lines = script("""
        port = 32148
        name = "op \\"1\\""
        <p = {"operator": {"name": !name,   # comments may sit in a block
            "port": !port.int, "note": "# !port"}}>
        set policy p [operator][main] = true and [operator][place][city] = Leeds
        json !p
        from !p bring [*][place][city] : [operator][port]
    """)
    body = {"name": 'op "1"', "port": 32148, "note": "# !port", "main": True, "place": {"city": "Leeds"}}
    assert (json.loads(lines[0]), lines[1]) == ({"operator": body}, "Leeds:32148")


def test_process_shares_variables_and_names_the_failing_file(start, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SCRIPTS", str(tmp_path / "parts"))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.al").write_text("x = 1\nprocess b.al\nprint a\nexit scripts")
    (tmp_path / "parts/b.al").write_text("print b !x\nend script\nprint never")
    start("process $SCRIPTS/a.al\nprint never")
    assert capsys.readouterr().out.splitlines() == ["b 1", "a"]
    (tmp_path / "parts/b.al").write_text("\nget nonsense")
    with pytest.raises(CommandError, match=r"start.al, line 1: a.al, line 2: b.al, line 2: .*'nonsense'"):
        start("process parts/a.al")
    with pytest.raises(LimitError, match="nest at most"):
        start("on error ignore\nprocess start.al")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("on error ignore\n:again:\ngoto again", "steps"),
        (":again:\ncall again", "calls"),
        ("on error ignore\nwait 1 hour", "60 seconds"),
        ("x = ab\n:again:\nx = !x + !x\ngoto again", "characters"),
    ],
)
def test_runaway_scripts_are_stopped(script, text, limit):
    with pytest.raises(LimitError, match=limit):
        script(text)


def test_anylogs_start_up_commands_succeed(start):
    config = start("""
        set debug off
        connect dbms system_query where type = sqlite and memory = true
        connect dbms almgm where type = psql and ip = 127.0.0.1 and port = 5432 and user = a and password = b
        create table tsd_info where dbms = almgm
        run scheduler 1
        run streamer
        run blockchain sync where source = master and time = 60 seconds and dest = file and connection = !ledger_conn
        run operator where policy = !operator_id and create_table = true
        set buffer threshold where time = 60 seconds and volume = 10KB and write_immediate = true
        flush buffers
    """)
    assert (list(config.databases), config.buffer.seconds, config.buffer.volume) == (["mydb"], 0.25, 10_240)
