"""Carries out a sandbox's held calls inside its scratch folder. All their arguments are untrusted.

The kernel never resumes a held call, because the sandbox could change the path after it was checked. The file proxy
reads the path once, and has the kernel resolve it beneath the folder, so no `..` or link leads out.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, NoReturn

from kovan_sandboxes.confinement import libc
from kovan_sandboxes.confinement.scratch.usage import Usage

# Leads each process to its own working folder, so a path that a package noted in the fork server suits every task.
WORKING_FOLDER = "/proc/self/cwd"

_OPENAT2 = 437  # the same on every architecture
_BENEATH = 0x01 | 0x02 | 0x08  # RESOLVE_NO_XDEV, _NO_MAGICLINKS and _BENEATH
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR = -100, 0x100, 0x200
_RENAME_NOREPLACE = 1
_PATH_MAX = 4096
_TIMES_SIZE = 32
_MOST_TRIES = 32
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
_O_TMPFILE = 0o20000000


class Opened(NamedTuple):
    descriptor: int
    close_on_exec: bool

    def close(self) -> None:
        os.close(self.descriptor)


class Caller(NamedTuple):
    """The thread that made a call."""

    thread: int
    memory: int  # a descriptor of its /proc/PID/mem
    umask: int
    may_repeat: bool  # this same call has just been carried out, but a signal may have taken its answer

    def read(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self.memory, size, address)
        except (OSError, OverflowError):
            _fail(errno.EFAULT)

    def text(self, address: int) -> str:
        text, ended, _ = self.read(address, _PATH_MAX).partition(b"\0")
        if not (ended and text):
            _fail(errno.ENOENT if ended else errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def path(self, start: int, address: int | None) -> str:
        """The absolute form of a call's descriptor and path. With no path, it is the descriptor's own."""
        path = "" if address is None else self.text(address)
        start = (start + (1 << 31)) % (1 << 32) - (1 << 31)  # an `int`
        if f"{path}/".startswith(f"{WORKING_FOLDER}/"):
            start, path = _AT_FDCWD, path.removeprefix(WORKING_FOLDER).lstrip("/")
        if path.startswith("/"):
            return path
        base = os.readlink(f"/proc/{self.thread}/{'cwd' if start == _AT_FDCWD else f'fd/{start}'}")
        return os.path.join(base, path) if path else base


class Folder:
    """Each public method is a system call, with the kernel's arguments. It raises the OSError that the caller gets."""

    def __init__(self, path: str, usage: Usage) -> None:
        self._path = path
        self._usage = usage
        self.is_writable = False

    def openat(self, caller: Caller, start: int, address: int, flags: int, mode: int, *_: int) -> Opened:
        path = caller.path(start, address)
        if path == os.devnull:
            return Opened(os.open(path, flags & os.O_ACCMODE), bool(flags & os.O_CLOEXEC))
        if flags & _O_TMPFILE:  # callers then make a named file and delete it
            _fail(errno.EOPNOTSUPP)
        if caller.may_repeat:
            flags &= ~os.O_EXCL
        is_new = True
        with suppress(FileNotFoundError), self._found(path, follow=not flags & os.O_NOFOLLOW) as existing:
            is_new = False
            self._usage.check_room(for_new_file=False)
            self._usage.watch(existing)
        if is_new:
            self._usage.check_room(for_new_file=True)
        mode = _permitted(mode & ~caller.umask, is_folder=False) if flags & os.O_CREAT else 0
        descriptor = self._open(path, flags & _OPEN_FLAGS, mode)
        if is_new:
            self._usage.note_made()
        try:
            self._usage.watch(descriptor)
        except OSError:
            os.close(descriptor)
            raise
        return Opened(descriptor, bool(flags & os.O_CLOEXEC))

    def mkdirat(self, caller: Caller, start: int, address: int, mode: int, *_: int) -> None:
        with self._parent(caller.path(start, address)) as (parent, name):
            self._usage.check_room(for_new_file=True)
            os.mkdir(name, _permitted(mode & ~caller.umask, is_folder=True), dir_fd=parent)
            self._usage.note_made()

    def symlinkat(self, caller: Caller, target: int, start: int, address: int, *_: int) -> None:
        with self._parent(caller.path(start, address)) as (parent, name):
            self._usage.check_room(for_new_file=True)
            os.symlink(caller.text(target), name, dir_fd=parent)
            self._usage.note_made()

    def unlinkat(self, caller: Caller, start: int, address: int, flags: int, *_: int) -> None:
        path = caller.path(start, address)
        with self._parent(path) as (parent, name):
            removed = self._watch_before_removal(path)
            (os.rmdir if flags & _AT_REMOVEDIR else os.unlink)(name, dir_fd=parent)
            self._usage.note_removed(removed)

    def renameat2(self, caller: Caller, start: int, address: int, to_start: int, to: int, flags: int, *_: int) -> None:
        if flags & 0xFFFFFFFF & ~_RENAME_NOREPLACE:
            _fail(errno.EINVAL)
        old, new = caller.path(start, address), caller.path(to_start, to)
        with self._parent(old) as (old_parent, old_name), self._parent(new) as (new_parent, new_name):
            moved, replaced = os.lstat(old_name, dir_fd=old_parent), None
            with suppress(FileNotFoundError):
                replaced = self._watch_before_removal(new)
            if replaced and flags & _RENAME_NOREPLACE:
                _fail(errno.EEXIST)
            os.rename(old_name, new_name, src_dir_fd=old_parent, dst_dir_fd=new_parent)
            if replaced and replaced.st_ino != moved.st_ino:
                self._usage.note_removed(replaced)

    def truncate(self, caller: Caller, address: int, length: int, *_: int) -> None:
        if length >> 63:
            _fail(errno.EINVAL)
        with self._found(caller.path(_AT_FDCWD, address)) as file:
            self._usage.check_room(for_new_file=False)
            self._usage.watch(file)
            os.truncate(f"/proc/self/fd/{file}", length)

    def fchmodat(self, caller: Caller, start: int, address: int | None, mode: int, *_: int) -> None:
        with self._found(caller.path(start, address)) as file:
            os.chmod(f"/proc/self/fd/{file}", _permitted(mode, is_folder=stat.S_ISDIR(os.fstat(file).st_mode)))

    def fchownat(self, caller: Caller, start: int, address: int | None, *_: int) -> None:
        """All files stay the runner's. Run as root, `tarfile` would skip modes and times if this failed."""
        with self._found(caller.path(start, address), follow=False):
            pass

    def utimensat(self, caller: Caller, start: int, address: int, times: int, flags: int, *_: int) -> None:
        wanted = caller.read(times, _TIMES_SIZE).ljust(_TIMES_SIZE, b"\0") if times else None
        with self._found(caller.path(start, address or None), follow=not flags & _AT_SYMLINK_NOFOLLOW) as file:
            libc.call("utimensat", _AT_FDCWD, b"/proc/self/fd/%d" % file, wanted, 0)

    def _watch_before_removal(self, path: str) -> os.stat_result:
        with self._found(path.rstrip("/"), follow=False) as file:
            self._usage.check_room(for_new_file=False)
            self._usage.watch(file)
            return os.fstat(file)

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        parent, name = (path, ".") if path.rstrip("/") == self._path else os.path.split(path.rstrip("/"))
        with self._found(parent) as descriptor:
            yield descriptor, name

    @contextmanager
    def _found(self, path: str, *, follow: bool = True) -> Iterator[int]:
        descriptor = self._open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _open(self, path: str, flags: int, mode: int = 0) -> int:
        """Every path comes through here."""
        if not (self.is_writable and f"{path}/".startswith(f"{self._path}/")):
            _fail(errno.EACCES)
        how = struct.pack("QQQ", flags | os.O_CLOEXEC, mode, _BENEATH)
        top = os.open(self._path, os.O_PATH)
        resolve = libc.prepare("syscall", _OPENAT2, top, os.fsencode(f".{path[len(self._path) :]}"), how, len(how))
        try:
            for _ in range(_MOST_TRIES):
                with suppress(BlockingIOError):  # a rename anywhere on the host, while the kernel followed a `..`
                    return resolve()
            return resolve()
        except OSError as error:
            _fail(errno.EACCES if error.errno == errno.EXDEV else error.errno or errno.EIO)
        finally:
            os.close(top)


