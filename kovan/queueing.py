"""Opens the link to the Redis that the settings name."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from kovan.errors import UsageError
from kovan.stores import needing_queue_extra
from kovan_engine.hosting.queue.address import RedisAddress

with needing_queue_extra():
    from kovan_engine.hosting.queue.connection import REDIS_FAILURES
    from kovan_engine.hosting.queue.link import Link


@asynccontextmanager
async def open_link(address: RedisAddress) -> AsyncIterator[Link]:
    async with aclosing(Link(address)) as link:
        try:
            await link.check()
        except REDIS_FAILURES as error:
            raise UsageError(
                f"Redis at {address.host}:{address.port} cannot be used: {error}\nCheck QUEUE_BULL_REDIS_*."
            ) from None
        yield link
