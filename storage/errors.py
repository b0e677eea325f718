"""Errors whose text is written for users. Anything else that is raised is a bug."""


class HeadraceError(Exception):
    """The request or input is wrong, and trying it again will not help."""


class LimitError(HeadraceError):
    """Input is past a limit. The text names the setting."""


class UnavailableError(HeadraceError):
    """A database, a node or disk space is missing for now. Trying again later can work."""
