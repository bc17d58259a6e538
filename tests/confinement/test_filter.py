"""The compiled filter, run by a small BPF interpreter, so that arm64's is checked on any machine."""

import errno
import itertools
import os
import struct

import pytest

from kovan_sandboxes.confinement import seccomp, system_calls

AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
ALLOW, KILL, DENY, UNKNOWN = 0x7FFF0000, 0x80000000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS
PTHREAD_FLAGS, FORK_FLAGS, NEW_USER_NAMESPACE = 0x3D0F00, 0x1200011, 0x10000000

# name, its numbers on x86-64 and arm64 from the kernel's tables, arguments, verdict
CALLS = [
    ("read", 0, 63, (), ALLOW),
    ("ppoll", 271, 73, (), ALLOW),
    ("pselect6", 270, 72, (), ALLOW),
    ("epoll_pwait", 281, 22, (), ALLOW),
    ("dup3", 292, 24, (), ALLOW),
    ("pipe2", 293, 59, (), ALLOW),
    ("newfstatat", 262, 79, (), ALLOW),
    ("membarrier", 324, 283, (), ALLOW),
    ("rt_sigreturn", 15, 139, (), ALLOW),
    ("exit_group", 231, 94, (), ALLOW),
    ("openat to read", 257, 56, (0, 0, os.O_CLOEXEC), ALLOW),
    ("openat to write", 257, 56, (0, 0, os.O_WRONLY), DENY),
    ("openat to truncate", 257, 56, (0, 0, os.O_TRUNC), DENY),
    ("clone a thread", 56, 220, (PTHREAD_FLAGS,), ALLOW),
    ("clone a process", 56, 220, (FORK_FLAGS,), DENY),
    ("clone into a namespace", 56, 220, (PTHREAD_FLAGS | NEW_USER_NAMESPACE,), DENY),
    ("futex wait", 202, 98, (0, 0x189), ALLOW),
    ("futex with priority inheritance", 202, 98, (0, 6), DENY),
    ("clone3", 435, 435, (), UNKNOWN),
    ("mmap private memory", 9, 222, (0, 0, 3, 0x22), ALLOW),
    ("mmap shared memory", 9, 222, (0, 0, 3, 0x21), DENY),
    ("prlimit64 of itself", 302, 261, (0,), ALLOW),
    ("prlimit64 of another", 302, 261, (4321,), DENY),
    ("socketpair of streams", 53, 199, (1, 0x80001), ALLOW),
    ("socketpair of datagrams", 53, 199, (1, 2), DENY),
    ("sendto an address", 44, 206, (3, 0, 0, 0, 1 << 32), DENY),
    ("ioctl that types into a terminal", 16, 29, (0, 0x5412), DENY),
    ("fcntl that names a signal's receiver", 72, 25, (3, 8), DENY),
    ("socket", 41, 198, (), DENY),
    ("connect", 42, 203, (), DENY),
    ("listen", 50, 201, (), DENY),
    ("recvmsg", 47, 212, (), ALLOW),
    ("sendmsg", 46, 211, (), DENY),
    ("sendmmsg", 307, 269, (), DENY),
    ("setsockopt", 54, 208, (), DENY),
    ("getsockopt of the type", 55, 209, (3, 1, 3), ALLOW),
    ("getsockopt of the peer's pidfd", 55, 209, (3, 1, 77), DENY),
    ("execve", 59, 221, (), DENY),
    ("kill", 62, 129, (), DENY),
    ("tgkill", 234, 131, (), DENY),
    ("linkat", 265, 37, (), DENY),
    ("mknodat", 259, 33, (), DENY),
    ("fchmodat", 268, 53, (), DENY),
    ("utimensat", 280, 88, (), DENY),
    ("memfd_create", 319, 279, (), DENY),
    ("prctl", 157, 167, (), DENY),
    ("io_uring_setup", 425, 425, (), DENY),
    ("a call of the future", 900, 900, (), DENY),
]


def verdict(program, architecture, number, arguments=()):
    data = struct.pack("<IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    instructions = list(struct.iter_unpack("<HBBI", program))
    value = position = 0
    while True:
        code, if_true, if_false, operand = instructions[position]
        position += 1
        if code == 0x06:
            return operand
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        elif code == 0x54:
            value &= operand
        elif code == 0x05:
            position += operand
        else:
            holds = {0x15: value == operand, 0x25: value > operand, 0x35: value >= operand}[code]
            position += if_true if holds else if_false


def compiled(architecture, may_open=True):
    return seccomp.compile_filter(system_calls.rules(may_open=may_open), architecture=architecture)


@pytest.mark.parametrize("architecture", AUDIT_ARCH)
def test_each_call_gets_its_verdict(architecture):
    program = compiled(architecture)
    column = list(AUDIT_ARCH).index(architecture)
    found = {
        name: verdict(program, AUDIT_ARCH[architecture], numbers[column], arguments)
        for name, *numbers, arguments, _ in CALLS
    }
    assert found == {call[0]: call[-1] for call in CALLS}


@pytest.mark.parametrize("architecture", AUDIT_ARCH)
def test_a_child_gives_up_all_that_only_its_fork_server_needs(architecture):
    rules = [*system_calls.rules(may_open=True), *system_calls.forking()]
    inherited = seccomp.compile_filter(rules, architecture=architecture)
    own = seccomp.compile_filter(system_calls.withdrawn(), otherwise=0, architecture=architecture)
    whole, audit = compiled(architecture), AUDIT_ARCH[architecture]
    values = (0, 1, 15, 22, 17, 0x59616D61, FORK_FLAGS, PTHREAD_FLAGS, os.O_PATH, os.O_PATH | os.O_CLOEXEC)
    for number, value in itertools.product(range(470), values):
        found = (verdict(program, audit, number, [value] * 3) for program in (inherited, own))
        assert min(found) == verdict(whole, audit, number, [value] * 3)  # the kernel takes the stricter


@pytest.mark.parametrize(("architecture", "openat"), [("x86_64", 257), ("aarch64", 56)])
def test_without_landlock_nothing_can_be_opened(architecture, openat):
    assert verdict(compiled(architecture, may_open=False), AUDIT_ARCH[architecture], openat) == DENY


def test_calls_of_32_bit_modes_end_the_process():
    i386, arm, x32_bit = 0x40000003, 0x40000028, 0x40000000
    assert verdict(compiled("x86_64"), i386, 3) == KILL
    assert verdict(compiled("x86_64"), AUDIT_ARCH["x86_64"], x32_bit) == KILL
    assert verdict(compiled("aarch64"), arm, 3) == KILL
