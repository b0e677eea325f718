"""Paths into a JSON document, such as `[readings][][value]`."""

import re
from dataclasses import dataclass
from enum import Enum

import msgspec

STEP = r"""\[(?:\s*'[^']*'\s*|\s*"[^"]*"\s*|[^\[\]]*)\]"""
PATH = rf"(?>{STEP})+"
_CUT = re.compile(r"([^(]+)\((prefix|suffix|find|rfind)\((.*)\)\)", re.IGNORECASE | re.DOTALL)
_INDEX = re.compile(r"0|-?[1-9][0-9]{0,8}")


class Wildcard(Enum):
    EACH = "[]"  # Every entry of a list.
    ROOT = "[*]"  # The first key of an object, which for a policy is its type.


Step = str | int | Wildcard


def as_text(value: object) -> str:
    """Null is empty, text is itself, and the rest is JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


@dataclass(frozen=True, slots=True)
class Path:
    steps: tuple[Step, ...]
    cut: tuple[str, str] | None = None  # `[key(prefix(3))]`: the function and its argument.

    @property
    def label(self) -> str:
        """The last key, which names the value in a table or in JSON."""
        return next((step for step in reversed(self.steps) if isinstance(step, str)), "type")

    def read(self, document: object, index: int | None = None) -> object:
        """The value, or None. `[]` reads the entry at `index`, or with no index gives a list of them all."""
        if len(self.steps) == 1 and isinstance(self.steps[0], Wildcard) and isinstance(document, dict):
            return next(iter(document), None)
        value = _follow(document, self.steps, index)
        return value if self.cut is None or value is None else _cut(as_text(value), *self.cut)


def parse_path(text: str) -> Path:
    """`text` matches PATH."""
    keys = [step[1:-1].strip() for step in re.findall(STEP, text)]
    cut = None
    if keys[-1][:1] not in "'\"" and (found := _CUT.fullmatch(keys[-1])):
        function, argument = found[2].lower(), found[3].strip("'\"")
        if function.endswith("find") or re.fullmatch(r"[0-9]{1,9}", argument):
            keys[-1], cut = found[1], (function, argument)
    return Path(tuple(_step(key) for key in keys), cut)


def _step(key: str) -> Step:
    if len(key) > 1 and key[0] == key[-1] and key[0] in "'\"":
        return key[1:-1]
    if key in ("", "*"):
        return Wildcard(f"[{key}]")
    return int(key) if _INDEX.fullmatch(key) else key


def _follow(value: object, steps: tuple[Step, ...], index: int | None) -> object:
    for position, step in enumerate(steps):
        if isinstance(value, dict):
            if step is Wildcard.ROOT or (step is Wildcard.EACH and position == 0):
                value = next(iter(value.values()), None)
            else:
                value = value.get(str(step) if isinstance(step, int) else step)
        elif isinstance(value, list) and step is Wildcard.EACH and index is None:
            return [_follow(entry, steps[position + 1 :], None) for entry in value]
        elif isinstance(value, list):
            if step is Wildcard.EACH and index is not None:
                step, index = index, None
            value = value[step] if isinstance(step, int) and -len(value) <= step < len(value) else None
        else:
            return None
    return value


def _cut(text: str, function: str, argument: str) -> str:
    if function == "prefix":
        return text[: int(argument)]
    if function == "suffix":
        return text[max(len(text) - int(argument), 0) :]
    start = text.find(argument) if function == "find" else text.rfind(argument)
    return text[start:] if start >= 0 else ""
