import json
import random
from collections import Counter

import pytest

from kovan_broker.matching import Ask, Close, Finish, Matcher, Send, Timeouts
from kovan_broker.queues import Share, Task
from kovan_broker.runners import Runner
from kovan_common import protocol
from kovan_common.tasks import errors
from kovan_common.tasks.requester import TaskRequest


class Bench:
    """A matcher with a clock. Each step returns the actions that it caused."""

    def __init__(self, **shares):
        self.matcher, self.now = Matcher(Timeouts()), 0.0
        for tenant, share in (shares or {"a": Share()}).items():
            self.matcher.queues.set_share(tenant, share)

    def runner(self, *, kovan=True, tenants=None, chosen=None):
        runner = Runner("r", kovan, tenants and frozenset(tenants))
        self.matcher.connect(runner, now=self.now)
        assert sent(self.hear(runner, protocol.Info("r", ["javascript"], chosen))) == [
            protocol.InfoRequest(),
            protocol.Registered(),
        ]
        return runner

    def submit(self, tenant="a", language="javascript", mode="runOnceForAllItems", items=b"[]"):
        task = Task(tenant, TaskRequest(language, {"nodeMode": mode}, items), b"{}")
        self.matcher.submit(task, now=self.now)
        return task

    def hear(self, runner, message):
        self.matcher.receive(runner, message, now=self.now)
        return self.matcher.take_actions()

    def offer(self, runner, language="javascript", **fields):
        return self.hear(runner, protocol.TaskOffer("o", language, **fields))

    def wait(self, seconds):
        self.now += seconds
        self.matcher.expire(now=self.now)
        return self.matcher.take_actions()


def sent(actions, runner=None):
    return [action.message for action in actions if isinstance(action, Send) and runner in (None, action.runner)]


def kinds(actions, runner=None):
    return [type(message) for message in sent(actions, runner)]


def outcomes(actions):
    return [action.outcome for action in actions if isinstance(action, Finish)]


def test_our_runner_gets_the_input_with_the_claim_and_need_not_accept():
    bench = Bench()
    runner, task = bench.runner(), bench.submit(items=b"[1]")
    assert sent(bench.offer(runner)) == [
        protocol.Claim("o", task.id, "a"),
        protocol.TaskSettings(task.id, b"{}", b"{}", b"[1]"),
    ]
    done = protocol.TaskDone(task.id, b"{}")
    assert bench.hear(runner, done) == [Finish(task, done)]
    assert not bench.matcher.busy


def test_n8ns_runner_gets_the_settings_once_after_it_accepts_and_python_gets_items_in_them():
    bench = Bench()
    runner, task = bench.runner(kovan=False), bench.submit(language="python", items=b"[1]")
    assert kinds(bench.offer(runner, "python")) == [protocol.Claim]
    assert bench.hear(runner, protocol.TaskDone(task.id, b"{}")) == []
    (settings,) = sent(bench.hear(runner, protocol.TaskAccepted(task.id)))
    assert json.loads(settings.settings)["items"] == [1]
    assert bench.hear(runner, protocol.TaskAccepted(task.id)) == []
    assert sent(bench.hear(runner, protocol.NodeTypesRequest(task.id, "q"))) == [
        protocol.NodeTypes(task.id, "q", b"[]")
    ]


def test_an_offer_lasts_as_long_as_it_says():
    bench = Bench()
    brief, standing = bench.runner(), bench.runner()
    bench.offer(brief, valid_for=5000)
    bench.offer(standing, valid_for=-1)
    bench.wait(1e6)
    bench.submit()
    assert kinds(bench.matcher.take_actions(), standing)[0] is protocol.Claim


@pytest.mark.parametrize("way", ["refuses", "defers", "dies", "is silent"])
def test_a_task_is_matched_again_at_once_when_its_runner_fails_the_handshake(way):
    bench = Bench()
    first, second, task = bench.runner(), bench.runner(), bench.submit()
    bench.offer(first)
    bench.offer(second)
    old_id = task.id
    if way == "dies":
        bench.matcher.disconnect(first, now=0)
        actions = bench.matcher.take_actions()
    elif way == "is silent":
        actions = bench.wait(2.1)
        assert kinds(actions, first) == [protocol.TaskCancel]
    else:
        actions = bench.hear(first, (protocol.TaskRejected if way == "refuses" else protocol.TaskDeferred)(old_id))
    assert kinds(actions, second)[0] is protocol.Claim
    assert bench.hear(first, protocol.TaskDone(old_id, b"{}")) == []


def test_a_deferred_task_outlasts_the_launchers_socket():
    bench = Bench()
    launcher, task = bench.runner(kovan=False), bench.submit()
    bench.wait(50)
    bench.offer(launcher)
    bench.hear(launcher, protocol.TaskDeferred(task.id))
    bench.matcher.disconnect(launcher, now=bench.now)
    assert bench.wait(50) == []
    assert kinds(bench.offer(bench.runner(kovan=False))) == [protocol.Claim]


