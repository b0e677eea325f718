"""From a message's bytes to its elements: one for an object or bare value, one for each array entry or line."""

import json
import math
import re
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from storage.errors import HeadraceError, LimitError

T = TypeVar("T")

_decode = msgspec.json.Decoder().decode
_decode_text = msgspec.json.Decoder(str).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NOT_A_NUMBER = r"[-+]?\b(?i:nan|inf(?:inity)?)\b"
_TEXT_OR_NOT_A_NUMBER = re.compile(rf'("(?:[^"\\]|\\.)*+"?)|{_NOT_A_NUMBER}', re.DOTALL)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_SCALAR_START = re.compile(rf'[-0-9"]|true|false|null|{_NOT_A_NUMBER}')
_BLANKS = " \t\r\n"


class Element(NamedTuple):
    """Part of a message, not yet parsed. Sent alone, in UTF-8, it would give the same rows."""

    json: bytes
    nested: bool = False  # It came out of an array or a line, so a list here is one value and not more elements.

    @property
    def payload(self) -> bytes:
        return b"[%b]" % self.json if self.nested and self.json.startswith(b"[") else self.json


def split_message(payload: bytes, encoding: str, max_rows: int) -> list[Element]:
    try:
        text = payload.decode(encoding).removeprefix("\ufeff").rstrip("\0" + _BLANKS).lstrip(_BLANKS)
    except UnicodeError as error:
        raise HeadraceError(f"{error}: if this is text in another encoding, set encoding= on the topic") from None
    if not text:
        return []
    if text[0] not in "{[":
        return _split_bare(text, max_rows)
    try:
        return _split_json(text, max_rows)
    except LimitError:
        raise
    except HeadraceError:
        if "\n" in text and _is_json_lines(lines := text.split("\n")):
            return _line_elements(lines, max_rows)
        raise


def lone_text(payload: bytes) -> str:
    """The text of a UTF-8 message that holds one text and no more, with or without quotes. Raises ValueError."""
    return _lone_text(payload) if len(payload) > 64 else _short_lone_text(payload)


def _lone_text(payload: bytes) -> str:
    try:
        (element,) = split_message(payload, "utf-8", 1)
    except HeadraceError as error:
        raise ValueError from error
    return _decode_text(element.json)


_short_lone_text = lru_cache(maxsize=4096)(_lone_text)  # Most are states, such as ON and OFF.


def within_row_limit(parts: list[T], limit: int) -> list[T]:
    """A row costs a hundred times the two bytes that can ask for it."""
    if len(parts) > limit:
        raise LimitError(f"the message has too many rows (message_rows = {limit})")
    return parts


def _split_json(text: str, max_rows: int) -> list[Element]:
    if text[0] == "{":
        element = Element(text.encode(errors="replace"))
        if "\n" in text:  # It could be JSON lines. If it is not, `parse` will say what is wrong with it.
            parse(element.json)
        return [element]
    try:
        return [Element(bytes(raw), True) for raw in within_row_limit(_split_array(text), max_rows)]
    except (ValueError, RecursionError):
        entries = within_row_limit(_parse_leniently(text), max_rows)
        return [Element(json.dumps(entry).encode(), True) for entry in entries]


def _is_json(text: str) -> bool:
    try:
        parse(text.encode(errors="replace"))
    except HeadraceError:
        return False
    return True


def _is_json_lines(lines: list[str]) -> bool:
    """Broken JSON that is spread over lines must not be taken for JSON lines, or its scraps would become rows."""
    return _is_json(lines[0]) or all(line.startswith("{") for line in lines if line.strip(_BLANKS))


def _line_elements(lines: list[str], max_rows: int) -> list[Element]:
    return list(
        map(_line_element, within_row_limit([kept for line in lines if (kept := line.strip(_BLANKS))], max_rows))
    )


def _line_element(line: str) -> Element:
    if len(line) < 10 and re.fullmatch(_NOT_A_NUMBER, line):
        line = '{"value": null}'  # A reading that failed, unlike `null`, which is no reading.
    return Element(line.encode(errors="replace"), True)


def _split_bare(text: str, max_rows: int) -> list[Element]:
    lines = text.split("\n")
    if _SCALAR_START.match(text) and all(_is_json(line) for line in lines if line.strip(_BLANKS)):
        return _line_elements(lines, max_rows)
    return [Element(json.dumps(text).encode())]


def parse(source: bytes) -> Any:
    """JSON whose text any database can store, with NaN and Infinity as null."""
    if b"\\u0000" not in source:
        try:
            return _decode(source)
        except (ValueError, RecursionError):
            pass
    return _parse_leniently(source.decode())


def _parse_leniently(text: str) -> Any:
    text = _TEXT_OR_NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
    try:
        return _storable(json.loads(text, parse_float=_float_or_text, parse_int=_int_or_text))
    except json.JSONDecodeError as error:
        raise HeadraceError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise LimitError("the JSON is nested past the limit (nesting)") from None


def _float_or_text(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) else digits


def _int_or_text(digits: str) -> int | str:
    return int(digits) if len(digits) < 4000 else digits  # Python refuses to convert much longer ones.


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_storable(key): _storable(entry) for key, entry in value.items()}
    return [_storable(entry) for entry in value] if isinstance(value, list) else value


def check_nesting(source: bytes, document: object, limit: int) -> None:
    if len(source) <= 2 * limit or source.count(b"{") + source.count(b"[") <= limit:
        return
    level = [document]
    for _ in range(limit):
        level = [
            entry
            for value in level
            if isinstance(value, dict | list)
            for entry in (value.values() if isinstance(value, dict) else value)
            if isinstance(entry, dict | list)
        ]
        if not level:
            return
    raise LimitError(f"the JSON is nested past the limit (nesting = {limit})")
