"""The home that a fork server has while it imports packages, and that each of its scratch folders starts as.

Packages build caches in their home as they are imported, and note paths there at which to read or write later. So
`HOME` is then a path that leads every process to its own working folder, and each task finds there what was built.
"""

import os
import stat

from kovan_sandboxes.confinement.scratch.calls import WORKING_FOLDER

_NAME = "template"
_MOST_COPIED = 1 << 20  # bytes for each sandbox; further files are links, which it can read or replace


def move_in(root: str) -> str:
    os.mkdir(path := os.path.join(root, _NAME))
    os.chdir(path)
    os.environ["HOME"] = os.environ["TMPDIR"] = WORKING_FOLDER
    return path


class Template:
    def __init__(self, root: str) -> None:
        self.path = os.path.join(root, _NAME)
        self._folders: list[str] = []
        sizes: dict[str, int] = {}
        for folder, folders, files in os.walk(self.path):
            self._folders += [os.path.relpath(f"{folder}/{name}", self.path) for name in folders]
            sizes |= {os.path.relpath(path := f"{folder}/{name}", self.path): os.lstat(path).st_size for name in files}
        self._files: dict[str, bytes | None] = {}  # each with its content, if it is copied
        room = _MOST_COPIED
        for name in sorted(sizes, key=sizes.__getitem__):
            room -= max(sizes[name], 4096)
            self._files[name] = _content(f"{self.path}/{name}") if room >= 0 else None

    def fill(self, folder: str) -> None:
        for name in self._folders:
            os.mkdir(f"{folder}/{name}", 0o700)
        for name, content in self._files.items():
            if content is None:
                os.symlink(f"{self.path}/{name}", f"{folder}/{name}")
            else:
                with open(f"{folder}/{name}", "xb") as file:
                    file.write(content)


def _content(path: str) -> bytes | None:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return None
    with open(path, "rb") as file:
        return file.read()
