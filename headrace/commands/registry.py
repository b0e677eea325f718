"""Every command, by name. Each module of `subjects/` declares the commands of one subject."""

import importlib
from collections.abc import Sequence
from functools import cache
from types import ModuleType

from headrace.commands.errors import UNKNOWN_COMMAND
from headrace.commands.lines import Line
from headrace.commands.spec import Command, Option
from headrace.commands.words import Cursor, one_of

SUBJECTS = (
    "subscriptions",
    "subscription_reports",
    "rejects",
    "databases",
    "tables",
    "partitions",
    "sql",
    "ledger",
    "network",
    "node",
    "settings",
    "users",
    "schedules",
    "dictionary",
    "scripts",
    "start_up",
)


@cache
def subjects() -> dict[ModuleType, list[Command]]:
    modules = [importlib.import_module(f"headrace.commands.subjects.{name}") for name in SUBJECTS]
    return {module: [value for value in vars(module).values() if isinstance(value, Command)] for module in modules}


@cache
def commands() -> dict[str, Command]:
    """By name and by alias."""
    return {name: each for group in subjects().values() for each in group for name in (each.name, *each.aliases)}


@cache
def _next_words() -> dict[str, list[str]]:
    """For each start of a name, the words that can follow it."""
    following: dict[str, set[str]] = {}
    for name in commands():
        words = name.split()
        for count, word in enumerate(words):
            following.setdefault(" ".join(words[:count]), set()).add(word)
    return {start: sorted(words) for start, words in following.items()}


def _read_name(cursor: Cursor) -> str:
    """Move over the longest run of words that starts a command's name."""
    name = ""
    while (word := cursor.peek()) in _next_words().get(name, ()) and not (name in commands() and cursor.at_key()):
        cursor.accept(word)
        name = f"{name} {word}".lstrip()
    return name


def find(cursor: Cursor) -> Command:
    name = _read_name(cursor)
    if name == "get" and cursor.peek().startswith(("!", "$")):
        return commands()["print"]
    if name not in commands():
        choices = one_of(_next_words()[name], cursor.peek())
        raise cursor.expected(f"{choices} after `{name}`" if name else f"a command ({choices})", UNKNOWN_COMMAND)
    return commands()[name]


def starts_command(cursor: Cursor) -> bool:
    """Whether the right side of `x = ...` is to be run. A lone word, as in `mode = test`, is a value."""
    first = cursor.peek()
    return cursor.accept(first) and first in _next_words()[""] and not cursor.done and cursor.peek() != "+"


def completions(text: str) -> list[str]:
    """The words that can come next, or that finish the last word if no space follows it."""
    text = text.lstrip("<")
    last = text[max(text.rfind(mark) for mark in " \n\t(=") + 1 :]
    before = text[: len(text) - len(last)]
    cursor = Cursor(Line(1, before))
    name = _read_name(cursor)
    words = list(_next_words().get(name, ())) if cursor.done else []
    if name == "help":
        return completions(text.lstrip()[len("help") :]) if before.strip() else words
    if name in commands():
        words += _option_words(commands()[name].options, cursor.rest().text.lower())
    return [word for word in words if word.startswith(last.lower())]


def _option_words(options: Sequence[Option], typed: str) -> list[str]:
    if typed.count("(") > typed.count(")"):
        options = [inner for option in options for inner in option.block]
    words = typed.replace("=", " = ").replace("(", " ( ").split()
    if not options:
        return []
    if words[-1:] == ["="]:
        return [choice for option in options if [option.name] == words[-2:-1] for choice in option.kind.choices]
    if words[-1:] in (["where"], ["and"], ["("]):
        return [option.name.removesuffix("*") for option in options]
    return ["and" if "=" in words else "where"]
