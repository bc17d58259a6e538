"""kovan leaves a primary that is one no longer, though its connections stay open."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

import pytest
from msgspec.structs import replace

from kovan.stores import open_store
from kovan_engine.hosting.storage.database import StorageUnavailable, retrying
from kovan_engine.hosting.storage.postgres import primary
from tests.support.backends import address_in, new_database, new_queue, shared_postgres
from tests.support.served_workflows import assign, chain, webhook
from tests.support.servers import Postgres
from tests.support.serving import eventually, serving


class Relay:
    """An address in front of PostgreSQL. `silence` cuts off the connections that are open, without closing them."""

    def __init__(self):
        self.open, self.silenced = set(), set()

    def silence(self):
        self.silenced |= self.open

    @asynccontextmanager
    async def listening(self, host, port=0):
        async with await asyncio.start_server(self._relay, host, port) as server:
            yield server.sockets[0].getsockname()[1]

    async def _relay(self, reader, writer):
        async def copy(source, target):
            with suppress(OSError):
                while data := await source.read(65536):
                    if writer not in self.silenced:
                        target.write(data)
            target.close()

        self.open.add(writer)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", shared_postgres().port)
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))
        self.open.remove(writer)


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(primary, "CHECK_EVERY_S", 0.2)


async def test_silent_connections_are_replaced(tmp_path):
    relay, address = Relay(), address_in(new_database())
    async with (
        relay.listening("127.0.0.1") as port,
        open_store(tmp_path, replace(address, port=port, statement_timeout_s=0)) as store,
        asyncio.timeout(60),
    ):
        await retrying(store.workflows.publish, [])
        relay.silence()
        with pytest.raises(StorageUnavailable):
            await store.workflows.publish([])
        await retrying(store.workflows.publish, [])


async def test_a_name_is_followed_to_its_new_address(tmp_path, monkeypatch):
    old, new, address = Relay(), Relay(), address_in(new_database())
    answer, resolve = ["127.0.0.1"], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **options: resolve(answer[0], *rest, **options))

    async def has_moved():
        await retrying(store.workflows.publish, [])
        return new.open and not old.open

    async with (
        old.listening("127.0.0.1") as port,
        new.listening("127.0.0.2", port),
        open_store(tmp_path, replace(address, host="primary.test", port=port)) as store,
    ):
        assert not await has_moved()
        answer[0] = "127.0.0.2"
        await eventually(has_moved)


@pytest.mark.parametrize("queued", [False, True])
async def test_no_process_is_ready_on_a_server_that_only_reads(tmp_path, queued):
    with Postgres(fsync="off") as postgres:
        settings = (new_queue() if queued else {}) | postgres.variables("postgres")
        async with serving(tmp_path, [chain("w", webhook("w"), assign(a=1))], **settings) as served:
            for read_only, readiness, status in (("on", 503, 503), ("off", 200, 200)):
                change = f"ALTER SYSTEM SET default_transaction_read_only = {read_only}"
                postgres.sql(change, "SELECT pg_reload_conf()")
                for process in (served, *served.workers):
                    await served.readiness(process, readiness)
                assert (await served.hook("w"))[0] == status
                for _ in range(25 if read_only == "on" else 0):  # reads that work must not make it ready in between
                    assert (await served.request("GET", "/healthz/readiness"))[0] == 503
                    await asyncio.sleep(0.1)
