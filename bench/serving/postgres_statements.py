"""Time every statement of the store on a PostgreSQL with a million executions, to find one that lacks an index.

    python -m bench.serving.postgres_statements [--finished 1000000] [--waiting 100000]

Each runs in a transaction that is rolled back, with a plan made for its values and with the one that PostgreSQL may
keep for any values (lists and other scans never get that one). `pages` are those that it touched: a look-up by
index needs a few dozen at most.
"""

import argparse
import asyncio
import json
from pathlib import Path

from kovan.stores import open_store
from kovan_engine.hosting.storage.database import load_queries
from tests.support.backends import address_in
from tests.support.servers import Postgres

FILL = """
INSERT INTO executions (id, tenant, workflow_id, version, mode, status, created_at, finished_at, wake_at, lease_until,
    parent_id, parent_call, fencing_token, claims_without_progress, state)
SELECT n, 'tenant' || n % 5, 'flow' || n % 50, 'v' || n % 50, 'webhook', status, n,
    CASE WHEN n <= {finished} THEN n END, CASE WHEN status = 'waiting' THEN 1e13 + n END, 1e13,
    CASE WHEN n % 10 = 0 THEN n - 1 END, CASE WHEN n % 10 = 0 THEN 'awaited:1' END, 1, 0, '{{}}'
FROM generate_series(1, {finished} + {waiting} + 200) AS n, LATERAL (SELECT CASE
    WHEN n <= {finished} THEN CASE WHEN n % 997 = 0 THEN 'error' ELSE 'success' END
    WHEN n <= {finished} + {waiting} THEN 'waiting' WHEN n % 2 = 0 THEN 'new' ELSE 'running' END AS status) AS chosen;
INSERT INTO node_runs SELECT id, 0, 'node', '[]', '{{}}', '[]' FROM executions;
INSERT INTO workflow_versions SELECT 'v' || n, 'tenant' || n % 5, 'flow' || n, 'name', 0, ''
FROM generate_series(0, 60) AS n
"""


def literal(name, kind, running_id):
    texts = {"tenant": "tenant1", "workflow_id": "flow1", "status": "running"}
    numbers = {
        "limit": 50,
        "count": 50,
        "position": 0,
        "fencing_token": 1,
        "after_id": 0,
        "before": 1000,
        "now": 2_000_000,
    }
    numbers |= {"fencing_token": 1, "suspect_at": 4}
    if name in ("finished_at", "parent_id"):
        return "NULL"
    return f"'{texts.get(name, 'x')}'" if kind in ("text", "bytea") else str(numbers.get(name, running_id))


async def measure(connection, sql, parameters, running_id):
    kinds = [each.name for each in (await connection.prepare(sql)).get_parameters()]
    values = ", ".join(literal(*pair, running_id) for pair in zip(parameters, kinds, strict=True))
    values = values and f"({values})"
    await connection.execute(f"PREPARE timed AS {sql}")
    figures = []
    for mode in ("force_custom_plan", "force_generic_plan"):
        await connection.execute(f"BEGIN; SET LOCAL plan_cache_mode = {mode}")
        [found] = json.loads(
            await connection.fetchval(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE timed{values}")
        )
        await connection.execute("ROLLBACK")
        figures += [found["Execution Time"], found["Plan"]["Shared Hit Blocks"] + found["Plan"]["Shared Read Blocks"]]
    await connection.execute("DEALLOCATE timed")
    return figures


async def main(options):
    with Postgres(fsync="off") as postgres:
        async with open_store(Path(), address_in(postgres.variables("postgres"))) as store:
            postgres.sql(FILL.format_map(vars(options)), "VACUUM ANALYZE")
            running_id = (options.finished + options.waiting + 100) | 1
            print(f"{'statement':<44}{'ms':>9}{'pages':>9}{'kept: ms':>10}{'pages':>9}")
            async with store.database.connection() as connection:
                queries, adapter = load_queries("asyncpg")
                for name, sql in queries.items():
                    if not sql.startswith("INSERT"):
                        parameters = adapter.var_sorted[name]
                        figures = await measure(connection, sql, parameters, running_id)
                        print("{:<44}{:>9.2f}{:>9}{:>10.2f}{:>9}".format(name, *figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--finished", type=int, default=1_000_000)
    parser.add_argument("--waiting", type=int, default=100_000)
    asyncio.run(main(parser.parse_args()))
