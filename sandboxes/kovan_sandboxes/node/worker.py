"""A Node sandbox's companion: takes one task from the runner, and answers Node's host calls until it has ended."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from kovan_common import json_text
from kovan_sandboxes.confinement import landlock, limits, program
from kovan_sandboxes.javascript.host import HostCall, HostError, OutOfMemory, catalogue
from kovan_sandboxes.javascript.script_calls import ScriptCalls
from kovan_sandboxes.javascript.task_calls import OutputTooLarge, TaskCalls
from kovan_sandboxes.node import installation
from kovan_sandboxes.node.link import Link, NodeEnded, Request
from kovan_sandboxes.node.resident import Hung, Resident
from kovan_sandboxes.protocol import frames, network
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import RESIDENT, Options, WorkerFiles, memory_of
from kovan_sandboxes.scripts.folder import Folder

# What V8, Node and the C and C++ libraries say as they give up.
_OUT_OF_MEMORY = re.compile(
    r"(?i)out of memory|allocation failed|cannot allocate|bad_alloc|ENOMEM|\bOOM\b|12 == \(?\*?_*errno"
)
_LIST_BYTES_PER_MIB = 1 << 15  # JSON takes up to 32 times its size once decoded

_libraries: str | None = None
_is_resident = False


def prepare(options: Options) -> WorkerFiles:
    """Runs once, in the fork server."""
    global _libraries, _is_resident
    _is_resident = RESIDENT in options.preload
    if not landlock.version():
        remedy = "Integrations need Linux 5.13 or later" if _is_resident else "Set javascript_runtime to wasm"
        raise OSError(f"Node needs Landlock, which this host lacks. {remedy}")
    if _is_resident and not os.path.isdir(options.libraries or ""):
        raise OSError(f"the integrations' folder {options.libraries} is missing. Name it in KOVAN_INTEGRATIONS")
    if not options.node:
        raise OSError("there is no `node` on the PATH. Install Node 20.19 or later, or name it in KOVAN_NODE")
    _libraries = options.libraries
    started, readable = installation.describe(
        options.node, memory_of(options.preload), options.cache_folder, is_resident=_is_resident
    )
    os.environ.update(installation.ENVIRONMENT)
    return WorkerFiles(paths=(*readable, *filter(None, [_libraries])), scratch=True, program=started)


def serve(channel: Channel) -> None:
    """Runs in the confined companion."""
    _serve(channel, Link(program.links))
    os.read(channel.descriptor, 1)  # the runner reads the CPU time of both processes, and then kills them


def _serve(channel: Channel, link: Link) -> None:
    try:
        link.wait()
        asks_for_task = link.receive()
    except NodeEnded as end:
        if cause := _cause(str(end)):  # without one it was killed, as when the runner stops
            channel.send(frames.Failed(json_text.encode({"message": f"Node ended as it started: {cause}"})))
        raise EOFError from None
    channel.send(frames.Ready(os.getpid()))
    if link.wait(channel.descriptor):
        raise EOFError  # a spare has nothing more to ask, so it has ended
    task = channel.next_task()
    limits.limit_growth(task.policy.memory_mib << 20)
    link.longest_list, link.longest_bytes = task.policy.memory_mib * _LIST_BYTES_PER_MIB, task.policy.output_mib << 20
    calls = _NodeCalls(task, channel, link)
    if task.is_script:
        ScriptCalls(calls, task, channel, Folder())
    if _is_resident:
        _serve_resident(Resident(calls, task, channel, link, _libraries), calls, channel, link, asks_for_task)
        return
    try:
        _answer_calls(calls, link, asks_for_task, partial(link.wait, channel.descriptor))
    except (OutOfMemory, MemoryError):
        channel.send(frames.LimitPassed("memory"))
    except OutputTooLarge:
        channel.send(frames.LimitPassed("output"))
    except NodeEnded as end:
        if not _OUT_OF_MEMORY.search(str(end)):
            raise EOFError from None  # the runner knows more of why a sandbox was killed
        channel.send(frames.LimitPassed("memory"))


def _serve_resident(resident: Resident, calls: "_NodeCalls", channel: Channel, link: Link, first: Request) -> None:
    try:
        _answer_calls(calls, link, first, partial(resident.wait, channel.descriptor))
    except Hung:
        channel.send(resident.ended("hang"))
    except (OutOfMemory, MemoryError):
        channel.send(resident.ended("memory"))
    except OutputTooLarge:
        channel.send(frames.LimitPassed("output"))
    except NodeEnded as end:
        channel.send(resident.ended("memory" if _OUT_OF_MEMORY.search(str(end)) else "crash", _cause(str(end))))


def _answer_calls(calls: "_NodeCalls", link: Link, first: Request, wait: Callable[[], bool]) -> None:
    link.answer(calls, first)
    while not calls.has_ended:
        calls.take_answers()
        if wait():
            link.answer(calls, link.receive())


def _cause(errors: str) -> str:
    """Node prints an excerpt of the source before an error, and a stack after it."""
    found = re.search(r"(?m)^\w*Error: .*", errors)
    return found[0] if found else " ".join(errors.split())[:300]


class _NodeCalls(TaskCalls):
    def __init__(self, task: frames.Task, channel: Channel, link: Link) -> None:
        super().__init__(task, channel)
        self._link = link
        self._answers: list[Any] = []
        self["answers"] = self._hand_over_answers
        self["outOfMemory"] = self._out_of_memory
        self["modules.origin"] = self._origin
        self["modules.missing"] = self._missing
        self[network.CONNECT] = self._connect
        self[network.AUTHORITIES] = self._authorities

    def __missing__(self, name: str) -> HostCall:
        raise KeyError(name)  # the others stand in for what wasm lacks

    def take_answers(self) -> None:
        """Keep those that the runner has sent until Node collects them."""
        while answer := self._wait(0):
            if not self._answers:
                self._link.ring()
            self._answers.append(answer)

    def _hand_over_answers(self) -> bytes:
        answers, self._answers = self._answers, []
        return json_text.encode(answers)

    def _before_first_effect(self) -> None:
        self._has_had_effect = True  # it is on Node already

    def _input(self) -> json_text.Bytes:
        return self._access.input()  # V8's parser cannot stop at the end of the list, as wasm's does

    def _out_of_memory(self) -> NoReturn:
        raise OutOfMemory

    def _connect(self, host: str, port: int) -> int:
        """The number by which Node knows the stream, which it gets apart."""
        number = self._rpc(network.CONNECT, memoryview(json_text.encode([host, port])), wants_answer=True)
        answer, streams = self._channel.answer_with_descriptors(number)
        if not answer.succeeded:
            problem: network.Problem = json_text.decode(answer.body, network.Problem)
            raise HostError(problem.message, code=problem.code)
        self._link.pass_stream(number, *streams)
        return number

    def _authorities(self) -> Any:
        answer = self._channel.answer_to(self._rpc(network.AUTHORITIES, memoryview(b"[]"), wants_answer=True))
        return json_text.decode(answer.body) if answer.succeeded else ""

    def _origin(self, name: str) -> str:
        """The file from which user code is taken to load `name`."""
        if refused := catalogue.disallowed(name, self._task.policy.node_builtins, self._task.policy.node_packages):
            raise HostError(refused.message)
        return os.path.join(_libraries or os.path.dirname(__file__), "code.js")

    def _missing(self, name: str) -> NoReturn:
        raise HostError(catalogue.not_installed(name, has_folder=bool(_libraries)), code="MODULE_NOT_FOUND")
