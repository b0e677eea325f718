"""Decides who is calling, and keeps other sites' pages away."""

import base64
import time
from functools import lru_cache

from starlette.exceptions import HTTPException

from headrace.http.requests import Headers
from headrace.http.threads import Threads
from storage.config.store import Config, ConfigStore
from storage.config.users import Access
from storage.credentials import allows, check_password, check_token, is_loopback

# Another process can change the configuration, and reading it for each of 20,000 requests a second would show.
_CONFIG_SECONDS = 0.05
_REMEMBERED_LOGINS = 4096


class Guard:
    def __init__(self, store: ConfigStore, exposed: bool) -> None:
        self._store = store
        self._exposed = exposed
        self._config = store.read()
        self._read_at = 0.0
        self._logins: dict[bytes, Access] = {}
        # One thread, so that guessing passwords costs the node at most one core and 16 MB.
        self._hashing = Threads("passwords", 1)

    @property
    def config(self) -> Config:
        if time.monotonic() - self._read_at > _CONFIG_SECONDS:
            self.refresh()
        return self._config

    def refresh(self) -> None:
        config = self._store.read()
        if config.revision != self._config.revision:
            self._logins = {}
        self._config, self._read_at = config, time.monotonic()

    def known_access(self, headers: Headers, public: bool = False) -> Access | None:
        """The caller's access, if that takes no hashing. Refuses requests that another site's page made."""
        closed = self.config.authentication or self._exposed
        if not closed and not _names_loopback(headers.get(b"host", b"localhost")):
            # A page whose own name now resolves to 127.0.0.1 looks same-origin. Only its Host gives it away.
            raise HTTPException(403, "the Host header must be localhost or 127.0.0.1 while authentication is off")
        if (b"origin" in headers or b"sec-fetch-site" in headers or b"referer" in headers) and not public:
            _refuse_other_sites(headers)
        return self._logins.get(headers.get(b"authorization", b"")) if closed else "admin"

    async def sign_in(self, headers: Headers) -> Access | None:
        authorization = headers.get(b"authorization", b"")
        scheme, _, secret = authorization.partition(b" ")
        config, logins = self._config, self._logins
        access = None
        try:
            if scheme.lower() == b"bearer":
                access = check_token(config, secret.strip().decode())
            elif scheme.lower() == b"basic":
                user, _, password = base64.b64decode(secret).decode().partition(":")
                access = await self._hashing.run(check_password, config, user, password)
        except ValueError:
            return None
        if access and len(logins) < _REMEMBERED_LOGINS:
            logins[authorization] = access
        return access


def unauthorized(headers: Headers, from_peer: bool) -> HTTPException:
    # A Basic challenge makes a browser show its own prompt, on top of the console's form.
    scheme = "Bearer" if b"x-requested-with" in headers else "Basic"
    problem = "wrong credentials" if b"authorization" in headers else "this node needs credentials"
    remedy = "give every node the same --peer-token" if from_peer else "send a bearer token, or a user and password"
    return HTTPException(401, f"{problem}: {remedy}", {"WWW-Authenticate": f'{scheme} realm="headrace"'})


def require(access: Access, needed: Access) -> None:
    if not allows(access, needed):
        raise HTTPException(403, f"this needs {needed} access, and these credentials have {access}")


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    name, colon, port = host.decode("latin-1").rpartition(":")
    return is_loopback(name if colon and port.isdigit() else host.decode("latin-1"))


def _refuse_other_sites(headers: Headers) -> None:
    """Browsers send no Origin with a link or an image, so the other two headers matter too."""
    site = headers.get(b"sec-fetch-site")
    page = headers.get(b"origin") or (None if site else headers.get(b"referer"))
    page_is_ours = page is None or page.lower().split(b"/")[2:3] == [headers.get(b"host", b"").lower()]
    if not page_is_ours or site not in (None, b"same-origin", b"none"):
        raise HTTPException(403, "requests from another site's pages are refused (Origin must match Host)")
