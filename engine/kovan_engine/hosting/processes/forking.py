"""The fork server's own process. It loads the engine once, and forks a child for each socket that it is sent.

It never reads a setting, a workflow or a credential, so a child knows only what the supervisor then tells it.
"""

import gc
import importlib
import os
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

from kovan_engine.hosting.processes import tenant
from kovan_engine.hosting.processes.fork_server import LONGEST_REQUEST
from kovan_sandboxes.confinement.limits import dying_with_parent


def main() -> None:
    """Standard input is the socket to the supervisor."""
    # A terminal or a service manager signals the whole group, and executions must outlast that while the supervisor
    # drains. Ignoring SIGCHLD has the kernel reap children.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    control, own_pid, die_with_parent = socket.socket(fileno=os.dup(0)), os.getpid(), dying_with_parent()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    tenant.warm_up()
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, LONGEST_REQUEST, 1)
        if not request:
            os._exit(0)  # the supervisor is gone, and the kernel now kills every child
        for name in request.decode().split():
            with suppress(Exception):  # the child that needs it reports why
                importlib.import_module(name)
        gc.freeze()  # a child's collector would otherwise write to every object, and so copy its page
        with suppress(OSError):
            if descriptors and os.fork() == 0:
                control.close()
                die_with_parent()
                _live_as_child(descriptors[0], own_pid)
        for descriptor in descriptors:
            os.close(descriptor)


def _live_as_child(descriptor: int, parent: int) -> NoReturn:
    try:
        if os.getppid() == parent:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            tenant.serve(socket.socket(fileno=descriptor))
    except BaseException as fault:
        traceback.print_tb(fault.__traceback__)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
