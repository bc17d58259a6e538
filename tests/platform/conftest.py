import fcntl
import subprocess
from contextlib import closing

import pytest

from tests.platform.recording import LIBRARIES
from tests.support.guest import Worker


@pytest.fixture(scope="session")
def worker_with_libraries():
    installed = LIBRARIES / "node_modules" / ".package-lock.json"
    with (versions := LIBRARIES / "package-lock.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's processes share the folder, and `npm ci` first empties it
        if not installed.exists() or installed.stat().st_mtime < versions.stat().st_mtime:
            subprocess.run(["npm", "ci"], cwd=LIBRARIES, check=True)
    with closing(Worker(LIBRARIES)) as worker:
        yield worker
