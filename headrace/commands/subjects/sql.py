"""SQL

`sql` alone reads this node. After `run client ()`, or with the header `destination: network`, it reads every node that
holds the table. [sql.md](sql.md) has the dialect.
"""

import re

from headrace.commands.errors import NO_DATABASE, NO_OPERATOR, SQL_FAILURE, CommandError
from headrace.commands.kinds import BOOLEAN, DBMS, DURATION, LIST, REST, TEXT, choice
from headrace.commands.reply import Reply
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command
from query.errors import SqlError
from query.requests import ANYLOG_FORMATS, PLAIN_FORMATS, QueryRequest
from storage.expressions.paths import as_text

_ANYLOG = tuple(format.removeprefix("anylog:") for format in ANYLOG_FORMATS)
_CODES = {"dbms": NO_DATABASE, "table": NO_OPERATOR}
_VARIABLE = re.compile(r"""'[^']*+'?|"[^"]*+"?|(?P<reference>![A-Za-z_]\w*)""")


@command(
    "sql",
    Option("format", choice(*dict.fromkeys((*_ANYLOG, *PLAIN_FORMATS))), "The form of the reply", default="json"),
    Option("stat", BOOLEAN, "Add the statistics", default="true"),
    Option("timezone", TEXT, "Of the output: `utc`, `local`, `pt`, `mt`, `ct`, `et` or an IANA name", default="utc"),
    Option("include", LIST, "Read these tables as part of the one named"),
    Option("extend", LIST, "Leading columns: `@ip`, `@port`, `@dbms_name`, `@table_name`, `+variable`"),
    Option("subset", BOOLEAN, "Answer without the nodes that fail, and name them"),
    Option("timeout", DURATION, "How long another node has to answer. By default 20 seconds", aliases=("max_time",)),
    Option("title", TEXT, "Printed above a table"),
    Option("nodes", choice("main", "all"), "Both mean every holder, because operators keep no copies"),
    Option("pass_through", BOOLEAN, "No effect: the planner decides"),
    Option("committed", BOOLEAN, "No effect: only committed rows are ever read"),
    Option("dest", choice("rest", "stdout"), "Both mean the caller"),
    positional=(Option("dbms", DBMS, required=True),),
    tail=Option("query", REST, required=True),
    example='run client () sql mydb format = table "select timestamp, value from temperature_1 limit 10"',
)
def sql(session: Session, arguments: Arguments) -> Reply:
    """Run a read-only query. The quotes around it are optional."""
    routing, format = session.routing, arguments["format"]
    timeout = arguments["timeout"] or routing.timeout
    request = QueryRequest(
        _query_text(session, arguments["query"]),
        arguments["dbms"],
        f"anylog:{format}" if format in _ANYLOG else format,
        network=routing.network,
        nodes=routing.nodes,
        stat=arguments["stat"],
        timezone=arguments["timezone"],
        include=tuple(arguments["include"] or ()),
        extend=tuple(arguments["extend"] or ()),
        subset=routing.subset if arguments["subset"] is None else arguments["subset"],
        title=arguments["title"] or "",
        **({"timeout": timeout} if timeout else {}),
    )
    try:
        reply = session.node.queries.run(request)
    except SqlError as error:
        raise CommandError(str(error), _CODES.get(error.unknown, SQL_FAILURE)) from None
    return Reply(reply.content_type, reply.chunks, reply.headers, reply.close)


def _query_text(session: Session, typed: str) -> str:
    """Double quotes inside the outer ones need no escape, since namespace paths are written in them."""
    text = typed.rstrip("; \t\n")
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('\\"', '"')

    def fill(found: re.Match[str]) -> str:
        known = found["reference"] and session.variables.is_set(found[0])
        return as_text(session.variables.value(found[0])) if known else found[0]

    return _VARIABLE.sub(fill, text)
