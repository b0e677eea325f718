"""SQL text to a sqlglot tree: PostgreSQL's grammar, with AnyLog's time arithmetic and casts."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

from query.errors import SqlError
from query.times import UNITS
from storage.errors import LimitError

MAX_CHARACTERS = 1_000_000
TOO_DEEP = "the query is nested too deeply"

_DIALECT = Postgres()
_EXPLAIN = re.compile(r"\s*explain(\s+analyze)?\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d][\w ]*")
_TYPED_LITERALS = ("timestamp", "timestamptz", "date", "time", "interval")
_LONG_TYPES = ("timestamp", "time", "character", "double")
_TYPE_WORDS = ("with", "without", "time", "zone", "varying", "precision")
# Every other word that sqlglot knows (time, table, set, index...) is a name here.
_KEYWORDS = {
    TokenType[name]
    for name in re.findall(
        r"\w+",
        """SELECT FROM WHERE GROUP_BY ORDER_BY HAVING LIMIT OFFSET FETCH FIRST NEXT ROWS ROW ALIAS ON USING JOIN LEFT
        RIGHT FULL OUTER INNER CROSS NATURAL UNION INTERSECT EXCEPT ALL DISTINCT WITH RECURSIVE AND OR NOT IN IS NULL
        TRUE FALSE BETWEEN LIKE ILIKE ESCAPE CASE WHEN THEN ELSE END EXISTS ANY SOME ASC DESC OVER PARTITION_BY WINDOW
        RANGE FILTER VALUES CURRENT_DATE CURRENT_TIMESTAMP LOCALTIMESTAMP ISNULL NOTNULL INTO FOR LATERAL GROUPING_SETS
        UNKNOWN SIMILAR_TO COLLATE TABLE_SAMPLE""",
    )
}
# These are keywords only where what follows shows it.
_KEYWORD_BEFORE = {
    TokenType.VALUES: re.compile(r"\s*\("),
    TokenType.WINDOW: re.compile(r'\s+(\w+|"[^"]+")\s+as\s*\(', re.IGNORECASE),
}


class _Parser(PostgresParser):
    """Leaves every call as `Anonymous`, and every type as its text, for the binder to judge."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        "CAST": lambda self: self.parse_cast(),
        **{name: PostgresParser.FUNCTION_PARSERS[name] for name in ("EXTRACT", "POSITION", "SUBSTRING", "TRIM")},
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: PostgresParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
    }

    def raise_error(self, message: str, token: Token | None = None) -> None:
        found = self._curr
        if not found:
            raise SqlError("syntax error: the query ends too soon", len(self.sql.rstrip()) + 1)
        text = self.sql[found.start : found.end + 1][:40]
        expected = re.match(r"Expect(?:ing|ed) ([\w() ]+?)(?: but |$)", message)
        hint = f": expected {expected[1]}" if expected else ""
        if found.token_type in (TokenType.SLASH, TokenType.HASH):
            hint = ": a namespace path goes in double quotes"
        raise SqlError(f'syntax error near "{text}"{hint}', found.start + 1)

    def parse_cast(self) -> exp.Expr:
        value = self._parse_assignment()
        if not self._match(TokenType.ALIAS):
            self.raise_error("Expected AS")
        return exp.Cast(this=value, to=self._parse_dcolon())

    def _parse_dcolon(self) -> exp.Expr:
        first = self._curr
        if not first or not _WORD.fullmatch(first.text) or first.token_type == TokenType.STRING:
            self.raise_error("Expected a type")
        words, settings = [first.text.lower()], None
        self._advance()
        while words[0] in _LONG_TYPES and self._match_texts([word.upper() for word in _TYPE_WORDS]):
            words.append(self._prev.text.lower())
        if self._match(TokenType.L_PAREN):
            start, depth = self._prev.end + 1, 1
            while depth:
                if not self._curr:
                    self.raise_error("Expected )")
                depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(self._curr.token_type, 0)
                self._advance()
            settings = self.sql[start : self._prev.start].strip()
        return _type(" ".join(words), settings).update_positions(first)

    def _parse_type(self, parse_interval: bool = True, fallback_to_identifier: bool = False) -> exp.Expr | None:
        first, second = self._curr, self._next
        word = first.text.lower() if first.token_type == TokenType.VAR else ""
        if word == "timestamp" and second.text.lower() in ("with", "without"):
            kind = self._parse_dcolon()
            return self._parse_column_ops(exp.Cast(this=self._parse_string(), to=kind))
        if word in _TYPED_LITERALS and second.token_type in (TokenType.STRING, TokenType.NUMBER):
            self._advance()
        elif self._prev.token_type in (TokenType.PLUS, TokenType.DASH) and _is_unit(first, second):
            word = "interval"  # AnyLog's `now() - 1 hour` and `now() -3d`.
        else:
            return self._parse_column()
        amount = self._curr
        has_unit = word == "interval" and _is_unit(amount, self._next)
        text = f"{amount.text} {UNITS[self._next.text.lower()]}" if has_unit else amount.text
        self._advance(1 + has_unit)
        return self._parse_column_ops(exp.Cast(this=exp.Literal.string(text).update_positions(first), to=_type(word)))

    def _parse_projections(self) -> tuple[list[exp.Expr], None]:
        return self._parse_csv(self._parse_titled), None

    def _parse_titled(self) -> exp.Expr | None:
        start = self._index
        item = self._parse_expression()
        if item:
            item.meta["title"] = self._title(self._tokens[start : self._index])
        return item

    def _parse_csv(self, parse_method: Any, sep: TokenType = TokenType.COMMA) -> list[Any]:
        """sqlglot lets `a,,b` and `a,` pass."""
        items = [parse_method()]
        while self._match(sep):
            items.append(parse_method())
            if items[-1] is None or items[-2] is None:
                self.raise_error("Expected an expression")
        return [item for item in items if item is not None]

    def _title(self, tokens: list[Token]) -> str:
        """An output's name: the expression as typed, in lower case and without its `::` casts."""
        text, end, depth, in_cast = "", tokens[0].start, 0, False
        for index, token in enumerate(tokens):
            kind = token.token_type
            named = index > 0 and tokens[index - 1].token_type == TokenType.DCOLON
            in_cast = kind == TokenType.DCOLON or (
                in_cast and (named or depth > 0 or kind == TokenType.L_PAREN or token.text.lower() in _TYPE_WORDS)
            )
            if in_cast:
                depth += (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN)
            else:
                typed = self.sql[token.start : token.end + 1]
                kept = {TokenType.STRING: typed, TokenType.IDENTIFIER: token.text}.get(kind, typed.lower())
                text += " " * (token.start > end) + kept
            end = token.end + 1
        return text


