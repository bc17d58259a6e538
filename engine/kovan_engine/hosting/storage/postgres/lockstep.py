"""Runs the store's work, which is written as plain functions, on an asynchronous connection.

Each piece of work has a greenlet, which pauses at every statement. Several pieces advance in step, and those that ask
for the same statement share one round trip. Threads would have to win the interpreter back from a busy event loop
after every statement.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from asyncpg import Connection
from greenlet import getcurrent, greenlet

from kovan_engine.hosting.storage.database import Row, Session, Values, load_queries

Work = Callable[[Session], Any]


class Statement(NamedTuple):
    """Its last parameter is a number that comes back at the start of each row, to say whose the row is."""

    sql: str
    parameters: tuple[str, ...]


@cache
def statements() -> dict[str, Statement]:
    return {name: _numbered(sql) for name, sql in load_queries("sqlite3").items()}


def _numbered(sql: str) -> Statement:
    names = tuple(dict.fromkeys(re.findall(r":(\w+)", sql)))
    sql = re.sub(r":(\w+)", lambda found: f"${names.index(found[1]) + 1}", sql).rstrip("; \n")
    if not sql.startswith("SELECT") and "RETURNING" not in sql:
        sql += " RETURNING 1"
    return Statement(f"WITH result AS ({sql}) SELECT ${len(names) + 1}::integer, * FROM result", names)


class _PausingSession:
    def rows(self, query: str, values: Values) -> list[Row]:
        return self._ask(query, [values])

    def change(self, query: str, values: Values) -> int:
        return len(self._ask(query, [values]))

    def many(self, query: str, values: Iterable[Values]) -> list[Row]:
        return self._ask(query, listed) if (listed := list(values)) else []

    def _ask(self, query: str, values: list[Values]) -> list[Row]:
        driver = getcurrent().parent
        assert driver
        rows: list[Row] = driver.switch((query, values))
        return rows


async def run_in_step(connection: Connection, works: Sequence[Work]) -> list[Any]:
    """The result of each piece of work. Statements go out in the order of `works`. One's failure ends all."""
    paused = [greenlet(work) for work in works]
    results: list[Any] = [None] * len(works)
    answers: dict[int, Any] = dict.fromkeys(range(len(works)), _PausingSession())
    while answers:
        asked: defaultdict[str, list[list[Any]]] = defaultdict(list)
        due, answers = answers, {}
        for number, answer in due.items():
            outcome = paused[number].switch(answer)
            if paused[number].dead:
                results[number] = outcome
                continue
            query, listed = outcome
            names = statements()[query].parameters
            asked[query] += ([*map(values.__getitem__, names), number] for values in listed)
            answers[number] = []
        for query, arguments in asked.items():
            for record in await connection.fetchmany(statements()[query].sql, arguments):
                answers[record[0]].append(record[1:])
    return results
