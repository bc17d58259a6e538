"""Following redirects. A credential is added hop by hop, and only for the party that it was meant for."""

from dataclasses import replace
from urllib.parse import urljoin

from yarl import URL

from kovan_engine.http.authentication import Authentication, basic
from kovan_engine.http.client import Allowance
from kovan_engine.http.failures import RequestFailed
from kovan_engine.http.messages import Request, Response
from kovan_engine.http.transport import Transport
from kovan_engine.http.urls import parse_url, query_string, same_party
from kovan_engine.model.values.kinds import UNDEFINED

_MOST_REDIRECTS = 100
_PERSONAL_HEADERS = ("authorization", "proxy-authorization", "cookie", "host")


async def follow(
    transport: Transport, request: Request, allowance: Allowance, authentication: Authentication | None
) -> Response:
    for hop in range(min(request.max_redirects, _MOST_REDIRECTS) + 1):
        url = parse_url(request.url)
        if url.raw_user:
            request = replace(request, headers={"Authorization": basic(url.user, url.password), **request.headers})
        signed, middlewares = request, ()
        if authentication and same_party(authentication.party, url):
            signed, middlewares = authentication.sign(request, redirected=hop > 0), authentication.middlewares
        target = parse_url(request.url, query_string(signed.query, signed.array_format))
        response = await transport.exchange(signed, _without_user(target), allowance, middlewares)
        if not request.max_redirects or not 300 <= response.status < 400 or "location" not in response.headers:
            return response
        request = _redirected(request, url, response)
    raise RequestFailed(
        "Maximum number of redirects exceeded",
        "Raise Max Redirects in the options, or use the final URL.",
        code="ERR_FR_TOO_MANY_REDIRECTS",
    )


def _redirected(request: Request, url: URL, response: Response) -> Request:
    try:
        moved = replace(request, url=urljoin(str(_without_user(url)), response.headers["location"]), query={})
    except ValueError:
        raise RequestFailed(f"{url.host} redirected to an invalid URL", None, code="ERR_INVALID_URL") from None
    if not same_party(url, parse_url(moved.url)):
        moved.headers = moved.headers_without(*_PERSONAL_HEADERS)
    posted = response.status in (301, 302) and request.method == "POST"
    if posted or (response.status == 303 and request.method not in ("GET", "HEAD")):
        moved.method, moved.body, moved.headers = "GET", UNDEFINED, moved.headers_without("content-type")
    return moved


def _without_user(url: URL) -> URL:
    return url.with_user(None) if "@" in url.raw_authority else url
