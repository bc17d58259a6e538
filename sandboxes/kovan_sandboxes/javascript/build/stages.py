"""The build's cache. A stage is a folder named for the hash of its inputs, and appears whole or not at all."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from kovan_sandboxes.javascript.image import user_cache

SOURCES = Path(__file__).parent.parent / "guest"
CACHE = user_cache() / "build"

_KEPT_PER_STAGE = 8


class BuildFailed(Exception):
    pass


def digest(inputs: Iterable[Path | str]) -> str:
    """Files count by their content, and an earlier stage's results by their path."""
    state = hashlib.sha256()
    for part in inputs:
        is_source = isinstance(part, Path) and not part.is_relative_to(CACHE)
        content = Path(part).name.encode() + Path(part).read_bytes() if is_source else str(part).encode()
        state.update(hashlib.sha256(content).digest())
    return state.hexdigest()[:32]


def stage(name: str, inputs: Iterable[Path | str], make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, made only if these inputs are new."""
    folder = CACHE / name / digest(inputs)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        for stale in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_PER_STAGE]:
            shutil.rmtree(stale)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch) / "draft").mkdir()
            make(draft)
            draft.rename(folder)
        print(f"JavaScript sandbox: made {name} in {time.monotonic() - started:.1f} s", file=sys.stderr)
    folder.touch()
    return folder


def execute(*command: str | Path, folder: Path | None = None, **variables: str) -> None:
    try:
        finished = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    except FileNotFoundError:
        raise BuildFailed(f"Building the JavaScript sandbox needs `{command[0]}`. Install it and try again.") from None
    if finished.returncode:
        raise BuildFailed(f"{' '.join(map(str, command))}\n{finished.stdout}{finished.stderr}")
