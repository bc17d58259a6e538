"""The fork server's own process: it loads one language, then forks a confined child for each socket it is sent.

It starts with an empty environment and never reads a task, so a child inherits nothing secret.
Every page that it or a child writes to is copied, so the loop and the child's first steps are kept short.
"""

import _socket
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from kovan_common import json_text
from kovan_sandboxes.confinement import seccomp
from kovan_sandboxes.confinement.guards import Guards
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import (
    FORK_PROBE,
    FORKED,
    GIVEN_UP,
    MORE_STANDARD_MODULES,
    NOTICE,
    Language,
    Options,
    Report,
    WorkerFiles,
)

Enter = Callable[[bool], None]  # confines a child, which is a probe or not

_DESCRIPTOR_SPACE = _socket.CMSG_SPACE(4)


class NoSeccomp(Exception):
    def __init__(self) -> None:
        super().__init__(
            "this host has no seccomp filters, so code cannot be confined. Run kovan on Linux or in its container; "
            "elsewhere only JavaScript runs, and only under `kovan run`"
        )


def main(
    language: Language, preload: str, libraries: str, wasm_alone: str, cache: str, zone: str, temporary: str, node: str
) -> None:
    """Standard input is the socket to the runner."""
    # A terminal or a service manager signals the whole group, and tasks must outlast that while the runner drains.
    # Ignoring SIGCHLD has the kernel reap children.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # whatever the runner inherited
    os.chdir("/")
    control = _socket.socket(fileno=os.dup(0))
    os.environ.clear()  # the interpreter adds LC_CTYPE
    gc.disable()  # collecting now would leave holes, which each child would fill and so copy
    entries = frozenset(filter(None, preload.split(",")))
    packages = frozenset(entry for entry in entries if not entry.startswith(GIVEN_UP))
    given_up = frozenset(entry.removeprefix(GIVEN_UP) for entry in entries - packages)
    options = Options(
        language,
        packages - {MORE_STANDARD_MODULES},
        libraries or None,
        bool(wasm_alone),
        cache or None,
        zone,
        temporary or None,
        given_up,
        node=node or None,
        more_standard_modules=MORE_STANDARD_MODULES in packages,
    )
    nowhere = os.open(os.devnull, os.O_RDWR)  # once the guards are built, this process cannot open it
    os.dup2(nowhere, 0)
    try:
        serve, enter, report = _prepare(options, control)
    except Exception as error:
        with suppress(ConnectionError):  # the runner may have ended meanwhile
            control.sendall(json_text.encode(Report(refusal=str(error) or repr(error))) + b"\n")
        os._exit(1)
    _silence_standard_streams(nowhere)
    sys.dont_write_bytecode = True
    gc.freeze()
    gc.enable()
    control.sendall(json_text.encode(report) + b"\n")
    _fork_on_request(control, enter, serve)


def _prepare(options: Options, control: _socket.socket) -> tuple[Callable[[Channel], None], Enter, Report]:
    guards = Guards(options, control.fileno()) if seccomp.is_available() else None
    if not guards and not options.wasm_alone:
        raise NoSeccomp
    worker = importlib.import_module(f"kovan_sandboxes.{options.language}.worker")
    if not guards:
        worker.prepare(options)
        return worker.serve, lambda is_probe: None, Report()
    with guards.home_for_packages() as home:

        def note_loading(step: str) -> None:
            control.sendall(json_text.encode(Report(loading=step, loading_in=home)) + b"\n")

        files = worker.prepare(replace(options, note_loading=note_loading))
    home = None  # for later notes: the file proxy will remove it
    guards.build(files or WorkerFiles())
    return worker.serve, guards.enter, guards.report


def _silence_standard_streams(nowhere: int) -> None:
    """A child must not write into the runner's log."""
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    os.close(nowhere)


def _fork_on_request(control: _socket.socket, enter: Enter, serve: Callable[[Channel], None]) -> NoReturn:
    control_descriptor = control.fileno()
    while True:
        request, passed, _, _ = control.recvmsg(1, _DESCRIPTOR_SPACE)
        if not request:
            os._exit(0)  # the runner is gone, and the kernel now kills every child
        descriptor = int.from_bytes(passed[0][2], sys.byteorder)
        try:
            pid = os.fork()
        except OSError as error:
            pid = -(error.errno or 1)
        if pid == 0:
            os.close(control_descriptor)
            _live_as_child(Channel(descriptor), enter, serve, is_probe=request == FORK_PROBE)
        os.close(descriptor)
        os.write(control_descriptor, NOTICE.pack(pid, FORKED))


def _live_as_child(channel: Channel, enter: Enter, serve: Callable[[Channel], None], *, is_probe: bool) -> NoReturn:
    try:
        enter(is_probe)
        (_probe if is_probe else serve)(channel)
    except EOFError:
        pass
    except BaseException as error:
        import traceback

        fault = {"message": f"The sandbox failed: {error!r}", "description": traceback.format_exc()}
        channel.send(frames.Failed(json_text.encode(fault)))
    finally:
        os._exit(0)


def _probe(channel: Channel) -> None:
    from kovan_sandboxes.confinement import probes

    probes.serve(channel)
