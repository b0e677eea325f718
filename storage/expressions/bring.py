"""`bring`: paths and literal text, read left to right and joined."""

import re
from dataclasses import dataclass

from storage.expressions.errors import ExpressionError
from storage.expressions.paths import PATH, Path, Wildcard, as_text, parse_path

_KEYWORD = re.compile(r"\s*bring(?=[\s\[]|$)", re.IGNORECASE)
_ITEM = re.compile(
    rf"""\s*(?:(?P<path>{PATH})|(?P<separator>separator\s*=)|"(?P<double>[^"]*)"|'(?P<single>[^']*)'"""
    r"""|(?P<word>[^\s\[\]"']+))""",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Bring:
    items: tuple[Path | str, ...]
    separator: str | None = None  # Goes between the results for several documents.

    @property
    def paths(self) -> list[Path]:
        return [item for item in self.items if isinstance(item, Path)]

    @property
    def path(self) -> tuple[str, ...] | None:
        """The keys, if this is one plain path of keys."""
        only = self.items[0]
        if len(self.items) > 1 or isinstance(only, str) or only.cut:
            return None
        keys = tuple(step for step in only.steps if isinstance(step, str))
        return keys if len(keys) == len(only.steps) else None

    @property
    def list_path(self) -> tuple[str, ...] | None:
        """The keys before the first `[]`, if there is one."""
        for path in self.paths:
            if Wildcard.EACH in path.steps[1:]:
                return tuple(str(step) for step in path.steps[: path.steps.index(Wildcard.EACH, 1)])
        return None

    def evaluate(self, document: object, index: int | None = None) -> object:
        """One path gives its value untouched, and several items give joined text. None if every path is missing."""
        values = [item if isinstance(item, str) else item.read(document, index) for item in self.items]
        if len(values) == 1:
            return values[0]
        if 0 < values.count(None) == len(self.paths):
            return None
        return "".join(map(as_text, values))


def is_bring(text: str) -> bool:
    return _KEYWORD.match(text) is not None


def parse_bring(text: str) -> Bring:
    """The leading word `bring` is optional."""
    text = text.rstrip()
    position = keyword.end() if (keyword := _KEYWORD.match(text)) else 0
    items: list[Path | str] = []
    separator = None
    while position < len(text) and separator is None:
        found = _ITEM.match(text, position)
        if not found:
            raise ExpressionError("a [key], a word or closed quotes after bring", text[position:].strip())
        position = found.end()
        if found["separator"]:
            separator = _separator(text[position:].strip())
        elif found["path"]:
            items.append(parse_path(found["path"]))
        else:
            items.append(_unescape(found["word"] or found["double"] or found["single"] or ""))
    if not items:
        raise ExpressionError("a [key] after bring", None)
    return Bring(tuple(items), separator)


def _separator(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return _unescape(text[1:-1])
    if len(text.split()) != 1:
        raise ExpressionError("one word or quoted text after separator =, at the end", text or None)
    return _unescape(text)


def _unescape(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t")
