"""Schedules

A task runs when it is added and when the node starts, and then at its interval. One added over HTTP cannot read files
or the environment.
"""

import hashlib

from headrace.commands.check import check_line
from headrace.commands.errors import CommandError
from headrace.commands.kinds import DURATION, REST, TEXT, Kind, seconds, show_seconds
from headrace.commands.lines import Line
from headrace.commands.reply import Reply, listing, show_time
from headrace.commands.schedule_runs import Run, read_runs
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command, ignored
from headrace.commands.words import Cursor, Word, hide_secrets, show
from storage.config.schedules import Schedule


def _interval(text: str) -> float:
    if (value := seconds(text)) < 1:
        raise ValueError
    return value


def _task(cursor: Cursor) -> list[Word]:
    if not cursor.accept("task"):
        raise cursor.expected("task, and then a command")
    if cursor.done:
        raise cursor.expected("a command after task")
    return REST.take(cursor)


def _check_task(arguments: Arguments) -> None:
    check_line(Line(1, arguments["task"]))


@command(
    "schedule",
    Option("time", Kind("a duration of 1 second or more", _interval, DURATION.take), "The interval", required=True),
    Option("name", TEXT, "Naming a task again replaces it"),
    *ignored("scheduler"),
    tail=Option("task", Kind("task <command>", take=_task, raw=True), required=True),
    access="admin",
    check=_check_task,
    example='schedule time = 1 day and name = "Drop old" task drop rejected where until = now() - 30 days',
)
def schedule(session: Session, arguments: Arguments) -> None:
    """Run the command after `task` again and again."""
    _check_task(arguments)
    name = arguments["name"] or f"task-{hashlib.sha256(hide_secrets(arguments['task']).encode()).hexdigest()[:8]}"
    added = Schedule(name, arguments["time"], arguments["task"], session.trusted)
    with session.node.config.edit() as config:
        config.schedules = list(({each.name: each for each in config.schedules} | {name: added}).values())
    session.made.schedules.add(name)


@command("get scheduler", FORMAT, positional=(Option("number", TEXT),), aliases=("get schedules",))
def get_scheduler(session: Session, arguments: Arguments) -> Reply:
    """List the tasks, with the time and any error of each one's last run."""
    runs, rows = read_runs(session.node.folder), []
    for each in session.node.config.read().schedules:
        run = runs.get(each.name, Run())
        rows.append(
            (
                each.name,
                show_seconds(each.every_seconds),
                hide_secrets(each.command),
                run.count,
                show_time(run.time),
                run.error,
            )
        )
    return listing(arguments["format"], ("name", "every", "task", "runs", "last_run", "error"), rows)


@command(
    "drop schedule",
    Option("name", TEXT, "The task's name", required=True),
    *ignored("scheduler"),
    access="admin",
    aliases=("task remove",),
    example='drop schedule where name = "Drop old"',
)
def drop_schedule(session: Session, arguments: Arguments) -> None:
    """Remove a task."""
    with session.node.config.edit() as config:
        kept = [each for each in config.schedules if each.name != arguments["name"]]
        if kept == config.schedules and not session.trusted:
            raise CommandError(f"no task is named {show(arguments['name'])}: see `get scheduler`")
        config.schedules = kept
