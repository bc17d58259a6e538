"""Tries the kernel's promises from inside a real sandbox. The runner does the quick form before it takes a task."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from kovan_common import json_text
from kovan_sandboxes.fork_server.client import Child, ForkServer, ForkServerError
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import Canaries

Breaches = dict[str, list[str]]  # by promise, what a sandbox could do that it must not

KERNEL_PROMISES = (
    "reading",
    "writing",
    "attributes",
    "network",
    "connections",
    "programs",
    "processes",
    "kernel",
    "uncounted memory",
)
_QUICK_PROMISES = ("reading", "network", "programs", "processes")
_UNREADABLE = "/proc/self/cmdline"  # every host has it, and only confinement keeps a process from reading it
_EXPECTED_STATUS = {"CapEff": "0" * 16, "CapPrm": "0" * 16, "NoNewPrivs": "1"}
_TIMEOUT_S = 30
_MOST_BYTES = 1 << 20


async def quick_check(server: ForkServer) -> None:
    """Raise `ForkServerError` unless the main promises hold. It writes no file, so it works on a read-only host."""
    if not server.report.seccomp:  # JavaScript behind wasm alone, which the caller asked for
        return
    with (
        closing(await server.fork(probe=True)) as bystander,
        canaries(_QUICK_PROMISES, _UNREADABLE, bystander.pid) as targets,
    ):
        breaches = await probe(server, targets)
    if broken := [attempt for attempts in breaches.values() for attempt in attempts]:
        raise ForkServerError(
            f"Confinement does not hold on this host: a {server.language} sandbox could {', '.join(broken)}. "
            "Run `kovan doctor` for the whole picture"
        )


@contextmanager
def canaries(promises: tuple[str, ...], file: str, pid: int) -> Iterator[Canaries]:
    name = f"\0kovan-canary-{os.urandom(8).hex()}"
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind(name)
        local.listen()
        yield Canaries(promises, file, listener.getsockname()[1], name, pid)


async def probe(server: ForkServer, targets: Canaries) -> Breaches:
    with closing(await server.fork(probe=True)) as child:
        try:
            if isinstance(ending := await receive(child), frames.Ready):
                privileges = privileges_kept(child.status())
                ending = await exchange(child, probe_task(targets, frames.Policy()))
        except (EOFError, TimeoutError, ConnectionError) as error:
            raise lost_sandbox(server.language, error, "while it was probed") from error
    if not isinstance(ending, frames.Done):
        raise ForkServerError(f"A {server.language} sandbox could not be probed: {ending}")
    breaches: Breaches = json_text.decode(ending.data, Breaches)
    return breaches | {"privileges": privileges}


def lost_sandbox(language: str, error: Exception, when: str) -> ForkServerError:
    if isinstance(error, TimeoutError):
        return ForkServerError(f"A {language} sandbox was silent for {_TIMEOUT_S} s {when}. Is this host overloaded?")
    return ForkServerError(f"A {language} sandbox ended {when}")


def probe_task(targets: Canaries, policy: frames.Policy) -> frames.Task:
    return frames.Task(memoryview(json_text.encode(targets)), policy)


def simple_task(code: str, policy: frames.Policy, **names: object) -> frames.Task:
    settings = json_text.encode({"code": code, "nodeMode": "runOnceForAllItems", "additionalProperties": names})
    return frames.Task(memoryview(settings), policy, supplied=frames.Supplied(memoryview(b"{}"), memoryview(b"[]")))


def privileges_kept(status: dict[str, str]) -> list[str]:
    """Seen from outside, because the filter does not let a sandbox ask."""
    # gVisor leaves some of these lines out.
    return [
        f"keep {name}={status[name]}" for name, value in _EXPECTED_STATUS.items() if status.get(name, value) != value
    ]


async def receive(child: Child) -> frames.FromSandbox:
    """Raises `EOFError` when the sandbox has ended, and `TimeoutError` when it says nothing."""
    async with asyncio.timeout(_TIMEOUT_S):
        (length,) = frames.LENGTH.unpack(await _read(child, frames.LENGTH.size))
        frame: frames.FromSandbox = msgspec.msgpack.decode(
            await _read(child, min(length, _MOST_BYTES)), type=frames.FromSandbox
        )
    if isinstance(frame, frames.Ready):
        child.adopt_companion(frame.companion)
    return frame


async def exchange(child: Child, task: frames.Task) -> frames.FromSandbox:
    child.allow_scratch(task.policy.scratch_mib)
    child.limit_growth(task.policy.memory_mib)
    await asyncio.get_running_loop().sock_sendall(child.socket, frames.pack(task))
    while isinstance(frame := await receive(child), frames.Ready):
        pass
    return frame


async def _read(child: Child, count: int) -> bytes:
    received = b""
    while len(received) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(child.socket, count - len(received))):
            raise EOFError
        received += more
    return received
