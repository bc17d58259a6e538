"""The operator's Node: which files it needs, and the command that starts it."""

import os
import re

from kovan_sandboxes.javascript.image import NODE_BUNDLES, ImageMissing, user_cache
from kovan_sandboxes.node import snapshot
from kovan_sandboxes.protocol.startup import Program

_DEBIAN_BUILTINS = "/usr/share/nodejs"  # Debian's Node loads some of its own modules from here
_MOST_YOUNG_MIB = 16
_MAIN = NODE_BUNDLES / "main.js"
_RESIDENT = NODE_BUNDLES / "resident.js"

ENVIRONMENT = {
    "KOVAN_BUNDLES": str(NODE_BUNDLES),
    "OPENSSL_CONF": "",  # Node would stop at a configuration file that exists and cannot be read
    "UV_USE_IO_URING": "0",
    # mimalloc, the allocator of many addons, would map 1 GiB as writable before it uses any, and the limit counts that.
    "MIMALLOC_ARENA_EAGER_COMMIT": "0",
}


class NodeUnusable(Exception):
    def __init__(self, node: str, why: str) -> None:
        super().__init__(f"{node} {why}. KOVAN_NODE must name the binary of Node 20.19 or later")


def describe(
    node: str, memory_mib: int, cache_folder: str | None, *, is_resident: bool = False
) -> tuple[Program, list[str]]:
    """How to start Node for tasks with this memory limit, and what it then reads."""
    if not _MAIN.exists():
        raise ImageMissing
    loader, libraries = _linked_files(node)
    readable = [*libraries, *filter(os.path.isdir, [_DEBIAN_BUILTINS])]
    flags, script = _flags(memory_mib), str(_MAIN)
    if is_resident:  # it starts too seldom for a snapshot to pay
        return Program(lambda: [node, *flags, str(_RESIDENT)], (node, *loader)), readable
    blob = snapshot.path_of(user_cache(cache_folder), [node, *flags, script], [node, script, *libraries])
    if blob:
        snapshot.make_in_background(blob, node, flags, script, ENVIRONMENT)
        readable.append(str(blob.parent))

    def command() -> list[str]:
        return [node, *flags, *(snapshot.arguments(blob) if blob and blob.exists() else [script])]

    return Program(command, (node, *loader)), readable


def _flags(memory_mib: int) -> list[str]:
    # The kernel enforces the limit. V8 must know it too, or it would reach it with garbage that it could have freed.
    young = min(_MOST_YOUNG_MIB, max(memory_mib // 32, 1))
    return [
        f"--max-old-space-size={memory_mib}",
        f"--max-semi-space-size={young}",
        "--experimental-vm-modules",  # for `import()` in user code
        "--no-warnings",
    ]


def _linked_files(node: str) -> tuple[list[str], list[str]]:
    """Its dynamic loader, if it has one, and its shared libraries. As `ldd` does, this has the loader list them."""
    try:
        with open(node, "rb") as binary:
            if binary.read(4) != b"\x7fELF":
                raise NodeUnusable(node, "is a script, and a sandbox cannot follow it to the real program")
        listing = _output([node, "--version"], {"LD_TRACE_LOADED_OBJECTS": "1"})
    except OSError as error:
        raise NodeUnusable(node, f"cannot be run ({error.strerror})") from None
    return re.findall(r"(?m)^\s*(/.*) \(0x", listing), re.findall(r"=> (/.*) \(0x", listing)


def _output(command: list[str], environment: dict[str, str]) -> str:
    """`subprocess` takes longer to import than this takes to run."""
    ours, theirs = os.pipe()
    with open(ours, errors="surrogateescape") as output:
        try:
            os.posix_spawn(command[0], command, environment, file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 1)])
        finally:
            os.close(theirs)
        return output.read()
