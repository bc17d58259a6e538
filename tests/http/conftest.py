from contextlib import AsyncExitStack

import pytest_asyncio
from aiohttp.test_utils import TestServer

from tests.http.mock import application
from tests.support.engines import engine  # noqa: F401


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def serve():
    """Starts the mock on a free loopback port, with further routes if given, and returns its origin."""
    async with AsyncExitStack() as servers:

        async def start(**routes):
            app = application()
            for name, handler in routes.items():
                app.router.add_route("*", f"/{name}", handler)
            server = await servers.enter_async_context(TestServer(app))
            return f"http://127.0.0.1:{server.port}"

        yield start


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def origin(serve):
    return await serve()
