"""The vendor behind the triggers of `tests/integrations/packages/n8n-nodes-events`."""

import asyncio
import hmac
import json
from collections import defaultdict
from itertools import count

import aiohttp
from aiohttp import web

from tests.support.loopback import LoopbackService


class Events(LoopbackService):
    def __init__(self):
        self.feeds, self.polls, self.broken_feeds = defaultdict(list), defaultdict(list), set()
        self.hooks, self.pings, self.checks = {}, {}, 0
        self.questions, self.lines = asyncio.Queue(), asyncio.Queue()
        self.meeting = asyncio.Barrier(2)
        self._ids = count(1)
        super().__init__(
            web.get("/feeds/{name}", self._poll),
            web.post("/questions", self._ask),
            web.get("/hooks", self._list),
            web.post("/hooks", self._add),
            web.delete("/hooks/{id}", self._remove),
            web.get("/meeting", self._meet),
        )

    async def __aenter__(self):
        self._socket = await asyncio.start_server(lambda *ends: self.lines.put_nowait(ends), "127.0.0.1")
        self.port = self._socket.sockets[0].getsockname()[1]
        return await super().__aenter__()

    async def __aexit__(self, *_):
        self._socket.close()
        await super().__aexit__()

    def hooks_for(self, topic):
        return [hook for hook in self.hooks.values() if hook["topic"] == topic]

    @staticmethod
    def signed(hook, event):
        """Options for a request. The spaces in its body would not survive parsing."""
        body = json.dumps(event, indent=3).encode()
        signature = hmac.new(hook["secret"].encode(), body, "sha256").hexdigest()
        return {"data": body, "headers": {"content-type": "application/json", "x-signature": signature}}

    async def _poll(self, request):
        name = request.match_info["name"]
        self.polls[name].append(dict(request.query))
        if name in self.broken_feeds:
            return web.Response(status=503)
        return web.json_response(self.feeds[name][int(request.query["seen"]) :])

    async def _list(self, _):
        self.checks += 1
        return web.json_response(list(self.hooks))

    async def _add(self, request):
        hook = await request.json()
        async with aiohttp.request("GET", hook["address"], params={"challenge": hook["topic"]}) as response:
            assert await response.text() == hook["topic"]
        self.hooks[hook_id := str(next(self._ids))] = hook
        self.pings[hook["topic"]] = asyncio.create_task(self._ping(hook))
        return web.json_response({"id": hook_id})

    async def _ping(self, hook):
        """It races with the answer to the registration."""
        async with aiohttp.request("POST", hook["address"], **self.signed(hook, {})) as response:
            return response.status

    async def _remove(self, request):
        del self.hooks[request.match_info["id"]]
        return web.json_response({})

    async def _ask(self, request):
        self.questions.put_nowait(await request.json())
        return web.json_response({})

    async def _meet(self, _):
        await self.meeting.wait()
        return web.json_response({})
