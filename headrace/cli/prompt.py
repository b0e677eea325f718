"""The shell's line editor."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory

from headrace.client import Client
from headrace.commands.lines import is_complete
from headrace.commands.registry import completions
from storage.errors import HeadraceError, UnavailableError

_SECRET = re.compile(r"password|token|://\S*:\S*@", re.IGNORECASE)
_TABLE_NEXT = re.compile(r"\b(from|join|table\s*=)\s*$", re.IGNORECASE)


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        if not _SECRET.search(string):
            super().store_string(string)


class _Words(Completer):
    def __init__(self, client: Client) -> None:
        self._client = client

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor.lstrip("<")
        begun = re.split(r"[\s(]", line)[-1]
        words = self._tables() if _TABLE_NEXT.search(line.removesuffix(begun)) else completions(line)
        return (Completion(word, -len(begun)) for word in words if word.startswith(begun.lower()))

    def _tables(self) -> list[str]:
        try:
            databases = msgspec.json.decode(self._client.command("get tables where dbms = * and format = json"))
        except (HeadraceError, UnavailableError):
            return []
        return sorted({table for tables in databases.values() for table in tables})


def typed_entries(client: Client, history: Path) -> Iterator[str]:
    history.touch(mode=0o600)
    session: PromptSession[str] = PromptSession(
        "headrace> ",
        history=_History(history),
        completer=_Words(client),
        complete_while_typing=False,
        multiline=Condition(lambda: not is_complete(session.default_buffer.text)),
        prompt_continuation="      ... ",
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
