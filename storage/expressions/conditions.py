"""Conditions, for mapping policies, `blockchain get ... where` and a script's `if`."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from storage.expressions.errors import ExpressionError
from storage.expressions.paths import PATH, Path, as_text, parse_path

MAX_DEPTH = 32
MAX_TESTS = 1000
REFERENCE = re.compile(r"[!$][A-Za-z_]\w*(?:\.(?:int|float|bool|str|len))?")

Lookup = Callable[[str], object]  # Gives the value of `!name` or `$NAME`.

_TOKEN = re.compile(
    rf"""\s*(?:(?P<path>{PATH})|(?P<quoted>"[^"]*"|'[^']*')|(?P<sign>[=!<>]=|[=<>()])"""
    r"""|(?P<word>(?!["'\[])(?:(?!!=)[^\s()=<>])+))"""
)
NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_KEYWORDS = ("and", "or", "not", "then")


def _number(value: object) -> Decimal | None:
    text = as_text(value)
    return Decimal(text) if NUMBER.fullmatch(text) else None


def _equal(left: object, right: object) -> bool:
    """Two texts are compared as text, so `007` is not `7` and an id is never read as a number."""
    if isinstance(left, str) and isinstance(right, str):
        return left == right
    if isinstance(left, bool) or isinstance(right, bool):
        return as_text(left).lower() == as_text(right).lower()
    if left is None or right is None:
        return {as_text(left), as_text(right)} <= {"", "null"}
    if (number := _number(left)) is not None:
        return number == _number(right)
    return as_text(left) == as_text(right)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[object, object], bool]:
    def test(left: object, right: object) -> bool:
        if left is None or right is None:
            return False
        numbers = _number(left), _number(right)
        if None not in numbers:
            return compare(*numbers)
        return numbers == (None, None) and compare(as_text(left), as_text(right))

    return test


def _contains(left: object, right: object) -> bool:
    if isinstance(left, list | dict):
        return any(_equal(entry, right) for entry in left)
    return as_text(right) in as_text(left)


_TESTS: dict[str, Callable[[object, object], bool]] = {
    "==": _equal,
    "=": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<": _ordered(operator.lt),
    "<=": _ordered(operator.le),
    ">": _ordered(operator.gt),
    ">=": _ordered(operator.ge),
    "contains": _contains,
    "with": lambda left, right: _contains(left, right) if isinstance(left, list | dict) else _equal(left, right),
    "startswith": lambda left, right: as_text(left).startswith(as_text(right)),
    "endswith": lambda left, right: as_text(left).endswith(as_text(right)),
    "childfrom": lambda left, right: as_text(left).startswith(as_text(right).rstrip("/") + "/"),
}


@dataclass(frozen=True, slots=True)
class Reference:
    word: str


Operand = Path | Reference | str


def _value(operand: Operand, document: object, lookup: Lookup | None) -> object:
    if isinstance(operand, Reference):
        return lookup(operand.word) if lookup else None
    return operand if isinstance(operand, str) else operand.read(document)


@dataclass(frozen=True, slots=True)
class Test:
    left: Operand
    sign: str | None = None  # Without one, the test is that `left` is set.
    right: Operand = ""

    def holds(self, document: object, lookup: Lookup | None = None) -> bool:
        left = _value(self.left, document, lookup)
        if self.sign is None:
            return left is not None and left is not False and left != ""
        return _TESTS[self.sign](left, _value(self.right, document, lookup))


@dataclass(frozen=True, slots=True)
class Group:
    joint: str  # `and`, `or` or `not`
    parts: tuple["Test | Group", ...]

    def holds(self, document: object, lookup: Lookup | None = None) -> bool:
        results = (part.holds(document, lookup) for part in self.parts)
        return any(results) if self.joint == "or" else all(results) != (self.joint == "not")


Condition = Test | Group


def paths_read(condition: Condition) -> Iterator[Path]:
    if isinstance(condition, Group):
        for part in condition.parts:
            yield from paths_read(part)
    else:
        yield from (operand for operand in (condition.left, condition.right) if isinstance(operand, Path))


def required_values(condition: Condition, lookup: Lookup | None = None) -> Iterator[tuple[Path, object]]:
    """The `path = value` tests that every match passes, so that a caller can use an index."""
    if isinstance(condition, Group):
        if condition.joint == "and":
            for part in condition.parts:
                yield from required_values(part, lookup)
    elif condition.sign in ("=", "==") and isinstance(condition.left, Path) and not isinstance(condition.right, Path):
        yield condition.left, _value(condition.right, None, lookup)


def parse_condition(text: str, bare_keys: bool = False) -> Condition:
    """With `bare_keys`, a plain word on the left of a test is a key: `name = x` means `[name] == x`."""
    parser = _Parser(text, bare_keys)
    condition = parser.either(0)
    if parser.token:
        raise ExpressionError("and, or, or the end of the condition", parser.word)
    return condition


def parse_if(text: str) -> tuple[Condition, str]:
    """Split `if <condition> then <command>` into the condition and the command's text."""
    parser = _Parser(text, bare_keys=False)
    if not parser.accept("if"):
        raise ExpressionError("if", parser.word)
    condition = parser.either(0)
    if not parser.token:
        return condition, ""
    if (parser.word or "").lower() != "then":
        raise ExpressionError("and, or, or then", parser.word)
    return condition, text[parser.token.end() :].strip()


class _Parser:
    def __init__(self, text: str, bare_keys: bool) -> None:
        self._text = text.rstrip()
        self._bare_keys = bare_keys
        self._tests = 0
        self.token: re.Match[str] | None = None
        self._advance()

    @property
    def word(self) -> str | None:
        return self.token[0].strip() if self.token else None

    def accept(self, word: str) -> bool:
        if (self.word or "").lower() != word:
            return False
        self._advance()
        return True

    def either(self, depth: int) -> Condition:
        return self._joined("or", lambda: self._joined("and", lambda: self._single(depth)))

    def _joined(self, joint: str, part: Callable[[], Condition]) -> Condition:
        parts = [part()]
        while self.accept(joint):
            parts.append(part())
        return parts[0] if len(parts) == 1 else Group(joint, tuple(parts))

    def _single(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise ExpressionError(f"a condition nested at most {MAX_DEPTH} deep", self.word)
        if self.accept("not"):
            return Group("not", (self._single(depth + 1),))
        if self.accept("("):
            inner = self.either(depth + 1)
            if not self.accept(")"):
                raise ExpressionError("and, or, or )", self.word)
            return inner
        self._tests += 1
        if self._tests > MAX_TESTS:
            raise ExpressionError(f"a condition of at most {MAX_TESTS} tests", self.word)
        left = self._operand(self._bare_keys)
        sign = (self.word or "").lower()
        if sign not in _TESTS:
            return Test(left)
        self._advance()
        return Test(left, sign, self._operand(is_key=False))

    def _operand(self, is_key: bool) -> Operand:
        token, word = self.token, self.word or ""
        if not token or token["sign"] or word.lower() in _KEYWORDS:
            raise ExpressionError("a [key], a !variable or a value", self.word)
        self._advance()
        if token["path"]:
            return parse_path(word)
        if REFERENCE.fullmatch(word):
            return Reference(word)
        text = word[1:-1] if token["quoted"] else word
        return Path((text,)) if is_key else text

    def _advance(self) -> None:
        position = self.token.end() if self.token else 0
        self.token = _TOKEN.match(self._text, position)
        if not self.token and position < len(self._text):
            raise ExpressionError("a closing quote or bracket", self._text[position:].strip())