def _type(name: str, settings: str | None = None) -> exp.DataType:
    node = exp.DataType(this=exp.DType.USERDEFINED)
    node.meta.update(name=name, settings=settings)
    return node


def _is_unit(amount: Token, unit: Token) -> bool:
    is_number = re.fullmatch(r"[-+]?[\d.]+", amount.text) and amount.token_type in (TokenType.NUMBER, TokenType.STRING)
    return bool(is_number) and unit.token_type == TokenType.VAR and unit.text.lower() in UNITS


def _tokens(sql: str) -> Iterator[Token]:
    try:
        tokens = _DIALECT.tokenize(sql)
    except TokenError:
        closed = re.match(r"""(?:'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/|(?!/\*)[^'"$])*+""", sql)
        raise SqlError("syntax error: a quote or comment is not closed", closed.end() + 1 if closed else 1) from None
    previous = None
    for token in tokens:
        kind = token.token_type
        if kind == TokenType.AND and previous == TokenType.COMMA:
            continue  # AnyLog's `period(day, 1, now(), timestamp, and tag = 'a')`.
        is_keyword = kind in _KEYWORDS and (
            kind not in _KEYWORD_BEFORE or _KEYWORD_BEFORE[kind].match(sql, token.end + 1)
        )
        if not is_keyword and _WORD.fullmatch(sql, token.start, token.end + 1):
            token.token_type = TokenType.VAR
        previous = kind
        yield token


def parse(sql: str) -> tuple[exp.Expr, str]:
    """The query's tree, and what leads it: `explain`, `explain analyze` or nothing."""
    if len(sql) > MAX_CHARACTERS:
        raise LimitError(f"a query can have at most {MAX_CHARACTERS:,} characters")
    sql = re.sub("^\ufeff", " ", sql)
    if explain := _EXPLAIN.match(sql):
        sql = " " * explain.end() + sql[explain.end() :]
    tokens = list(_tokens(sql))
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise SqlError("the query is empty")
    if tokens[0].token_type not in (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN):
        text = f'SQL is read-only here, and a query starts with SELECT or WITH, not "{tokens[0].text[:40]}"'
        raise SqlError(text, tokens[0].start + 1)
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise SqlError("send one query at a time", token.start + 1)
    try:
        (tree,) = _Parser(dialect=_DIALECT).parse(tokens, sql)
    except ParseError:  # `raise_error` reports every other fault.
        raise SqlError(TOO_DEEP) from None
    assert tree is not None
    return tree, " ".join(explain[0].lower().split()) if explain else ""


def position(node: exp.Expr) -> int | None:
    """Where the node starts, as near as sqlglot recorded it."""
    starts = [part.meta["start"] + 1 for part in node.walk() if "start" in part.meta]
    return min(starts) if starts else position(node.parent) if node.parent else None
