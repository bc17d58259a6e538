import asyncio
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.served_workflows import node
from tests.support.serving import eventually


class Outside:
    """The world that workflows have effects on. It counts calls by path, and can hold back its answers."""

    def __init__(self):
        self.calls = Counter()
        self.queries = []
        self.gate = asyncio.Event()
        self.server = RawTestServer(self._answer)

    def request(self, name, path):
        """An HTTP Request node. A path that starts with `held` is answered once the gate is set."""
        return node("httpRequest", name, 4.2, url=f"=http://127.0.0.1:{self.server.port}/{path}", options={})

    async def has(self, path):
        async def called():
            return self.calls[path]

        await eventually(called)

    async def _answer(self, request):
        self.calls[request.path[1:]] += 1
        self.queries.append(dict(request.query))
        if request.path.startswith("/held"):
            await self.gate.wait()
        return web.json_response({"path": request.path[1:]})


@pytest.fixture
async def outside():
    world = Outside()
    async with world.server:
        yield world
        world.gate.set()
