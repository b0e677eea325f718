"""Failures of commands, with the codes that AnyLog's clients test for."""

from storage.errors import HeadraceError

UNKNOWN_COMMAND = 1
BAD_SYNTAX = 2
FAILED = 3
NO_DATABASE = 10
SQL_FAILURE = 16
NO_OPERATOR = 73
WRONG_METHOD = 156
FORBIDDEN = 403


class CommandError(HeadraceError):
    def __init__(self, text: str, code: int = FAILED) -> None:
        super().__init__(text)
        self.code = code


class ParseError(CommandError):
    """`line` is the line of the offending word, which in a `<...>` block need not be the first."""

    def __init__(self, text: str, line: int, code: int = BAD_SYNTAX) -> None:
        super().__init__(text, code)
        self.line = line


class AccessError(CommandError):
    """The caller's role, or the way the command arrived, does not allow it."""

    def __init__(self, text: str) -> None:
        super().__init__(text, FORBIDDEN)


def locate(error: HeadraceError, line: int, file: str = "") -> HeadraceError:
    """Put the place in front of the error's text. Its class stays, because that decides the HTTP status."""
    if isinstance(error, ParseError):
        line = error.line
    place = f"{file}, line {line}" if file else f"line {line}"
    if isinstance(error, ParseError):
        return CommandError(f"{place}: {error}", error.code)
    error.args = (f"{place}: {error}",)
    return error