def try_resolving() -> None:
    """Raises OSError where `Folder` could open nothing."""
    how = struct.pack("QQQ", os.O_PATH, 0, 0)
    os.close(libc.call("syscall", _OPENAT2, _AT_FDCWD, b"/", how, len(how)))


def _permitted(mode: int, *, is_folder: bool) -> int:
    """No set-id bits, and what the file proxy needs to measure and remove it."""
    return mode & 0o777 | (0o700 if is_folder else 0o400)


def _fail(number: int) -> NoReturn:
    raise OSError(number, os.strerror(number))


_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# By the names of `system_calls.held`. The older calls are the newer ones with some arguments fixed.
HANDLERS: dict[str, Callable[..., Opened | None]] = {
    "openat": Folder.openat,
    "open": lambda folder, caller, *rest: folder.openat(caller, _AT_FDCWD, *rest),
    "creat": lambda folder, caller, path, mode, *_: folder.openat(caller, _AT_FDCWD, path, _CREAT, mode),
    "mkdirat": Folder.mkdirat,
    "mkdir": lambda folder, caller, *rest: folder.mkdirat(caller, _AT_FDCWD, *rest),
    "symlinkat": Folder.symlinkat,
    "symlink": lambda folder, caller, target, path, *_: folder.symlinkat(caller, target, _AT_FDCWD, path),
    "unlinkat": Folder.unlinkat,
    "unlink": lambda folder, caller, path, *_: folder.unlinkat(caller, _AT_FDCWD, path, 0),
    "rmdir": lambda folder, caller, path, *_: folder.unlinkat(caller, _AT_FDCWD, path, _AT_REMOVEDIR),
    "renameat2": Folder.renameat2,
    "renameat": lambda folder, caller, *rest: folder.renameat2(caller, *rest[:4], 0),
    "rename": lambda folder, caller, old, new, *_: folder.renameat2(caller, _AT_FDCWD, old, _AT_FDCWD, new, 0),
    "truncate": Folder.truncate,
    "fchmodat": Folder.fchmodat,
    "chmod": lambda folder, caller, *rest: folder.fchmodat(caller, _AT_FDCWD, *rest),
    "fchmod": lambda folder, caller, file, mode, *_: folder.fchmodat(caller, file, None, mode),
    "fchownat": Folder.fchownat,
    "chown": lambda folder, caller, path, *_: folder.fchownat(caller, _AT_FDCWD, path),
    "lchown": lambda folder, caller, path, *_: folder.fchownat(caller, _AT_FDCWD, path),
    "fchown": lambda folder, caller, file, *_: folder.fchownat(caller, file, None),
    "utimensat": Folder.utimensat,
}
