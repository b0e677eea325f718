"""The ledger

AnyLog calls it the blockchain. [namespace.md](namespace.md) explains the policies, conditions and forms of `bring`.
What a start-up script changes while the master is down waits for the master, and the script's later lines see it.
"""

from headrace.commands import waiting
from headrace.commands.bring_forms import present, related
from headrace.commands.kinds import DOCUMENT, TEXT, UNUSED, Kind, the_rest
from headrace.commands.lookups import refresh_ledger
from headrace.commands.policy_search import parse_search, select
from headrace.commands.reply import Reply, json_reply, text_reply
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command, ignored
from storage.errors import UnavailableError
from storage.ledger.catalog import Catalog
from storage.ledger.policies import Delete, Insert, prepare
from storage.terminal import one_line

SEARCH = Kind("types, conditions and bring", parse_search, the_rest, raw=True)

_TARGETS = ignored("local", "master", "blockchain")


@command(
    "blockchain get",
    tail=Option("search", SEARCH, required=True),
    example="blockchain get uns where namespace startswith plant bring [uns][namespace] separator = \\n",
)
def blockchain_get(session: Session, arguments: Arguments) -> Reply:
    """Find policies. The search is `<type>`, `(<type>, ...)`, `*` or `root policies [include|exclude <type> ...]`, then
    `where <condition>`, then `bring ...`."""
    search = arguments["search"]
    refresh_ledger(session.node)
    with waiting.view_after(session.node.ledger, session.made.waiting) as catalog:
        documents = related(catalog, select(catalog, search, session.variables.value), search.form)
    return present(documents, search.form)


@command(
    "blockchain insert",
    Option("policy", DOCUMENT, "The policy", required=True),
    *_TARGETS,
    access="admin",
    example='blockchain insert where policy = {"uns": {"name": "acme", "namespace": "acme"}}',
)
def blockchain_insert(session: Session, arguments: Arguments) -> None:
    """Add a policy. Adding the same one again changes nothing, and another with its id is refused."""
    policy = prepare(session.variables.document(arguments["policy"], public=True))
    with waiting.view_after(session.node.ledger, session.made.waiting) as catalog:
        if session.trusted and _is_present(catalog, policy):
            return
    _change(session, Insert(*policy.popitem()))


@command(
    "blockchain prepare policy",
    positional=(Option("policy", DOCUMENT, required=True),),
    changes=True,
    example="blockchain prepare policy !site",
)
def blockchain_prepare(session: Session, arguments: Arguments) -> Reply | None:
    """Check a policy, and add the `id` and `date` that it will have in the ledger. A variable is updated."""
    policy = prepare(session.variables.document(arguments["policy"], public=True))
    ((type, body),) = policy.items()
    with waiting.view_after(session.node.ledger, session.made.waiting) as catalog:
        if _is_present(catalog, policy):
            policy[type]["date"] = catalog.policies[body["id"]].body["date"]
    if arguments["policy"].startswith("!"):
        session.variables.assign(arguments["policy"][1:], json_reply(policy).text)
    return json_reply(policy)


@command(
    "blockchain delete policy",
    Option("id", TEXT, "The policy's id", required=True),
    *_TARGETS,
    access="admin",
    aliases=("blockchain drop policy",),
    example="blockchain delete policy where id = !site_id",
)
def blockchain_delete(session: Session, arguments: Arguments) -> None:
    """Delete a policy, unless another policy or stored rows refer to it."""
    refresh_ledger(session.node)
    with waiting.view_after(session.node.ledger, session.made.waiting) as catalog:
        if session.trusted and arguments["id"] not in catalog.policies:
            return
    _change(session, Delete(arguments["id"]))


@command(
    "blockchain link",
    Option("name", TEXT, "Its name in the new place. By default it keeps its own"),
    positional=(Option("path", TEXT, required=True), "under", Option("parent", TEXT, required=True)),
    access="admin",
    aliases=("link",),
    example="blockchain link plant/line1 under acme/leeds",
)
def blockchain_link(session: Session, arguments: Arguments) -> Reply:
    """Hang a path, with the levels now below it, under another too, and print its new path. Parents are made."""
    linked = _change(session, waiting.Link(arguments["path"], arguments["parent"], arguments["name"]))
    return text_reply(one_line(linked))


@command(
    "run blockchain sync",
    *ignored("source", "time", "connection", "dest"),
    changes=True,
    aliases=("blockchain reload metadata",),
)
def run_blockchain_sync(session: Session, arguments: Arguments) -> None:
    """Bring this node's copy up to the master's now. A node also does so by itself, every second."""
    refresh_ledger(session.node)


@command(
    "blockchain seed from",
    positional=(Option("master", UNUSED, required=True),),
    changes=True,
    example="blockchain seed from !ledger_conn",
)
def blockchain_seed(session: Session, arguments: Arguments) -> None:
    """The same. The master is always the one given with `--master`."""
    refresh_ledger(session.node)


def _change(session: Session, change: waiting.Change) -> str:
    """A start-up script must also run while the master is down. Once one change waits, those after it do too."""
    earlier = session.made.waiting
    if not earlier:
        try:
            return waiting.submit(session.node.ledger, change)
        except UnavailableError:
            if not session.starting:
                raise
    with waiting.view_after(session.node.ledger, [*earlier, change]):
        earlier.append(change)
    return ""


def _is_present(catalog: Catalog, policy: dict[str, dict[str, object]]) -> bool:
    ((type, body),) = policy.items()
    stored = catalog.policies.get(str(body["id"]))
    stamps = {"date": None, "ledger": None}
    return stored is not None and stored.type == type and stored.body | stamps == body | stamps
