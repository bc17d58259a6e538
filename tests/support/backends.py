"""Settings for a new, empty store or queue, on servers that all tests of one process share."""

import atexit
import itertools
import subprocess
import sys
from functools import cache

import msgspec

from kovan.settings.queue import postgres_address
from kovan.settings.variables import Variables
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


BACKENDS = {"sqlite": dict, "postgres": new_database, "queue": new_queue}
