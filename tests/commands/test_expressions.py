import pytest

from storage.errors import HeadraceError
from storage.expressions.bring import is_bring, parse_bring
from storage.expressions.conditions import parse_condition, parse_if

DOCUMENT = {
    "name": "Pump 1",
    "a.b": 1.5,
    "zero": 0,
    "code": "007",
    "on": True,
    "none": None,
    "0": "key",
    "tags": ["hot", "wet"],
    "inner": {"x]": 2, "deep": {"v": 3}},
    "readings": [{"v": 10}, {"v": 20}],
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("bring [name]", "Pump 1"),
        ("BRING[a.b]", 1.5),
        ("[inner][deep][v]", 3),
        ("bring [inner]['x]']", 2),
        ("bring [NAME]", None),
        ("bring [name][nope]", None),
        ("bring [0]", "key"),
        ("bring [tags][1]", "wet"),
        ("bring [tags][2]", None),
        ("bring [readings][][v]", [10, 20]),
        ("bring [*]", "name"),
        ('bring [name] " is " [on] : [zero] \\n', "Pump 1 is true:0\n"),
        ("bring [code]:[a.b]", "007:1.5"),
        ("bring [none] _ [nope]", None),
        ("bring [name(prefix(3))] [name(suffix(1))] [name(find(m))]", "Pum1mp 1"),
    ],
)
def test_bring(text, value):
    assert parse_bring(text).evaluate(DOCUMENT) == value


def test_bring_describes_its_paths():
    assert parse_bring("[a]['b c']").path == ("a", "b c")
    assert [parse_bring(text).path for text in ("[a] [b]", "[a][0]", "[a][][b]", "word")] == [None] * 4
    each = parse_bring("bring [readings][][v]")
    assert (each.list_path, each.evaluate(DOCUMENT, 1)) == (("readings",), 20)
    assert [is_bring(text) for text in (" Bring [a]", "bringer", "[a]")] == [True, False, False]


@pytest.mark.parametrize("text", ["bring", "bring [a", 'bring [a] "b', "bring [a] separator =", "bring separator = ,"])
def test_bad_bring_says_what_was_expected(text):
    with pytest.raises(HeadraceError, match=r"expected .*, found"):
        parse_bring(text)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("[zero]", True),
        ("[none]", False),
        ("not [nope]", True),
        ("[a.b]==1.50", True),
        ("[code] == 7", False),
        ("[code] < 10", True),
        ("[name] > 5", False),
        ("[nope] < 5", False),
        ("[on] == True", True),
        ("[none] == null", True),
        ('[name] != "Pump 1"', False),
        ("[name] STARTSWITH Pu and [name] endswith 1 and [name] contains mp", True),
        ("[tags] with hot and not [tags] contains ho", True),
        ("[zero] == 0 or [zero] == 1 and [none]", True),
        ("([zero] == 0 or [zero] == 1) and [none]", False),
    ],
)
def test_conditions(text, holds):
    assert parse_condition(text).holds(DOCUMENT) is holds


def test_bare_words_can_be_keys_and_variables_are_looked_up():
    assert parse_condition("code = !wanted", bare_keys=True).holds(DOCUMENT, {"!wanted": "007"}.get)
    condition, command = parse_if('If [name] == "then" then streaming data ignore event')
    assert (condition.holds({"name": "then"}), command) == (True, "streaming data ignore event")


@pytest.mark.parametrize("text", ["", "[a] ==", "[a] [b]", "([a]", "[a] and", '"a', "(" * 5000, "not " * 5000])
def test_bad_conditions_say_what_was_expected(text):
    with pytest.raises(HeadraceError, match=r"expected .*, found"):
        parse_condition(text)
