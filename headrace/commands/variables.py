"""The node's dictionary as one session sees it, and who may read what in it.

A value that came from the environment, or that is a secret, is stored under a marked key. Whatever looks a plain name
up in the configuration therefore cannot find it.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from headrace.commands.errors import BAD_SYNTAX, AccessError, CommandError
from headrace.commands.kinds import BOOLEAN, Kind
from headrace.commands.words import HIDDEN, Word, quote
from storage.config.databases import DEFAULT_DBMS
from storage.config.settings import MB
from storage.config.store import ConfigStore
from storage.errors import LimitError
from storage.expressions.conditions import REFERENCE
from storage.expressions.paths import as_text

MAX_CHARACTERS = 16 * MB
PLAIN, FROM_ENVIRONMENT, SECRET = "", "$", "*"
MARKS = (PLAIN, FROM_ENVIRONMENT, SECRET, FROM_ENVIRONMENT + SECRET)

_SECRET_NAME = re.compile(r"passw(or)?d|(?<![a-z])(pass|pwd?|secret|token)(?![a-z])", re.IGNORECASE)
_IN_JSON = re.compile(rf'"(?:[^"\\]|\\.)*+"?|(?P<reference>{REFERENCE.pattern})')


def references(word: Word, kind: Kind) -> list[str]:
    """A word split so that each variable in it is one piece. `$share/...` and `$SYS/...` are topics, not variables."""
    if word.quoted:
        return []
    if REFERENCE.fullmatch(word.text):
        return [word.text]
    if kind.secret or not word.text.startswith(("!", "(", "$") if kind.file else ("!", "(")):
        return []
    pieces = re.split(r"([/:(),\s])", word.text)
    return pieces if any(map(REFERENCE.fullmatch, pieces)) else []


def parse_json(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise CommandError(f"expected JSON: {error}", BAD_SYNTAX) from None


class Variables:
    def __init__(self, store: ConfigStore, trusted: bool) -> None:
        self._store = store
        self._trusted = trusted
        self._own: dict[str, tuple[str, str]] = {}  # Mark and value, by name. They win over the stored ones.
        self._unsaved: set[str] = set()
        self._size = 0
        self._mark_read = PLAIN

    def value(self, reference: str, as_secret: bool = False) -> object:
        """The value of `!name` or `$NAME`, typed by its suffix. Unset is empty."""
        name, _, suffix = reference[1:].partition(".")
        if reference[0] == "$":
            if not self._trusted:
                raise AccessError(
                    f"{'the value' if as_secret else reference} names the environment, which only a start-up script"
                    " may read: put plain text in double quotes"
                )
            mark = _merged(FROM_ENVIRONMENT, _mark_of_name(name))
            text = os.environ.get(name, "").encode(errors="replace").decode()
        else:
            mark, text = self._entry(name)
            if not self._trusted and FROM_ENVIRONMENT in mark:
                raise AccessError(f"!{name} was filled from the environment, so only a start-up script may read it")
            if not self._trusted and SECRET in mark and not as_secret:
                raise AccessError(f"!{name} holds a secret, so it can only be given as a password")
            if as_secret and text and SECRET not in mark:
                self._put(name, _merged(mark, SECRET), text)
        self._mark_read = _merged(self._mark_read, mark)
        return _typed(reference, text, suffix)

    def resolve(self, word: Word, kind: Kind) -> str:
        if kind.file and not self._trusted:
            raise AccessError("only a start-up script may name a file")
        pieces = references(word, kind)
        values = [as_text(self.value(piece, kind.secret)) if REFERENCE.fullmatch(piece) else piece for piece in pieces]
        return "".join(values) if pieces else word.text

    def shown(self, word: Word, kind: Kind) -> str:
        """As `resolve`, for output."""
        with self.deriving():
            text = self.resolve(word, kind)
            return HIDDEN if SECRET in self._mark_read else text

    def expand_json(self, text: str, keep_unset: bool = False) -> str:
        """Fill in the variables that stand outside JSON strings."""
        size = 0

        def fill(found: re.Match[str]) -> str:
            nonlocal size
            if not found["reference"] or (keep_unset and found[0][0] == "!" and not self.is_set(found[0])):
                return found[0]
            value = self.value(found[0])
            filled = value if isinstance(value, str) and _is_document(value) else msgspec.json.encode(value).decode()
            check_size(size := size + len(filled))
            return filled

        return _IN_JSON.sub(fill, text)

    def document(self, typed: str, public: bool = False) -> object:
        """The JSON that is typed, or that a variable holds. A `public` one is for a reply or the ledger."""
        with self.deriving():
            if REFERENCE.fullmatch(typed) and not (typed := as_text(self.value(reference := typed))):
                raise CommandError(f"expected JSON in {reference}, which is not set", BAD_SYNTAX)
            text = self.expand_json(typed)
            if public and SECRET in self._mark_read:
                raise AccessError("this JSON holds a secret, which may go into no reply and no policy")
            return parse_json(text)

    def as_word(self, reference: str) -> str:
        """A variable's value, written so that another node reads it as one word."""
        text = as_text(self.value(reference))
        return text if _is_document(text) else quote(text)

    def read_secret(self) -> None:
        """Say that what is now being made is a secret, in case it is assigned."""
        self._mark_read = _merged(self._mark_read, SECRET)

    def is_set(self, reference: str) -> bool:
        return bool(self._entry(reference[1:].partition(".")[0])[1])

    @contextmanager
    def deriving(self) -> Iterator[None]:
        """What is assigned inside is guarded as closely as anything that was read inside."""
        outer, self._mark_read = self._mark_read, PLAIN
        try:
            yield
        finally:
            self._mark_read = _merged(self._mark_read, outer)

    def assign(self, name: str, text: str) -> None:
        self._put(name, _merged(self._mark_read, _mark_of_name(name)), text)

    def listing(self) -> dict[str, str]:
        names = {*self._built_in(), *(key.lstrip("$*") for key in self._store.read().variables), *self._own}
        entries = {name: self._entry(name) for name in sorted(names)}
        return {name: HIDDEN if mark else text for name, (mark, text) in entries.items() if text}

    def save(self) -> None:
        """Once for a whole script, since each save is a disk sync and makes every process read the configuration."""
        names, self._unsaved = self._unsaved, set()
        if not names:
            return
        with self._store.edit() as config:
            for name in sorted(names):
                for mark in MARKS:
                    config.variables.pop(mark + name, None)
                mark, text = self._own[name]
                if text:
                    config.variables[mark + name] = text
            check_size(sum(len(key) + len(text) for key, text in config.variables.items()))

    def _put(self, name: str, mark: str, text: str) -> None:
        size = self._size + len(text) - len(self._own.get(name, (PLAIN, ""))[1])
        check_size(size)
        self._size, self._own[name] = size, (mark, text)
        self._unsaved.add(name)

    def _entry(self, name: str) -> tuple[str, str]:
        if name in self._own:
            entry = self._own[name]
        else:
            stored = self._store.read().variables
            entry = next(((mark, stored[mark + name]) for mark in MARKS if mark + name in stored), (PLAIN, ""))
        return entry if entry[1] else (PLAIN, self._built_in().get(name, ""))

    def _built_in(self) -> dict[str, str]:
        identity = self._store.read().identity
        return {
            "default_dbms": DEFAULT_DBMS,
            "ledger_conn": identity.master or identity.address,
            "node_name": identity.name,
            "company_name": identity.company,
            "ip": identity.host,
            "external_ip": identity.host,
            "anylog_server_port": str(identity.port),
            "anylog_rest_port": str(identity.port),
        }


def check_size(characters: int, what: str = "variables") -> None:
    if characters > MAX_CHARACTERS:
        raise LimitError(f"{what} may hold at most {MAX_CHARACTERS} characters in all")


def _merged(first: str, second: str) -> str:
    return "".join(sorted({*first, *second}))


def _mark_of_name(name: str) -> str:
    return SECRET if _SECRET_NAME.search(name) else PLAIN


def _is_document(text: str) -> bool:
    try:
        return text.startswith(("{", "[")) and parse_json(text) is not None
    except CommandError:
        return False


def _typed(reference: str, text: str, suffix: str) -> object:
    try:
        match suffix:
            case "int":
                return int(text)
            case "float" if math.isfinite(float(text)):
                return float(text)
            case "float":
                raise ValueError
            case "bool":
                return bool(text and BOOLEAN.convert(text))
            case "len":
                return len(text)
    except ValueError:
        found = "another value" if text else "that it is not set"
        raise CommandError(f"expected {reference} to be of type {suffix}, found {found}", BAD_SYNTAX) from None
    return text
