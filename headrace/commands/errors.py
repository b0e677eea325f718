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


class AccessError(CommandError):
    """The caller's role, or the way the command arrived, does not allow it."""

    def __init__(self, text: str) -> None:
        super().__init__(text, FORBIDDEN)
