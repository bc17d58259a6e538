"""The SQLite file as a thing on a disk: its room, the space that it gives back, and whether it is sound.

All of it waits for the disk, so call it from a thread.
"""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from kovan_common import log
from kovan_common.constants import MIB

# Free pages up to this much are kept for the next executions.
KEPT_FREE_BYTES = 4 * MIB
# A step holds the write lock for a few milliseconds, and the pause lets in the writers that poll for it.
PAGES_IN_A_STEP = 256
PAUSE_S = 0.008
STEPS_IN_A_CALL = 64
CHECK_AGAIN_AFTER_S = 5
_INCREMENTAL = 2


def damage_marker(path: Path) -> Path:
    """Made by whichever process meets damage, so that the server learns of it."""
    return path.with_name(f"{path.name}-damaged")


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode = path.stat().st_ino
        self._check_at = 0.0

    def free_bytes(self) -> int:
        """On the disk, and in the file's free pages."""
        with closing(self._connect()) as connection:
            return shutil.disk_usage(self._path.parent).free + _free_page_bytes(connection)

    def give_back_space(self) -> None:
        """Shrink the file by a few steps, and then its log. What a busy writer prevents is left for the next call."""
        with closing(self._connect()) as connection, suppress(sqlite3.OperationalError):
            shrinks = _pragma(connection, "auto_vacuum") == _INCREMENTAL
            for _ in range(STEPS_IN_A_CALL if shrinks else 0):
                if _free_page_bytes(connection) <= KEPT_FREE_BYTES:
                    break
                connection.executescript(f"PRAGMA incremental_vacuum({PAGES_IN_A_STEP})")
                time.sleep(PAUSE_S)
            log_file = Path(f"{self._path}-wal").stat()
            if log_file.st_size > KEPT_FREE_BYTES and time.time() - log_file.st_mtime > 1:
                # Truncating keeps writers out while it copies, so it waits for a lull and leaves that to a first pass.
                connection.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)"
                )

    def is_damaged(self) -> bool:
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            return True  # the open connections write to a file that nobody will find
        if (marker := damage_marker(self._path)).exists() and time.monotonic() > self._check_at:
            started = time.monotonic()
            with suppress(sqlite3.DatabaseError), closing(self._connect()) as connection:
                if connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]:
                    marker.unlink()
            self._check_at = time.monotonic() + CHECK_AGAIN_AFTER_S + 10 * (time.monotonic() - started)
        return marker.exists()

    def make_shrinkable(self) -> None:
        """A file that was made without auto-vacuum gets it only by being rewritten. No one else may be writing."""
        with closing(self._connect()) as connection:
            if _pragma(connection, "auto_vacuum") == _INCREMENTAL:
                return
            try:
                # It writes a temporary copy, and another into the log.
                if shutil.disk_usage(self._path.parent).free < 3 * (self._size() - _free_page_bytes(connection)):
                    raise sqlite3.OperationalError("the disk has too little room")
                log.info("store_rewriting", message="Once, so that it can shrink", mib=self._size() // MIB)
                connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.OperationalError as error:
                message = f"It reuses its free space, but cannot shrink until a start can rewrite it: {error}"
                log.warning("store_not_rewritten", message=message)

    def _size(self) -> int:
        return self._path.stat().st_size

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", isolation_level=None, uri=True)
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA wal_autocheckpoint = 0"
        )
        return connection


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _free_page_bytes(connection: sqlite3.Connection) -> int:
    return _pragma(connection, "freelist_count") * _pragma(connection, "page_size")
