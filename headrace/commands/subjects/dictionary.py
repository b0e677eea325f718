"""Variables and JSON"""

import re
from typing import Any

from headrace.commands.bring_forms import LEDGER_MODIFIERS, parse_form, present
from headrace.commands.errors import BAD_SYNTAX, CommandError
from headrace.commands.kinds import DOCUMENT, REST, TEXT, Kind, the_rest
from headrace.commands.lines import Line
from headrace.commands.reply import Reply, json_reply, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from headrace.commands.variables import check_size, parse_json
from headrace.commands.words import Cursor, Word, show
from storage.expressions.conditions import REFERENCE
from storage.expressions.paths import PATH, parse_path
from storage.terminal import many_lines

_JSON = Option("json", DOCUMENT, required=True)
_EDIT = re.compile(rf"({PATH})\s*=")


@command("print", tail=Option("words", REST), aliases=("echo",), example='print "Sending to" !default_dbms')
def print_words(session: Session, arguments: Arguments) -> Reply:
    """Print words and variables. `get !name`, or just `!name`, does the same. A secret is never printed."""
    cursor, texts, size = Cursor(Line(1, arguments["words"] or "")), [], 0
    while not cursor.done:
        texts.append(session.variables.shown(cursor.word(), TEXT))
        check_size(size := size + len(texts[-1]), "a reply")
    return text_reply(many_lines(" ".join(texts)))


@command("get dictionary", FORMAT)
def get_dictionary(session: Session, arguments: Arguments) -> Reply:
    """List the variables. Secrets, and values from the environment, are hidden."""
    entries = session.variables.listing()
    return (
        json_reply(entries)
        if arguments["format"] == "json"
        else text_reply(text_table(("Key", "Value"), entries.items()))
    )


@command("json", positional=(_JSON,), example="json !site")
def show_json(session: Session, arguments: Arguments) -> Reply:
    """Fill in the variables in some JSON, check it and print it."""
    return json_reply(session.variables.document(arguments["json"], public=True))


@command(
    "from",
    positional=(_JSON,),
    tail=Option("bring", Kind("bring ...", parse_form, the_rest, raw=True), required=True),
    example="site_id = from !site bring [*][id]",
)
def bring_from(session: Session, arguments: Arguments) -> Reply:
    """Apply a `bring` to a JSON object, or to each in a list."""
    if needy := arguments["bring"].modifiers.intersection(LEDGER_MODIFIERS):
        raise CommandError(f"expected bring.{min(needy)} after `blockchain get`, found it after `from`", BAD_SYNTAX)
    typed = arguments["json"]
    is_unset = typed.startswith("!") and not session.variables.is_set(typed)
    document = [] if is_unset else session.variables.document(typed, public=True)
    return present(document if isinstance(document, list) else [document], arguments["bring"])


@command(
    "set policy",
    positional=(Option("variable", Kind("a variable's name", lambda text: _name(text), raw=True), required=True),),
    tail=Option("edits", REST, required=True),
    changes=True,
    example='set policy site [uns][description] = "The Leeds works"',
)
def set_policy(session: Session, arguments: Arguments) -> None:
    """Set `[key]... = value` in the JSON that a variable holds. `and` joins several edits."""
    name, cursor = arguments["variable"], Cursor(Line(1, arguments["edits"]))
    document = session.variables.document(f"!{name}") if session.variables.is_set(f"!{name}") else {}
    while True:
        if not (edit := cursor.take(_EDIT)):
            raise cursor.expected("[key] = value")
        place: Any = document
        *outer, last = (str(step) for step in parse_path(edit[1]).steps)
        for key in outer:
            place = place.setdefault(key, {}) if isinstance(place, dict) else None
        if not isinstance(place, dict):
            raise CommandError(f"expected {show(edit[1])} to lead through objects in !{name}", BAD_SYNTAX)
        place[last] = _value(session, cursor.group())
        if cursor.done:
            break
        if not cursor.accept("and"):
            raise cursor.expected("and")
    session.variables.assign(name, json_reply(document).text)


@command(
    "incr",
    positional=(
        Option("number", Kind("a whole number", int), may_be_empty=True),
        Option("step", Kind("a whole number", int)),
    ),
    example="count = incr !count",
)
def increment(session: Session, arguments: Arguments) -> Reply:
    """Give a number plus one, or plus `step`. An unset variable counts as 0."""
    return text_reply(str(arguments.get("number", 0) + arguments.get("step", 1)))


def _name(text: str) -> str:
    if not REFERENCE.fullmatch(f"!{text.removeprefix('!')}") or "." in text:
        raise ValueError
    return text.removeprefix("!")


def _value(session: Session, word: Word) -> object:
    if word.quoted:
        return word.text
    if word.text.startswith(("{", "[")) or REFERENCE.fullmatch(word.text):
        return parse_json(session.variables.expand_json(word.text))
    try:
        return parse_json(word.text)
    except CommandError:
        return word.text
