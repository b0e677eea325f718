"""Runs the lines of one script: jumps, `if` with its `do` and `else` lines, and `on error`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.commands.errors import BAD_SYNTAX, CommandError, ParseError, locate
from headrace.commands.lines import Line
from headrace.commands.reply import Reply
from headrace.commands.statements import MAX_NESTING, Branch, If, Statement, label_of, parse_statement
from headrace.commands.words import show
from storage.errors import HeadraceError, LimitError

if TYPE_CHECKING:
    from headrace.commands.session import Session

MAX_CALLS = 1000


class BudgetError(LimitError):
    """The script has run too long. `on error` cannot catch it."""


class ExitScripts(Exception):
    """Ends this script and those that called it, without an error."""


@dataclass(frozen=True, slots=True)
class Recovery:
    action: str  # `ignore`, `goto`, `call`, `end` or `exit`
    label: str = ""


def find_labels(lines: Sequence[Line]) -> dict[str, int]:
    labels: dict[str, int] = {}
    for index, line in enumerate(lines):
        if (label := label_of(line)) and labels.setdefault(label, index) != index:
            raise ParseError(f"expected the label :{label}: once, found it twice", line.number)
    return labels


def find_script(file: Path, caller: Path | None) -> Path:
    """Beside the script that names it, or else in the working directory, where AnyLog looks."""
    return caller.parent / file if caller and os.path.exists(caller.parent / file) else file


class Script:
    def __init__(self, session: "Session", lines: Sequence[Line], path: Path | None = None) -> None:
        self.path = path
        self.recovery: Recovery | None = None
        self._session = session
        self._lines = lines
        self._labels = find_labels(lines)
        self._next = 0
        self._returns: list[int] = []
        self._matched: bool | None = None  # Whether the last `if`, or an `else if` after it, held.
        self._doing = False  # Whether `do` lines run.

    def run(self) -> None:
        while self._next < len(self._lines):
            line = self._lines[self._next]
            self._next += 1
            try:
                self._step(line)
            except HeadraceError as error:
                raise locate(error, line.number, self.path.name if self.path else "") from None

    def jump(self, label: str, returns: bool = False) -> None:
        index = self.position_of(label)
        if returns:
            if len(self._returns) >= MAX_CALLS:
                raise BudgetError(f"a script may nest at most {MAX_CALLS} calls")
            self._returns.append(self._next)
        self._next = index

    def position_of(self, label: str) -> int:
        if label not in self._labels:
            raise CommandError(f"expected a label of this script, found {show(label)}", BAD_SYNTAX)
        return self._labels[label]

    def come_back(self) -> None:
        if not self._returns:
            raise CommandError("expected a `call` before this `return`", BAD_SYNTAX)
        self._next = self._returns.pop()

    def end(self) -> None:
        self._next = len(self._lines)

    def perform(self, line: Line) -> Reply | None:
        """Run one line that is not a label."""
        statement = parse_statement(line)
        if isinstance(statement, Branch):
            return self._branch(statement)
        return self._decide(statement) if isinstance(statement, If) else self._session.perform(statement)

    def _step(self, line: Line) -> None:
        self._session.spend()
        try:
            if label_of(line) is None and (reply := self.perform(line)):
                self._session.emit(reply.text)
        except HeadraceError as error:
            recovery = self.recovery or (Recovery("ignore") if self._session.can_pass_over(error) else None)
            if recovery is None or isinstance(error, BudgetError):
                raise
            self._session.note_failure(str(locate(error, line.number, self.path.name if self.path else "")))
            if recovery.action == "exit":
                raise ExitScripts from None
            if recovery.action == "end":
                self.end()
            elif recovery.label:
                self.jump(recovery.label, returns=recovery.action == "call")

    def _branch(self, branch: Branch) -> Reply | None:
        if self._matched is None:
            raise CommandError(f"expected an `if` before this `{branch.keyword}`", BAD_SYNTAX)
        if branch.keyword == "else":
            self._doing = not self._matched
        if not self._doing or not branch.body.text:
            return None
        statement = parse_statement(branch.body)
        if branch.keyword == "else" and isinstance(statement, If):
            return self._decide(statement)
        return self._nested(statement)

    def _decide(self, statement: If) -> Reply | None:
        # If the condition fails under `on error ignore`, neither its `do` nor its `else` lines may run.
        self._matched, self._doing = True, False
        self._matched = self._doing = self._holds(statement)
        return self._nested(statement.then if self._matched else statement.otherwise)

    def _nested(self, statement: Statement | None) -> Reply | None:
        """An `if` inside another leaves the outer one in charge of the lines that follow."""
        for _ in range(MAX_NESTING + 1):
            if isinstance(statement, If):
                statement = statement.then if self._holds(statement) else statement.otherwise
        if isinstance(statement, Branch):
            raise CommandError(f"expected a command, found {statement.keyword!r}", BAD_SYNTAX)
        return None if statement is None or isinstance(statement, If) else self._session.perform(statement)

    def _holds(self, statement: If) -> bool:
        return statement.condition.holds(None, self._session.variables.value)
