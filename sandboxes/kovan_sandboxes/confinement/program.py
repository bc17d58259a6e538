"""Confines a program other than Python, such as Node, which must be started and may then start nothing itself.

A sandbox of this kind is two processes in one Landlock domain. The fork server's child becomes the program. Just
before, it forks the *companion*, which stays Python, keeps the socket to the runner and speaks for the program.

A filter outlives `execve`, so the program's filter has to allow that call. It does so only when the call's three
unused arguments are a random key. The key is in the memory that `execve` discards, and a filter cannot be read back.
"""

import _socket
import ctypes
import fcntl
import os
from typing import NamedTuple, NoReturn

from kovan_sandboxes.confinement import libc, limits, seccomp
from kovan_sandboxes.confinement.system_calls import Argument, Rule
from kovan_sandboxes.protocol.startup import Program

_PR_SET_CHILD_SUBREAPER = 36
_BUFFER = 1 << 20  # so that large data takes few turns between the two
_FIRST_OWN_DESCRIPTOR = 6

_STARTING = (
    Rule("arch_prctl"),  # the C library's first thread
    # Thread pools ask these about their own threads, by id, which a filter cannot tell from a process id.
    Rule("sched_getparam"),
    Rule("sched_getscheduler"),
)
# A companion may open far more descriptors than a sandbox, so it can make none that holds kernel memory.
_NOT_FOR_COMPANIONS = ("pipe", "pipe2", "socketpair", "epoll_create1", "eventfd2")


class Links(NamedTuple):
    """The companion's ends of the program's descriptors 2 to 5."""

    errors: int
    calls: int
    events: int
    streams: int  # the companion passes on the connections that the runner grants


links: Links  # set in a companion


class Launcher:
    def __init__(self, program: Program, rules: list[Rule], descriptors: int) -> None:
        """Make it in the fork server. `rules` are those of every sandbox, and `descriptors` is the program's limit."""
        self._descriptors = descriptors
        self._command = program.command
        self._key = [int.from_bytes(os.urandom(8)) >> 1 for _ in range(3)]
        start = Rule("execve", tuple(Argument(3 + index, word) for index, word in enumerate(self._key)))
        self._filter_program = seccomp.installer(seccomp.compile_filter([*rules, *_STARTING, start]))
        shared = [rule for rule in rules if rule.name not in _NOT_FOR_COMPANIONS]
        self._confine_companion = seccomp.installer(seccomp.compile_filter([*shared, Rule("sendmsg")]))
        self._execve = seccomp.number_of("execve")
        # A companion outlives its parent by a moment. In a container, nobody else might reap it.
        libc.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def launch(self, is_probe: bool) -> None:
        """The last step of a child's confinement. It returns only in the companion.

        A probe instead stays Python under the program's own filter, to make the calls that JavaScript cannot.
        """
        global links
        if is_probe:
            self._confine_program()
            return
        ours, theirs = zip(os.pipe(), _socket_pair(), _socket_pair(), _socket_pair(), strict=True)
        if os.fork():
            self._become_program(theirs)
        for descriptor in theirs:
            os.close(descriptor)
        links = Links(*ours)
        self._confine_companion()

    def _confine_program(self) -> None:
        limits.limit_descriptors(self._descriptors)
        self._filter_program()

    def _become_program(self, descriptors: tuple[int, ...]) -> NoReturn:
        try:
            command = [os.fsencode(part) for part in self._command()]
            aside = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, _FIRST_OWN_DESCRIPTOR) for descriptor in descriptors]
            for number, descriptor in enumerate(aside, 2):
                os.dup2(descriptor, number)
            os.closerange(_FIRST_OWN_DESCRIPTOR, 1 << 16)
            environment = [b"=".join(entry) for entry in os.environb.items()]
            self._confine_program()
            libc.call("syscall", self._execve, command[0], _texts(command), _texts(environment), *self._key)
        except OSError as error:
            os.write(2, f"It could not be executed: {error.strerror}".encode())
        finally:
            os._exit(1)


def _socket_pair() -> tuple[int, int]:
    first, second = _socket.socketpair()
    for end in (first, second):
        end.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, _BUFFER)
    return first.detach(), second.detach()


def _texts(texts: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(texts) + 1))(*texts)
