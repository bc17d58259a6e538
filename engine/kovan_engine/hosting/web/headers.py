"""A request's headers as Node.js reads them, since that is what senders of webhooks have been tried against."""

import asyncio
import math
import re
from typing import Any

from aiohttp import web

from kovan_engine.hosting.web.responses import OWN_COOKIE_PREFIX

_FIRST_ONLY = frozenset(("authorization", "referer"))
# aiohttp refuses a request that repeats one of these, and has no option for it. Node.js keeps the first.
# A repeated Host, Content-Length or Transfer-Encoding stays refused: a proxy could read such a request otherwise.
_SINGLE = re.compile(rb"\r\n(user-agent|content-(?:type|location|range)|etag|max-forwards|server):[^\r\n]*", re.I)
_FRAMING = re.compile(rb"\r\n(?:content-length:[ \t]*(\d{1,18})|transfer-encoding:)", re.I)
_UNFINISHED_HEAD = re.compile(rb"[A-Z]++(?: (?:[^\n]*+(?<=\r)\n)*+[^\n]*+)?")
_MAX_HEAD_BYTES = 2**14


def headers_of(request: web.BaseRequest) -> dict[str, str]:
    """For a webhook's item. The pages' cookies are left out: they would give a workflow the operator's session."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    if len(headers) < len(request.headers):
        for name in headers:
            values = request.headers.getall(name)
            headers[name] = values[0] if name in _FIRST_ONLY else ("; " if name == "cookie" else ", ").join(values)
    if not "".join(headers.values()).isascii():
        headers = {name: _as_text(value) for name, value in headers.items()}
    if OWN_COOKIE_PREFIX in headers.get("cookie", ""):
        cookies = (cookie.strip() for cookie in headers["cookie"].split(";"))
        headers["cookie"] = "; ".join(each for each in cookies if OWN_COOKIE_PREFIX not in each.partition("=")[0])
    return headers


def _as_text(value: str) -> str:
    """aiohttp reads UTF-8, and gives any other byte as a lone surrogate. In a header, such a byte is Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), value)


class DropRepeatedHeaders:
    """An asyncio protocol in front of aiohttp's, which takes the repeats of `_SINGLE` out of each request's head.

    It follows Content-Length from one head to the next, so that no body is touched. After a chunked body, or what
    is no HTTP, it cannot tell where a head starts, and passes the rest of the connection on as it is.
    """

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol
        self._held = b""  # the start of a head
        self._body_left: float = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def data_received(self, data: bytes) -> None:
        data, self._held, passed, at = self._held + data, b"", [], 0
        while at < len(data):
            if self._body_left:
                end = int(min(at + self._body_left, len(data)))
                passed.append(data[at:end])
                self._body_left, at = self._body_left - (end - at), end
            elif (end := data.find(b"\r\n\r\n", at) + 4) >= 4:
                passed.append(_without_repeats(head := data[at:end]))
                framing = _FRAMING.findall(head)
                self._body_left, at = sum(int(length) if length else math.inf for length in framing), end
            elif len(data) - at < _MAX_HEAD_BYTES and _UNFINISHED_HEAD.fullmatch(data, at):
                self._held, at = data[at:], len(data)
            else:
                self._body_left = math.inf
        self._protocol.data_received(b"".join(passed))


def _without_repeats(head: bytes) -> bytes:
    names = _SINGLE.findall(head.lower())
    if len(set(names)) == len(names):
        return head
    first: dict[bytes, re.Match[bytes]] = {}
    return _SINGLE.sub(lambda line: line[0] if first.setdefault(line[1].lower(), line) is line else b"", head)
