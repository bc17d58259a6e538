from collections import Counter

import pytest

from kovan_common.host.container import Container
from kovan_common.shares import Shares

TICK_S = 0.02


def simulate(cores, demand, weights, ticks=1000, shares=None):
    """The CPU seconds of each tenant, if the kernel divides the cores evenly among the tasks that are not paused."""
    shares, used = shares or Shares(cores), Counter()
    for _ in range(ticks):
        allowed = shares.plan(demand, weights)
        running = {tenant: min(tasks, allowed.get(tenant, tasks)) for tenant, tasks in demand.items()}
        for tenant, tasks in running.items():
            cpu_s = TICK_S * tasks * min(cores / sum(running.values()), 1)
            shares.charge(tenant, cpu_s, weights[tenant])
            used[tenant] += cpu_s
    return used


@pytest.mark.parametrize("scale", [0.01, 1, 1000])
@pytest.mark.parametrize(("cores", "tasks"), [(1, (1, 1)), (2, (2, 10)), (2, (10, 2)), (8, (20, 20))])
def test_busy_tenants_get_the_cpu_by_weight_however_many_tasks_they_run(cores, tasks, scale):
    used = simulate(cores, dict(zip("ab", tasks, strict=True)), {"a": 2 * scale, "b": scale})
    assert used["a"] / used["b"] == pytest.approx(2, rel=0.05)
    assert used.total() == pytest.approx(cores * 1000 * TICK_S)


def test_a_share_that_a_tenant_cannot_use_goes_to_the_others():
    used = simulate(4, {"a": 1, "b": 10}, {"a": 9, "b": 1})
    assert (used["a"], used["b"]) == pytest.approx((20, 60), rel=0.05)


def test_idleness_earns_little_credit():
    shares, weights = Shares(1), {"a": 1, "b": 1}
    simulate(1, {"a": 1, "b": 0}, weights, shares=shares)
    used = simulate(1, {"a": 1, "b": 1}, weights, ticks=100, shares=shares)
    assert used["a"] > 0.4 * used.total()


def test_a_tenant_with_a_few_short_tasks_is_never_held_back():
    shares = Shares(2)
    for _ in range(100):
        shares.charge("loops", 2 * TICK_S, 1)
        shares.charge("short", 0.001, 1)
        assert "short" not in shares.plan({"loops": 10, "short": 0}, {"loops": 1, "short": 1})


CONTAINERS = {
    "cgroup v2": {
        "proc/self/cgroup": "0::/pod/runner",
        "sys/fs/cgroup/pod/memory.max": "1000",
        "sys/fs/cgroup/pod/memory.current": "900",
        "sys/fs/cgroup/pod/memory.stat": "anon 600\ninactive_file 300",
        "sys/fs/cgroup/pod/runner/memory.max": "max",
        "sys/fs/cgroup/pod/runner/cpu.max": "50000 100000",
    },
    "cgroup v1": {
        "proc/self/cgroup": "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "900",
        "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 300",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("files", CONTAINERS.values(), ids=CONTAINERS)
def test_a_containers_limits_are_found_and_its_file_cache_is_not_counted(tmp_path, files):
    for name, text in (files | {"proc/meminfo": "MemTotal: 8000 kB\nMemAvailable: 6000 kB"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    container = Container(str(tmp_path))
    assert container.memory()[:2] == (600, 1000)
    assert container.cores() == 1
