"""Node's start-up snapshot: its heap with our bundle loaded, which halves the CPU time of a start.

A snapshot suits only the binary, flags and processor that made it, so each host makes its own and keeps it in kovan's
cache. That takes half a second, which no task waits for: until it is there, Node starts from the script.
"""

import contextlib
import os
import signal
import zlib
from pathlib import Path
from typing import NoReturn

from kovan_sandboxes.javascript.image import NODE_BUNDLES

_KEPT = 8
_BUILDING = {"KOVAN_SNAPSHOT": "1"}  # load, and do not start
_TRIAL = {"KOVAN_TRIAL": "1"}  # start, and end at once. Some builds of Node write snapshots that they cannot read


def path_of(cache: Path, command: list[str], files: list[str]) -> Path | None:
    """None if there is nowhere to keep it. `files` are all that the snapshot depends on."""
    folder = cache / "node"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open("/proc/cpuinfo") as lines:
            processor = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    except OSError:
        return None
    versions = [(status.st_size, int(status.st_mtime)) for status in map(os.stat, files)]
    facts = [repr(fact).encode() for fact in (command, (versions, processor))]
    return folder / "{:08x}{:08x}.blob".format(*map(zlib.crc32, facts))


def arguments(snapshot: Path) -> list[str]:
    """Those that start Node from it, in place of the script."""
    return [f"--snapshot-blob={snapshot}", str(NODE_BUNDLES / "resume.js")]


def make_in_background(snapshot: Path, node: str, flags: list[str], script: str, environment: dict[str, str]) -> None:
    if not snapshot.exists() and os.access(snapshot.parent, os.W_OK) and not os.fork():
        _make(snapshot, [node, *flags], script, environment)


def _make(snapshot: Path, command: list[str], script: str, environment: dict[str, str]) -> NoReturn:
    """It runs only kovan's own script, and holds none of the fork server's descriptors."""
    draft = snapshot.with_suffix(f".{os.urandom(4).hex()}")
    try:
        os.closerange(3, 1 << 16)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        os.nice(10)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        build = [*command, f"--snapshot-blob={draft}", "--build-snapshot", script]
        if _succeeds(build, environment | _BUILDING) and _succeeds([*command, *arguments(draft)], environment | _TRIAL):
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(snapshot)
        for outdated in sorted(snapshot.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            outdated.unlink()
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
        os._exit(0)


def _succeeds(command: list[str], environment: dict[str, str]) -> bool:
    return os.waitpid(os.posix_spawn(command[0], command, environment), 0)[1] == 0
