"""The real npm packages that tests load."""

import fcntl
import subprocess
from pathlib import Path

LIBRARIES = Path(__file__).parents[1] / "libraries"


def installed_libraries():
    installed = LIBRARIES / "node_modules" / ".package-lock.json"
    with (versions := LIBRARIES / "package-lock.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's processes share the folder, and `npm ci` first empties it
        if not installed.exists() or installed.stat().st_mtime < versions.stat().st_mtime:
            subprocess.run(["npm", "ci"], cwd=LIBRARIES, check=True)
    return LIBRARIES
