"""Options that several commands share. `app.build` gives each its HEADRACE_* variable."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from storage.folder import DEFAULT_FOLDER

Command = Callable[..., None]

FOLDER = Path(DEFAULT_FOLDER)


def existing_file(help: str) -> Any:
    return Option(exists=True, dir_okay=False, resolve_path=True, metavar="FILE", help=help)


Data = Annotated[Path, Option(metavar="DIR", help="The node's data folder.")]
TlsCa = Annotated[Path | None, existing_file("Trust this authority's certificates, in place of the system's.")]


def first_from(make: Callable[..., object]) -> Callable[[Command], Command]:
    """Add the parameters of `make` to a command's options. Its result becomes the command's first argument."""
    shared = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: object) -> None:
            command(make(**{name: given.pop(name) for name in shared}), **given)

        _, *own = inspect.signature(command).parameters.values()
        signature = inspect.Signature([*own, *shared.values()])
        run.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return decorate
