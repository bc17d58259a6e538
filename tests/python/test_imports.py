import subprocess
import sys

import pytest

from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.python.preload import preload_for, with_dependencies
from tests.support.hosts import GUARD_OFF, started
from tests.support.python_tasks import run_python

# These need a screen, or are tools and jokes that act when imported.
_NOT_FOR_NODES = "antigravity this idlelib turtle turtledemo tkinter curses readline ensurepip lib2to3 nis"
_IMPORT_ALL = f"""
import sys, warnings
warnings.simplefilter("ignore")
failed = []
for name in sorted(sys.stdlib_module_names):
    try:
        name.startswith("_") or name in {_NOT_FOR_NODES.split()} or __import__(name)
    except Exception:
        failed.append(name)
"""
PANDAS = {"python_packages": ("pandas", "numpy")}


async def test_every_standard_module_that_this_python_has_can_be_imported(python_on_each_host):
    outside = subprocess.run([sys.executable, "-ISc", _IMPORT_ALL + "print(*failed)"], capture_output=True, text=True)
    assert (await python_on_each_host(_IMPORT_ALL + "return failed")).result == outside.stdout.split()


async def test_threads_asyncio_sqlite_zones_and_data_files_work(python_on_each_host):
    code = """
import asyncio, base64, datetime, decimal, hashlib, lzma, mimetypes, sqlite3, ssl, uuid, zlib, zoneinfo
from concurrent.futures import ThreadPoolExecutor
async def main():
    return await asyncio.to_thread(zlib.crc32, b"a")
counting = "with recursive n(i) as (select 1 union select i + 1 from n where i < 9999) select max(i) from n"
rows = sqlite3.connect(":memory:").execute(counting)
with ThreadPoolExecutor(64) as pool:
    return [
        asyncio.run(main()), sum(pool.map(abs, range(200))), rows.fetchone()[0], mimetypes.guess_type("a.png")[0],
        str(datetime.datetime(1990, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Istanbul"))), "ç".encode("cp1254").hex(),
        len(zoneinfo.available_timezones()) > 400, lzma.decompress(lzma.compress(b"x")).decode(), uuid.uuid1().version,
    ]
"""
    expected = [3904355907, 19900, 9999, "image/png", "1990-07-01 00:00:00+03:00", "e7", True, "x", 1]
    assert (await python_on_each_host(code)).result == expected


async def test_sqlite_sorts_a_large_table_without_a_temporary_file(python):
    code = """
import sqlite3
database = sqlite3.connect(":memory:")
database.execute("create table rows(n, text)")
database.executemany("insert into rows values (?, ?)", ((-n, "x" * 1000) for n in range(20_000)))
return database.execute("select * from rows order by n").fetchall()[0][0]
"""
    assert (await python(code)).result == -19_999


async def test_allowing_pandas_allows_what_it_imports(host):
    code = """
import io, pandas as pd
frame = pd.read_csv(io.StringIO("at,n\\n1 Feb 2024 10:00,2\\n3 Feb 2024 11:00,5"), parse_dates=["at"])
local = frame["at"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
return [local.dt.hour.tolist(), frame.resample("MS", on="at").n.sum().tolist(), frame.n.rolling(2).mean().tolist()]
"""
    policy = {"python_packages": ("pandas",)}
    with await started("python", *host, preload=preload_for(code, Policy(**policy))) as server:
        assert (await run_python(server, code, policy=policy)).result == [[19, 20], [7], [None, 3.5]]
        assert "not allowed" in (await run_python(server, "import numpy", policy=policy)).error["message"]


@pytest.mark.parametrize("guard_on", [True, False])
async def test_random_state_is_fresh_in_every_task(guard_on):
    code = "import numpy, random, uuid\nreturn [numpy.random.rand(), random.random(), uuid.uuid4()]"
    changes = [] if guard_on else [GUARD_OFF["reseeding"]]
    with await started("python", *changes, preload=frozenset({"numpy"})) as server:
        first, second = [(await run_python(server, code, policy=PANDAS)).result for _ in range(2)]
    assert [one != other for one, other in zip(first, second, strict=True)] == [guard_on, True, True]


async def test_errors_tell_not_allowed_from_not_installed_from_denied(python):
    async def message(code, **policy):
        return (await python(code, policy=policy)).error["message"]

    for code in ("import pandas", "from pandas.io import api", "import importlib; importlib.import_module('pandas')"):
        assert await message(code) == (
            "The package 'pandas' is not allowed. "
            "Ask the operator to add it to python_packages (N8N_RUNNERS_EXTERNAL_ALLOW)"
        )
    assert "python_stdlib (N8N_RUNNERS_STDLIB_ALLOW)" in await message("import os", python_stdlib=("json",))
    assert "is allowed but not installed. Ask" in await message("import no_such", python_packages=("no_such",))
    assert (await message("import socket; socket.socket(socket.AF_UNIX)")).startswith("Denied by the sandbox")


async def test_a_short_list_still_lets_a_module_load_its_own_parts(python):
    code = "from datetime import datetime\nreturn datetime.strptime('2024', '%Y').year"
    assert (await python(code, policy={"python_stdlib": ("datetime",)})).result == 2024


async def test_a_refused_import_is_an_import_error(python):
    assert (await python("try:\n  import numpy\nexcept ImportError:\n  return 'without'")).result == "without"


def test_a_server_preloads_only_allowed_packages_that_the_code_names():
    def chosen(code, *packages):
        return preload_for(code, Policy(python_packages=packages))

    assert chosen("import pandas") == chosen("import json", "pandas") == set()
    assert chosen("import pandas", "pandas") == chosen("import numpy, pandas", "*") == {"pandas", "numpy"}
    assert chosen(rb'{"code":"x = 1\nimport yaml"}', "yaml", "pandas") == {"yaml"}
    assert chosen("import pip", "*") == set()
    assert "dateutil" in with_dependencies(frozenset({"pandas"}))
