"""What a redirect makes of a request.

One rule keeps credentials safe: they stay with the origin that they were meant for. Any header may be a credential
(`X-Api-Key`, `Private-Token`), so only those that are known to be none go on to another origin.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

DEFAULT_REDIRECTS = 21  # as in n8n's HTTP library
MAX_REDIRECTS = 100

_PUBLIC_HEADER = re.compile(
    r"accept(-charset|-encoding|-language)?|content-(disposition|encoding|language|md5|range|type)|cache-control|pragma"
    r"|range|if-(match|none-match|modified-since|unmodified-since|range)|prefer|user-agent|idempotency-key"
    r"|traceparent|x-(request|correlation|trace)-id|x-requested-with",
    re.IGNORECASE,
)


class Hop(NamedTuple):
    """The request that follows a redirect. Its URL holds its whole query."""

    url: str
    method: str
    headers: dict[str, Any]
    keeps_body: bool
    keeps_credentials: bool


def next_hop(url: str, method: str, headers: dict[str, Any], status: int, location: str) -> Hop:
    """Raises ValueError if `location` is no URL."""
    target = urljoin(url, location)
    becomes_get = (status in (301, 302) and method == "POST") or (status == 303 and method not in ("GET", "HEAD"))
    trusted = same_origin(url, target)
    kept = {
        name: value
        for name, value in (headers if trusted else public_headers(headers)).items()
        if not (becomes_get and name.lower().startswith("content-"))
    }
    return Hop(target, "GET" if becomes_get else method, kept, not becomes_get, trusted)


def public_headers(headers: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in headers.items() if is_public_header(name)}


def is_public_header(name: str) -> bool:
    return bool(_PUBLIC_HEADER.fullmatch(name))


def same_origin(first: str, other: str) -> bool:
    """Whether what was meant for `first` may go to `other`. A move to TLS on the usual ports counts as the same."""
    origin, new_origin = _origin(first), _origin(other)
    return origin == new_origin or (origin, new_origin) == (("http", origin[1], 80), ("https", origin[1], 443))


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
