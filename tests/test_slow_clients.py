"""Connections that never finish a request, or never authenticate, are closed. No other is."""

import asyncio
from contextlib import suppress

import pytest
from aiohttp import web

from kovan.settings.listening import listen
from kovan_broker.config import BrokerConfig, Tenant
from kovan_common import slow_clients
from kovan_common.web_server import serve_app
from tests.support.scripted_runner import served_broker

HEAD = b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(autouse=True)
def quick_turns(monkeypatch):
    monkeypatch.setattr(slow_clients, "TURN_S", 0.02)


async def until_closed(port, first, again=b""):
    """Send `first`, and then `again` over and over. Gives all that came back."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(first)
    received = b""
    async with asyncio.timeout(30):
        with suppress(ConnectionError):
            while not reader.at_eof():
                writer.write(again)
                with suppress(TimeoutError):
                    received += await asyncio.wait_for(reader.read(4096), 0.02)
    writer.close()
    return received


async def test_unfinished_requests_are_cut_off_and_a_slow_answer_is_not():
    async def slow(request):
        with suppress(ConnectionError):
            await request.read()
        await others_are_closed.wait()
        return web.Response(text="done")

    app, others_are_closed = web.Application(), asyncio.Event()
    app.router.add_post("/", slow)
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        async with serve_app(app, listener):
            reader, patient = await asyncio.open_connection("127.0.0.1", port)
            patient.write(HEAD % 2 + b"{}")
            sent = [(b"", b""), (b"GET / HTTP/1.1\r\nX: ", b"x"), (HEAD % 10**6, b""), (HEAD % 10**6, b"x")]
            assert await asyncio.gather(*(until_closed(port, *each) for each in sent)) == [b""] * 4
            others_are_closed.set()
            assert await reader.readuntil(b"done")
            patient.close()


async def test_a_broker_closes_strangers_however_busy_and_keeps_its_runners():
    async with served_broker(BrokerConfig({"a": Tenant(token="a-app")}, "shared")) as served:
        runner = await served.runner("shared")
        probe = b"GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n"
        assert b"200 OK" in await until_closed(int(served.url.rpartition(":")[2]), probe, probe)
        assert served.broker.ready and not runner.connection.closed
