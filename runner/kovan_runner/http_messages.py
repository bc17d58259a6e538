"""The little HTTP that a runner speaks, through the parser that `websockets` has anyway."""

import asyncio
from collections.abc import Generator
from http import HTTPStatus
from typing import TypeVar

from websockets.datastructures import Headers
from websockets.http11 import Response
from websockets.streams import StreamReader

T = TypeVar("T")


async def parse_from(reader: asyncio.StreamReader, stream: StreamReader, parser: Generator[None, None, T]) -> T:
    """Feed `stream` until the parser that reads it has a whole message."""
    while True:
        if data := await reader.read(1 << 14):
            stream.feed_data(data)
        else:
            stream.feed_eof()
        try:
            next(parser)
        except StopIteration as parsed:
            message: T = parsed.value
            return message


def respond(status: HTTPStatus, body: bytes = b"", content_type: str = "text/plain", **more: str) -> Response:
    """In the names of `more` headers, an underscore stands for a hyphen."""
    body = body or f"{status.phrase}\n".encode()
    headers = Headers({name.replace("_", "-"): value for name, value in more.items()})
    headers.update({"Content-Type": content_type, "Content-Length": str(len(body)), "Connection": "close"})
    headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
    return Response(status.value, status.phrase, headers, body)
