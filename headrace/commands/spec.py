"""How a command is declared. One declaration feeds parsing, `help`, completion, the offline check and the docs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace.commands.kinds import UNUSED, Kind, choice
from headrace.commands.reply import Reply
from storage.config.users import Access

if TYPE_CHECKING:
    from headrace.commands.session import Session


@dataclass(frozen=True, slots=True)
class Option:
    """A `name = value` pair, or a value in a fixed place. A name that ends in `.*` takes every key with that start."""

    name: str
    kind: Kind
    help: str = ""
    required: bool = False
    default: str | None = None  # As a user would type it.
    repeats: bool = False
    may_be_empty: bool = False  # An unset variable means that it was left out.
    aliases: tuple[str, ...] = ()
    block: tuple["Option", ...] = ()  # What it takes between parentheses.


FORMAT = Option("format", choice("table", "json"), "The form of the reply", default="table")


def ignored(*names: str) -> tuple[Option, ...]:
    """Options that AnyLog's scripts pass and that need no work here."""
    return tuple(Option(name, UNUSED, may_be_empty=True) for name in names)


class Arguments(dict[str, Any]):
    """Converted values by option name. One that was left out reads as None."""

    partial = False  # The offline check met a variable, so a value is missing.

    def __missing__(self, name: str) -> None:
        return None


Handler = Callable[["Session", Arguments], Reply | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    """Its syntax is the name, `positional` (a string is a fixed word), `where` with the options, and `tail`."""

    name: str
    run: Handler
    summary: str
    example: str
    access: Access
    changes: bool
    chore: bool  # It changes stored data and no setting, so a start can do without it.
    reaches_out: bool  # To nodes that a script can name.
    positional: tuple[Option | str, ...]
    options: tuple[Option, ...]
    tail: Option | None
    aliases: tuple[str, ...]
    check: Callable[[Arguments], object] | None  # Finds what else is wrong, without a node.


def command(
    name: str,
    *options: Option,
    example: str | None = None,
    access: Access = "read",
    changes: bool | None = None,
    chore: bool = False,
    reaches_out: bool = False,
    positional: tuple[Option | str, ...] = (),
    tail: Option | None = None,
    aliases: tuple[str, ...] = (),
    check: Callable[[Arguments], object] | None = None,
) -> Callable[[Handler], Command]:
    """The handler's docstring is the help text. A command changes state unless its access is `read`."""

    def declare(run: Handler) -> Command:
        return Command(
            name=name,
            run=run,
            summary=" ".join((run.__doc__ or "").split()),
            example=example or name,
            access=access,
            changes=access != "read" if changes is None else changes,
            chore=chore,
            reaches_out=reaches_out,
            positional=positional,
            options=options,
            tail=tail,
            aliases=aliases,
            check=check,
        )

    return declare
