"""A Landlock ruleset that allows reading below some paths, and nothing else that the kernel can restrict."""

import os
import struct
from collections.abc import Iterable

from kovan_sandboxes.confinement import libc

CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_ASK_VERSION = 1
_PATH_BENEATH = 1
_READ_FILE, _READ_FOLDER = 1 << 2, 1 << 3
# By the ABI version that brought them. A kernel refuses rights that it does not know.
_FILE_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: 1 << 14, 5: 1 << 15}
_NETWORK_RIGHTS = {4: 0b11}  # TCP bind and connect
_SCOPES = {6: 0b11}  # abstract sockets and signals


def version() -> int:
    """The kernel's ABI version, or 0 where Landlock is missing, switched off or denied by the container runtime."""
    try:
        return libc.call("syscall", CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def make_ruleset(readable: Iterable[str]) -> int:
    known = version()
    handled = struct.pack(
        "QQQ",
        *(
            sum(bits for since, bits in rights.items() if since <= known)
            for rights in (_FILE_RIGHTS, _NETWORK_RIGHTS, _SCOPES)
        ),
    )
    ruleset = libc.call("syscall", CREATE_RULESET, handled, len(handled), 0)
    for path in readable:
        descriptor = os.open(path, os.O_PATH)
        rights = _READ_FILE | _READ_FOLDER if os.path.isdir(path) else _READ_FILE
        libc.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    return ruleset


def installer(ruleset: int) -> libc.Prepared:
    """The call that puts the calling thread in a domain of its own, which also shields it from its siblings."""
    return libc.prepare("syscall", _RESTRICT_SELF, ruleset, 0)
