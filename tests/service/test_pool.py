"""What is concluded from the figures of a tenant's processes and executions."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kovan_common.constants import MIB
from kovan_engine.hosting.executing.meter import CpuMeter
from kovan_engine.hosting.processes import errands
from kovan_engine.hosting.processes.assignments import Assignment
from kovan_engine.hosting.processes.gateway import Gateway
from kovan_engine.hosting.processes.limits import TenantLimits
from kovan_engine.hosting.processes.pool import Pool, Process
from kovan_engine.hosting.processes.watch import Watch
from kovan_engine.hosting.storage.executions import LeaseLost
from kovan_engine.hosting.storage.records import NodeRun, Progress

LIMITS = TenantLimits(
    memory_bytes=1000 * MIB, memory_setting="", cpu_s=1, cpu_setting="", body_bytes=MIB, body_setting=""
)


def busy_pool(notices):
    """Its one process has an errand and no id, so its memory is whatever the test says."""

    def start(pool, dedicated):
        process = Process(dedicated=dedicated)
        process.link = SimpleNamespace(notify=notices.append, close=lambda: pool.forget(process), calls=0, heard=False)
        return process

    pool = Pool("a", LIMITS, 1, start)
    return pool, pool.place(Assignment("a", errands.run_stored), 1), Watch({"a": pool}, 1, 4000 * MIB)


def test_a_tenant_has_room_again_once_the_process_that_took_it_is_gone():
    pool, process, watch = busy_pool([])
    process.memory = 900 * MIB
    watch.look()
    assert pool.is_crowded
    process.kill()
    watch.look()
    assert not pool.is_crowded


def test_a_process_that_is_never_idle_collects_garbage_whenever_its_memory_has_doubled():
    _, process, watch = busy_pool(notices := [])
    collected_at = []
    for mib in (30, 60, 100, 130, 30, 50, 70):
        process.memory = mib * MIB
        watch.look()
        collected_at += [mib for notice in notices if notice == "tidy"]
        notices.clear()
    assert collected_at == [60, 130, 70]


@pytest.mark.parametrize(
    ("stored", "rows", "has_rivals", "is_spaced"),
    [
        (0, 200, True, True),
        (5000, 30, True, True),
        (0, 30, True, False),
        (5000, 2, True, False),
        (0, 200, False, False),
    ],
    ids=["a new loop", "an old loop", "a long chain", "a slow loop", "a tenant alone"],
)
async def test_only_fast_loops_beside_another_tenant_have_their_writes_spaced_out(stored, rows, has_rivals, is_spaced):
    pool, process, _ = busy_pool([])
    pool.has_rivals = has_rivals
    progress = Progress(b"", stored, [NodeRun(stored + each, "A", b"[1]", b"{}", None) for each in range(rows)])
    with pytest.raises(LeaseLost):  # the process has no errand of this number, so nothing is written after the wait
        await Gateway(pool, process, Mock()).save(2, Mock(), progress, (), False, None)
    assert (pool.next_large_write_at > 0) == is_spaced


async def test_a_node_that_takes_much_memory_in_little_time_leaves_the_shared_process_unless_it_has_had_an_effect():
    meter = CpuMeter(memory_limit_bytes=800 * MIB)
    meter.recorders[None] = recorder = SimpleNamespace(is_repeatable=True)
    for mib in (90, -80, 80):
        meter.charge(0.001, grown_bytes=mib * MIB)
        assert meter.overdue() is None
    meter.charge(0.001, grown_bytes=20 * MIB)
    assert meter.overdue() == "heavy"
    recorder.is_repeatable = False
    assert meter.overdue() is None
