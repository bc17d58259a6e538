"""How long a search takes among many executions, and what the index costs webhooks.

    python -m bench.serving.search [--executions 1000000] [--postgres]
    python -m bench.serving.search --webhooks [--postgres]

For searches, one execution is run for real. It is copied with SQL, each copy with an order number, an address and a
time of its own, and the server's indexer takes them all. Times are the medians of five requests to the API.

For webhooks, a server with the index and one without take calls in turns. The figure is the CPU time of all their
processes, with PostgreSQL's, for each call: while calls come in, and with the indexing that was put off meanwhile.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import psutil

from kovan.stores import open_store
from kovan_engine.hosting.search import indexer
from kovan_engine.model.values.dates import iso_text
from tests.support.backends import address_in, new_database, shared_postgres
from tests.support.served_workflows import assign, chain, webhook
from tests.support.serving import serving

WORKFLOW = chain("order", webhook("order"), assign(order="={{ $json.body.order }}"))
FIRST_START = 1_700_000_000_000


def sql(served, statement):
    if database := served.environment.get("DB_POSTGRESDB_DATABASE"):
        shared_postgres().sql(statement, database=database)
    else:
        with closing(sqlite3.connect(served.home / "kovan.sqlite")) as connection:
            connection.executescript(statement)


def multiply(served, count, on_postgres):
    numbers = f"WITH RECURSIVE ids(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM ids WHERE n < {count})"
    text = "convert_from(ports, 'UTF8')" if on_postgres else "CAST(ports AS TEXT)"
    text = f"replace(replace({text}, 'NUMBER', CAST(n + 7000000 AS TEXT)), 'COLOUR', 'colour' || (n % 2))"
    ports = f"convert_to({text}, 'UTF8')" if on_postgres else f"CAST({text} AS BLOB)"
    same = "tenant, workflow_id, version, mode, status, fencing_token, claims_without_progress, state, node_run_bytes"
    start = f"{FIRST_START} + CAST(n AS BIGINT) * 1000"
    if on_postgres:  # a million changes of the tenant's usage in one transaction would take quadratic time
        sql(served, "DROP TRIGGER count_insert_on_executions ON executions")
    sql(
        served,
        f"""{numbers} INSERT INTO executions (id, created_at, started_at, finished_at, {same})
        SELECT n, {start}, {start}, {start}, {same} FROM ids CROSS JOIN executions WHERE id = 1;
        {numbers} INSERT INTO node_runs SELECT n, position, node, item_counts, summary, {ports}
        FROM ids CROSS JOIN node_runs WHERE execution_id = 1""",
    )


async def index(store):
    """All that is left, in this process. It gives the CPU time."""
    indexer.PAUSE_IF_IDLE, indexer.PAUSE_IF_BUSY, started = 0, 0, time.process_time()
    await indexer.Indexer(store).catch_up(to_the_last=True)
    return time.process_time() - started


async def searches(root, count, settings):
    async with serving(root, [WORKFLOW], EXECUTIONS_DATA_PRUNE="false", **settings) as served:
        await served.hook("order", {"order": "ORD-NUMBER", "email": "userNUMBER@example.com", "colour": "COLOUR"})
        await served.kill()
        multiply(served, count, bool(settings))
        async with open_store(served.home, address_in(settings)) as store:
            print(f"Indexing took {1e6 * await index(store) / count:.0f} µs of CPU for each of {count:,}.", flush=True)
        await served.start()
        minute = {"startedAfter": iso_text(FIRST_START + 100_000), "startedBefore": iso_text(FIRST_START + 159_000)}
        for name, query in {
            "an old order number": {"q": "ORD-7000123"},
            "an address": {"q": f"user{7000000 + count // 2}@example.com"},
            "an id": {"q": str(count // 3)},
            "a word that none has": {"q": "nowhere"},
            "a word that all have": {"q": "example"},
            "that, among errors": {"q": "example", "status": "error"},
            "an old minute": minute,
            "two common words, never together": {"q": "colour0 colour1"},
        }.items():
            times, cpu_before = [], cpu_s(served)
            for _ in range(5):
                started = time.perf_counter()
                _, page = await served.api("GET", "executions", params=query)
                times.append(1000 * (time.perf_counter() - started))
            more = f", to go on below {page['nextCursor']}" if page["nextCursor"] else ""
            cost = f"{statistics.median(times):>8.0f} ms{200 * (cpu_s(served) - cpu_before):>8.0f} ms of CPU"
            print(f"{name:<36}{cost}  {len(page['data'])} found{more}", flush=True)


def cpu_s(served):
    own = psutil.Process(served.process.pid)
    processes = [own, *own.children(recursive=True)]
    if database := served.environment.get("DB_POSTGRESDB_DATABASE"):
        processes += [
            each for each in psutil.Process().children(recursive=True) if database in " ".join(each.cmdline()).split()
        ]
    return sum(sum(each.cpu_times()[:4]) for each in processes)


async def webhooks(root, settings, calls=2000, turns=5):
    async def cost(served, store):
        async def call(numbers):
            for number in numbers:
                assert (await served.hook("order", {"order": f"ORD-{number}"}))[0] == 200

        before, numbers = cpu_s(served), iter(range(calls))
        await asyncio.gather(*(call(numbers) for _ in range(32)))
        meanwhile = cpu_s(served) - before
        in_all = await index(store) + cpu_s(served) - before
        return 1e6 * meanwhile / calls, 1e6 * in_all / calls

    async with AsyncExitStack() as stack:
        servers = []
        for has_index in (False, True):
            served = await stack.enter_async_context(
                serving(Path(tempfile.mkdtemp(dir=root)), [WORKFLOW], **settings())
            )
            for event in () if has_index else ("insert", "update"):
                on_table = "ON executions" if "DB_TYPE" in served.environment else ""
                sql(served, f"DROP TRIGGER note_unindexed_on_{event} {on_table}")
            store = await stack.enter_async_context(open_store(served.home, address_in(served.environment)))
            servers.append((served, store))
        costs = [[await cost(*each) for each in servers] for _ in range(turns + 1)][1:]
    print(f"Without the index, a call takes {statistics.median(plain for (plain, _), _ in costs):.0f} µs of CPU.")
    for at, name in enumerate(("While calls come in", "With all indexing")):
        ratios = sorted(indexed[at] / plain[at] for plain, indexed in costs)
        print(f"{name}: {statistics.median(ratios):.3f} times that, from {ratios[0]:.3f} to {ratios[-1]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--executions", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--webhooks", action="store_true")
    options = parser.parse_args()
    new_settings = new_database if options.postgres else dict
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        asyncio.run(
            webhooks(root, new_settings) if options.webhooks else searches(root, options.executions, new_settings())
        )
