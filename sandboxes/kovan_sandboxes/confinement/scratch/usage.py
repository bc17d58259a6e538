"""Counts the bytes and files of one scratch folder.

The file proxy makes and removes every entry, so it never walks the folder. Two kinds of file can change without it: one
that is open for writing may grow, and a deleted one keeps its space while it is open or mapped. It *watches* those
through descriptors of its own. The kernel grants a lease only on a file that nobody else has open, which tells when
the watch can end, wherever a sandbox has hidden its descriptor.
"""

import contextlib
import errno
import fcntl
import os
import resource
import stat
from collections.abc import Callable

from kovan_sandboxes.confinement.limits import MAX_DESCRIPTORS
from kovan_sandboxes.protocol.frames import SCRATCH_FILES

_BLOCK = 4096
_MOST_WATCHED = MAX_DESCRIPTORS + 64  # files that are open for writing, or deleted and still in use
_ALWAYS_WATCHABLE = 8


class Usage:
    def __init__(self, mapped_inodes: Callable[[], set[int]]) -> None:
        """`mapped_inodes` names the sandbox's mapped files, on a file system whose leases overlook them."""
        self.size = 0  # bytes, as last measured
        self._files = 0  # folders and links too
        self._watched: dict[int, tuple[int, int]] = {}  # by inode: our descriptor, and the size that is counted
        self._mapped_inodes = mapped_inodes
        self._newest_descriptor = 0
        self._spare_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    @property
    def may_grow(self) -> bool:
        return bool(self._watched)

    def check_room(self, *, for_new_file: bool) -> None:
        """Raises OSError unless another file may be watched, and perhaps made."""
        # All sandboxes share this process's descriptors. A new one gets the lowest free number, which so tells the use.
        is_short = self._newest_descriptor > self._spare_descriptors
        if len(self._watched) >= (_ALWAYS_WATCHABLE if is_short else _MOST_WATCHED):
            raise OSError(errno.EMFILE, "too many files are in use")
        if for_new_file and self._files >= SCRATCH_FILES:
            raise OSError(errno.EDQUOT, "too many files")

    def note_made(self) -> None:
        self._files += 1

    def note_removed(self, status: os.stat_result) -> None:
        """A regular file goes on counting until its watch ends."""
        if not stat.S_ISREG(status.st_mode):
            self._files -= 1

    def watch(self, descriptor: int) -> None:
        """Call it before a file is changed or removed, and when it has just been made."""
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and status.st_ino not in self._watched:
            self._newest_descriptor = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
            self._watched[status.st_ino] = self._newest_descriptor, _space(status)

    def watched_size(self) -> int:
        """A part of `size` as it is now. It changes nothing, so another thread may ask."""
        size = 0
        for inode, (descriptor, _) in self._watched.copy().items():
            with contextlib.suppress(OSError):  # the watch has just ended, and its number may be another file's by now
                size += _space(status) if (status := os.fstat(descriptor)).st_ino == inode else 0
        return size

    def measure(self) -> None:
        mapped = None
        for inode, (descriptor, counted) in list(self._watched.items()):
            is_deleted = not os.fstat(descriptor).st_nlink
            is_settled = can_lease(descriptor, fcntl.F_WRLCK if is_deleted else fcntl.F_RDLCK)
            size = _space(os.fstat(descriptor))  # after the lease, so that no later write is missed
            if is_settled and is_deleted and size:
                mapped = self._mapped_inodes() if mapped is None else mapped
                is_settled = inode not in mapped
            if is_settled and is_deleted:
                _free(descriptor)
                size = 0
                self._files -= 1
            self.size += size - counted
            self._watched[inode] = descriptor, size
            if is_settled:
                os.close(self._watched.pop(inode)[0])

    def close(self) -> None:
        while self._watched:
            os.close(self._watched.popitem()[1][0])


def can_lease(descriptor: int, kind: int) -> bool:
    """A read lease needs a file that has no writer, and a write lease one that is open nowhere else."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, kind)
    except BlockingIOError:
        return False
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True


def _space(status: os.stat_result) -> int:
    """In whole blocks, and with its holes, because a mapping can fill those with no system call."""
    return -(-status.st_size // _BLOCK) * _BLOCK


def _free(descriptor: int) -> None:
    """The space of a deleted file comes back, even if a sandbox has moved a mapping of it while we looked."""
    os.fchmod(descriptor, 0o600)
    os.truncate(f"/proc/self/fd/{descriptor}", 0)
