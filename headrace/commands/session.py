"""One caller's commands: who may run what, and what a run may cost."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.commands import registry
from headrace.commands.arguments import read_arguments
from headrace.commands.effect import await_source
from headrace.commands.errors import UNKNOWN_COMMAND, WRONG_METHOD, AccessError, CommandError, ParseError, locate
from headrace.commands.kinds import TEXT
from headrace.commands.lines import read_script, single_line, split_lines
from headrace.commands.reply import Reply, text_reply
from headrace.commands.script import BudgetError, ExitScripts, Script
from headrace.commands.spec import Arguments, Command
from headrace.commands.statements import Assignment, Call
from headrace.commands.subscribing import Filters, Request, subscribe
from headrace.commands.variables import Variables, check_size
from headrace.commands.waiting import Change
from headrace.commands.words import Word
from storage.config.sources import LISTENER, REST
from storage.config.users import Access
from storage.credentials import allows
from storage.errors import HeadraceError, UnavailableError
from storage.expressions.conditions import NUMBER, REFERENCE
from storage.terminal import many_lines, one_line

if TYPE_CHECKING:
    from headrace.node import Node

MAX_STEPS = 100_000
MAX_SECONDS = 60  # For a caller over HTTP. A command that has begun may finish.
MAX_SCRIPTS = 32

log = logging.getLogger(__name__)


@dataclass
class Made:
    """What a start-up asked for, so that it can remove what earlier ones made and it did not."""

    filters: Filters = field(default_factory=set)
    schedules: set[str] = field(default_factory=set)
    listener: bool = False
    waiting: list[Change] = field(default_factory=list)  # For a master that is down.
    complete: bool = True  # False once a line has failed under `on error`: it may be one that makes something.


@dataclass
class Routing:
    """Where `sql` reads, as `run client` or the request's headers say."""

    network: bool = False
    nodes: tuple[str, ...] = ()
    subset: bool = False
    timeout: float | None = None


