from kovan_runner.config import Tenant
from kovan_runner.scheduling.cores import STARVED_S, TICK_S, TURN_S, Action, Cores
from kovan_runner.scheduling.slots import Load
from kovan_runner.tenants import TenantState

ACME, GLOBEX = (TenantState(Tenant(name=name), 0) for name in ("acme", "globex"))


def computing(cores, task, tenant=ACME, total_s=1, used_s=TICK_S):
    cores.observe(task, tenant, "javascript", used_s=used_s, total_s=total_s, runnable=True)


def test_a_task_is_demoted_sooner_for_another_tenant_than_for_its_own_and_only_once():
    cores = Cores(2)
    computing(cores, "a", total_s=0.1)
    assert cores.make_way_for(ACME) == []
    assert cores.make_way_for(GLOBEX) == [("a", Action.DEMOTE)]
    assert cores.make_way_for(GLOBEX) == []


def test_long_tasks_are_left_alone_while_each_has_a_core():
    cores = Cores(2)
    for task in "ab":
        computing(cores, task)
    assert cores.plan({ACME: Load(running=2)}, now=0) == ([], {})


def test_more_long_tasks_than_cores_take_turns_and_an_ended_one_passes_its_turn_on():
    cores, loads = Cores(1), {ACME: Load(running=2)}
    for task in "ab":
        computing(cores, task)
    assert cores.plan(loads, now=0)[0] == [("a", Action.DEMOTE), ("b", Action.DEMOTE), ("b", Action.PAUSE)]
    assert cores.plan(loads, now=TURN_S / 2)[0] == []
    assert cores.plan(loads, now=TURN_S)[0] == [("a", Action.PAUSE), ("b", Action.RESUME)]
    assert cores.forget("b") == [("a", Action.RESUME)]


def test_a_cpu_quota_pauses_the_task_that_has_had_the_most():
    cores = Cores(2, cpu_quota=1.5)
    computing(cores, "a", total_s=2)
    computing(cores, "b", total_s=1)
    assert cores.plan({ACME: Load(running=2)}, now=0)[0] == [("a", Action.PAUSE)]


def test_a_tenant_that_is_ahead_yields_its_core():
    cores = Cores(1)
    computing(cores, "a", total_s=0.01)
    computing(cores, "g", GLOBEX, total_s=0.01)
    cores.shares.charge("acme", 1, weight=1)
    assert cores.plan({ACME: Load(running=1), GLOBEX: Load(running=1)}, now=0) == ([("a", Action.PAUSE)], {"acme": 0})


def test_short_tasks_stand_back_for_one_tick_when_they_starve_a_demoted_one():
    cores, loads = Cores(1), {ACME: Load(running=2, waiting=5)}
    computing(cores, "a", used_s=0)
    cores.make_way_for(ACME)
    times = (0, STARVED_S / 2, STARVED_S, STARVED_S + TICK_S)
    assert [cores.plan(loads, now=now)[1] for now in times] == [{}, {}, {"acme": 0}, {}]


def test_a_sessions_step_is_kept_from_starving_if_an_earlier_step_was_demoted():
    cores, loads = Cores(1), {ACME: Load(running=2, waiting=5)}
    computing(cores, "a", total_s=0, used_s=0)
    cores.note_demoted("a")
    assert [cores.plan(loads, now=now)[1] for now in (0, STARVED_S)] == [{}, {"acme": 0}]


def cpu_by_subtenant(count, tasks):
    """Each letter of `tasks` is an endless loop of that subtenant's. Gives each one's part of the cores."""
    cores, paused, totals = Cores(count), set(), [0.0] * len(tasks)
    for tick in range(3000):
        for task, subtenant in enumerate(tasks):
            used_s = 0 if task in paused else TICK_S
            totals[task] += used_s
            cores.observe(task, ACME, "python", subtenant, used_s=used_s, total_s=totals[task], runnable=True)
        for task, action in cores.plan({ACME: Load(running=len(tasks))}, now=tick * TICK_S)[0]:
            if action is not Action.DEMOTE:
                (paused.add if action is Action.PAUSE else paused.remove)(task)
    assert all(total > 1 for total in totals)
    owned = {name: sum(total for total, own in zip(totals, tasks, strict=True) if own == name) for name in tasks}
    return {name: round(total / sum(totals), 1) for name, total in owned.items()}


def test_a_subtenant_gets_no_more_cpu_for_having_more_tasks():
    assert cpu_by_subtenant(1, "aaaaaab") == cpu_by_subtenant(2, "aaaaaab") == {"a": 0.5, "b": 0.5}
    assert cpu_by_subtenant(2, "aaaaaabc") == {"a": 0.3, "b": 0.3, "c": 0.3}
    assert cpu_by_subtenant(5, "aaaaaab") == {"a": 0.8, "b": 0.2}
