"""Reads a command word by word. What a word is depends on what is wanted: a key stops at `=`, a value does not."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from headrace.commands.errors import BAD_SYNTAX, ParseError
from headrace.commands.lines import QUOTED, Line

HIDDEN = "***"

_SPACE = re.compile(r"\s*")
_PLAIN = re.compile(r"\S+")
_NAME = re.compile(r"""[^\s=("]+""")
_KEY = re.compile(r"([^\s=\"'(]+)\s*=")
_QUOTED = re.compile(QUOTED)
_BRACKETS = re.compile(rf"{QUOTED}|(?P<open>[({{\[])|(?P<close>[)}}\]])")
_LOGIN = re.compile(r"(://[^\s:/]{0,200}:)\S{0,500}@")
_SECRET = re.compile(rf"(?i)((?:passw(?:or)?d|pwd|secret|token)\w*\"?\s*[=:]\s*)(?:{QUOTED}|\S+)")


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    start: int
    quoted: bool = False  # Double quotes were removed, and it is never a variable.


def quote(text: str) -> str:
    """The word that reads back as this text."""
    if re.fullmatch(r"[\w./:@+-]+", text) and text.lower() not in ("and", "bring"):
        return text
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + ('\\"' if found[2] else ""), text) + '"'


def unescape(text: str) -> str:
    """A backslash is plain text except before a double quote or the end, where it escapes."""
    return re.sub(r'(\\++)("|\Z)|\\++', lambda at: at[1][: len(at[1]) // 2] + at[2] if at[1] else at[0], text)


def hide_secrets(command: str) -> str:
    return _LOGIN.sub(rf"\1{HIDDEN}@", _SECRET.sub(rf"\1{HIDDEN}", command))


def one_of(choices: Iterable[str], found: str = "") -> str:
    """Words for an error: all the choices, and the nearest to what was found."""
    choices = list(dict.fromkeys(choices))
    nearest = get_close_matches(found.lower()[:40], choices, n=1)
    listed = choices[0] if len(choices) == 1 else f"{', '.join(choices[:-1])} or {choices[-1]}"
    return f"{nearest[0]}, or another of: {listed}" if nearest and len(choices) > 4 else listed


class Cursor:
    def __init__(self, line: Line, start: int = 0, end: int | None = None) -> None:
        self.line = line
        self._text = line.text
        self._end = len(line.text) if end is None else end
        self.position = start
        self.after_secret = False  # The next word may be the rest of a password that lacks its quotes.
        self.move_to(start)

    @property
    def done(self) -> bool:
        return self.position >= self._end

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self._text, position, self._end)
        self.position = space.end() if space else self._end

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._text, self.position, self._end)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.match(pattern):
            self.move_to(found.end())
        return found

    def peek(self) -> str:
        """The next word as a keyword."""
        found = self.match(_NAME)
        return found[0].lower() if found else ""

    def accept(self, keyword: str) -> bool:
        return self.peek() == keyword and self.take(_NAME) is not None

    def at_key(self) -> bool:
        return self.match(_KEY) is not None

    def key(self) -> Word | None:
        """Read `name =`."""
        found = self.take(_KEY)
        return Word(found[1], found.start()) if found else None

    def word(self) -> Word:
        start = self.position
        if found := self.take(_QUOTED):
            return Word(unescape(found[0][1:-1]), start, True) if found[0][0] == '"' else Word(found[0], start)
        if self._text.startswith('"', start):
            raise self.expected('a closing " for this one')
        if found := self.take(_PLAIN):
            return Word(found[0], start)
        raise self.expected("a value")

    def group(self) -> Word:
        """A balanced `(...)`, `{...}` or `[...]` with its brackets, or else a word."""
        start, depth = self.position, 0
        if self.done or self._text[start] not in "({[":
            return self.word()
        for found in _BRACKETS.finditer(self._text, start, self._end):
            depth += {"open": 1, "close": -1}.get(found.lastgroup or "", 0)
            if depth == 0:
                self.move_to(found.end())
                return Word(self._text[start : found.end()], start)
        raise self.error(f"expected a bracket to close this {self._text[start]!r}, found the end of the command")

    def inside(self, group: Word) -> "Cursor":
        return Cursor(self.line, group.start + 1, group.start + len(group.text) - 1)

    def rest(self) -> Word:
        start, self.position = self.position, self._end
        return Word(self._text[start : self._end].strip(), start)

    def line_at(self, position: int) -> int:
        return self.line.number + self._text.count("\n", 0, position)

    def error(self, text: str, position: int | None = None, code: int = BAD_SYNTAX) -> ParseError:
        return ParseError(text, self.line_at(self.position if position is None else position), code)

    def expected(self, what: str, code: int = BAD_SYNTAX) -> ParseError:
        word = self.match(_NAME) or self.match(_PLAIN)
        if not word:
            found = "nothing more"
        elif self.after_secret:
            found = "another word (a secret that holds spaces needs double quotes)"
        else:
            found = show(word[0])
        return self.error(f"expected {what}, found {found}", code=code)


def show(word: str) -> str:
    """A user's word, safe for a log. What comes before an `@` can be a login."""
    return repr(hide_secrets(re.sub(r":[^/].*@", f":{HIDDEN}@", word[:500]))[:80])
