"""Moves a script's files into its scratch folder, and the new and changed ones out.

This runs inside the sandbox, so no name or link can make it reach anything that the script could not. Besides, it
follows no link, and the requester checks every name again.
"""

import binascii
import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator

from kovan_common.scripts import PIECE

_HOME_CACHES = (".cache", ".config")  # the folder is also the home, where libraries keep these
_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which stamps files
_LONGEST_TICK_NS = 20_000_000

_Version = tuple[int, int, int]


class Folder:
    def __init__(self) -> None:
        self.path = os.getcwd()
        self._known: dict[str, _Version] = {}

    def put(self, name: str, size: int, read: Callable[[str, int], memoryview]) -> None:
        """Write a file, in place of any link that an earlier step left on its path."""
        path = self.path
        for part in name.split("/")[:-1]:
            path = f"{path}/{part}"
            if os.path.islink(path) or not os.path.isdir(path):
                _remove(path)
                os.mkdir(path)
        _remove(f"{self.path}/{name}")
        with open(f"{self.path}/{name}", "xb") as file:
            offset = 0
            while offset < size:
                offset += file.write(read(name, offset))

    def note_files(self) -> None:
        """Call just before the script runs."""
        self._known = dict(self._files())
        # A file's time moves in ticks of some milliseconds, so a change within the same tick would not show.
        newest = max((changed_at for changed_at, _, _ in self._known.values()), default=0)
        while 0 <= newest - time.clock_gettime_ns(_COARSE_CLOCK) < _LONGEST_TICK_NS:
            time.sleep(0.001)

    def has_files(self) -> bool:
        return any(self._files())

    def changes(self) -> Iterator[list[str]]:
        """The arguments of an `EMIT` for each piece of each file that is new or changed since `note_files`."""
        for name, version in sorted(self._files()):
            if self._known.get(name) == version:
                continue
            with open(f"{self.path}/{name}", "rb", opener=_without_following) as file:
                for _ in range(0, version[1] or 1, PIECE):
                    yield ["file", binascii.b2a_base64(file.read(PIECE), newline=False).decode(), name]

    def _files(self) -> Iterator[tuple[str, _Version]]:
        waiting = [] if self.path == "/" else [""]  # without a scratch folder, a sandbox works in the root
        while waiting:
            prefix = waiting.pop()
            for part in os.listdir(f"{self.path}/{prefix}"):
                name = prefix + part
                try:
                    status = os.lstat(f"{self.path}/{name}")
                except FileNotFoundError:  # one of the script's threads has removed it
                    continue
                if stat.S_ISREG(status.st_mode):
                    yield name, (status.st_ctime_ns, status.st_size, status.st_ino)
                elif stat.S_ISDIR(status.st_mode) and name not in _HOME_CACHES and part != "__pycache__":
                    waiting.append(f"{name}/")


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