def test_an_accepted_task_fails_with_its_runner_and_is_not_run_twice():
    bench = Bench()
    first, second, task = bench.runner(), bench.runner(), bench.submit()
    bench.offer(first)
    bench.offer(second)
    assert isinstance(*bench.hear(first, protocol.Rpc(task.id, "c", "helpers.httpRequest", b"[]")), Ask)
    bench.matcher.disconnect(first, now=0)
    (ending,) = bench.matcher.take_actions()
    assert isinstance(ending.outcome, errors.RunnerLost)


def test_a_task_that_kills_every_runner_ends():
    bench = Bench()
    bench.submit()
    for _ in range(3):
        runner = bench.runner()
        bench.offer(runner)
        bench.matcher.disconnect(runner, now=0)
    assert isinstance(*outcomes(bench.matcher.take_actions()), errors.RunnerLost)


def test_a_silent_runner_gets_no_claims_until_it_speaks():
    bench = Bench()
    runner = bench.runner()
    for _ in range(2):
        bench.offer(runner)
    bench.submit()
    bench.matcher.take_actions()
    assert kinds(bench.wait(2.1)) == [protocol.TaskCancel]
    assert kinds(bench.hear(runner, protocol.TaskAccepted("late")))[0] is protocol.Claim


def test_a_runner_that_stays_silent_is_closed():
    bench = Bench()
    runner = bench.runner()
    bench.submit()
    bench.offer(runner)
    bench.wait(2.1)
    assert bench.wait(10) == [Close(runner, 1002, "it answers no messages")]


@pytest.mark.parametrize(
    ("runner", "mode", "cause"),
    [
        (None, "runCode", "no javascript runner is connected"),
        ({}, "runCode", "every javascript runner is busy"),
        ({"kovan": False}, "program", "no connected runner can run it"),
        ({"chosen": ["b"]}, "runCode", "no javascript runner is connected"),
    ],
)
def test_the_timeout_says_why_no_runner_came(runner, mode, cause):
    bench = Bench()
    if runner is not None:
        bench.runner(**runner)
    bench.submit(mode=mode)
    assert bench.wait(59) == []
    (failure,) = outcomes(bench.wait(1))
    assert isinstance(failure, errors.NoRunner)
    assert cause in failure.message


def test_a_job_waits_only_for_runners_that_may_still_be_connecting_or_are_busy():
    def submit(language):
        bench.matcher.submit(Task("a", TaskRequest(language, {}, is_job=True), b"{}"), now=bench.now)
        return outcomes(bench.matcher.take_actions())

    bench = Bench()
    bench.matcher.runners_due_at = 5
    assert submit("python") == submit("javascript") == bench.wait(4) == []
    bench.runner()
    (early,), (late,) = outcomes(bench.wait(1)), submit("python")
    assert early.message == late.message == "No python runner is connected for tenant 'a'"
    assert submit("javascript") == bench.wait(30) == []


def test_a_task_that_never_ends_is_cancelled_by_the_setting_that_it_names():
    bench = Bench(a=Share(timeout_s=7))
    runner, task = bench.runner(), bench.submit()
    bench.offer(runner)
    bench.hear(runner, protocol.TaskAccepted(task.id))
    actions = bench.wait(7)
    assert kinds(actions) == [protocol.TaskCancel]
    assert "N8N_RUNNERS_TASK_TIMEOUT" in outcomes(actions)[0].description


def test_a_runner_cannot_speak_for_anothers_task():
    bench = Bench()
    holder, other, task = bench.runner(), bench.runner(), bench.submit()
    bench.offer(holder)
    assert bench.hear(other, protocol.DataRequest(task.id, "q", b"{}")) == []
    assert bench.hear(other, protocol.TaskDone(task.id, b"{}")) == []


def test_a_program_does_not_block_the_code_behind_it_from_n8ns_runner():
    bench = Bench()
    runner, _, code = bench.runner(kovan=False), bench.submit(mode="program"), bench.submit()
    assert sent(bench.offer(runner)) == [protocol.Claim("o", code.id, "a")]
    assert bench.offer(runner) == []


def test_a_runner_cannot_choose_tenants_beyond_its_token():
    bench = Bench(a=Share(), b=Share())
    runner = bench.runner(tenants=["a"], chosen=["a", "b"])
    bench.submit("b")
    assert bench.offer(runner) == []
    assert bench.offer(runner, tenant="b") == []


@pytest.mark.parametrize("slots", [1, 6])
def test_slots_go_by_weight(slots):
    bench = Bench(a=Share(weight=2), b=Share(weight=1))
    runner, served = bench.runner(), Counter()
    for tenant in "a" * 400 + "b" * 400:
        bench.submit(tenant)
    for _ in range(300):
        if len(runner.tasks) == slots:
            bench.hear(runner, protocol.TaskDone(next(iter(runner.tasks)), b"{}"))
        served[sent(bench.offer(runner))[0].tenant] += 1
    assert served["a"] == pytest.approx(200, abs=3)


