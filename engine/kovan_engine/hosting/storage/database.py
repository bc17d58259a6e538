"""The little that the store needs from a database, so that its logic and SQL are written once for all of them.

Work is a plain function of a `Session`. It may be called more than once, on any thread, so it must change nothing
but the database.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import aiosql

T = TypeVar("T")
Row = tuple[Any, ...]
Values = Mapping[str, Any]


class StorageUnavailable(Exception):
    """The database cannot do the work now: its disk is full, or it is unreachable. The work may be tried again."""


class CommitUncertain(StorageUnavailable):
    """The database was lost during the commit. Only work that is harmless to repeat may be tried again."""


class Share(NamedTuple):
    """Says that work locks one `row` of `executions` and nothing that others do.

    Its statements may then be interleaved with those of other work of the same `kind`, in one transaction.
    """

    kind: str
    row: int
    one_statement: bool = False


class Session(Protocol):
    """Runs the queries of `queries.sql` by name."""

    def rows(self, query: str, values: Values) -> list[Row]: ...

    def change(self, query: str, values: Values) -> int:
        """Return the number of rows changed."""

    def many(self, query: str, values: Iterable[Values]) -> list[Row]:
        """Run the query for each of the values, in order, and return the rows of all."""


class Database(Protocol):
    async def write(self, work: Callable[[Session], T], *, flush: bool = False, share: Share | None = None) -> T:
        """Commit the work as a whole. It then survives a kill, and with `flush` a power cut too."""

    async def read(self, work: Callable[[Session], T]) -> T:
        """For look-ups by key."""

    async def scan(self, work: Callable[[Session], T]) -> T:
        """For reads that may take long. They hold up no other work."""

    async def close(self) -> None: ...


def load_queries(driver: str) -> dict[str, str]:
    """The text of each query, with parameters as `driver` (an aiosql driver name) spells them."""
    source = Path(__file__).with_name("queries.sql").read_text()
    queries = aiosql.from_str(source + _list_queries(), driver, mandatory_parameters=False)
    return {name: getattr(queries, name).sql for name in queries.available_queries if not name.endswith("_cursor")}


LIST_FILTERS = ("tenant", "workflow_id", "status")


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
