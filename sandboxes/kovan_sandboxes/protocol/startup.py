"""What the runner, a fork server and its language tell each other."""

import struct
from typing import Literal

import msgspec

Language = Literal["javascript", "python"]

# A request is one of these bytes, with the child's socket attached. The answer is a process id, or minus an errno.
FORK_WORKER, FORK_PROBE = b"w", b"p"
PID = struct.Struct("i")


class Options(msgspec.Struct, frozen=True):
    """The argument of a worker's `prepare`."""

    language: Language
    preload: frozenset[str] = frozenset()  # what to load before any fork (python/preload.py)
    libraries: str | None = None  # the operator's npm folder
    wasm_alone: bool = False  # whether JavaScript may run on a host that has no seccomp
    cache_folder: str | None = None  # the runner's XDG_CACHE_HOME
    zone: str = "UTC"  # the runner's TZ, which most tasks will have


class WorkerFiles(msgspec.Struct, frozen=True):
    """What a worker uses after it is confined, beyond the standard library, zone data and kovan's own modules."""

    packages: tuple[str, ...] = ()  # installed packages that it imports on first use, by top-level name
    paths: tuple[str, ...] = ()  # files and folders that it reads


class Report(msgspec.Struct, frozen=True):
    """A fork server's first message: the guards that its children get, or why it will have none."""

    seccomp: bool = False
    landlock: int = 0  # the kernel's ABI version, or 0 without Landlock
    refusal: str | None = None


class Canaries(msgspec.Struct, frozen=True):
    """What the doctor has set up for a probe to try to reach."""

    promises: tuple[str, ...]
    file: str
    port: int  # of a TCP listener on the loopback address
    local_socket: str
    pid: int
