"""Reads request bodies, within limits on each and on all that arrive at once. Chunked and compressed ones too."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from kovan_engine.hosting.web.forms import names_in
from kovan_engine.hosting.web.responses import Refused, refused

MAX_PARTS = 2000
TIMEOUT_S = 300
# Bodies are held in memory while they arrive, so together they may take only so many times the limit of one.
LARGEST_AT_ONCE = 3
_BROKEN = (OSError, ValueError, HttpProcessingError, web.RequestPayloadError)


class Part(NamedTuple):
    name: str
    file_name: str | None
    content_type: str | None
    content: bytes

    @property
    def is_field(self) -> bool:
        return self.file_name is None and self.content_type is None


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
        """The parts of a multipart/form-data body."""
        boundary = parse_options_header(request.headers["content-type"])[1].get("boundary", "")
        parts: list[Part] = []
        pieces: list[bytes] = []
        field_bytes = 0
        async with self._arriving(request, self._upload) as counted:

            async def read(size: int) -> bytes:
                return counted(await request.content.read(size))

            try:
                # Latin-1 refuses no byte, so a file's name in an unexpected charset does not cost the upload.
                parser = PushMultipartParser(boundary, max_segment_count=MAX_PARTS, header_charset="latin1")
                async for event in parser.parse_async(read):
                    if isinstance(event, MultipartSegment):
                        segment, pieces = event, []
                    elif event is not None:
                        pieces.append(event)
                    else:
                        parts.append(part := _part(segment, b"".join(pieces)))
                        field_bytes += len(part.content) if part.is_field else 0
                        if field_bytes > self._document.size:
                            raise self._document.refusal()
            except MultipartError as error:
                raise refused(400, f"The form is malformed, or has over {MAX_PARTS} parts: {error}.") from None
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


def _part(segment: MultipartSegment, content: bytes) -> Part:
    disposition = segment.header("content-disposition").encode("latin1").decode(errors="surrogateescape")
    if segment.header("content-transfer-encoding", "").strip().lower() == "base64":
        content = base64.b64decode(content + b"==")
    return Part(*names_in(disposition), segment.header("content-type"), content)
