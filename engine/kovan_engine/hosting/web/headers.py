"""A request's headers as Node.js reads them, since that is what senders of webhooks have been tried against."""

import asyncio
import math
import re
from typing import Any, Literal

from aiohttp import web

from kovan_engine.hosting.web.responses import OWN_COOKIE_PREFIX

_FIRST_ONLY = frozenset(("authorization", "referer"))
# aiohttp refuses a request that repeats one of these, and has no option for it. Node.js keeps the first.
# A repeated Host, Content-Length or Transfer-Encoding stays refused: a proxy could read such a request otherwise.
_SINGLE = re.compile(rb"\r\n(user-agent|content-(?:type|location|range)|etag|max-forwards|server):[^\r\n]*", re.I)
_FRAMING = re.compile(rb"\r\n(?:content-length:[ \t]*(\d{1,18})|transfer-encoding:[ \t]*([^\r\n]*))", re.I)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(?:;[^\r\n]*)?\r\n")
_UNFINISHED_HEAD = re.compile(rb"[A-Z]++(?: (?>[^\n]*+(?<=\r)\n)*+[^\n]*+)?")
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

    It follows Content-Length and chunk sizes from one head to the next, so that no body is touched. After what it
    cannot read, it cannot tell where a head starts, and passes the rest of the connection on for aiohttp to judge.
    """

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol
        self._held = b""  # the start of a head, or of a line between chunks
        self._body_left: float = 0
        self._expected: Literal["head", "chunk size", "trailer"] = "head"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def data_received(self, data: bytes) -> None:
        data, self._held, passed, at = self._held + data, b"", [], 0
        while at < len(data):
            in_head = self._expected == "head"
            ending = b"\r\n\r\n" if in_head else b"\n"
            if self._body_left:
                end = int(min(at + self._body_left, len(data)))
                passed.append(data[at:end])
                self._body_left, at = self._body_left - (end - at), end
            elif (found := data.find(ending, at)) >= 0:
                part, at = data[at : found + len(ending)], found + len(ending)
                passed.append(_without_repeats(part) if in_head else part)
                self._body_left = self._read_head(part) if in_head else self._read_line(part)
            elif len(data) - at < _MAX_HEAD_BYTES and (not in_head or _UNFINISHED_HEAD.fullmatch(data, at)):
                self._held, at = data[at:], len(data)
            else:
                self._body_left = math.inf
        self._protocol.data_received(b"".join(passed))

    def _read_head(self, head: bytes) -> float:
        """Like `_read_line`, it returns how many of the next bytes to pass on unread."""
        framing = _FRAMING.findall(head)
        if len(framing) == 1 and framing[0][1].lower() == b"chunked":
            self._expected = "chunk size"
            return 0
        return sum(int(length) if length else math.inf for length, _ in framing)

    def _read_line(self, line: bytes) -> float:
        if self._expected == "trailer":
            self._expected = "head" if line == b"\r\n" else "trailer"
            return 0 if line.endswith(b"\r\n") else math.inf
        if not (found := _CHUNK_SIZE.fullmatch(line)):
            return math.inf
        if size := int(found[1], 16):
            return size + len(b"\r\n")
        self._expected = "trailer"
        return 0


def _without_repeats(head: bytes) -> bytes:
    names = _SINGLE.findall(head.lower())
    if len(set(names)) == len(names):
        return head
    first: dict[bytes, re.Match[bytes]] = {}
    return _SINGLE.sub(lambda line: line[0] if first.setdefault(line[1].lower(), line) is line else b"", head)
