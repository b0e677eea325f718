"""Reads what follows a command's name, as its declaration says."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace.commands.errors import CommandError
from headrace.commands.kinds import Kind
from headrace.commands.spec import Arguments, Command, Option
from headrace.commands.words import HIDDEN, Cursor, Word, one_of, show
from storage.errors import HeadraceError

# Gives a word's value with its variables filled in, or None if that cannot be known offline.
Resolve = Callable[[Word, Kind], str | None]


def read_arguments(command: Command, cursor: Cursor, resolve: Resolve) -> Arguments:
    reader = _Reader(cursor, resolve)
    for part in command.positional:
        if isinstance(part, str):
            if not cursor.accept(part):
                raise cursor.expected(part)
        elif not (cursor.done or (not part.kind.raw and (cursor.peek() == "where" or cursor.at_key()))):
            reader.value(part)
        elif part.required:
            raise cursor.expected(f"<{part.name}>, {part.kind.label}")
    if command.options:
        reader.options(command.options, command.name, has_tail=command.tail is not None)
    if command.tail and not cursor.done:
        reader.value(command.tail)
    elif command.tail and command.tail.required:
        raise cursor.expected(f"<{command.tail.name}>")
    if not cursor.done:
        raise cursor.expected(f"the end of `{command.name}`")
    return reader.arguments


class _Reader:
    def __init__(self, cursor: Cursor, resolve: Resolve) -> None:
        self._cursor = cursor
        self._resolve = resolve
        self._seen: set[str] = set()
        self.arguments = Arguments()

    def options(self, options: Sequence[Option], owner: str, has_tail: bool = False) -> None:
        cursor, start = self._cursor, self._cursor.position
        wanted = cursor.accept("where")
        while cursor.at_key() or (not has_tail and (wanted or not cursor.done)):
            self._option(options, owner)
            wanted = cursor.accept("and")
            if not (wanted or cursor.done or has_tail):
                raise cursor.expected("and")
            cursor.after_secret = False
        for option in options:
            if option.required and option.name not in self._seen:
                raise cursor.error(f"expected the option {option.name} ({option.kind.label}) in `{owner}`", start)
            if option.default is not None and option.name not in self.arguments:
                self.arguments[option.name] = option.kind.convert(option.default)

    def _option(self, options: Sequence[Option], owner: str) -> None:
        cursor, name = self._cursor, self._cursor.peek()
        option = next((option for option in options if _takes(option, name)), None)
        if option is None:
            raise cursor.expected(f"an option of `{owner}` ({one_of((option.name for option in options), name)})")
        key = cursor.key()
        cursor.after_secret = option.kind.secret
        if key is None:
            cursor.accept(name)
            raise cursor.expected(f"= after {name}")
        if option.name in self._seen and not option.repeats:
            raise cursor.error(f"expected {name} once, found it twice", key.start)
        if cursor.done or cursor.peek() == "and":
            raise cursor.expected(f"{option.kind.label} after {name} =")
        self.value(option, key.text)

    def value(self, option: Option, key: str = "") -> None:
        self._seen.add(option.name)
        words = option.kind.take(self._cursor)
        if option.block and not words[0].quoted and words[0].text.startswith("("):
            inner = _Reader(self._cursor.inside(words[0]), self._resolve)
            inner.options(option.block, key)
            self.arguments.partial |= inner.arguments.partial
            value: Any = inner.arguments
        elif (value := self._convert(option, words)) is None:
            return
        if option.repeats:
            self.arguments.setdefault(option.name, []).append((key, value) if option.name.endswith("*") else value)
        else:
            self.arguments[option.name] = value

    def _convert(self, option: Option, words: list[Word]) -> Any:
        kind, typed = option.kind, " ".join(word.text for word in words)
        parts = [word.text if kind.raw else self._resolve(word, kind) for word in words]
        if None in parts:
            self.arguments.partial = True
            return None
        text = " ".join(part for part in parts if part)
        if not text and option.may_be_empty:
            return None
        if not text and typed:
            raise self._cursor.error(
                f"expected {kind.label} for {option.name}, found "
                + ("a variable that is not set (put plain text in double quotes)" if kind.secret else _unset(typed)),
                words[0].start,
            )
        try:
            if not text:
                raise ValueError
            return kind.convert(text)
        except (ValueError, OverflowError):
            found = HIDDEN if kind.secret else show(typed)
            raise self._cursor.error(
                f"expected {kind.label} for {option.name}, found {found}", words[0].start
            ) from None
        except CommandError:
            raise
        except HeadraceError as error:
            raise self._cursor.error(str(error), words[0].start) from None


def _unset(typed: str) -> str:
    return f"{show(typed)}, which is not set"


def _takes(option: Option, key: str) -> bool:
    if option.name.endswith("*"):
        return key.startswith(option.name[:-1])
    return key == option.name or key in option.aliases
