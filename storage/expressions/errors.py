from storage.errors import HeadraceError


class ExpressionError(HeadraceError):
    """Names the offending word and what was expected in its place."""

    def __init__(self, expected: str, found: str | None) -> None:
        super().__init__(f"expected {expected}, found {'nothing' if found is None else repr(found[:80])}")
