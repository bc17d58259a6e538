"""An execution that was acknowledged waits out a full disk or an absent database, and does not fail of it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from kovan_common import log
from kovan_engine.hosting.storage.database import StorageUnavailable

P = ParamSpec("P")
T = TypeVar("T")
RETRY_AFTER_S = 0.5


async def patiently(action: Callable[P, Awaitable[T]], *arguments: P.args, **keywords: P.kwargs) -> T:
    complained = False
    while True:
        try:
            return await action(*arguments, **keywords)
        except StorageUnavailable as error:
            if not complained:
                log.error("store_unavailable", message=f"An execution waits for the store: {error}")
            complained = True
        await asyncio.sleep(RETRY_AFTER_S)
