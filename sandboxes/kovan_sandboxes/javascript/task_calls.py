"""The host calls of one task: its settings, its data, its RPCs and its end. Those of `host/` come after."""

import pkgutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import cache, cached_property, partial
from typing import Any

from msgspec import Raw

from kovan_common import json_text
from kovan_sandboxes.javascript.host import HOST_CALLS, HostCall, OnlyInNode, Stop, catalogue, crash
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.task_data.access import TaskAccess
from kovan_sandboxes.task_data.response_head import ResponseHead, read_head

_SCANNED_SETTINGS = 1 << 18

_called_before: set[str] = set()


class OutputTooLarge(Stop):
    pass


class RunnerGone(Stop):
    pass


class NeedsNode(Stop):
    pass


class TaskCalls(dict[str, HostCall]):
    def __init__(self, task: frames.Task, channel: Channel) -> None:
        self._task = task
        self._channel = channel
        self._access = TaskAccess(task, channel)
        self.has_ended = False
        self._has_had_effect = self._has_told_of_need = self._has_told_of_failure = False
        super().__init__(
            task=self._describe,
            input=self._input,
            settings=self._settings,
            ask=self._access.ask,
            rpc=self._rpc,
            wait=self._wait,
            done=self._done,
            failed=self._failed,
            crashed=crash,
            needsNode=self._needs_node,
            packageFailed=self._package_failed,
            willFetch=self._will_fetch,
        )

    def __missing__(self, name: str) -> HostCall:
        if name not in HOST_CALLS:
            raise KeyError(name)
        call = self[name] = partial(self._call_table, name)
        return call

    def _call_table(self, name: str, *arguments: Any) -> Any:
        try:
            if name in _called_before:
                return from_table(name)(*arguments)
            # The first time, the worker imports a library such as ICU, and that reads its data.
            _called_before.add(name)
            with preparing(self._task, self._channel):
                return from_table(name)(*arguments)
        except OnlyInNode as lack:
            lack.message = f"{lack.message}. {self._needs_node()}"
            raise

    def _describe(self) -> Any:
        return [Raw(self._task.settings), policy_as_json(self._task.policy)]

    @cached_property
    def _head(self) -> ResponseHead | None:
        return read_head(self._task.fetched.data) if self._task.fetched else None

    def _input(self) -> json_text.Bytes:
        return self._head.from_input if self._head else self._access.input()

    def _settings(self) -> Any:
        return self._head and self._head.settings

    def _rpc(self, name: str, params: memoryview, wants_answer: bool) -> int:
        if not (self._has_had_effect or name in frames.CALLS_WITHOUT_EFFECT):
            self._before_first_effect()
        number = self._channel.new_number() if wants_answer else 0
        self._channel.send(frames.Call(number, name, self._bounded(params)))
        return number

    def _before_first_effect(self) -> None:
        """It is the last chance to move, so a module that the code will ask for only later counts now."""
        policy = self._task.policy
        if policy.javascript_runtime == "auto":
            settings = bytes(self._task.settings[:_SCANNED_SETTINGS])
            if catalogue.names_module_for_node(settings, policy.node_builtins, policy.node_packages):
                raise NeedsNode
        self._has_had_effect = True

    def _will_fetch(self, host: str, port: str) -> None:
        """A listed host is reached directly, which takes Node. The helper may not be there, or not reach it."""
        policy = self._task.policy
        is_listed = any(
            fnmatch(name, entry.replace("[", "[[]"))
            for entry in policy.listed_hosts
            for name in (host, f"{host}:{port}")
        )
        if is_listed and policy.javascript_runtime == "auto" and not self._has_had_effect:
            raise NeedsNode

    def _needs_node(self) -> str:
        """Stops the task, so that it starts again on Node. If it cannot, gives the remedy for the code's error."""
        if self._task.policy.javascript_runtime != "auto":
            return "The operator can set javascript_runtime (KOVAN_JAVASCRIPT_RUNTIME) to auto, which uses Node for it."
        if not self._has_had_effect:
            raise NeedsNode
        if not self._has_told_of_need:
            self._has_told_of_need = True
            self._channel.send(frames.NeedsNode(has_stopped=False))
        return (
            "It needs Node, but the code has already had an effect and cannot start again. Its next run will use Node."
        )

    def _package_failed(self) -> None:
        if self._task.policy.javascript_runtime != "auto" or self._has_told_of_failure:
            return
        from kovan_sandboxes.javascript.host.packages import reached

        if any(module_id.startswith("/") for module_id in reached()):
            self._has_told_of_failure = True
            self._channel.send(frames.PackageFailed())

    def _wait(self, timeout_ms: float | None) -> Any:
        try:
            answer = self._channel.next_answer(None if timeout_ms is None else timeout_ms / 1000)
        except EOFError:
            raise RunnerGone from None
        return answer and [answer.number, answer.succeeded, Raw(answer.body or b"null")]

    def _done(self, data: memoryview, peak_memory: int) -> None:
        self._end(frames.Done(self._bounded(data), peak_memory))

    def _failed(self, error: memoryview, peak_memory: int) -> None:
        self._end(frames.Failed(bytes(self._bounded(error)), peak_memory))

    def _end(self, frame: frames.Frame) -> None:
        if not self.has_ended:
            self._channel.send(frame)
            self.has_ended = True

    def _bounded(self, output: memoryview) -> memoryview:
        if len(output) > self._task.policy.output_mib << 20:
            raise OutputTooLarge
        return output


@contextmanager
def preparing(task: frames.Task, channel: Channel) -> Iterator[None]:
    """Around work that a worker does once for all its tasks, which must not make this one count as long."""
    if task.policy.javascript_runtime != "auto":
        yield
        return
    channel.send(frames.Preparing(None))
    started = time.process_time()
    try:
        yield
    finally:
        channel.send(frames.Preparing(time.process_time() - started))


@cache
def policy_as_json(policy: frames.Policy) -> Raw:
    names = ("timezone", "process_timezone", "node_builtins", "node_packages")
    return Raw(json_text.encode({name: getattr(policy, name) for name in names}))


@cache
def from_table(name: str) -> HostCall:
    function = pkgutil.resolve_name(HOST_CALLS[name])
    # These may keep their arguments, so they get copies.
    return lambda *arguments: function(*[bytes(part) if type(part) is memoryview else part for part in arguments])
