"""The scratch folder, as a task's code meets it."""

import asyncio
import os

import pytest

from kovan_sandboxes.protocol.frames import SCRATCH_FILES

SMALL = {"scratch_mib": 4}


async def gone(path):
    async with asyncio.timeout(30):
        while os.path.lexists(path):
            await asyncio.sleep(0.02)


async def test_it_is_the_working_home_and_temporary_folder_and_starts_empty(python):
    code = """
import os, pathlib, tempfile
before = os.listdir()
pathlib.Path("note.txt").write_text("é")
return [before, open("note.txt").read(), os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir()]"""
    first, second = (await python(code)).result, (await python(code)).result
    assert first[:2] == second[:2] == [[], "é"]
    assert first[2] == first[3] == first[4] != second[2]
    await gone(first[2])


async def test_the_folder_of_a_task_that_wrote_nothing_is_removed_too(python):
    await gone((await python("import os\nreturn os.getcwd()")).result)


async def test_copies_and_archives_keep_contents_modes_and_times(python):
    code = """
import os, shutil, tarfile, tempfile
os.makedirs("a/b")
with open("a/b/run", "w") as file:
    file.write("text")
os.chmod("a/b/run", 0o750)
os.utime("a/b/run", (1e9, 1e9))
os.symlink("b/run", "a/link")
shutil.copytree("a", "copy", symlinks=True)
with tempfile.TemporaryDirectory() as folder:
    tarfile.open(shutil.make_archive(folder + "/t", "gztar", "a")).extractall("tar")
    shutil.unpack_archive(shutil.make_archive(folder + "/z", "zip", "a"), "zip")
shutil.move("a", "moved")
found = [[open(f"{top}/link").read(), os.stat(f"{top}/link")] for top in ("copy", "tar", "moved")]
shutil.rmtree("copy")
return [[[text, status.st_mode & 0o777, status.st_mtime] for text, status in found], open("zip/b/run").read(),
    sorted(os.listdir())]"""
    assert (await python(code)).result == [[["text", 0o750, 1e9]] * 3, "text", ["moved", "tar", "zip"]]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_sqlite_keeps_a_database_there(python, journal):
    code = f"""
import sqlite3
with sqlite3.connect("rows.db") as first:
    first.execute("PRAGMA journal_mode = {journal}")
    first.execute("CREATE TABLE rows AS SELECT 7")
return sqlite3.connect("rows.db").execute("SELECT * FROM rows").fetchall()"""
    assert (await python(code)).result == [[7]]


async def test_threads_write_at_once(python):
    code = """
import concurrent.futures, os, pathlib
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    return [sum(pool.map(lambda n: pathlib.Path(str(n)).write_text("ab"), range(100))), len(os.listdir())]"""
    assert (await python(code)).result == [200, 100]


_MAP_AND_CLOSE = """
    file = tempfile.TemporaryFile()
    file.write(mib); file.flush()
    ctypes.CDLL(None).mmap(None, 4096, 1, 1, file.fileno(), ctypes.c_long(0))
    file.close()"""
OVERRUNS = {
    "one file": "open('a', 'wb').write(mib * 5)",
    "closed files": "for n in range(9): pathlib.Path(str(n)).write_bytes(mib)",
    "files that were opened first": "kept = [open(str(n), 'wb') for n in range(9)]\nfor file in kept: file.write(mib)",
    "deleted files": "kept = [tempfile.TemporaryFile() for n in range(9)]\nfor file in kept: file.write(mib)",
    "files deleted while they are read": (
        "kept = []\nfor n in range(9): pathlib.Path('a').write_bytes(mib); kept.append(open('a')); os.unlink('a')"
    ),
    "files replaced while they are read": (
        "kept = []\nfor n in range(9): pathlib.Path('a').write_bytes(mib); kept.append(open('a')); os.rename('a', 'b')"
    ),
    "mapped files": f"for n in range(9):{_MAP_AND_CLOSE}",
    "sparse files": "for n in range(9): open(str(n), 'wb').truncate(1 << 20)",
    "a file lengthened by its name": "open('a', 'w').close(); os.truncate('a', 1 << 30)",
    "too many files": f"for n in range({SCRATCH_FILES + 1}): os.mkdir(str(n))",
}


@pytest.mark.parametrize("code", OVERRUNS.values(), ids=OVERRUNS)
async def test_the_limit_counts(python, code):
    code = f"import ctypes, os, pathlib, tempfile, time\nmib = bytes(1 << 20)\n{code}\ntime.sleep(30)"
    assert (await python(code, policy=SMALL)).limit == "scratch"


async def test_deleted_and_rewritten_files_give_their_space_back(python):
    code = """
import os, pathlib, tempfile
for n in range(20):
    with tempfile.TemporaryFile() as file:
        file.write(bytes(1 << 20))
    pathlib.Path("new").write_bytes(bytes(1 << 20))
    os.replace("new", "old")
    pathlib.Path("same").write_bytes(bytes(1 << 20))
return sorted(os.listdir())"""
    assert (await python(code, policy=SMALL)).result == ["old", "same"]


async def test_a_deep_tree_without_permissions_is_removed(python):
    code = """
import os
top = os.getcwd()
os.mkdir("tree")
for n in range(1200):
    os.mkdir("outer", 0)
    os.rename("tree", "outer/inner-folder")
    os.rename("outer", "tree")
os.chmod("tree", 0)
os.chmod(".", 0)
return top"""
    await gone((await python(code)).result)


@pytest.mark.parametrize(
    "code",
    [
        "open('/tmp/report.txt', 'w')",
        "import os\nos.makedirs('/tmp/out', exist_ok=True)",
        "import sqlite3\nsqlite3.connect('/tmp/rows.db')",
        "import pandas\npandas.DataFrame().to_csv('/tmp/rows.csv')",
    ],
)
async def test_writing_to_the_hosts_tmp_fails_with_the_remedy(python, code):
    assert "use a relative path" in (await python(code, policy={"python_packages": ("pandas",)})).error["message"]
