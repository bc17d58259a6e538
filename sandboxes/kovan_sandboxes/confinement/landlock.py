"""A Landlock ruleset that allows reading below some paths, and nothing else that the kernel can restrict."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from kovan_sandboxes.confinement import libc

CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_ASK_VERSION = 1
_PATH_BENEATH = 1
_EXECUTE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 2, 1 << 3
# By the ABI version that brought them. A kernel refuses rights that it does not know.
_FILE_RIGHTS = {1: (1 << 13) - 1, 2: 1 << 13, 3: 1 << 14, 5: 1 << 15}
_NETWORK_RIGHTS = {4: 0b11}  # TCP bind and connect
_SCOPES = {6: 0b11}  # abstract sockets and signals

_RULE = struct.Struct("=Qi")  # rights, and a descriptor
_system_call = libc.library.syscall


class Executable(str):
    """The path of a file that may be executed as well as read."""


class Rule(NamedTuple):
    descriptor: int  # of a file or folder, which must stay open while rulesets are made
    packed: bytes


def version() -> int:
    """The kernel's ABI version, or 0 where Landlock is missing, switched off or denied by the container runtime."""
    try:
        return libc.call("syscall", CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def rule_to_read(path: str) -> Rule:
    descriptor = os.open(path, os.O_PATH)
    rights = _READ_FILE | _READ_FOLDER if stat.S_ISDIR(os.fstat(descriptor).st_mode) else _READ_FILE
    rights |= _EXECUTE if isinstance(path, Executable) else 0
    return Rule(descriptor, _RULE.pack(rights, descriptor))


def make_ruleset(rules: Iterable[Rule]) -> int:
    """One is made for each sandbox that has a scratch folder, so this does without `libc.call`'s conversions."""
    ruleset = libc.checked(_system_call(CREATE_RULESET, _handled(), ctypes.c_size_t(len(_handled())), 0))
    for rule in rules:
        _add_rule(ruleset, rule)
    return ruleset


def allow_reading(ruleset: int, path: str) -> None:
    _add_rule(ruleset, rule := rule_to_read(path))
    os.close(rule.descriptor)


def allow_reading_file(ruleset: int, path: str) -> None:
    """For a fresh child, in which each step of `allow_reading` would copy pages of its fork server."""
    descriptor = os.open(path, os.O_PATH)
    libc.checked(_system_call(_ADD_RULE, ruleset, _PATH_BENEATH, _RULE.pack(_READ_FILE, descriptor), 0))
    os.close(descriptor)


def _add_rule(ruleset: int, rule: Rule) -> None:
    libc.checked(_system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule.packed, 0))


def enter(ruleset: int) -> None:
    """Put the calling thread in a domain of its own, which also shields it from its siblings."""
    libc.checked(_system_call(_RESTRICT_SELF, ruleset, 0))


@cache
def _handled() -> bytes:
    known = version()
    kinds = (_FILE_RIGHTS, _NETWORK_RIGHTS, _SCOPES)
    return struct.pack("QQQ", *(sum(bits for since, bits in rights.items() if since <= known) for rights in kinds))
