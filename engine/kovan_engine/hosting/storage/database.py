"""The little that the store needs from a database, so that its logic and SQL are written once for all of them.

A transaction is a coroutine function of a `Session`. It may be called more than once, so it must change nothing but
the database. It must await nothing but the session, because others wait for its locks.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar

from anyio.abc import TaskGroup

from kovan_common import log

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Row = tuple[Any, ...]
Values = dict[str, Any]

LIST_FILTERS = ("tenant", "workflow_id", "status")
RETRY_AFTER_S = 0.5


class StorageUnavailable(Exception):
    """The database cannot do the work now: it is full, locked or unreachable. The work may be tried again."""


class CommitUncertain(StorageUnavailable):
    """The database was lost during the commit. Only work that is harmless to repeat may be tried again."""


class QuotaExceeded(StorageUnavailable):
    """The tenant has no room for this, and waiting would not help. The text names the setting."""


class Session(Protocol):
    async def __call__(self, query: str, *values: Values) -> list[Row]:
        """Run the named query of a `.sql` file once for each of the values, in order, and return the rows of all."""


Transaction = Callable[[Session], Awaitable[T]]
# A transaction on several executions at once. It returns a result for each item.
Batch = Callable[[Session, list[Item]], Awaitable[list[T]]]


class Database(Protocol):
    tasks: TaskGroup  # cancelled when the database is closed

    async def write(self, work: Transaction[T], *, flush: bool = False) -> T:
        """Commit the work as a whole. It then survives a kill, and with `flush` a power cut too."""

    async def write_batched(
        self, work: Batch[Item, T], execution_id: int, item: Item, *, flush: bool = False, one_query: bool = False
    ) -> T:
        """As `write`, but items that come together for the same `work` may share its round trips and its commit.

        An item may lock no execution but its own. With `one_query`, the work needs no BEGIN and COMMIT around it.
        """

    async def read(self, query: str, *values: Values) -> list[Row]:
        """For look-ups by key."""

    async def scan(self, query: str, *values: Values) -> list[Row]:
        """For reads that may take long. They hold up no other work."""


def statement(query: str, *values: Values) -> Transaction[list[Row]]:
    """A transaction that runs one query."""
    return lambda session: session(query, *values)


async def retrying(action: Callable[P, Awaitable[T]], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Try until the store is available: an execution that was acknowledged must not fail of a full disk."""
    complained = False
    while True:
        try:
            return await action(*arguments, **keywords)
        except QuotaExceeded:
            raise
        except StorageUnavailable as error:
            if not complained:
                log.error("store_unavailable", message=f"An execution waits for the store: {error}")
            complained = True
        await asyncio.sleep(RETRY_AFTER_S)


def resolve(future: asyncio.Future[T], outcome: T | Exception) -> None:
    """Give a result or an exception to whoever awaits the future, unless they have been cancelled."""
    if not future.done():
        future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)


@cache
def load_queries(driver: str) -> tuple[dict[str, str], Any]:
    """The text of each query with the placeholders of `driver`, and aiosql's adapter for that driver."""
    import aiosql  # here, since it takes 2 MiB, and tenants' processes load this module but run no query

    source = "\n".join(path.read_text() for path in sorted(Path(__file__).parent.glob("*.sql")))
    queries = aiosql.from_str(source + _list_queries(), driver, mandatory_parameters=False)
    names = (name for name in queries.available_queries if not name.endswith("_cursor"))
    return {name: getattr(queries, name).sql for name in names}, queries.driver_adapter


def list_query_name(filters: Iterable[str]) -> str:
    return "_".join(["list_executions", *filters])


def _list_queries() -> str:
    """One query for each set of filters, because planners use no index for `:x IS NULL OR x = :x`."""
    sets = [[name for bit, name in enumerate(LIST_FILTERS) if mask >> bit & 1] for mask in range(8)]
    return "".join(
        f"\n-- name: {list_query_name(filters)}\nSELECT * FROM executions WHERE id < :before_id"
        f"{''.join(f' AND {name} = :{name}' for name in filters)} ORDER BY id DESC LIMIT :limit;\n"
        for filters in sets
    )
