"""Users and tokens

`read` may query and inspect, `write` may also send data, and `admin` may do everything. Secrets are kept hashed.
"""

from headrace.commands.errors import CommandError
from headrace.commands.kinds import SECRET, SWITCH, TEXT, choice
from headrace.commands.reply import Reply, listing, text_reply
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage import credentials
from storage.config.store import Config
from storage.config.users import Access

_NAME = Option("name", TEXT, "The user's name", required=True)
_ACCESS = Option(
    "role",
    choice(*credentials.LEVELS, "user"),
    "By default a user keeps their role, the first is an admin, and others get `write`, which AnyLog calls `user`",
    aliases=("access", "type"),
)


@command(
    "id add user",
    _NAME,
    Option("password", SECRET, "For basic authentication and the MQTT listener", required=True),
    _ACCESS,
    access="admin",
    example="id add user where name = grafana and password = $GRAFANA_PASSWORD and role = read",
)
def add_user(session: Session, arguments: Arguments) -> None:
    """Add a user, or change their password or role."""
    with session.node.config.edit() as config:
        had_admin = _has_admin(config)
        credentials.add_user(config, arguments["name"], arguments["password"], _access(config, arguments))
        _keep_an_admin(config, had_admin)


@command("id add token", _NAME, _ACCESS, access="admin", example="id add token where name = gateway and role = write")
def add_token(session: Session, arguments: Arguments) -> Reply:
    """Give a user a new bearer token in place of any earlier one. The reply is the only place where it appears."""
    if session.trusted:
        raise CommandError("a start-up script would log the token and replace it at each start: send this over HTTP")
    with session.node.config.edit() as config:
        had_admin = _has_admin(config)
        token = credentials.add_token(config, arguments["name"], _access(config, arguments))
        _keep_an_admin(config, had_admin)
    session.variables.read_secret()
    return text_reply(token)


@command("id remove user", _NAME, access="admin", example="id remove user where name = gateway")
def remove_user(session: Session, arguments: Arguments) -> None:
    """Remove a user, with their password and token."""
    with session.node.config.edit() as config:
        had_admin = _has_admin(config)
        if arguments["name"] in config.users or not session.trusted:
            credentials.remove_user(config, arguments["name"])
        _keep_an_admin(config, had_admin)


@command("get users", FORMAT, access="admin", changes=False)
def get_users(session: Session, arguments: Arguments) -> Reply:
    """List the users, their roles, and whether each has a password or a token."""
    users = session.node.config.read().users.values()
    rows = [(user.name, user.access, bool(user.password_hash), bool(user.token_hash)) for user in users]
    return listing(arguments["format"], ("name", "role", "password", "token"), rows)


@command(
    "set user authentication",
    positional=(Option("state", SWITCH, required=True),),
    access="admin",
    aliases=("set authentication",),
    example="set user authentication on",
)
def set_authentication(session: Session, arguments: Arguments) -> None:
    """Ask for credentials on loopback too. On any other address they are always required."""
    with session.node.config.edit() as config:
        # A start-up script may add its users further down, and can be edited if it does not.
        if arguments["state"] and not session.trusted and not _has_admin(config):
            raise CommandError("nobody could manage this node: first add an admin with `id add user`")
        config.authentication = arguments["state"]


@command("get authentication")
def get_authentication(session: Session, arguments: Arguments) -> Reply:
    """Say whether credentials are asked for on loopback."""
    return text_reply("on" if session.node.config.read().authentication else "off")


def _access(config: Config, arguments: Arguments) -> Access:
    if role := arguments["role"]:
        return "write" if role == "user" else credentials.LEVELS[credentials.LEVELS.index(role)]
    if user := config.users.get(arguments["name"]):
        return user.access
    return "write" if _has_admin(config) else "admin"


def _has_admin(config: Config) -> bool:
    return any(user.access == "admin" for user in config.users.values())


def _keep_an_admin(config: Config, had_admin: bool) -> None:
    if had_admin and config.authentication and not _has_admin(config):
        raise CommandError("that is the last admin, and authentication is on: add another first")
