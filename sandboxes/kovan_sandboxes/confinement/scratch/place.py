"""Where scratch folders are, and how they are removed.

Each fork server has a *root* that holds its sandboxes' folders. A root is locked while it is in use, and a lock ends
with its process. So a root without one was left by a runner that was killed with all its processes.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable

PREFIX = "kovan-scratch-"
_USUAL_PLACES = ("/tmp", "/dev/shm")  # a read-only container can still write to the second
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Unavailable(Exception):
    """Says why this host gives no scratch folders."""


class Root:
    def __init__(self, parent: str) -> None:
        while True:
            self.path = os.path.join(parent, PREFIX + secret_name())
            os.mkdir(self.path, 0o700)
            # Until it is locked, another server that starts may take it for a leftover.
            with contextlib.suppress(FileNotFoundError):
                self.descriptor = os.open(self.path, _FOLDER)
                fcntl.flock(self.descriptor, fcntl.LOCK_EX)
                if os.fstat(self.descriptor).st_nlink and os.path.lexists(self.path):
                    return
                os.close(self.descriptor)

    def capacity(self) -> int:
        """The size of its file system in bytes, or 0 if that has none."""
        sizes = os.statvfs(self.descriptor)
        return sizes.f_blocks * sizes.f_frsize


def secret_name() -> str:
    """No guard can refuse `stat`, so only a name that it cannot guess hides a folder's files from a sandbox."""
    return os.urandom(12).hex()


def make_root(preferred: str | None, readable: Iterable[str]) -> Root:
    """In the first place that can be written and that sandboxes cannot read."""
    open_to_all = tuple(f"{os.path.realpath(path)}/" for path in readable)
    reasons = []
    for parent in dict.fromkeys(map(os.path.realpath, filter(None, (preferred, *_USUAL_PLACES)))):
        if f"{parent}/".startswith(open_to_all):
            reasons.append(f"{parent}: Every sandbox can read it")
            continue
        try:
            return Root(parent)
        except OSError as error:
            reasons.append(f"{parent}: {error.strerror}")
    raise Unavailable(f"no temporary folder can hold one ({'; '.join(reasons)}). Set TMPDIR to a writable folder")


def remove_leftovers(parent: str) -> None:
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if not entry.name.startswith(PREFIX):
                continue
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, root := os.open(entry.path, _FOLDER))
                if os.fstat(root).st_uid == os.geteuid():
                    fcntl.flock(root, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(entry.path)


def remove(path: str) -> None:
    """Remove a tree of any depth, following no link. Nothing else may be changing it.

    `shutil.rmtree` needs a descriptor and a Python frame for each level. This moves each inner folder to the top.
    """
    with contextlib.suppress(FileNotFoundError):
        top = os.open(path, _FOLDER)
        try:
            waiting = _empty_into(top, top)
            while waiting:
                folder = os.open(name := waiting.pop(), _FOLDER, dir_fd=top)
                try:
                    waiting += _empty_into(top, folder)
                finally:
                    os.close(folder)
                os.rmdir(name, dir_fd=top)
        finally:
            os.close(top)
        os.rmdir(path)


def _empty_into(top: int, folder: int) -> list[str]:
    """Delete a folder's files, move its folders into `top`, and give their names there."""
    moved = []
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.name, 0o700, dir_fd=folder)
            moved.append(secret_name())
            os.rename(entry.name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            os.unlink(entry.name, dir_fd=folder)
    return moved
