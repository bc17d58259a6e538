"""Who is signed in, and whether a form was sent from one of these pages.

A session's cookie is its id, signed with the API token that opened it, and the store lists the ids that are open. So
a session ends on every server when it is signed out of or the token is changed, and a copy of the store opens none.
"""

import hmac
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from kovan_common.auth import same_secret
from kovan_engine.hosting.storage.page_sessions import PageSessions
from kovan_engine.hosting.storage.records import now_ms
from kovan_engine.hosting.web.responses import OWN_COOKIE_PREFIX

COOKIE = f"{OWN_COOKIE_PREFIX}session"
LIFE_S = 12 * 3600


class Session(NamedTuple):
    id: str
    tenant: str | None  # None for the operator
    form_key: str


def session_of(tokens: Mapping[str, str | None], cookie: str) -> Session | None:
    """The session for which the cookie was made. Only the store knows whether it is still open."""
    session_id, _, signature = cookie.partition(".")
    for token, tenant in tokens.items():
        if same_secret(signature, _signed(token, "session", session_id)):
            return Session(session_id, tenant, _signed(token, "form", session_id))
    return None


async def begin(store: PageSessions, token: str, tenant: str | None, request: web.Request) -> str:
    """Open a session, and return its cookie."""
    session_id = secrets.token_hex(16)
    await store.open(session_id, tenant, now_ms() + 1000 * LIFE_S)
    return _cookie(f"{session_id}.{_signed(token, 'session', session_id)}", LIFE_S, request)


def cookie_that_ends(request: web.Request) -> str:
    return _cookie("", 0, request)


def is_from_own_page(request: web.Request) -> bool:
    """The check against forged forms. A webhook's page fails it too: it is sandboxed, so it counts as another site."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Browsers send no Sec-Fetch-Site over plain HTTP, so Origin has to decide.
    origin = request.headers.get("origin")
    return origin is None or origin.partition("://")[2] in (request.host, request.headers.get("x-forwarded-host"))


def _cookie(value: str, life_s: int, request: web.Request) -> str:
    # With no Path it goes to `/executions` alone, under any prefix. Lax lets the link in an alert open its execution.
    secure = "; Secure" if request.headers.get("origin", "").startswith("https:") else ""
    return f"{COOKIE}={value}; Max-Age={life_s}; HttpOnly; SameSite=Lax{secure}"


def _signed(token: str, purpose: str, session_id: str) -> str:
    key, message = (text.encode(errors="surrogatepass") for text in (token, f"kovan {purpose} {session_id}"))
    return hmac.new(key, message, "sha256").hexdigest()
