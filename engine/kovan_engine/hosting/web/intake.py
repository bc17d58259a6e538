"""Reads request bodies, within limits on each and on all of a tenant's. Chunked and compressed ones too.

A body is held in the pieces in which it came, and counts against its tenant until its execution is stored.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import Self

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from kovan_common.constants import MIB
from kovan_engine.hosting.live.server import ServerConfig
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.web.payloads import DOCUMENT_SETTING
from kovan_engine.hosting.web.refusals import SizeLimit, refused

TIMEOUT_S = 300
# The lowest rate holds for each such stretch, or a large upload would earn the right to stall.
RATE_WINDOW_S = 10
# Bodies up to this size have some room of their own, so that large ones cannot lock them out.
SMALL_BYTES = 2 * MIB
ROOM_FOR_SMALL_BYTES = 16 * MIB
# Bytes a second of one tenant's large bodies while others have work. Even moving bytes can keep the listener busy.
SHARED_RATE = 64 * MIB
_BROKEN = (OSError, ValueError, HttpProcessingError, web.RequestPayloadError)


class Body:
    def __init__(self, on_release: Callable[["Body"], None], tenant: str) -> None:
        self.tenant = tenant
        self.pieces: list[bytes] = []
        self.size = 0
        self._on_release = on_release

    def release(self) -> None:
        self._on_release(self)
        self.size = 0
        self.pieces.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Intake:
    def __init__(self, config: ServerConfig, supervisor: Supervisor) -> None:
        self.document = SizeLimit(config.body_bytes, DOCUMENT_SETTING)  # of a body that will be parsed
        self.upload = SizeLimit(config.upload_bytes, "N8N_FORMDATA_FILE_SIZE_MAX")  # of a form or a file
        self._lowest_rate = config.lowest_body_rate
        self._limits_of = supervisor.config.limits_of
        self._has_rivals = supervisor.has_rivals
        self._next_read_at: dict[str, float] = {}
        self._most_of_all = config.all_bodies_bytes
        self._held: Counter[str] = Counter()
        self._held_by_all = 0

    async def read(self, request: web.BaseRequest, tenant: str, limit: SizeLimit) -> Body:
        """The caller releases it. Raises `Refused`."""
        content, body = request.content, Body(self._release, tenant)
        try:
            if content.is_eof() and not content.exception():  # the usual case: it came whole, with the headers
                self._add(body, content.read_nowait(), limit)
                if content.at_eof():
                    return body
            if (request.content_length or 0) > limit.size:
                raise limit.refusal()
            await self._read_rest(request, body, limit)
        except BaseException:
            body.release()
            raise
        return body

    async def _read_rest(self, request: web.BaseRequest, body: Body, limit: SizeLimit) -> None:
        loop, due_bytes = asyncio.get_running_loop(), 0.0
        ends_at = loop.time() + TIMEOUT_S
        try:
            async with asyncio.timeout(None) as window:
                while True:
                    if body.size >= due_bytes:
                        due_bytes = body.size + self._lowest_rate * RATE_WINDOW_S
                        window.reschedule(min(loop.time() + RATE_WINDOW_S, ends_at) if self._lowest_rate else ends_at)
                    if not (piece := await request.content.readany()):
                        return
                    self._add(body, piece, limit)
                    if body.size > SMALL_BYTES or (request.content_length or 0) > SMALL_BYTES:
                        await self._give_way(body.tenant, len(piece))
        except TimeoutError:
            slowest = f"{self._lowest_rate / 1024:g} KiB/s (KOVAN_LOWEST_BODY_RATE_KIB)"
            raise refused(408, f"The request body came at under {slowest}, or took over {TIMEOUT_S} s.") from None
        except _BROKEN:
            raise refused(400, "The request body is broken.") from None

    async def _give_way(self, tenant: str, size: int) -> None:
        if self._has_rivals(tenant):
            now = monotonic()
            turn = self._next_read_at[tenant] = max(self._next_read_at.get(tenant, 0), now) + size / SHARED_RATE
            await asyncio.sleep(turn - now)
        else:  # a compressed body's next piece is always ready, so reading it would never let the loop turn
            await asyncio.sleep(0)

    def _add(self, body: Body, piece: bytes, limit: SizeLimit) -> None:
        body.pieces.append(piece)
        body.size += len(piece)
        self._held[body.tenant] += len(piece)
        self._held_by_all += len(piece)
        if body.size > limit.size:
            raise limit.refusal()
        held, is_small = self._held[body.tenant], body.size <= SMALL_BYTES
        if is_small and held <= ROOM_FOR_SMALL_BYTES:
            return
        limits, extra = self._limits_of(body.tenant), ROOM_FOR_SMALL_BYTES * is_small
        if held > limits.body_bytes + extra:
            quota = f"{limits.body_bytes // MIB:,} MiB ({limits.body_setting})"
            raise refused(503, f"The bodies that are arriving at once pass the limit of {quota}. Try again later.")
        if self._held_by_all > max(self._most_of_all, limits.body_bytes) + extra:
            raise refused(503, "Too many large bodies are arriving at once. Try again later.")

    def _release(self, body: Body) -> None:
        self._held[body.tenant] -= body.size
        self._held_by_all -= body.size
