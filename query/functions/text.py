"""Text, patterns and JSON."""

import json
import operator
import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from query.errors import SqlError
from query.functions.function import Fault, Function, in_python
from query.terms import Type

TEXT, INT, BOOL = Type.TEXT, Type.INT, Type.BOOL
_LONGEST_PADDING = 100_000


def _like(value: pl.Expr, pattern: str, escape: str, flags: str) -> pl.Expr:
    if len(escape) > 1:
        raise SqlError("ESCAPE takes one character")
    parts, characters = [], iter(pattern)
    for character in characters:
        if character == escape:
            if (escaped := next(characters, None)) is None:
                raise SqlError("a LIKE pattern cannot end with its escape character")
            parts.append(pl.escape_regex(escaped))
        else:
            parts.append({"%": ".*", "_": "."}.get(character) or pl.escape_regex(character))
    return value.str.contains(f"(?s{flags})^{''.join(parts)}$")


def _regex(pattern: str, flags: str = "") -> str:
    pattern = f"(?s{flags}){pattern}"
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise SqlError(f"{pattern.partition(')')[2]!r} is not a valid regular expression") from None
    return pattern


def _regexp_replace(value: pl.Expr, pattern: str, replacement: str, flags: str = "") -> pl.Expr:
    if set(flags) - set("gi"):
        raise SqlError("regexp_replace knows the flags g and i")
    replacement = re.sub(r"\\(\d)", r"${\1}", replacement.replace("$", "$$").replace("\\&", "${0}"))
    replace = value.str.replace_all if "g" in flags else value.str.replace
    return replace(_regex(pattern, "i" * ("i" in flags)), replacement)


def _matched(value: pl.Expr, pattern: str) -> pl.Expr:
    """The first group's match, or the whole pattern's if it has no group."""
    groups = pl.Series([""]).str.extract_groups(regex := _regex(pattern)).struct.fields
    return value.str.extract(regex, min(len(groups), 1))


def _capitalised(text: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: word[0].capitalize(), text)


def _position(value: pl.Expr, part: pl.Expr) -> pl.Expr:
    """In characters, where Polars counts bytes."""
    before = value.str.split(part).list.first().str.len_chars().cast(pl.Int64)
    found = value.str.contains(part, literal=True)
    return pl.when(found & (part == "")).then(1).when(found).then(before + 1).when(~found).then(0)


def _substring(value: pl.Expr, start: pl.Expr, count: pl.Expr | None = None) -> pl.Expr:
    start = start.clip(-(2**31), 2**31)
    first = start.clip(1)
    if count is None:
        return value.str.slice(first - 1)
    return pl.when(count.is_not_null()).then(value.str.slice(first - 1, (start + count.clip(0, 2**31) - first).clip(0)))


def _split_part(value: pl.Expr, separator: str, number: int) -> pl.Expr:
    if number == 0:
        raise SqlError("split_part counts from 1")
    parts = value.str.split(separator) if separator else pl.concat_list(value)
    return pl.when(value.is_not_null()).then(parts.list.get(number - (number > 0), null_on_oob=True).fill_null(""))


def pad(value: pl.Expr, width: int, fill: str = " ", at_start: bool = False) -> pl.Expr:
    """Pad or cut to the width."""
    if len(fill) != 1 or not 0 <= width <= _LONGEST_PADDING:
        raise SqlError(f"padding takes one character to fill with, and a width from 0 to {_LONGEST_PADDING:,}")
    cut = value.str.head(width).str
    return cut.pad_start(width, fill) if at_start else cut.pad_end(width, fill)


def _json_member(document: str, key: str | int, as_text: bool) -> str | None:
    try:
        parsed = json.loads(document)
        member = None if isinstance(parsed, str) else parsed[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if as_text and (member is None or isinstance(member, str)):
        return member and member.encode(errors="replace").decode()
    return json.dumps(member, ensure_ascii=False).encode(errors="replace").decode()


def _functions() -> Iterator[Function]:
    yield Function("||", (TEXT, TEXT), TEXT, operator.add)
    yield Function("lower", (TEXT,), TEXT, lambda value: value.str.to_lowercase())
    yield Function("upper", (TEXT,), TEXT, lambda value: value.str.to_uppercase())
    yield Function("initcap", (TEXT,), TEXT, lambda value: in_python(value, _capitalised, TEXT))
    yield Function("reverse", (TEXT,), TEXT, lambda value: value.str.reverse())
    for name in ("length", "char_length", "character_length"):
        yield Function(name, (TEXT,), INT, lambda value: value.str.len_chars().cast(pl.Int64))
    for name, method in (("btrim", "strip_chars"), ("ltrim", "strip_chars_start"), ("rtrim", "strip_chars_end")):

        def strip(value: pl.Expr, characters: str = " ", method: str = method) -> pl.Expr:
            stripped: pl.Expr = getattr(value.str, method)(characters)
            return stripped

        yield Function(name, (TEXT,), TEXT, strip)
        yield Function(name, (TEXT, TEXT), TEXT, strip, constants=(1,))
    negative = Fault(lambda result, _, __, count: result.is_not_null() & (count < 0), "negative substring length")
    for name in ("substring", "substr"):
        yield Function(name, (TEXT, INT), TEXT, _substring)
        yield Function(name, (TEXT, INT, INT), TEXT, _substring, negative)
    yield Function("substring", (TEXT, TEXT), TEXT, _matched, constants=(1,))
    yield Function("left", (TEXT, INT), TEXT, lambda value, count: value.str.head(count))
    yield Function("right", (TEXT, INT), TEXT, lambda value, count: value.str.tail(count))
    yield Function("strpos", (TEXT, TEXT), INT, _position)
    yield Function("starts_with", (TEXT, TEXT), BOOL, lambda value, start: value.str.starts_with(start))
    yield Function("split_part", (TEXT, TEXT, INT), TEXT, _split_part, constants=(1, 2))
    yield Function(
        "replace",
        (TEXT, TEXT, TEXT),
        TEXT,
        lambda value, old, new: value.str.replace_all(old, new, literal=True) if old else value,
        constants=(1, 2),
    )
    for params in ((TEXT, INT), (TEXT, INT, TEXT)):
        yield Function("rpad", params, TEXT, pad, constants=(1, 2))
        yield Function("lpad", params, TEXT, partial(pad, at_start=True), constants=(1, 2))
    for count in (3, 4):
        yield Function("regexp_replace", (TEXT,) * count, TEXT, _regexp_replace, constants=(1, 2, 3))

    yield Function("like", (TEXT,) * 3, BOOL, lambda x, text, escape: _like(x, text, escape, ""), constants=(1, 2))
    yield Function("ilike", (TEXT,) * 3, BOOL, lambda x, text, escape: _like(x, text, escape, "i"), constants=(1, 2))
    yield Function("~", (TEXT, TEXT), BOOL, lambda x, pattern: x.str.contains(_regex(pattern)), constants=(1,))
    yield Function("~*", (TEXT, TEXT), BOOL, lambda x, pattern: x.str.contains(_regex(pattern, "i")), constants=(1,))

    for name in ("->", "->>"):

        def member(document: pl.Expr, key: str | int, as_text: bool = name == "->>") -> pl.Expr:
            return in_python(document, lambda text: _json_member(text, key, as_text), TEXT)

        yield from (Function(name, (TEXT, key), TEXT, member, constants=(1,)) for key in (TEXT, INT))


FUNCTIONS = list(_functions())
