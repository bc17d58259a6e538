"""Opens the queue on the Redis that the settings name."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from kovan.errors import UsageError
from kovan.stores import needing_queue_extra
from kovan_engine.hosting.queue.address import RedisAddress

with needing_queue_extra():
    from kovan_engine.hosting.queue.client import QueueClient
    from kovan_engine.hosting.queue.connection import REDIS_FAILURES


@asynccontextmanager
async def open_queue(address: RedisAddress) -> AsyncIterator[QueueClient]:
    async with AsyncExitStack() as stack:
        try:
            queue = await stack.enter_async_context(QueueClient.open(address))
        except REDIS_FAILURES as error:
            raise UsageError(
                f"Redis at {address.host}:{address.port} cannot be used: {error}\nCheck QUEUE_BULL_REDIS_*."
            ) from None
        yield queue
