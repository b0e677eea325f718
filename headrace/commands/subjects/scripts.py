"""Control in scripts"""

import time
from pathlib import Path

from headrace.commands.kinds import DURATION, Kind, the_rest
from headrace.commands.script import ExitScripts, Recovery, find_script
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command

_LABEL = Option("label", Kind("a label", lambda text: text.strip(":").lower()), required=True)


def _recovery(text: str) -> Recovery:
    match text.lower().split():
        case ["ignore"] | ["end", "script"] | ["exit", "scripts"] as words:
            return Recovery(words[0])
        case ["goto" | "call" as action, label]:
            return Recovery(action, label.strip(":"))
    raise ValueError


@command(
    "process",
    positional=(Option("file", Kind("a script's path", Path, file=True), required=True),),
    access="admin",
    example="process mappings.al",
)
def process(session: Session, arguments: Arguments) -> None:
    """Run another script with the same variables. A relative path is looked for beside this script first."""
    session.process(find_script(arguments["file"], session.script.path))


@command("goto", positional=(_LABEL,), example="goto done")
def goto(session: Session, arguments: Arguments) -> None:
    """Go on from the line `:label:`."""
    session.script.jump(arguments["label"])


@command("call", positional=(_LABEL,), example="call report")
def call(session: Session, arguments: Arguments) -> None:
    """Go to a label, and come back at `return`."""
    session.script.jump(arguments["label"], returns=True)


@command("return")
def come_back(session: Session, arguments: Arguments) -> None:
    """Go back to the line after the last `call`."""
    session.script.come_back()


@command(
    "on error",
    tail=Option(
        "action",
        Kind("ignore, goto <label>, call <label>, end script or exit scripts", _recovery, the_rest, raw=True),
        required=True,
    ),
    example="on error ignore",
)
def on_error(session: Session, arguments: Arguments) -> None:
    """Say what a failed line of this script leads to: `ignore`, `goto <label>`, `call <label>`, `end script` or
    `exit scripts`. The error is reported either way. Without this, the script stops and fails."""
    if arguments["action"].label:
        session.script.position_of(arguments["action"].label)
    session.script.recovery = arguments["action"]


@command("end script")
def end_script(session: Session, arguments: Arguments) -> None:
    """End this script, and go on with the one that called it."""
    session.script.end()


@command("exit scripts")
def exit_scripts(session: Session, arguments: Arguments) -> None:
    """End this script and all that called it."""
    raise ExitScripts


@command("wait", positional=(Option("time", DURATION, required=True),), example="wait 0.5")
def wait(session: Session, arguments: Arguments) -> None:
    """Pause for some seconds, or for a duration with its unit."""
    session.spend(arguments["time"])
    time.sleep(arguments["time"])
