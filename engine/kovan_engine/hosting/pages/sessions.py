"""Who is signed in, and whether a form was sent from one of these pages.

A session is its time of expiry, signed with the API token that opened it. So it needs no storage, holds on every
server that has the token, and ends when the token is changed.
"""

import hmac
import time
from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from kovan_common.auth import same_secret
from kovan_engine.hosting.web.responses import OWN_COOKIE_PREFIX

COOKIE = f"{OWN_COOKIE_PREFIX}session"
LIFE_S = 12 * 3600


class Session(NamedTuple):
    tenant: str | None  # None for the operator
    form_key: str


def session_of(tokens: Mapping[str, str | None], cookie: str) -> Session | None:
    expiry, _, signature = cookie.partition(".")
    for token, tenant in tokens.items():
        if same_secret(signature, _signed(token, "session", expiry)) and int(expiry) > time.time():
            return Session(tenant, _signed(token, "form", expiry))
    return None


def cookie_for(token: str, request: web.Request) -> str:
    expiry = str(int(time.time()) + LIFE_S)
    return _cookie(f"{expiry}.{_signed(token, 'session', expiry)}", LIFE_S, request)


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


def _signed(token: str, purpose: str, expiry: str) -> str:
    key, message = (text.encode(errors="surrogatepass") for text in (token, f"kovan {purpose} {expiry}"))
    return hmac.new(key, message, "sha256").hexdigest()
