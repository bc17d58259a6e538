"""The vendor and the language model behind the nodes of `tests/integrations/packages`."""

import asyncio

from aiohttp import web

from tests.support.loopback import LoopbackService

KEY, PIN = "the-shops-secret-key", "named-like-no-secret"


class Shop(LoopbackService):
    """Order 404 does not exist. The model gives the `turns` in order, and then the last message as its text."""

    def __init__(self):
        self.orders, self.prompts, self.turns = [], [], []
        self.sessions = self.outages = 0
        self.open = asyncio.Event()  # a request for an order waits for it
        self.open.set()
        super().__init__(
            web.get("/orders/{id:.+}", self._order),
            web.post("/sessions", self._log_in),
            web.post("/model", self._answer),
        )

    async def __aexit__(self, *_):
        self.open.set()
        await super().__aexit__()

    def credentials(self):
        return [
            {"name": "shopApi", "type": "shopApi", "data": {"url": self.url, "key": KEY, "pin": PIN}},
            {"name": "shopSession", "type": "shopSession", "data": {"url": self.url, "password": KEY}},
            {"name": "modelApi", "type": "modelApi", "data": {"key": KEY}},
            {"name": "computed", "type": "shopSession", "data": {"url": self.url, "password": "={{ $json.password }}"}},
        ]

    async def _order(self, request):
        if (given := request.headers.get("Authorization")) not in (f"Key {KEY}", f"Session number-{self.sessions}"):
            return web.json_response({"refused": given}, status=401)
        self.orders.append(order := request.match_info["id"])
        await self.open.wait()
        if self.outages:
            self.outages -= 1
            return web.Response(status=503)
        return web.json_response({"order": order, **request.query}, status=404 if order == "404" else 200)

    async def _log_in(self, request):
        assert await request.json() == {"password": KEY}
        self.sessions += 1
        return web.json_response({"session": f"number-{self.sessions}"})

    async def _answer(self, request):
        self.prompts.append(prompt := await request.json())
        return web.json_response(self.turns.pop(0) if self.turns else {"text": prompt["messages"][-1]})
