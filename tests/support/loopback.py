from aiohttp import web
from aiohttp.test_utils import TestServer


class LoopbackService:
    """Serves its routes at `url` for the length of an `async with`."""

    def __init__(self, *routes, **options):
        application = web.Application(**options)
        application.add_routes(routes)
        self._server = TestServer(application)

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url("")).rstrip("/")
        return self

    async def __aexit__(self, *_):
        await self._server.close()
