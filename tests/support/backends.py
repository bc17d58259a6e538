"""Settings for a new, empty store or queue, on servers that all tests of one process share."""

import asyncio
import atexit
import itertools
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import cache

import msgspec

from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
from kovan.stores import open_store
from tests.support.servers import Postgres, Redis

LEASE_S = 3
_numbers = itertools.count()


def _kept(server):
    atexit.register(server.__enter__().__exit__)
    return server


@cache
def shared_postgres():
    """Migrating takes a second, so databases are copied from one that has the schema."""
    server = _kept(Postgres(fsync="off"))
    server.sql("CREATE DATABASE migrated")
    address = msgspec.json.encode(address_in(server.variables("migrated")))
    subprocess.run([sys.executable, "-m", "kovan_engine.hosting.storage.migrations"], input=address, check=True)
    return server


@cache
def shared_redis():
    return _kept(Redis())


def address_in(variables):
    return postgres_address(Variables(variables))


def new_database(template="migrated"):
    name = f"test_{next(_numbers)}"
    shared_postgres().sql(f"CREATE DATABASE {name} TEMPLATE {template}")
    return shared_postgres().variables(name)


def new_queue(redis=None):
    lease = {"QUEUE_WORKER_LOCK_DURATION": str(LEASE_S * 1000)}
    return new_database() | (redis or shared_redis()).variables(f"test-{next(_numbers)}") | lease


@asynccontextmanager
async def store_for_fixture(home, address):
    """A fixture is set up and torn down in different tasks, and a store must be closed by the task that opened it."""
    opened, closing = asyncio.Future(), asyncio.Event()

    async def hold():
        async with open_store(home, address) as store:
            opened.set_result(store)
            await closing.wait()

    holder = asyncio.create_task(hold())
    await asyncio.wait([opened, holder], return_when=asyncio.FIRST_COMPLETED)
    try:
        yield opened.result()
    finally:
        closing.set()
        await holder


BACKENDS = {"sqlite": dict, "postgres": new_database, "queue": new_queue}
