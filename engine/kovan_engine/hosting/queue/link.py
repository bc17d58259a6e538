"""A process's whole use of Redis."""

from kovan_engine.hosting.queue.address import RedisAddress
from kovan_engine.hosting.queue.connection import connect
from kovan_engine.hosting.queue.jobs import Jobs
from kovan_engine.hosting.queue.replies import Replies


class Link:
    def __init__(self, address: RedisAddress) -> None:
        self._clients = (connect(address, text=True), connect(address, text=False))
        self.jobs = Jobs(self._clients[0], address.prefix)
        self.replies = Replies(self._clients[1], address.prefix)

    async def check(self) -> None:
        await self._clients[0].ping()

    async def aclose(self) -> None:
        await self.replies.flush()
        await self.jobs.flush()
        for client in self._clients:
            await client.aclose()
