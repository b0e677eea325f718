"""What one line of a script is: a command, an assignment, a label, or a part of an `if`."""

import re
from dataclasses import dataclass

from headrace.commands import registry
from headrace.commands.errors import UNKNOWN_COMMAND, ParseError
from headrace.commands.lines import QUOTED, Line
from headrace.commands.spec import Command
from headrace.commands.words import Cursor, Word
from storage.expressions.conditions import REFERENCE, Condition, parse_if
from storage.expressions.errors import ExpressionError

MAX_NESTING = 16

_LABEL = re.compile(r"\s*:([\w.-]+):\s*")
_ASSIGNMENT = re.compile(r"(set\s+)?([A-Za-z_]\w*)\s*=(?!=)", re.IGNORECASE)
_ELSE = re.compile(rf"{QUOTED}|\s(?P<else>else)\s", re.IGNORECASE)
_BARE_REFERENCE = re.compile(rf"{REFERENCE.pattern}$")
_OPENING = re.compile(r"[{\[]")
_AMOUNT = re.compile(r"[0-9][0-9.]*[ \t]+[A-Za-z]+\s*\Z")
_PLUS = re.compile(r"\+(?=\s)")


@dataclass(frozen=True, slots=True)
class Call:
    command: Command
    line: Line
    start: int  # Of its arguments, which are read when it runs because they can hold variables.

    def cursor(self) -> Cursor:
        return Cursor(self.line, self.start)


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str
    source: Call | list[Word]  # A command whose output is stored, or words to join.


@dataclass(frozen=True, slots=True)
class If:
    condition: Condition
    then: "Statement | None"
    otherwise: "Statement | None"


@dataclass(frozen=True, slots=True)
class Branch:
    keyword: str  # `do` or `else`
    body: Line  # Parsed only if it is reached, so a script may name commands that we lack where they do not run.


Statement = Call | Assignment | If | Branch


def label_of(line: Line) -> str | None:
    found = _LABEL.fullmatch(line.text)
    return found[1].lower() if found else None


def parse_statement(line: Line, depth: int = 0) -> Statement:
    cursor = Cursor(line)
    if depth > MAX_NESTING:
        raise cursor.expected(f"if, do and else nested at most {MAX_NESTING} deep")
    if found := cursor.take(_ASSIGNMENT):
        runs = not found[1] and registry.starts_command(Cursor(line, cursor.position))
        return Assignment(found[2], _call(cursor) if runs else read_operands(cursor))
    if (keyword := cursor.peek()) in ("do", "else"):
        cursor.accept(keyword)
        return Branch(keyword, _remainder(cursor, cursor.position))
    if keyword == "if":
        return _if(cursor, depth)
    if cursor.match(_BARE_REFERENCE):
        return Call(registry.commands()["print"], line, cursor.position)
    return _call(cursor)


def read_operands(cursor: Cursor) -> list[Word]:
    """`a + !b + "c d"`, or an amount with its unit, such as `60 seconds`."""
    if amount := cursor.take(_AMOUNT):
        return [Word(amount[0].strip(), amount.start(), quoted=True)]
    words: list[Word] = []
    while not cursor.done:
        if words and not cursor.take(_PLUS):
            cursor.after_secret = True
            raise cursor.expected("+ between the parts of a value, or one command")
        words.append(cursor.group() if cursor.match(_OPENING) else cursor.word())
    return words


def _call(cursor: Cursor) -> Call:
    return Call(registry.find(cursor), cursor.line, cursor.position)


def _remainder(cursor: Cursor, start: int, end: int | None = None) -> Line:
    return Line(cursor.line_at(start), cursor.line.text[start:end])


def _if(cursor: Cursor, depth: int) -> If:
    text = cursor.line.text.rstrip()
    try:
        condition, command = parse_if(text)
    except ExpressionError as error:
        raise cursor.error(str(error)) from None
    start = len(text) - len(command)
    if not command:
        return If(condition, None, None)
    split = next((found for found in _ELSE.finditer(text, start) if found["else"]), None)
    if split and Cursor(cursor.line, start).peek() != "if":
        try:
            otherwise = parse_statement(_remainder(cursor, split.end()), depth + 1)
            return If(condition, parse_statement(_remainder(cursor, start, split.start()), depth + 1), otherwise)
        except ParseError as error:
            # In `print nothing else matters`, the word is part of the command.
            if error.code != UNKNOWN_COMMAND or Cursor(cursor.line, start).peek() not in ("print", "echo", "sql"):
                raise
    return If(condition, parse_statement(_remainder(cursor, start), depth + 1), None)
