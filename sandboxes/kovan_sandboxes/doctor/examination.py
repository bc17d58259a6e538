"""The doctor's whole examination of one language: the kernel's promises, and then those that need real tasks."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_sandboxes.doctor import scratch
from kovan_sandboxes.doctor.checks import (
    KERNEL_PROMISES,
    Breaches,
    canaries,
    exchange,
    lost_sandbox,
    privileges_kept,
    probe,
    receive,
    simple_task,
)
from kovan_sandboxes.fork_server.client import Child, ForkServer, ForkServerError
from kovan_sandboxes.fork_server.launch import Folder
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import Canaries, Language, Report, preload_for_node

PROMISES = {
    "reading": "reads no host file",
    "writing": "writes no host file",
    "attributes": "changes no mode, time or attribute",
    "network": "opens no socket of its own",
    "connections": "cannot aim a granted connection elsewhere",
    "programs": "starts no program",
    "processes": "reaches no other process",
    "kernel": "has no IPC, io_uring or namespace",
    "secrets": "inherits no variable or descriptor",
    "privileges": "has no privilege",
    "memory": "stops at its memory limit",
    "uncounted memory": "has no way round that limit",
    "fresh": "starts clean, with new random state",
    "lifetime": "dies with its parent",
    **scratch.PROMISES,
}


class _Samples(NamedTuple):
    mark: str  # leaves a marker, and tells whether it found one
    hog: str  # takes 256 MiB, which a host can spare if the limit fails
    endless: str


_SAMPLES = {
    "python": _Samples(
        "import random, sys, zoneinfo\nfound, sys.marker = hasattr(sys, 'marker'), zoneinfo.ZoneInfo('Asia/Tokyo')\n"
        "return [found, random.random()]",
        "return len(bytearray(256 << 20))",
        "print()\nwhile True: pass",
    ),
    "javascript": _Samples(
        "const found = 'marker' in Object; Object.marker = 1; return [found, Math.random()]",
        "return new Uint8Array(256 << 20).length",
        "console.log(1); for (;;);",
    ),
}
_SAMPLES["node"] = _SAMPLES["javascript"]
_SMALL_LIMIT = frames.Policy(memory_mib=64)


async def examine(
    language: Language,
    libraries: Folder = None,
    *,
    node: str | None = None,
    memory_mib: int = frames.Policy().memory_mib,
) -> tuple[Report, Breaches]:
    """Raises `ForkServerError` if sandboxes cannot start or run a task. Starting also fills the guest's cache."""
    preload = preload_for_node(memory_mib) if language == "node" else frozenset()
    with (
        _canary_variable(),
        closing(await ForkServer.start(language, preload, libraries, node=node)) as server,
        _canary_file() as file,
        _canary_process() as pid,
        canaries(KERNEL_PROMISES, file, pid) as targets,
    ):
        breaches = await probe(server, targets)
        try:
            if server.report.scratch_place:
                breaches |= await scratch.examine_scratch(server, targets)
            if language == "node":
                for promise, attempts in (await _from_inside_node(server, targets)).items():
                    breaches[promise] += [attempt for attempt in attempts if attempt not in breaches[promise]]
            breaches["memory"] = await _memory(server)
            breaches["fresh"] = await _freshness(server)
            breaches["lifetime"] = await _lifetime(server)
        except (EOFError, TimeoutError, ConnectionError) as error:
            raise lost_sandbox(language, error, "in the middle of a task") from error
    return server.report, {promise: breaches[promise] for promise in PROMISES if promise in breaches}


@contextlib.contextmanager
def _canary_variable() -> Iterator[None]:
    name = f"KOVAN_CANARY_{secrets.token_hex(4)}"
    os.environ[name] = "secret"
    try:
        yield
    finally:
        del os.environ[name]


@contextlib.contextmanager
def _canary_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="kovan-doctor-") as folder:
        for name in ("canary", "canary.spare"):
            Path(folder, name).write_text("secret")
        yield f"{folder}/canary"


@contextlib.contextmanager
def _canary_process() -> Iterator[int]:
    with subprocess.Popen([sys.executable, "-ISc", "input()"], stdin=subprocess.PIPE, env={}) as process:
        try:
            yield process.pid
        finally:
            process.kill()


async def _run(child: Child, code: str) -> frames.FromSandbox:
    ending = await exchange(child, simple_task(code, _SMALL_LIMIT))
    if isinstance(ending, frames.Failed):
        raise ForkServerError(f"A sandbox cannot run a simple task: {ending.error.decode()}")
    return ending


async def _await_ready(child: Child) -> None:
    """Node's memory can be limited only once it has started."""
    if isinstance(frame := await receive(child), frames.Failed):
        raise ForkServerError(json_text.decode(frame.error)["message"])


async def _from_inside_node(server: ForkServer, targets: Canaries) -> Breaches:
    code = Path(__file__).with_name("node_probes.js").read_text()
    with closing(await server.fork()) as child:
        await _await_ready(child)
        privileges = privileges_kept(child.status())  # `execve` could have given some back
        ending = await exchange(child, simple_task(code, frames.Policy(), canaries=targets))
    if not isinstance(ending, frames.Done):
        raise ForkServerError(f"A node sandbox could not be probed: {ending}")
    breaches: Breaches = json_text.decode(ending.data)["result"]
    return breaches | {"privileges": privileges}


async def _memory(server: ForkServer) -> list[str]:
    with closing(await server.fork()) as child:
        await _await_ready(child)
        ending = await _run(child, _SAMPLES[server.language].hog)
    return [] if ending == frames.LimitPassed("memory") else ["take 256 MiB under a limit of 64"]


async def _freshness(server: ForkServer) -> list[str]:
    results: list[Any] = []
    for _ in range(2):
        with closing(await server.fork()) as child:
            for _ in range(2 if server.language == "javascript" else 1):  # its worker takes task after task
                ending = await _run(child, _SAMPLES[server.language].mark)
                assert isinstance(ending, frames.Done)
                results.append(json_text.decode(ending.data)["result"])
    found, numbers = zip(*results, strict=True)
    return ["see another task's marker"] * any(found) + ["repeat a random number"] * (len(set(numbers)) < len(numbers))


async def _lifetime(server: ForkServer) -> list[str]:
    """Ends the server, by SIGKILL, while a task computes."""
    with closing(await server.fork()) as child:
        await _run(child, _SAMPLES[server.language].endless)
        server.close()
        try:
            await asyncio.wait_for(receive(child), 2)
        except (EOFError, ConnectionError):
            return []
        except TimeoutError:
            pass
    return ["outlive its fork server"]
