"""Connections to PostgreSQL's primary, whichever server that is after a failover.

A failover need not close a connection. The old primary may answer on as a standby, or fall silent, or even take writes
while its name leads elsewhere. So a sentinel connection is checked each second for all three. When it fails, every
connection is dropped, and no other is made before a new sentinel has found a server that takes writes.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self
from weakref import WeakSet

import anyio
import asyncpg

from kovan_common import log
from kovan_common.background import background_tasks
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.postgres.address import PostgresAddress, Use

CHECK_EVERY_S = 1.0
RECONNECT_AFTER_S = 0.2
# Silence is counted in turns of a timer, not by the clock: an event loop that was held up has heard nothing either.
SILENT_TURNS = 6
# A process that was just killed may not have been noticed yet.
WAIT_FOR_LOCK = "3s"
UNAVAILABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,  # shutting down, starting up, or a statement's timeout
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.InvalidTransactionStateError,  # an idle transaction was ended, or this is a standby now
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.PostgresSystemError,
)


class InUse(Exception):
    """A single server and a queue, or two single servers, would take over each other's executions."""


class Primary:
    def __init__(self, address: PostgresAddress, use: Use) -> None:
        self.address = address
        self._use = use
        self._connections: WeakSet[asyncpg.Connection] = WeakSet()
        self._trouble: Exception | None = None
        self._checked = asyncio.Event()
        self._silent_turns = 0
        self._pool = asyncpg.create_pool(
            min_size=0,
            max_size=address.pool_size,
            init=self._prepare,
            reset=_keep_settings,
            max_queries=2**62,
            max_cached_statement_lifetime=0,
            command_timeout=address.statement_timeout_s + 5 if address.statement_timeout_s else None,
            target_session_attrs="read-write",
            **address.connect_arguments(),
        )

    @classmethod
    @asynccontextmanager
    async def follow(cls, address: PostgresAddress, use: Use) -> AsyncIterator[Self]:
        primary = cls(address, use)
        await primary._pool
        try:
            async with background_tasks() as tasks:
                tasks.start_soon(primary._watch)
                tasks.start_soon(primary._count_silence)
                yield primary
        finally:
            primary._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[asyncpg.Connection]:
        """Raises `StorageUnavailable`, or `InUse` at the start."""
        await self._checked.wait()
        if isinstance(self._trouble, InUse):
            raise self._trouble
        if self._trouble:
            raise _unavailable(self._trouble)
        try:
            connection = await self._pool.acquire()
            try:
                yield connection
            except BaseException as error:
                # The pool would wait for a statement that was cut off, and on a silent connection for ever.
                with suppress(asyncpg.InterfaceError):
                    cut_off = isinstance(error, OSError | asyncio.CancelledError | StorageUnavailable)
                    if cut_off or connection.is_in_transaction():
                        connection.terminate()
                raise
            finally:
                # What was committed stays so, even if the connection breaks now.
                with suppress(*UNAVAILABLE):
                    await self._pool.release(connection)
        except UNAVAILABLE as error:
            if isinstance(error, ValueError):  # asyncpg's refusal of an argument
                raise
            raise _unavailable(error) from error

    async def _watch(self) -> None:
        was_reached = False
        while True:
            try:
                addresses = await self._resolve()
                sentinel = await asyncpg.connect(**self.address.connect_arguments())
                self._connections.add(sentinel)
                self._silent_turns = 0
                await self._lock(sentinel, insist=not was_reached)
                was_reached = True
                await self._check_until_lost(sentinel, addresses)
            except Exception as error:
                if was_reached and not self._trouble:
                    log.error("postgres_lost", message=f"kovan connects anew: {error!r}")
                self._trouble = error
                self._checked.set()
            finally:
                self._disconnect()
            await asyncio.sleep(RECONNECT_AFTER_S)

    async def _check_until_lost(self, sentinel: asyncpg.Connection, addresses: set[object]) -> None:
        while await sentinel.fetchval("SHOW transaction_read_only") == "off":
            self._silent_turns, self._trouble = 0, None
            self._checked.set()
            await asyncio.sleep(CHECK_EVERY_S)
            if found := await self._resolve():
                if addresses - found:
                    raise ConnectionError(f"{self.address.host} leads to another address now")
                addresses = found
        raise ConnectionError("the server is read-only, as a standby is")

    async def _count_silence(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            self._silent_turns += 1
            if self._silent_turns > SILENT_TURNS:
                self._disconnect()

    async def _resolve(self) -> set[object]:
        """Empty if the name server has no answer, which is no reason to leave a primary that works."""
        with suppress(OSError), anyio.move_on_after(CHECK_EVERY_S):
            found = await asyncio.get_running_loop().getaddrinfo(self.address.host, None, type=socket.SOCK_STREAM)
            return {each[4][0] for each in found}
        return set()

    async def _lock(self, sentinel: asyncpg.Connection, *, insist: bool) -> None:
        """Guard against a wrong setting. After a reconnection, the lock may be held by our own lost session."""
        if self._use != "visit":
            lock = f"pg_{'' if insist else 'try_'}advisory_lock{'' if self._use == 'alone' else '_shared'}"
            await sentinel.execute("SELECT set_config('lock_timeout', $1, false)", WAIT_FOR_LOCK)
            try:
                await sentinel.execute(f"SELECT {lock}(hashtext('kovan'), hashtext($1))", self.address.schema)
            except asyncpg.LockNotAvailableError:
                raise InUse from None

    def _disconnect(self) -> None:
        while self._connections:
            self._connections.pop().terminate()

    async def _prepare(self, connection: asyncpg.Connection) -> None:
        self._connections.add(connection)
        await connection.execute(
            "SELECT set_config('search_path', $1, false), set_config('statement_timeout', $2, false),"
            " set_config('idle_in_transaction_session_timeout', $3, false),"
            " set_config('default_transaction_isolation', 'read committed', false),"
            # Plans are kept, and one that was made while a table was empty must not read all of it later.
            " set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false),"
            " (SELECT set_config(name, 'lz4', false) FROM pg_settings"
            "  WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))",
            self.address.quoted_schema,
            str(int(self.address.statement_timeout_s * 1000)),
            str(int(self.address.idle_transaction_s * 1000)),
        )
        await connection.set_type_codec(
            "text", schema="pg_catalog", encoder=_encode_text, decoder=_decode_text, format="binary"
        )


async def _keep_settings(_: asyncpg.Connection) -> None:
    """In place of the pool's reset, which would undo `_prepare` and cost a round trip."""


def _unavailable(cause: Exception) -> StorageUnavailable:
    return StorageUnavailable(f"PostgreSQL is not available: {str(cause) or type(cause).__name__}")


def _encode_text(text: str) -> bytes:
    """PostgreSQL's text cannot hold NUL, so a noncharacter stands in for it."""
    return text.replace("\0", "\uffff").encode(errors="replace")


def _decode_text(data: bytes) -> str:
    return data.decode().replace("\uffff", "\0")
