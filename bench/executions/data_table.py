"""How long Data Table operations take in a small and a large table.

    python -m bench.executions.data_table [--rows 100000] [--postgres]

Each is one execution in this process, on a store that is open. The time is the shortest of three, by the clock.
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from kovan.stores import open_store
from kovan.workflows import Engine
from kovan_engine.hosting.executing.data_tables import StoredTables
from tests.support.backends import address_in, new_database
from tests.support.engines import chain, node
from tests.support.tables import FROM_INPUT, by_name, create, where

COLUMNS = {"email": "string", "state": "string", "total": "number", "due": "date"}
BY_EMAIL = ("email", "eq", "={{ $json.email }}")
# The parameters, and the number of input items.
OPERATIONS = {
    "get by equality": ({"operation": "get"} | where(BY_EMAIL), 1),
    "1,000 gets by equality": ({"operation": "get"} | where(BY_EMAIL), 1000),
    "1,000 upserts": ({"operation": "upsert"} | where(BY_EMAIL) | FROM_INPUT, 1000),
    "get by a part of a text": ({"operation": "get"} | where(("email", "ilike", "nobody")), 1),
    "the 50 largest": ({"operation": "get", "orderBy": True, "orderByColumn": "total"}, 1),
    "get all": ({"operation": "get", "returnAll": True}, 1),
}


async def milliseconds(engine, table, parameters, items):
    workflow = chain(node("Node", "dataTable", 1.1, {"dataTableId": by_name(table)} | parameters))
    started = time.perf_counter()
    await engine.run(workflow, items)
    return 1000 * (time.perf_counter() - started)


async def measure(engine, count):
    rows = [{"email": f"u{n}@example.com", "state": "new", "total": n % 977, "due": "2024-01-31"} for n in range(count)]
    await engine.run(chain(create("Create", table := f"{count} rows", COLUMNS)))
    times = {"insert all": await milliseconds(engine, table, FROM_INPUT, rows)}
    for name, (parameters, items) in OPERATIONS.items():
        times[name] = min([await milliseconds(engine, table, parameters, rows[-items:]) for _ in range(3)])
    return times | {"clear": await milliseconds(engine, table, {"resource": "table", "operation": "clear"}, [{}])}


async def main(options, home):
    address = address_in(new_database()) if options.postgres else None
    async with open_store(home, address) as store, Engine() as engine:
        engine.services.open_tables = lambda: nullcontext(StoredTables(store.tables, "default"))
        counts = (options.rows // 10, options.rows)
        small, large = [await measure(engine, count) for count in counts]
    print(f"{'ms, with so many rows':<28}{counts[0]:>10,}{counts[1]:>10,}")
    for name in small:
        print(f"{name:<28}{small[name]:>10.1f}{large[name]:>10.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--postgres", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
