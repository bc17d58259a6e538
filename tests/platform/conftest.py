import subprocess
from contextlib import closing

import pytest

from tests.platform.recording import LIBRARIES
from tests.support.guest import Worker


@pytest.fixture(scope="session")
def worker_with_libraries():
    installed = LIBRARIES / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (LIBRARIES / "package-lock.json").stat().st_mtime:
        subprocess.run(["npm", "ci"], cwd=LIBRARIES, check=True)
    with closing(Worker(LIBRARIES)) as worker:
        yield worker
