"""From a script's text to its commands: comments go, and `<...>` joins lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from headrace.commands.errors import CommandError, ParseError

# A quote opens only where a word or a JSON value can start, so the one in `it's` or in a password is plain text.
_OPENS = r"(?<![^\s=({\[,:<])"
QUOTED = rf"""{_OPENS}(?:"(?:[^"\\]|\\[\s\S])*+"|'[^'\n]*+')"""
_QUOTED_IN_LINE = rf"""{_OPENS}(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# A `#` just after `=` is a value, as in `name = #`.
_COMMENT = r"=[ \t]*+#|(?P<comment>(?<!\S)#.*)"

_LINE = re.compile(rf"{_QUOTED_IN_LINE}|{_COMMENT}|(?P<end>\n|\Z)")
_BLOCK = re.compile(rf"{QUOTED}|{_COMMENT}|(?P<end>>[ \t]*+(?:#.*)?$)", re.MULTILINE)
_WHOLE = re.compile(rf"{QUOTED}|{_COMMENT}|(?P<end>\Z)")
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str  # A block keeps its line breaks, so that an error can name the right line.


def read_script(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CommandError(f"{path} is not UTF-8 text (byte {error.start}): save it as UTF-8") from None
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot read the script {path}: {getattr(error, 'strerror', error)}") from None


def split_lines(script: str) -> list[Line]:
    return [line for line in _lines(_clean(script)) if line.text.strip()]


def single_line(command: str) -> Line:
    """One command, which needs no `<...>` to span lines."""
    command = _scan(_WHOLE, _clean(command), 0, 1)[0].strip()
    return Line(1, command[1:-1].rstrip() if command.startswith("<") and command.endswith(">") else command)


def is_complete(script: str) -> bool:
    """False while a `<` block is open."""
    try:
        split_lines(script)
    except ParseError:
        return False
    return True


def _clean(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _lines(script: str) -> Iterator[Line]:
    position, number = 0, 1
    while (space := _SPACE.match(script, position)) and (start := space.end()) < len(script):
        number += script.count("\n", position, start)
        if script[start] == "<":
            text, position = _scan(_BLOCK, script, start + 1, number)
        else:
            text, position = _scan(_LINE, script, start, number)
        yield Line(number, text)
        number += script.count("\n", start, position)


def _scan(pattern: re.Pattern[str], script: str, position: int, number: int) -> tuple[str, int]:
    kept = []
    for found in pattern.finditer(script, position):
        if found.lastgroup:
            kept.append(script[position : found.start()])
            position = found.end()
        if found.lastgroup == "end":
            return "".join(kept).rstrip(), position
    raise ParseError("expected > at the end of a line to close this '<', found the end of the script", number)
