"""The ledger

AnyLog calls it the blockchain. [namespace.md](namespace.md) explains the policies, conditions and forms of `bring`.
"""

from headrace.commands.bring_forms import present, related
from headrace.commands.kinds import DOCUMENT, TEXT, Kind, the_rest
from headrace.commands.lookups import refresh_ledger
from headrace.commands.policy_search import parse_search, select
from headrace.commands.reply import Reply, json_reply, text_reply
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command, ignored
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.policies import prepare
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
    with session.node.ledger.view() as catalog:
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
    with session.node.ledger.view() as catalog:
        # A start-up script must also run while the master is down.
        if session.trusted and _is_present(catalog, policy):
            return
    session.node.ledger.insert(policy)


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
    with session.node.ledger.view() as catalog:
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
    with session.node.ledger.view() as catalog:
        if session.trusted and arguments["id"] not in catalog.policies:
            return
    session.node.ledger.delete(arguments["id"])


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
    linked = namespace.link(session.node.ledger, arguments["path"], arguments["parent"], arguments["name"])
    return text_reply(one_line(linked))


@command("run blockchain sync", *ignored("source", "time", "connection", "dest"), changes=True)
def run_blockchain_sync(session: Session, arguments: Arguments) -> None:
    """Bring this node's copy up to the master's now. A node also does so by itself, every second."""
    refresh_ledger(session.node)


def _is_present(catalog: Catalog, policy: dict[str, dict[str, object]]) -> bool:
    ((type, body),) = policy.items()
    stored = catalog.policies.get(str(body["id"]))
    stamps = {"date": None, "ledger": None}
    return stored is not None and stored.type == type and stored.body | stamps == body | stamps
