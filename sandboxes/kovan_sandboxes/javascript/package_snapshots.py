"""A worker's snapshots of the guest with packages loaded, so that no task has to evaluate a package anew.

A snapshot is made in an instance that gets the packages' ids and the policy, and nothing of a task. What may be loaded
ahead is for `guest/js/platform/modules/preload.js` to decide.
"""

import re
from contextlib import AbstractContextManager, closing, suppress
from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_common.view.settings import Settings
from kovan_sandboxes.javascript.host import HOST_CALLS, HostCall, HostError, Stop, crash, packages
from kovan_sandboxes.javascript.host import task as host_task
from kovan_sandboxes.javascript.instance import Guest, Instance
from kovan_sandboxes.javascript.memory_slot import Changes
from kovan_sandboxes.javascript.task_calls import from_table, policy_as_json
from kovan_sandboxes.protocol import frames

_MAY_LOAD = re.compile(rb"require|import")
_COMMENT_OR_LOAD = re.compile(r"""^[ \t]*//.*|\b(require|import)\( ?["'`]([^"'`\n]{1,200})["'`] ?\)""", re.MULTILINE)
_MOST_NAMES = 32
_MOST_SNAPSHOTS = 64
_MOST_BYTES = 64 << 20
_SHARE_OF_MEMORY_LIMIT = 8  # snapshots count against the limit of every task that the worker runs
# These give every task under one policy the same answers.
_REPEATABLE_CALLS = ("modules.", "zones.", "intl.", "text.")


class Snapshot(NamedTuple):
    memory: Changes | None = None  # None if the packages cannot be loaded ahead
    reached: frozenset[str] = frozenset()  # the files that the loaded ones may go on to load

    @property
    def size(self) -> int:
        return sum(len(content) for _, content in self.memory.runs) if self.memory else 0


def packages_named(task: frames.Task) -> tuple[str, ...]:
    """The ids of the files that the code plainly loads. It is only a guess: a snapshot changes no result."""
    if not (host_task.libraries and _MAY_LOAD.search(task.settings)):
        return ()
    names = [found for found in _COMMENT_OR_LOAD.findall(json_text.decode(task.settings, Settings).code) if found[0]]
    ids: dict[str, None] = {}
    for way, name in names[:_MOST_NAMES]:
        with suppress(HostError, OSError, ValueError):
            ids[packages.resolve(name, None, way)] = None
    return tuple(module_id for module_id in ids if module_id.startswith("/"))


class _PreloadCalls(dict[str, HostCall]):
    def __init__(self, instance: Instance, step: list[Any]) -> None:
        self.results: list[Any] = []
        self._instance = instance
        super().__init__(
            step=lambda: step, result=self.results.append, outsideReads=lambda: instance.outside_reads, crashed=crash
        )

    def __missing__(self, name: str) -> HostCall:
        if not name.startswith(_REPEATABLE_CALLS):
            self._instance.outside_reads += 1
        return from_table(name) if name in HOST_CALLS else lambda *_: None


class PackageSnapshots:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._kept: dict[tuple[tuple[str, ...], frames.Policy], Snapshot] = {}  # the longest unused first

    def instance_with(
        self, ids: tuple[str, ...], policy: frames.Policy, preparing: AbstractContextManager[None]
    ) -> Instance:
        """An instance for a task that has begun. No other instance may be open."""
        budget = min(_MOST_BYTES, (policy.memory_mib << 20) // _SHARE_OF_MEMORY_LIMIT)
        if (snapshot := self._kept.pop((ids, policy), None)) is None:
            snapshot = Snapshot()
            with preparing, suppress(Stop, MemoryError):  # the task meets the same fault, and reports it
                snapshot = self._make(ids, policy, budget)
        self._kept[ids, policy] = snapshot
        while len(self._kept) > _MOST_SNAPSHOTS or sum(kept.size for kept in self._kept.values()) > budget:
            del self._kept[next(iter(self._kept))]
        host_task.begin(policy)
        packages.reached().update(snapshot.reached)
        return Instance(self._guest, "run", snapshot.memory)

    def _make(self, ids: tuple[str, ...], policy: frames.Policy, budget: int) -> Snapshot:
        with closing(Instance(self._guest, "preload")) as trial:
            units, others = self._step(trial, policy, "survey", ids)
        with closing(Instance(self._guest, "preload")) as instance:
            if not self._step(instance, policy, "loadAhead", units, others):
                return Snapshot()
            changes = instance.memory.changes(budget)
            return Snapshot(changes, frozenset(packages.reached()))

    def _step(self, instance: Instance, policy: frames.Policy, *step: Any) -> Any:
        calls = _PreloadCalls(instance, [policy_as_json(policy), *step])
        instance.run_within(policy.memory_mib << 20, calls)
        return calls.results[0]
