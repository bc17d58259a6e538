"""What the runner, a fork server and its language tell each other."""

import struct
from collections.abc import Callable
from typing import Literal

import msgspec

# The package whose `worker` a fork server loads. JavaScript runs in wasm under its own name, and on Node as "node".
Language = Literal["javascript", "node", "python"]

# A request is one of these bytes, with the child's socket attached.
FORK_WORKER, FORK_PROBE = b"w", b"p"
PID = struct.Struct("i")
# What comes back is a process id, and either the bytes that its scratch folder now holds or one of these.
NOTICE = struct.Struct("qq")
FORKED = -1  # answers a request. If that failed, the id is minus an errno
OVERRAN_SCRATCH = -2  # sent just before that sandbox is killed


RESIDENT = "integration packages"  # in a preload of Node. No Python package can have this name
MORE_STANDARD_MODULES = "more standard modules"  # a preload of Python, which is no package
GIVEN_UP = "-"  # in a preload, before a step of loading that ended an earlier fork server


class UnfitToFork(Exception):
    """What a worker has just loaded cannot be inherited. The server is started again without it."""


class Options(msgspec.Struct, frozen=True):
    """The argument of a worker's `prepare`."""

    language: Language
    preload: frozenset[str] = frozenset()  # what to load before any fork (python/preload.py)
    libraries: str | None = None  # the operator's npm folder
    wasm_alone: bool = False  # whether JavaScript may run on a host that has no seccomp
    cache_folder: str | None = None  # the runner's XDG_CACHE_HOME
    zone: str = "UTC"  # the runner's TZ, which most tasks will have
    temporary_folder: str | None = None  # the runner's TMPDIR
    given_up: frozenset[str] = frozenset()  # steps of loading to leave out
    note_loading: Callable[[str], None] = lambda step: None  # call it before each such step, and with "" after all
    node: str | None = None  # the path of the Node binary
    more_standard_modules: bool = False  # apart from `preload`, because they change nothing in the confinement


def preload_for_node(memory_mib: int) -> frozenset[str]:
    """V8 must be told its heap's size as it starts, so Node has a fork server for each memory limit."""
    return frozenset({f"{memory_mib} MiB"})


def preload_for_resident(memory_mib: int) -> frozenset[str]:
    """Residents have fork servers of their own, whose `libraries` are the integrations."""
    return preload_for_node(memory_mib) | {RESIDENT}


def memory_of(preload: frozenset[str]) -> int:
    (limit,) = preload - {RESIDENT}
    return int(limit.removesuffix(" MiB"))


class Program(msgspec.Struct, frozen=True):
    """What a sandbox executes, once it is confined."""

    command: Callable[[], list[str]]  # asked for each sandbox
    executables: tuple[str, ...]  # the binary and its dynamic loader


class WorkerFiles(msgspec.Struct, frozen=True):
    """What a worker uses after it is confined, beyond the standard library, zone data and kovan's own modules."""

    packages: tuple[str, ...] = ()  # installed packages that it imports on first use, by top-level name
    paths: tuple[str, ...] = ()  # files and folders that it reads
    scratch: bool = False  # whether each of its sandboxes, which must run one task, gets a scratch folder
    program: Program | None = None  # if there is one, the worker's `serve` runs in its companion
    load_confined: Callable[[], None] | None = None  # called in the fork server, once that is confined itself


class Report(msgspec.Struct, frozen=True):
    """A fork server's first message: the guards that its children get, or why it will have none.

    Reports that have `loading` may come before it, so that the runner knows what ended a server that never answers.
    """

    seccomp: bool = False
    landlock: int = 0  # the kernel's ABI version, or 0 without Landlock
    refusal: str | None = None
    scratch_place: str | None = None  # the folder that holds scratch folders, if there are any
    scratch_capacity: int = 0  # bytes of its file system
    no_scratch: str | None = None  # why there are none, although the language wants them
    loading: str | None = None
    loading_in: str | None = None  # a folder that the runner must remove if the server ends before its last report


class Canaries(msgspec.Struct, frozen=True):
    """What the doctor has set up for a probe to try to reach."""

    promises: tuple[str, ...]
    file: str
    port: int  # of a TCP listener on the loopback address
    local_socket: str
    pid: int
