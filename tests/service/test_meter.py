"""When an execution is too heavy to share a process."""

from types import SimpleNamespace

import pytest

from kovan_engine.hosting.executing import meter


@pytest.mark.parametrize(("without_core_s", "verdict"), [(0, None), (0.19, "heavy")], ids=["idle", "overloaded"])
async def test_a_node_earns_time_by_waiting_but_not_by_waiting_for_a_core(monkeypatch, without_core_s, verdict):
    now = 0.0
    monkeypatch.setattr(meter, "monotonic", lambda: now)
    cpu = meter.CpuMeter()
    cpu.recorders[None] = SimpleNamespace(is_repeatable=True)
    for _ in range(10):
        now += 0.2
        cpu.charge(0.01, without_core_s)
    assert cpu.overdue() == verdict
