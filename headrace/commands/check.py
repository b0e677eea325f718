"""Finds what is wrong with a script without running it, and without a node."""

from collections.abc import Container, Iterator
from pathlib import Path

from headrace.commands.arguments import read_arguments
from headrace.commands.errors import BAD_SYNTAX, CommandError, ParseError, locate
from headrace.commands.kinds import Kind
from headrace.commands.lines import Line, read_script, split_lines
from headrace.commands.script import find_labels, find_script
from headrace.commands.spec import Arguments
from headrace.commands.statements import Assignment, Branch, Call, If, Statement, label_of, parse_statement
from headrace.commands.variables import references
from headrace.commands.words import Word, show
from storage.config.databases import DEFAULT_DBMS
from storage.errors import HeadraceError
from storage.terminal import one_line


def check_script(path: Path) -> list[str]:
    """Each problem with its file and line, also in the scripts that this one processes."""
    problems: list[str] = []
    paths, seen = [path], {path.resolve()}
    for each in paths:
        try:
            lines = split_lines(read_script(each))
            labels = find_labels(lines)
        except ParseError as error:
            problems.append(str(locate(error, error.line, each.name)))
            continue
        except HeadraceError as error:
            problems.append(str(error))
            continue
        for line in lines:
            try:
                for file in _check_in_script(line, labels):
                    if (called := find_script(file, each)).resolve() not in seen:
                        seen.add(called.resolve())
                        paths.append(called)
            except HeadraceError as error:
                problems.append(str(locate(error, line.number, each.name)))
    return list(map(one_line, problems))


def check_line(line: Line) -> None:
    for call in _calls(parse_statement(line)):
        check_call(call)


def check_call(call: Call) -> Arguments:
    arguments = read_arguments(call.command, call.cursor(), _offline)
    if call.command.check:
        call.command.check(arguments)
    return arguments


def _check_in_script(line: Line, labels: Container[str]) -> Iterator[Path]:
    """Yields the files that the line processes."""
    for call in _calls(None if label_of(line) else parse_statement(line)):
        arguments = check_call(call)
        label = arguments["action"].label if call.command.name == "on error" else arguments["label"]
        if label and label not in labels:
            raise CommandError(f"expected a label of this script, found {show(label)}", BAD_SYNTAX)
        if call.command.name == "process" and arguments["file"]:
            yield arguments["file"]


def _calls(statement: Statement | None) -> Iterator[Call]:
    match statement:
        case Call():
            yield statement
        case Assignment(source=Call() as call):
            yield call
        case If():
            yield from _calls(statement.then)
            yield from _calls(statement.otherwise)
        case Branch() if statement.body.text:
            if isinstance(inner := parse_statement(statement.body), Branch):
                raise CommandError(f"expected a command, found {inner.keyword!r}", BAD_SYNTAX)
            yield from _calls(inner)


def _offline(word: Word, kind: Kind) -> str | None:
    if not references(word, kind):
        return word.text
    return DEFAULT_DBMS if word.text == "!default_dbms" else None
