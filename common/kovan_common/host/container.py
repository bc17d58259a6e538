"""The cores and memory that this container, or else this host, allows. Control groups are only read."""

import math
import os
from contextlib import suppress
from typing import NamedTuple


class Memory(NamedTuple):
    used: int
    limit: int
    setting: str


class _MemoryFiles(NamedTuple):
    limit: str
    usage: str
    cache: tuple[str, ...]  # the lines of memory.stat that the kernel can reclaim


_V2 = _MemoryFiles("memory.max", "memory.current", ("inactive_file", "active_file", "slab_reclaimable"))
_V1 = _MemoryFiles("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))


class Container:
    def __init__(self, root: str = "/") -> None:
        self._root = root
        self._memory: tuple[str, _MemoryFiles] | None = None
        tightest = self._host_memory().limit or math.inf
        for folder in self._groups("memory"):
            for files in (_V2, _V1):
                if (limit := _number(f"{folder}/{files.limit}")) and limit < tightest:
                    tightest, self._memory = limit, (folder, files)

    def cores(self) -> int:
        return math.ceil(self.cpu_quota() or visible_cores())

    def cpu_quota(self) -> float | None:
        """In cores, if the container may use fewer than it sees."""
        quotas = []
        for folder in self._groups("cpu"):
            v1 = f"{_read(f'{folder}/cpu.cfs_quota_us')} {_read(f'{folder}/cpu.cfs_period_us')}"
            with suppress(ValueError):
                quota, period = map(int, (_read(f"{folder}/cpu.max") or v1).split())
                quotas.append(quota / period)
        return min((quota for quota in quotas if 0 < quota < visible_cores()), default=None)

    def memory(self) -> Memory:
        if self._memory is None:
            return self._host_memory()
        folder, files = self._memory
        counts = _table(f"{folder}/memory.stat")
        used = _number(f"{folder}/{files.usage}") - sum(counts.get(name, 0) for name in files.cache)
        return Memory(used, _number(f"{folder}/{files.limit}"), "the container's memory limit")

    def _host_memory(self) -> Memory:
        kib = _table(os.path.join(self._root, "proc/meminfo"))
        total = kib.get("MemTotal:", 0)
        return Memory((total - kib.get("MemAvailable:", total)) << 10, total << 10, "the host's memory")

    def _groups(self, controller: str) -> list[str]:
        """The folders of this process's cgroup and its ancestors. In a container the root may be its own group."""
        folders = []
        for line in _read(os.path.join(self._root, "proc/self/cgroup")).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = os.path.join(self._root, "sys/fs/cgroup", controllers and controller)
                parts = [part for part in path.split("/") if part]
                folders += [os.path.join(mount, *parts[:depth]) for depth in range(len(parts) + 1)]
        return folders


def visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode().strip()
    except OSError:
        return ""


def _number(path: str) -> int:
    return int(text) if (text := _read(path)).isdigit() else 0


def _table(path: str) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, _read(path).splitlines())}
