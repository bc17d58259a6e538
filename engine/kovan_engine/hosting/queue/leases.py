"""Renews a worker's leases from a thread and a connection of its own, so that a busy event loop loses none."""

import asyncio
import threading
import time

from msgspec.structs import replace

from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.queue.connection import Outage
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.postgres.database import PostgresDatabase
from kovan_engine.hosting.storage.records import now_ms

# A renewal is also how a worker learns of a cancellation.
LONGEST_INTERVAL_S = 1.0
RENEWALS_PER_LEASE = 5


class LeaseRenewer:
    def __init__(self, supervisor: Supervisor, address: PostgresAddress, lease_ms: int) -> None:
        self._supervisor = supervisor
        self._lease_ms = lease_ms
        # A connection that has gone silent must be given up while there is time for another.
        limit_s = lease_ms / 2000
        self._address = replace(address, pool_size=1, connect_timeout_s=limit_s, statement_timeout_s=limit_s)
        self._loop = asyncio.get_running_loop()
        self._outage = Outage("Renewing leases")
        self._renewed_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._keep()), name="leases", daemon=True)

    @property
    def renewing(self) -> bool:
        return not self._outage.ongoing and time.monotonic() - self._renewed_at < self._lease_ms / 1000

    def start(self) -> None:
        self._thread.start()

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.to_thread(self._thread.join, 2)

    async def _keep(self) -> None:
        interval_s = min(self._lease_ms / 1000 / RENEWALS_PER_LEASE, LONGEST_INTERVAL_S)
        async with PostgresDatabase.open(self._address) as database:
            store = ExecutionStore(database)
            while not await asyncio.to_thread(self._stopping.wait, interval_s):
                try:
                    await self._renew(store)
                    self._renewed_at = time.monotonic()
                    self._outage.ends()
                except Exception as error:  # whatever it is, the worker is not ready until a renewal works
                    self._outage.begins(error)

    async def _renew(self, store: ExecutionStore) -> None:
        """With none held, it still shows that PostgreSQL answers."""
        held = self._supervisor.leased()
        if lost := await store.renew(held, now_ms() + self._lease_ms):
            self._loop.call_soon_threadsafe(self._supervisor.let_go, held, lost)