class Session:
    """A trusted session is a start-up script: it may read files and the environment, and what it makes is from_startup.

    `output` receives what scripts print, as they run. In a `dry_run` nothing outside the node's folder is touched.
    """

    def __init__(
        self,
        node: "Node",
        access: Access = "admin",
        trusted: bool = False,
        output: Callable[[str], None] | None = None,
        dry_run: bool = False,
    ) -> None:
        self.node = node
        self.access = access
        self.trusted = trusted
        self.dry_run = dry_run
        self.starting = False  # Whether `made` will be acted on: a scheduled task can be trusted too.
        self.variables = Variables(node.config, trusted)
        self.made = Made()
        self.routing = Routing()
        self._output = output
        self._requests: list[Request] = []
        self._printed: list[str] = []
        self._printed_size = 0
        self._scripts: list[Script] = []
        self._method: str | None = None
        self._last_command: Command | None = None
        self._steps = 0
        self._deadline = 0.0

    @property
    def script(self) -> Script:
        return self._scripts[-1]

    def run(
        self,
        text: str,
        method: str | None = None,
        destination: str | None = None,
        subset: bool = False,
        timeout: float | None = None,
    ) -> Reply:
        """One command. `destination` is `local`, `network`, or what `run client (...)` takes."""
        line = single_line(text)
        if not line.text:
            raise CommandError("expected a command, found nothing: try `help`", UNKNOWN_COMMAND)
        with self._running(method), self._inside(Script(self, [])):
            self.routing = Routing(subset=subset, timeout=timeout)
            try:
                if (destination := (destination or "local").strip()).lower() == "local":
                    return self.script.perform(line) or text_reply("".join(self._printed))
                targets = "" if destination.lower() == "network" else destination
                return (
                    registry.commands()["run client"].run(self, Arguments(nodes=targets, command=line.text)) or Reply()
                )
            except ParseError as error:
                raise locate(error, line.number) from None
        return Reply()

    def run_text(self, text: str) -> Reply:
        """A script. The reply is what it printed, unless the session has an `output`."""
        with self._running(None):
            self._run_script(text, None)
        return text_reply("".join(self._printed))

    def run_file(self, path: Path) -> None:
        with self._running(None):
            self.process(path)

    def process(self, path: Path) -> None:
        """Run a script from inside another."""
        if not self.trusted:
            raise AccessError("only a start-up script may read a file")
        if len(self._scripts) >= MAX_SCRIPTS:
            raise BudgetError(f"scripts may nest at most {MAX_SCRIPTS} deep")
        self._run_script(read_script(path), path)

    def perform(self, statement: Call | Assignment) -> Reply | None:
        if isinstance(statement, Call):
            self.authorise(statement.command)
            self._last_command = statement.command
            with self.variables.deriving():
                arguments = read_arguments(statement.command, statement.cursor(), self.variables.resolve)
                if self.dry_run and statement.command.reaches_out:
                    log.warning("a dry run skips `%s`, which can reach other nodes", statement.command.name)
                    return None
                return statement.command.run(self, arguments)
        self._refuse_get("setting a variable")
        with self.variables.deriving():
            if isinstance(statement.source, Call):
                reply = self.perform(statement.source)
                value = reply.text if reply and reply.found else ""
            else:
                value = self.join(statement.source)
            self.variables.assign(statement.name, value)
        return None

    def subscribe(self, request: Request) -> None:
        """A start-up script's subscriptions are applied together, since each change stores the whole mapping again."""
        self._requests.append(request)
        if not self.trusted:
            self.apply_subscriptions()

    def apply_subscriptions(self) -> None:
        requests, self._requests = self._requests, []
        if not requests:
            return
        with self.node.config.edit() as config:
            subscribe(config, requests, self.made.filters if self.trusted else None)
        # POSTs read the configuration themselves, and a `local` subscription may come before its listener.
        for key in {source.key for source, _ in requests} - ({REST} if config.listener else {REST, LISTENER}):
            await_source(self.node, key)

    def authorise(self, command: Command) -> None:
        if not allows(self.access, command.access):
            raise AccessError(f"`{command.name}` needs {command.access} access, and this caller has {self.access}")
        if command.changes:
            self._refuse_get(f"`{command.name}`")

    def join(self, words: list[Word]) -> str:
        """The value of `a + b`. Numbers are added if one of them is typed, as in `!count.int + 1`."""
        parts, size, typed = [], 0, False
        for word in words:
            is_json = not word.quoted and word.text.startswith(("{", "["))
            parts.append(
                self.variables.expand_json(word.text, keep_unset=True)
                if is_json
                else self.variables.resolve(word, TEXT)
            )
            check_size(size := size + len(parts[-1]))
            typed |= not word.quoted and bool(REFERENCE.fullmatch(word.text)) and word.text.endswith((".int", ".float"))
        if typed and len(parts) > 1 and all(map(NUMBER.fullmatch, parts)):
            return str(sum(map(Decimal, parts)))
        return "".join(parts)

    def spend(self, seconds: float = 0) -> None:
        """Count a step that is about to wait this long."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise BudgetError(f"a script may take at most {MAX_STEPS} steps: is a loop endless?")
        if not self.trusted and time.monotonic() + seconds > self._deadline:
            raise BudgetError(f"only a start-up script may run or wait for more than {MAX_SECONDS} seconds")

    def emit(self, text: str) -> None:
        if not text:
            return
        if self._output:
            self._output(many_lines(text))
            return
        self._printed_size += len(text)
        check_size(self._printed_size, "a script's output")
        self._printed.append(text if text.endswith("\n") else text + "\n")

    def can_pass_over(self, error: HeadraceError) -> bool:
        """A node must start while a database or another node is down, but never without one of its settings."""
        command = self._last_command
        dispensable = command is not None and (command.chore or not command.changes)
        return self.starting and dispensable and isinstance(error, UnavailableError)

    def note_failure(self, text: str) -> None:
        self.made.complete = False
        if self.trusted:
            log.warning("%s", one_line(text))
        else:
            self.emit(one_line(text))

    def _refuse_get(self, what: str) -> None:
        if self._method and self._method.upper() == "GET":
            raise CommandError(f"{what} changes state, so it needs POST and not GET", WRONG_METHOD)

    def _run_script(self, text: str, path: Path | None) -> None:
        try:
            script = Script(self, split_lines(text), path)
        except ParseError as error:
            raise locate(error, error.line, path.name if path else "") from None
        with self._inside(script):
            script.run()

    @contextmanager
    def _inside(self, script: Script) -> Iterator[None]:
        self._scripts.append(script)
        try:
            yield
        finally:
            self._scripts.pop()

    @contextmanager
    def _running(self, method: str | None) -> Iterator[None]:
        self._method, self._steps, self._deadline = method, 0, time.monotonic() + MAX_SECONDS
        self._printed, self._printed_size, self.routing = [], 0, Routing()
        try:
            with suppress(ExitScripts):
                yield
            self.apply_subscriptions()
        finally:
            self._requests = []
            # Only an admin's variables outlive the session: others must not steer an admin's commands.
            if self.access == "admin":
                self.variables.save()
