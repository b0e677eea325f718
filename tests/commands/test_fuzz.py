"""Whatever is typed, the answer is a result or a HeadraceError."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.commands import registry
from headrace.commands.check import check_line
from headrace.commands.lines import Line, single_line, split_lines
from headrace.commands.session import Session
from headrace.commands.words import Cursor, quote
from storage.errors import HeadraceError
from storage.expressions.bring import parse_bring
from storage.expressions.conditions import parse_condition

ODD = [
    *"()[]{}<>\"'\\=#!$:,.*+-/@\n\t\0\u00b2\u0130\u0663\ufeff",
    *("and", "or", "not", "where", "if", "then", "else", "do", "bring", "bring.sort(9)", "separator", "task", "=="),
    *("!x", "!x.int", "!p", "$X", "[a]", "[]", "[*]", "[0]", "[a(prefix(2))]", '""', "0", "-1", "1e999", "9" * 5000),
    *("now()", "0001-01-01", "null", '{"a": 1}', "[1]", "column.", "column.a.b", ":a:", "contains", "childfrom"),
]
# These would reach for the network, wait, or need the other processes.
NOT_RUN = re.compile("sql|client *[^w ]|test|wait|flush|replay|psql|postgres|disconnect", re.IGNORECASE)


def mutations(seeds, count):
    chance = random.Random(7)
    for _ in range(count):
        words = re.findall(r"\w+|\W", chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(words) + 1)
            odd = chance.choice(ODD)
            words[at : at + chance.randint(0, 2)] = chance.choice([[], [odd], [f" {odd} "]])
        yield "".join(words)


def outcomes(attempt, texts):
    counts = Counter()
    for text in texts:
        try:
            attempt(text)
            counts["taken"] += 1
        except HeadraceError:
            counts["refused"] += 1
        except Exception as error:
            pytest.fail(f"{text[:300]!r} raised {error!r}")
    return counts


def examples():
    return [command.example for command in registry.commands().values()] + [
        "run msg client where broker = rest and topic = (name = a and table = bring [t] and column.v.int = bring [v])",
        "run msg client where broker = rest and topic = (name = a and dynamic = true and column.v = (type = str and"
        " value = 1) and timezone = UTC and encoding = utf-8 and readings = r and time = t)",
        "if !x.int > 0 and not (!p contains a) then x = !x + 1 else print b",
        'p = {"uns": {"name": !x, "namespace": "a"}}',
        "blockchain get (operator, cluster) where [port] >= 1 or name = a bring.table.sort(1) [*][name] [*][ip]",
        "from !p bring.json.unique [uns][name]",
    ]


def test_parsing_scripts():
    def attempt(text):
        registry.completions(text)
        for line in split_lines(text):
            check_line(line)

    counts = outcomes(attempt, mutations(examples(), 6000))
    assert min(counts["taken"], counts["refused"]) > 300


def test_running_commands(node):
    Session(node).run_text('x = 1\np = {"uns": {"name": "a", "namespace": "a"}}')
    texts = (text for text in mutations(examples(), 3000) if not NOT_RUN.search(text))
    counts = outcomes(lambda text: Session(node).run(text).text, texts)
    assert min(counts["taken"], counts["refused"]) > 100


DOCUMENT = {"a": [{"b": 1}, None, "c"], "b": {"a": 1e300, "": True}, "c": "text"}


def test_bring():
    seeds = ["bring [a][][b] : ['b'][a] \"x\" separator = ,", "[*][0][b]", "bring [c(suffix(2))] [c(find(x))]"]
    counts = outcomes(lambda text: parse_bring(text).evaluate(DOCUMENT), mutations(seeds, 5000))
    assert min(counts["taken"], counts["refused"]) > 300


def test_conditions():
    seeds = ["not ([b][a] >= 5 or [c] startswith 'te') and [a] contains c", "c = !x and [b][a] != 1e3 or [a][0] < [b]"]
    counts = outcomes(lambda text: parse_condition(text, True).holds(DOCUMENT, str), mutations(seeds, 5000))
    assert min(counts["taken"], counts["refused"]) > 300


@given(st.text(st.sampled_from("ab \"'\\#=!$()<>\n")))
def test_quoted_text_reads_back_unchanged(text):
    line = single_line(f"<{quote(text)} end>")
    assert Cursor(Line(1, line.text)).word().text == text
