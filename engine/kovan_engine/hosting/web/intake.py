"""Reads request bodies, within limits on each and on all that arrive at once. Chunked and compressed ones too."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, cast

from aiohttp import BodyPartReader, MultipartReader, StreamReader, web
from aiohttp.http_exceptions import HttpProcessingError

from kovan_engine.hosting.web.refusals import Refused, refused

MAX_PARTS = 2000
MAX_LINES = 10 * MAX_PARTS
TIMEOUT_S = 300
# Bodies are held in memory while they arrive, so together they may take only so many times the limit of one.
LARGEST_AT_ONCE = 3
_BROKEN = (OSError, ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError)


class Part(NamedTuple):
    name: str
    file_name: str | None
    content_type: str | None
    content: bytes

    @property
    def is_field(self) -> bool:
        return self.file_name is None and self.content_type is None


class _FewLines:
    """A form's stream. What lies around its parts is read by the line, which is slow, and would count to no limit."""

    def __init__(self, stream: StreamReader, counted: Callable[[bytes], bytes]) -> None:
        self._stream = stream
        self._counted = counted
        self._lines = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def readline(self, **options: Any) -> bytes:
        self._lines += 1
        if self._lines > MAX_LINES:
            raise refused(400, f"A form may have up to {MAX_LINES:,} lines outside the content of its parts.")
        return self._counted(await self._stream.readline(**options))


class _Limit(NamedTuple):
    size: int
    setting: str

    def refusal(self) -> Refused:
        return refused(413, f"The request body is larger than the limit of {self.size / 2**20:g} MiB ({self.setting}).")


class Intake:
    def __init__(self, document_bytes: int, upload_bytes: int) -> None:
        self._document = _Limit(document_bytes, "N8N_PAYLOAD_SIZE_MAX")
        self._upload = _Limit(upload_bytes, "N8N_FORMDATA_FILE_SIZE_MAX")
        self._room = LARGEST_AT_ONCE * max(document_bytes, upload_bytes)

    async def document(self, request: web.BaseRequest) -> bytes:
        """A body that will be parsed."""
        return await self._read(request, self._document)

    async def upload(self, request: web.BaseRequest) -> bytes:
        """A body that will be kept as a file."""
        return await self._read(request, self._upload)

    async def form(self, request: web.BaseRequest) -> list[Part]:
        parts: list[Part] = []
        field_bytes = 0
        async with self._arriving(request, self._upload) as counted:
            async for part in MultipartReader(request.headers, cast(StreamReader, _FewLines(request.content, counted))):
                if not isinstance(part, BodyPartReader) or len(parts) == MAX_PARTS:
                    raise refused(400, f"A form may have up to {MAX_PARTS} parts, none of them a form itself.")
                pieces = []
                while not part.at_eof():
                    pieces.append(counted(await part.read_chunk(2**16)))
                parts.append(Part(part.name or "", part.filename, part.headers.get("content-type"), b"".join(pieces)))
                field_bytes += len(parts[-1].content) if parts[-1].is_field else 0
                if field_bytes > self._document.size:
                    raise self._document.refusal()
        return parts

    async def _read(self, request: web.BaseRequest, limit: _Limit) -> bytes:
        content, pieces = request.content, []
        if content.is_eof() and not content.exception():  # the usual case: it came whole, with the headers
            pieces.append(content.read_nowait())
            if content.at_eof() and len(pieces[0]) <= limit.size:
                return pieces[0]
        async with self._arriving(request, limit) as counted:
            pieces = list(map(counted, pieces))
            while piece := await content.readany():
                pieces.append(counted(piece))
        return b"".join(pieces)

    @asynccontextmanager
    async def _arriving(self, request: web.BaseRequest, limit: _Limit) -> AsyncIterator[Callable[[bytes], bytes]]:
        size = 0

        def counted(piece: bytes) -> bytes:
            nonlocal size
            size += len(piece)
            self._room -= len(piece)
            if size > limit.size:
                raise limit.refusal()
            if self._room < 0:
                raise refused(503, "Too many large bodies are arriving at once. Try again later.")
            return piece

        if (request.content_length or 0) > limit.size:
            raise limit.refusal()
        try:
            async with asyncio.timeout(TIMEOUT_S):
                yield counted
        except _BROKEN:
            raise refused(400, f"The request body is broken, or did not arrive within {TIMEOUT_S} s.") from None
        finally:
            self._room += size
