"""How a page learns its visitor's API key: from a session cookie, which the JSON API never reads.

A browser sends a cookie to every port of a host, so the cookie does not hold the key. It holds an expiry and a nonce,
signed with the key's digest. Any process with the same API_KEYS can check it, and dropping a key ends its sessions.
Signing out spends the nonce, so that a copy of the cookie stops working too.
"""

import hmac
import re
import secrets
import time
from urllib.parse import parse_qs, urlencode

from msgspec import Struct

from ledgerfold.api.backend import HttpRequest, backend_of
from ledgerfold.api.errors import ApiError
from ledgerfold.api.keys import Key, Scope, key_with_digest
from ledgerfold.api.parameters import Query
from ledgerfold.readmodel import nonces

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
SESSION_SECONDS = 8 * 3600

_COOKIE = "ledgerfold_session"
_SESSION = re.compile(r"(([0-9]{1,12})\.([0-9a-f]{32}))\.([0-9a-f]{64})")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads `//` and `/\` as the start of another host


class Visitor(Struct, frozen=True):
    key: Key
    form_token: str  # goes in each form that changes something, as the field `token`
    nonce: bytes
    expiry: int  # Unix seconds

    def may(self, scope: str) -> bool:
        return Scope(scope) in self.key.scopes


async def visitor_of(request: HttpRequest) -> Visitor | None:
    """A route that calls this must answer `no-store` and declare no `kept`: our own cache does not look at cookies."""
    if request.route_handler.opt.get("kept"):
        raise RuntimeError(f"{request.scope['path']} depends on its visitor, so it must not be kept.")
    if not (session := _SESSION.fullmatch(request.cookies.get(_COOKIE, ""))):
        return None
    claim, expiry, nonce, signature = session[1], int(session[2]), bytes.fromhex(session[3]), session[4]
    backend = backend_of(request)
    keys = backend.settings.keys
    signer = next((key for key in keys if hmac.compare_digest(_sign(key, "session", claim), signature)), None)
    key = key_with_digest(keys, signer.digest) if signer and time.time() < expiry else None
    if not key or await nonces.is_spent(backend.database, nonce):
        return None
    return Visitor(key, _sign(key, "form", claim), nonce, expiry)


async def end_session(request: HttpRequest, visitor: Visitor) -> None:
    await nonces.mark_spent(backend_of(request).database, visitor.nonce, visitor.expiry)


def sign_in_url(request: HttpRequest) -> str:
    """Of the form that asks for a key, and then leads back to this page."""
    return f"{SIGN_IN}?{urlencode({'next': address_of(request)})}"


def address_of(request: HttpRequest) -> str:
    return b"?".join(filter(None, [request.scope["raw_path"], request.scope["query_string"]])).decode(errors="replace")


def own_path(target: str) -> str | None:
    return target if _OWN_PATH.fullmatch(target) else None


def session_cookie(request: HttpRequest, key: Key | None) -> str:
    """The value of a Set-Cookie that opens a session, or with no key, deletes the cookie."""
    claim = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
    value = f"{claim}.{_sign(key, 'session', claim)}" if key else "; Max-Age=0"
    secure = "; Secure" if request.headers.get("x-forwarded-proto", "").startswith("https") else ""
    return f"{_COOKIE}={value}; Path=/; HttpOnly; SameSite=Strict{secure}"


async def own_form(request: HttpRequest) -> Query:
    """The fields of a form, unless the browser says that another origin sent it."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ApiError(403, "This form was sent from another site, so nothing was changed.")
    return parse_qs((await request.body()).decode(errors="replace"))


async def visitors_form(request: HttpRequest, visitor: Visitor) -> Query:
    """SameSite lets other ports through, and plain HTTP has no Sec-Fetch-Site, so it is the token that decides."""
    form = await own_form(request)
    if not hmac.compare_digest(form.get("token", [""])[0].encode(), visitor.form_token.encode()):
        raise ApiError(403, "This form is not from your session, so nothing was changed. Reload its page.")
    return form


def _sign(key: Key, purpose: str, claim: str) -> str:
    return hmac.new(key.digest, f"{purpose} {claim}".encode(), "sha256").hexdigest()
