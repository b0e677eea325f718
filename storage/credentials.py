"""Users, their passwords and tokens, and what each access level allows."""

import hashlib
import hmac
import ipaddress
import secrets
from typing import get_args

from storage.config.store import Config
from storage.config.users import Access, User
from storage.errors import HeadraceError

LEVELS: tuple[Access, ...] = get_args(Access)

# scrypt takes tens of milliseconds on purpose, and devices log in again and again. So a password that was right is
# remembered, under a key that lives only in this process.
_PROCESS_KEY = secrets.token_bytes(32)
_verified: dict[str, bytes] = {}
_NOBODY = f"scrypt${'00' * 16}$"


def allows(access: Access, needed: Access) -> bool:
    return LEVELS.index(access) >= LEVELS.index(needed)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def add_user(config: Config, name: str, password: str, access: Access) -> None:
    """Make the user or change their password. Call it inside `ConfigStore.edit`, like the two below."""
    if not password:
        raise HeadraceError("a password cannot be empty")
    user = _user(config, name, access)
    if not (user.password_hash and _password_matches(user.password_hash, password)):
        user.password_hash = _hash_password(password, secrets.token_bytes(16))


def add_token(config: Config, name: str, access: Access) -> str:
    """Give the user a new token in place of any earlier one. Only its hash is kept, so it is seen this once."""
    token = f"hr_{secrets.token_urlsafe(32)}"
    _user(config, name, access).token_hash = _hash_token(token)
    return token


def remove_user(config: Config, name: str) -> None:
    if config.users.pop(name, None) is None:
        raise HeadraceError(f"there is no user {name!r}")


def check_password(config: Config, user: str, password: str) -> Access | None:
    """A token also serves as a password, for clients that can only send a login. This can block for 50 ms."""
    if access := check_token(config, password):
        return access
    known = config.users.get(user)
    # An unknown name takes as long as a wrong password.
    matches = _password_matches((known and known.password_hash) or _NOBODY, password)
    return known.access if known and matches else None


def check_token(config: Config, token: str) -> Access | None:
    hashed = _hash_token(token)
    peer_token = config.identity.peer_token
    if peer_token and hmac.compare_digest(hashed, _hash_token(peer_token)):
        return "admin"
    for user in config.users.values():
        if user.token_hash and hmac.compare_digest(hashed, user.token_hash):
            return user.access
    return None


def _user(config: Config, name: str, access: Access) -> User:
    if not name or ":" in name or not name.isprintable():
        raise HeadraceError(f"{name!r} cannot be a user's name: use printable text with no colon")
    user = config.users.setdefault(name, User(name, access))
    user.access = access
    return user


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _hash_password(password: str, salt: bytes) -> str:
    return f"scrypt${salt.hex()}${hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1).hex()}"


def _password_matches(password_hash: str, password: str) -> bool:
    proof = hmac.digest(_PROCESS_KEY, password.encode(), "sha256")
    if hmac.compare_digest(_verified.get(password_hash, b""), proof):
        return True
    salt = bytes.fromhex(password_hash.split("$")[1])
    if not hmac.compare_digest(_hash_password(password, salt), password_hash):
        return False
    _verified[password_hash] = proof
    return True
