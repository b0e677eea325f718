"""`help` and docs/commands.md, written from the registry. `python -m headrace.commands.reference` prints the page."""

import inspect
import textwrap
from collections.abc import Iterator, Sequence

from headrace.commands import registry
from headrace.commands.kinds import UNUSED
from headrace.commands.lines import Line
from headrace.commands.reply import text_table
from headrace.commands.spec import Command, Option
from headrace.commands.words import Cursor

_INTRODUCTION = """\
# Commands

Commands go in a start-up script (`headrace start plant.al`), in `headrace shell`, or in the `command` header of a
request to `/`. `headrace check plant.al` finds a script's mistakes without running it.

This page is generated. Change the declarations in `headrace/commands/subjects/`, then run
`python -m headrace.commands.reference > docs/commands.md`.

## Grammar

| Form | Meaning |
|---|---|
| One command a line; `<...>` | The brackets join lines. Keywords and option names take any letter case |
| `# ...` | A comment, where `#` starts a word and does not follow `=`. `plant/#` is no comment |
| `where a = b and c = d` | Options, in any order. Spaces around `=` are optional. An unknown option is an error |
| `"two words"` | One word, never a variable. `\\"` is a quote inside it. `'...'` keeps its quotes |
| `!name`, `$NAME` | A variable; the environment. `.int`, `.float`, `.bool` and `.len` give a type, as JSON needs |
| `x = <command>` | Stores the command's output. A search that finds nothing stores nothing |
| `x = a + !b`, `set x = word` | Joins text, or adds if a part is typed (`!n.int + 1`). `set` never runs a command |
| `if <condition> then <command> [else <command>]` | [Conditions](namespace.md#conditions) are those of the ledger |
| `do <command>` | Continues the `then` or `else` before it |
| `else <command>`, `else if ...` | Runs if no condition before it held |
| `:label:` | A place for `goto`, `call` and `on error` |

A password may hold `!`, `#`, `$` and `=` as it is. Put it in double quotes if it holds a space or looks like a
variable.

These variables are always set: `!default_dbms`, `!ledger_conn`, `!node_name`, `!company_name`, `!ip`, `!external_ip`,
`!anylog_server_port` and `!anylog_rest_port`. What an admin sets survives a restart. Other callers' variables last for
one request.

## Start-up scripts and other callers

| | Start-up script | HTTP, the shell, and tasks added through them |
|---|---|---|
| Files (`process`, `tls_*`), `$NAME`, and variables filled from `$NAME` | Yes | Refused |
| A variable that holds a secret | Usable; printed as `***` | Usable only as a `password` or `url` |
| Length of a run | 100,000 steps | 100,000 steps and 60 seconds |
| Removing what is not there | Succeeds, so that the script can run again | An error |
| Subscriptions, tasks and the listener | Removed by the first start that no longer makes them | Stay until removed |

A look-up or clean-up that needs a database or node that is down is logged and passed over, so that the node starts.
A start in which any line failed removes nothing, even under `on error`. A variable holds a secret if it was given as a
`password`, or if its name has `password`, `pass`, `pw`, `secret` or `token` in it.

Each command below states the access it needs. GET refuses one marked POST, with `err_code` 156. The other codes are
1 (unknown command), 2 (bad syntax), 3 (refused), 10 (no such database), 16 (SQL) and 73 (no such table).
"""


def help_text(words: str) -> str:
    wanted = " ".join(words.lower().split())
    found = {command.name: command for name, command in registry.commands().items() if name.startswith(wanted)}
    if wanted in registry.commands() or not found:
        return _description(registry.find(Cursor(Line(1, wanted))))
    if len(found) == 1:
        return _description(*found.values())
    rows = [(name, command.summary.partition(". ")[0].rstrip(".")) for name, command in found.items()]
    return text_table(("Command", "Does"), rows) + "\n`help <command>` gives its options and an example.\n"


def markdown() -> str:
    parts = [_INTRODUCTION]
    for module, commands in registry.subjects().items():
        parts.append(f"## {inspect.getdoc(module)}\n")
        for command in commands:
            parts += [f"### `{usage(command)}`\n", _fill(f"{command.summary} {_remarks(command)}")]
            if rows := list(_option_rows(command.options)):
                lines = [f"| `{name}` | {value} | {meaning} |" for name, value, meaning in rows]
                parts.append("\n".join(["| Option | Value | Meaning |", "|---|---|---|", *lines, ""]))
            if command.example != command.name:
                parts.append(f"```\n{command.example}\n```\n")
    return "\n".join(parts)


def usage(command: Command) -> str:
    parts = [command.name, *(part if isinstance(part, str) else _slot(part) for part in command.positional)]
    if command.options:
        options = "<options>" if command.tail else "where <options>"
        parts.append(options if any(option.required for option in command.options) else f"[{options}]")
    return " ".join([*parts, _slot(command.tail)] if command.tail else parts)


def _description(command: Command) -> str:
    rows = list(_option_rows(command.options))
    table = text_table(("Option", "Value", "Meaning"), rows) if rows else ""
    return f"{usage(command)}\n\n{_fill(f'{command.summary} {_remarks(command)}')}{table}\nExample: {command.example}\n"


def _fill(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False) + "\n"


def _slot(option: Option) -> str:
    return f"<{option.name}>" if option.required else f"[<{option.name}>]"


def _remarks(command: Command) -> str:
    remarks = [f"Access: {command.access}{', POST' if command.changes else ''}."]
    if command.aliases:
        remarks.append(f"Also: {_code(command.aliases)}.")
    if unused := [option.name for option in command.options if option.kind is UNUSED]:
        remarks.append(f"Accepted with no effect: {_code(unused)}.")
    return " ".join(remarks)


def _option_rows(options: Sequence[Option], outer: str = "") -> Iterator[tuple[str, str, str]]:
    for option in options:
        if option.kind is UNUSED:
            continue
        notes = {
            "Required": option.required,
            "Can repeat": option.repeats,
            f"By default `{option.default}`": option.default is not None,
            f"Also {_code(option.aliases)}": bool(option.aliases),
        }
        yield outer + option.name, option.kind.label, ". ".join([option.help, *filter(notes.get, notes)])
        yield from _option_rows(option.block, f"{outer}{option.name} > ")


def _code(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    print(markdown(), end="")
