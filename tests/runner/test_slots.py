from kovan_runner.config import Tenant
from kovan_runner.scheduling.slots import FRESH_S, Load, Slots
from kovan_runner.tenants import TenantState

LATER = 2 * FRESH_S


def tenant(name, **limits):
    return TenantState(Tenant(name=name, **limits), 0)


def test_a_tenants_tasks_wait_for_its_slots_in_order():
    slots, acme = Slots(cores=8, total=100), tenant("acme", slots=2)
    assert [slots.request(task, acme, now=0) for task in "abcde"] == [True, True, False, False, False]
    assert slots.grant(now=LATER) is None
    slots.release("c", acme)  # it was cancelled while it waited
    slots.release("a", acme)
    assert [slots.grant(now=0), slots.grant(now=0)] == ["d", None]
    assert slots.load(acme) == Load(running=2, waiting=1)
    for task in "bde":
        slots.release(task, acme)
    assert (slots.active, slots.waiting) == ({}, 0)


def test_fresh_tasks_take_the_cores_and_older_ones_hold_nobody_back():
    slots, acme = Slots(cores=1, total=100), tenant("acme")
    assert [slots.request(task, acme, now=0) for task in "ab"] == [True, False]
    assert slots.load(acme).cores_awaited == 1
    assert slots.grant(now=5) is None  # the first has no sandbox yet
    slots.started("a", acme, now=5)
    assert slots.grant(now=5 + FRESH_S / 2) is None
    assert slots.grant(now=5 + LATER) == "b"


def test_a_tenant_below_its_share_may_pass_the_runners_total():
    slots, acme, globex = Slots(cores=8, total=4), tenant("acme"), tenant("globex")
    assert [slots.request(task, acme, now=0) for task in range(5)] == [True] * 4 + [False]
    assert [slots.request(task, globex, now=0) for task in "abc"] == [True, True, False]


def test_free_slots_go_to_tenants_by_weight():
    slots, heavy, light = Slots(cores=100, total=1), tenant("heavy", weight=3), tenant("light")
    for number in range(10):
        slots.request(("light", number), light, now=0)
        slots.request(("heavy", number), heavy, now=0)
    slots.total = 8
    while slots.grant(now=0):
        pass
    assert (slots.load(heavy).running, slots.load(light).running) == (6, 2)


def test_a_tenant_that_is_allowed_no_core_starts_nothing():
    slots, acme = Slots(cores=2, total=100), tenant("acme")
    slots.cores_allowed = {"acme": 0}
    assert not slots.request("a", acme, now=0)
    slots.cores_allowed = {}
    assert slots.grant(now=0) == "a"
