"""Starts a fork server's process. It imports almost nothing, so a command can call it before its own imports."""

import _socket
import os
import resource
import sys

from kovan_sandboxes.confinement import readable

# kovan's own folders are on the path only for the first imports: in a checkout they hold more than packages.
BOOT = """\
import sys
options, homes, packages = sys.argv[1:9], sys.argv[9:11], sys.argv[11:]
del sys.argv[1:]
sys.path[:0] = homes
import kovan_common, kovan_sandboxes
sys.path[:] = sys.path[2:] + packages
"""
RUN = "from kovan_sandboxes.fork_server.main import main; main(*options)"

JAVASCRIPT_STACK = 24 << 20  # wasm runs on the main thread's stack, and needs this much to recurse as deep as V8

Process = tuple[int, _socket.socket]  # its id, and our end of its control socket
Folder = str | os.PathLike[str] | None

_started_ahead: dict[tuple[str, ...], Process] = {}


def start_ahead(language: str, libraries: Folder = None, *, wasm_alone: bool = False) -> None:
    """Start a server now, for a later `ForkServer.start` with the same arguments. Unclaimed, it ends with us."""
    options = as_arguments(language, frozenset(), libraries, wasm_alone)
    _started_ahead[options] = start(options)


def as_arguments(
    language: str, preload: frozenset[str], libraries: Folder, wasm_alone: bool, node: str | None = None
) -> tuple[str, ...]:
    is_javascript = language == "javascript"
    npm_folder = os.path.realpath(libraries) if libraries and language != "python" else ""
    alone = "wasm-alone" if wasm_alone and is_javascript else ""
    binary = os.path.realpath(node) if node and language == "node" else ""
    cache, temporary = (os.environ.get(name, "") for name in ("XDG_CACHE_HOME", "TMPDIR"))
    return language, ",".join(sorted(preload)), npm_folder, alone, cache, own_zone(), temporary, binary


def own_zone() -> str:
    """The zone that a fork server has unless it is given another."""
    return os.environ.get("TZ") or "UTC"


def start(options: tuple[str, ...]) -> Process:
    if options in _started_ahead:
        return _started_ahead.pop(options)
    ours, theirs = _socket.socketpair()
    stack, most_stack = resource.getrlimit(resource.RLIMIT_STACK)
    try:
        # gVisor fixes the size of a program's stack when it starts, so the server could not raise this limit itself.
        if options[0] == "javascript" and sys.platform == "linux":
            wanted = JAVASCRIPT_STACK if most_stack < 0 else min(JAVASCRIPT_STACK, most_stack)
            resource.setrlimit(resource.RLIMIT_STACK, (wanted, most_stack))
        arguments = command(options)
        # Standard output may be a command's result, so the server gets standard error for both.
        streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
        return os.posix_spawn(arguments[0], arguments, {}, file_actions=streams), ours
    finally:
        resource.setrlimit(resource.RLIMIT_STACK, (stack, most_stack))
        theirs.close()


def command(options: tuple[str, ...]) -> list[str]:
    """Isolated and without `site`, so that no variable, working folder or .pth file adds code or paths."""
    interpreter = [sys.executable, "-I", "-S", "-X", "utf8"]
    homes = map(os.path.dirname, readable.OWN_PACKAGES)
    return [*interpreter, "-c", BOOT + RUN, *options, *homes, *readable.package_folders()]