def test_a_tenant_holds_no_more_than_its_slots_on_a_runner():
    bench = Bench(a=Share(slots=1), b=Share())
    runner = bench.runner()
    for _ in range(2):
        bench.submit("a")
        bench.offer(runner)
    bench.submit("b")
    assert [task.tenant for task in runner.tasks.values()] == ["a", "b"]


@pytest.mark.parametrize("share", [Share(max_waiting=2), Share(max_waiting_bytes=10)])
def test_a_full_queue_refuses_its_own_tenant_only(share):
    bench = Bench(a=share, b=share)
    *_, third, _ = [bench.submit(tenant) for tenant in "aaab"]
    (refusal,) = bench.matcher.take_actions()
    assert refusal.task is third
    assert isinstance(refusal.outcome, errors.Overloaded)


def test_draining_ends_waiting_tasks_and_lets_running_ones_finish():
    bench = Bench()
    runner, running, _ = bench.runner(), bench.submit(), bench.submit()
    bench.offer(runner)
    bench.matcher.drain()
    bench.submit()
    actions = bench.hear(runner, protocol.TaskDone(running.id, b"{}"))
    assert kinds(actions) == [protocol.Drain]
    assert [type(outcome) for outcome in outcomes(actions)] == [errors.BrokerUnavailable] * 2 + [protocol.TaskDone]


def any_message(draw, task_ids):
    task_id = draw.choice(task_ids)
    offer = protocol.TaskOffer(
        "o",
        draw.choice(["javascript", "python", "ruby"]),
        draw.choice([-1, 0, 3000, 10**400]),
        draw.choice([None, None, "b"]),
    )
    return draw.choice(
        [
            *[offer] * 4,
            protocol.Info("r", ["javascript"], draw.choice([None, ["a"], []])),
            protocol.TaskAccepted(task_id),
            protocol.TaskRejected(task_id),
            protocol.TaskDeferred(task_id),
            protocol.DataRequest(task_id, "q", b"{}"),
            protocol.NodeTypesRequest(task_id, "q"),
            protocol.Rpc(task_id, "c", "name", b"[]"),
            protocol.TaskDone(task_id, b"{}"),
            protocol.TaskError(task_id),
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_in_any_order_of_events_each_task_ends_once_and_reaches_only_runners_that_may_have_it(seed):
    draw, bench = random.Random(seed), Bench(a=Share(2, slots=2, max_waiting=5), b=Share(timeout_s=9))
    matcher, runners, tasks, endings, claims = (
        bench.matcher,
        [Runner("stranger", True, None)],
        [],
        Counter(),
        {"": None},
    )

    def check(actions, speaker=None):
        for action in actions:
            if isinstance(action, Send) and isinstance(action.message, protocol.Claim):
                (task,) = [task for task in tasks if task.id == action.message.task_id]
                assert task.id not in claims and not endings[task]
                assert action.runner.serves(task.tenant) and (action.runner.is_kovan or not task.is_program)
                claims[task.id] = action.runner
            elif isinstance(action, Ask | Finish):
                endings[action.task] += isinstance(action, Finish)
                if not isinstance(getattr(action, "outcome", None), errors.TaskError):
                    assert claims[action.task.id] is speaker

    for _ in range(600):
        step, runner = draw.random(), draw.choice(runners[-4:])
        if step < 0.15:
            tasks.append(
                bench.submit(draw.choice("ab"), draw.choice(["javascript", "python"]), draw.choice(["program", "x"]))
            )
        elif step < 0.18:
            runners.append(Runner("r", draw.random() < 0.5, draw.choice([None, frozenset("a")])))
            matcher.connect(runners[-1], now=bench.now)
        elif step < 0.19:
            matcher.disconnect(runner, now=bench.now)
        elif step < 0.21 and tasks and not endings[task := draw.choice(tasks)]:
            matcher.cancel(task, "test")
            endings[task] += 1
            check(bench.wait(0))
        elif step < 0.25:
            check(bench.wait(draw.choice([0.5, 3, 20])))
        else:
            check(bench.hear(runner, any_message(draw, list(claims)[-4:])), runner)
        check(matcher.take_actions())
        actions = bench.wait(0)
        assert protocol.Claim not in kinds(actions), "a task was left beside an offer"
        check(actions)
        assert all(each.slots_held["a"] <= 2 for each in runners)
    matcher.shut_down(now=bench.now)
    check(matcher.take_actions())
    assert [endings[task] for task in tasks] == [1] * len(tasks)
    assert not matcher.busy
    assert all(
        (queue.waiting, queue.waiting_bytes, queue.running) == (0, 0, 0) for queue in matcher.queues.tenants.values()
    )
