"""Compiles rules to a seccomp filter with libseccomp, once, so that a child installs it with one system call."""

import ctypes
import errno
import os
from collections.abc import Iterable
from functools import cache

from kovan_sandboxes.confinement import libc
from kovan_sandboxes.confinement.system_calls import HOLD, PRETEND, Rule

_ALLOW, _ERRNO, _KILL_PROCESS = 0x7FFF0000, 0x00050000, 0x80000000
_NOTIFY = 0x7FC00000
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_BAD_ARCHITECTURE, _OPTIMIZE, _BINARY_TREE = 2, 8, 2
_MASKED_EQUAL = 7
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_INSTRUCTION_SIZE = 8


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("position", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def is_available() -> bool:
    """Ask for a filter at address 0: only a kernel that has filters gets as far as EFAULT."""
    if not hasattr(libc.library, "prctl"):
        return False
    try:
        libc.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, 0, 0, 0)
    except OSError as error:
        return error.errno == errno.EFAULT
    return False


def compile_filter(rules: Iterable[Rule], *, otherwise: int = errno.EPERM, architecture: str | None = None) -> bytes:
    """Give the BPF program. A call of another architecture, such as a 32-bit one, is never made."""
    library = _library()
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_action(otherwise)))
    if architecture:
        _check(library.seccomp_arch_remove(context, 0))
        _check(library.seccomp_arch_add(context, library.seccomp_arch_resolve_name(architecture.encode())))
    # gVisor cannot kill a process from a filter, and libseccomp then refuses that action.
    if library.seccomp_attr_set(context, _BAD_ARCHITECTURE, _KILL_PROCESS) < 0:
        _check(library.seccomp_attr_set(context, _BAD_ARCHITECTURE, _action(errno.EPERM)))
    _check(library.seccomp_attr_set(context, _OPTIMIZE, _BINARY_TREE))
    for rule in rules:
        number = library.seccomp_syscall_resolve_name(rule.name.encode())
        if number == -1:  # newer than this libseccomp, so it stays denied
            continue
        tests = [_Comparison(test.position, _MASKED_EQUAL, test.mask, test.value) for test in rule.arguments]
        array = (_Comparison * len(tests))(*tests)
        _check(library.seccomp_rule_add_array(context, _action(rule.error), number, len(tests), array))
    with open(libc.memfd_create("filter"), "rb") as program:
        _check(library.seccomp_export_bpf(context, program.fileno()))
        library.seccomp_release(context)
        program.seek(0)
        return program.read()


def installer(program: bytes) -> libc.Prepared:
    """The call that installs a program on the calling thread, which must have given up new privileges."""
    pointer = ctypes.byref(_Program(len(program) // _INSTRUCTION_SIZE, program))
    return libc.prepare("prctl", _PR_SET_SECCOMP, _MODE_FILTER, pointer, 0, 0)


def install_with_listener(program: bytes) -> int:
    """Install a program now, and give the descriptor on which the calls that it holds arrive."""
    pointer = ctypes.byref(_Program(len(program) // _INSTRUCTION_SIZE, program))
    try:
        # A signal, such as the runner's pause, must not make a sandbox repeat a call that has been carried out.
        return libc.call("syscall", number_of("seccomp"), _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, pointer)
    except OSError:  # before Linux 5.19
        return libc.call("syscall", number_of("seccomp"), _SET_MODE_FILTER, _NEW_LISTENER, pointer)


def number_of(name: str) -> int:
    """A call's number on this machine, which is negative if it has none."""
    return int(_library().seccomp_syscall_resolve_name(name.encode()))


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libseccomp.so.2")


def _action(error: int) -> int:
    return {0: _ALLOW, PRETEND: _ERRNO, HOLD: _NOTIFY}.get(error, _ERRNO | error)


def _check(status: int) -> None:
    if status < 0:
        raise OSError(-status, f"libseccomp: {os.strerror(-status)}")
