"""Copies a store that is in use into a folder, which is then a SQLite store of its own."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kovan_engine.hosting.storage.files import FILES_FOLDER
from kovan_engine.hosting.storage.schema import DATABASE_FILE


@contextmanager
def whole_or_absent(target: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `target` once all of it is on the disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as scratch:
        (folder := Path(scratch, "store")).mkdir(0o700)
        yield folder
        for path in (*folder.rglob("*"), folder):
            _flush(path)
        folder.rename(target)
    _flush(target.parent)


def back_up_sqlite(home: Path, folder: Path) -> None:
    """The store is only read, whatever its schema, so this also serves before an upgrade."""
    # A file is written before the row that names it, and deleted after. The first pass gets those that are pruned
    # just after the snapshot, and the second those that came just before it.
    _copy_files(home, folder)
    with closing(sqlite3.connect(home / DATABASE_FILE)) as source:
        # It reads one snapshot. SQLite's backup API would start over at every write.
        source.execute("VACUUM INTO ?", (str(folder / DATABASE_FILE),))
    _copy_files(home, folder)


def _copy_files(home: Path, folder: Path) -> None:
    for parent, _, names in os.walk(home / FILES_FOLDER, onerror=_raise_unless_pruned):
        for path in (Path(parent, name) for name in names):
            copy = folder / path.relative_to(home)
            with suppress(FileNotFoundError):
                # Files never change, but the first pass may have met one that was still being written.
                if not copy.exists() or copy.stat().st_size != path.stat().st_size:
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)


def _raise_unless_pruned(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
