"""Matches tasks to runners' offers. A state machine: it takes events and the time, and gives actions."""

import itertools
import math
import secrets
from dataclasses import dataclass

from msgspec import Raw

from kovan_broker.queues import FairQueues, Task
from kovan_broker.runners import Runner
from kovan_common import json_text, protocol
from kovan_common.constants import MIB
from kovan_common.tasks import errors

NORMAL_CLOSURE = 1000
GOING_AWAY = 1001
PROTOCOL_ERROR = 1002

MAX_OFFERS = 100_000
MAX_DEFERRALS = 3  # a runner may defer a claim. As in n8n, so many deferrals restart the task's wait
MAX_LOST_RUNNERS = 3  # so that a task which kills its runner does not go round for ever
SLOWEST_TRANSFER = 4 * MIB  # bytes a second; a claim that carries a large input gets longer to be answered


@dataclass(frozen=True, slots=True)
class Timeouts:
    request_s: float = 60
    accept_s: float = 2
    silence_s: float = 10


@dataclass(slots=True)
class Send:
    runner: Runner
    message: protocol.FromBroker


@dataclass(slots=True)
class Close:
    """The runner is already forgotten. Close its socket."""

    runner: Runner
    code: int
    reason: str


@dataclass(slots=True)
class Ask:
    """Put the question to the task's host, and give the reply to `Matcher.answer`."""

    runner: Runner
    task: Task
    question: protocol.DataRequest | protocol.Rpc


@dataclass(slots=True)
class Finish:
    """Give the outcome to the requester. Each task that is not cancelled gets exactly one."""

    task: Task
    outcome: protocol.TaskDone | protocol.TaskError | errors.TaskError


Action = Send | Close | Ask | Finish
Answer = protocol.DataResponse | protocol.RpcResponse


class Matcher:
    """After any event, the caller carries out `take_actions()` in order. While `busy`, it also calls `expire`."""

    def __init__(self, timeouts: Timeouts) -> None:
        self.queues = FairQueues()
        self.runners: list[Runner] = []
        self.draining = False
        self.expects_runner = False  # the broker's own process starts one
        self.runners_due_at = 0.0  # until then they may still be connecting, so a job waits for them
        self._timeouts = timeouts
        self._holders: dict[Task, Runner] = {}
        self._actions: list[Action] = []
        # A runner can outlive the broker and still hold its tasks, so ids get a prefix that differs at each start.
        self._ids = map((secrets.token_hex(4) + "-{:x}").format, itertools.count())

    def take_actions(self) -> list[Action]:
        actions, self._actions = self._actions, []
        return actions

    @property
    def busy(self) -> bool:
        silent = any(runner.silent_since is not None for runner in self.runners)
        # A resident that has started has no deadline, so it is no reason to keep an idle broker awake.
        held = any(runner.retired or not (task.is_resident and task.accepted) for task, runner in self._holders.items())
        return silent or held or bool(self.queues.waiting())

    def submit(self, task: Task, *, now: float) -> None:
        task.submitted_at = now
        task.wait_until = now + self._timeouts.request_s
        if refusal := self.refusal(task.tenant, task.size) or self._unservable(task, now):
            self._actions.append(Finish(task, refusal))
        else:
            self.queues.add(task)
            self._match_one(now, task.tenant)

    def refusal(self, tenant: str, size: int) -> errors.TaskError | None:
        """Why a task of this size would not be taken now."""
        if self.draining:
            return _stopping()
        queue = self.queues.tenants[tenant]
        if queue.has_room(size):
            return None
        return errors.Overloaded(
            f"The queue of tenant {tenant!r} is full, with {queue.waiting} tasks waiting",
            "Try again later, or ask the operator for more runners or a higher `queue` or `buffer_mib`.",
        )

    def cancel(self, task: Task, reason: str) -> None:
        if runner := self._holders.get(task):
            self._actions.append(Send(runner, protocol.TaskCancel(task.id, reason)))
            self._release(task)
        else:
            self.queues.discard(task)

    def end_session(self, session: str) -> None:
        for runner in self.runners:
            if session in runner.sessions:
                runner.sessions.remove(session)
                self._actions.append(Send(runner, protocol.TaskCancel(session, "the session has ended")))

    def answer(self, task: Task, answer: Answer) -> None:
        if (runner := self._holders.get(task)) and task.id == answer.task_id:
            self._actions.append(Send(runner, answer))

    def connect(self, runner: Runner, *, now: float) -> None:
        self.runners.append(runner)
        runner.silent_since = now
        self._actions.append(Send(runner, protocol.InfoRequest()))

    def disconnect(self, runner: Runner, *, now: float) -> None:
        if runner not in self.runners:
            return
        self.runners.remove(runner)
        for task in reversed(list(runner.tasks.values())):
            self._release(task)
            task.lost_runners += 1
            # A task's first call counts as acceptance. One that is not accepted has had no effect, and can run again.
            if not task.accepted and task.lost_runners < MAX_LOST_RUNNERS:
                self._requeue(task)
            else:
                failure = errors.RunnerLost("The runner went away while it ran this task", "See the runner's log.")
                self._actions.append(Finish(task, failure))
        self._match(now)

    def close(self, runner: Runner, code: int, reason: str, *, now: float) -> None:
        if runner in self.runners:
            self._actions.append(Close(runner, code, reason))
            self.disconnect(runner, now=now)

    def retire(self, runner: Runner) -> None:
        """Give the runner no more tasks. `expire` closes it once it has none."""
        runner.retired = True

    def drain(self) -> None:
        """Refuse new and waiting tasks. Those that run may finish."""
        self.draining = True
        for task in self.queues.waiting():
            self._fail(task, _stopping())
        self._actions += [Send(runner, protocol.Drain()) for runner in self.runners if runner.info]

    def shut_down(self, *, now: float) -> None:
        if not self.draining:
            self.drain()
        for task in list(self._holders):
            self._fail(task, _stopping())
        for runner in list(self.runners):
            self.close(runner, GOING_AWAY, "the broker is stopping", now=now)

    def receive(self, runner: Runner, message: protocol.FromRunner, *, now: float) -> None:
        is_info = isinstance(message, protocol.Info)
        if runner not in self.runners or not (runner.info or is_info):
            return
        was_silent, runner.silent_since = runner.silent_since is not None, None
        if isinstance(message, protocol.Info):
            self._register(runner, message)
        elif isinstance(message, protocol.TaskOffer):
            runner.add_offer(message, now)
            if runner.offer_count > MAX_OFFERS:
                self.close(runner, PROTOCOL_ERROR, "too many offers", now=now)
            self._match_one(now, message.tenant)
        # Looking only among the sender's own tasks is what stops it speaking for another's.
        elif task := runner.tasks.get(message.task_id):
            self._receive_for_task(runner, task, message, now)
            self._match(now, task.tenant)
        if was_silent or is_info:
            self._match(now)

    def expire(self, *, now: float) -> None:
        for task, runner in reversed(list(self._holders.items())):
            if now < task.deadline:
                continue
            if task.accepted:
                self._fail(task, self._overdue(task))
            else:
                self.cancel(task, "the claim was not answered in time")
                self._requeue(task)
                if runner.silent_since is None:
                    runner.silent_since = now
        for task in self.queues.waiting():
            if now >= task.wait_until:
                self._fail(task, self._unmatched(task))
            elif refusal := self._unservable(task, now):
                self._fail(task, refusal)
        for runner in [runner for runner in self.runners if not runner.tasks]:
            if runner.retired:
                self.close(runner, GOING_AWAY, "its token has changed", now=now)
            elif runner.silent_since is not None and now >= runner.silent_since + self._timeouts.silence_s:
                self.close(runner, PROTOCOL_ERROR, "it answers no messages", now=now)
        self._match(now)
        self._tell_backlog()

    def _tell_backlog(self) -> None:
        """A runner offers only its free slots, so it cannot see for itself that it is too small."""
        backlog = self.queues.backlog()
        for runner in self.runners:
            if runner.info and runner.info.wants_backlog:
                waiting = {tenant: count for tenant, count in backlog.items() if runner.serves(tenant)}
                if waiting != runner.backlog:
                    runner.backlog = waiting
                    self._actions.append(Send(runner, protocol.Backlog(waiting)))

    def _register(self, runner: Runner, info: protocol.Info) -> None:
        """A later `info` only changes the runner's choice of tenants."""
        if runner.info is None:
            self._actions.append(Send(runner, protocol.Registered()))
            if self.draining:
                self._actions.append(Send(runner, protocol.Drain()))
        runner.register(info)

    def _receive_for_task(self, runner: Runner, task: Task, message: protocol.FromRunner, now: float) -> None:
        if not task.accepted:
            if isinstance(message, protocol.TaskRejected | protocol.TaskDeferred):
                self._take_back(task, now, deferred=isinstance(message, protocol.TaskDeferred))
                return
            if not runner.is_kovan:
                if not isinstance(message, protocol.TaskAccepted):
                    return
                self._actions.append(Send(runner, protocol.TaskSettings(task.id, _settings_for_n8n(task))))
            task.accepted = True
            task.deadline = math.inf if task.is_resident else now + self.queues.tenants[task.tenant].share.timeout_s
        if isinstance(message, protocol.TaskDone | protocol.TaskError):
            self._release(task)
            self._actions.append(Finish(task, message))
        elif isinstance(message, protocol.DataRequest | protocol.Rpc):
            self._actions.append(Ask(runner, task, message))
        elif isinstance(message, protocol.NodeTypesRequest):
            # n8n's runner asks for node types only to fill in parameter defaults. Our data response has those
            # already, so the answer is empty.
            self._actions.append(Send(runner, protocol.NodeTypes(task.id, message.request_id)))

    def _take_back(self, task: Task, now: float, *, deferred: bool) -> None:
        self._release(task)
        if deferred and task.deferrals < MAX_DEFERRALS:
            task.deferrals += 1
            task.wait_until = now + self._timeouts.request_s
        if now >= task.wait_until:
            self._actions.append(Finish(task, self._unmatched(task)))
        else:
            self._requeue(task)

    def _match(self, now: float, tenant: str | None = None) -> None:
        while self._match_one(now, tenant):
            pass

    def _match_one(self, now: float, tenant: str | None) -> bool:
        """Claim one task. Give `tenant` if the event can help only its tasks, which spares a search of all queues."""
        return self.queues.has_waiting and any(self._claim(task, now) for task in self.queues.candidates(tenant))

    def _claim(self, task: Task, now: float) -> bool:
        slots = self.queues.tenants[task.tenant].share.slots
        for runner in sorted(self.runners, key=_load):
            if runner.slots_held[task.tenant] < slots and (offer_id := runner.take_offer(task, now)) is not None:
                break
        else:
            return False
        self.queues.start(task)
        task.id, task.claimed_at = next(self._ids), now
        task.deadline = now + self._timeouts.accept_s
        runner.tasks[task.id] = task
        if task.is_resident:
            self.queues.stop(task)
        else:
            runner.slots_held[task.tenant] += 1
        self._holders[task] = runner
        self._actions.append(Send(runner, protocol.Claim(offer_id, task.id, task.tenant)))
        if runner.is_kovan:
            task.deadline += task.size / SLOWEST_TRANSFER
            script = task.request.script
            settings = protocol.TaskSettings(task.id, task.settings, task.request.facts, task.request.input, script)
            settings.resident = task.request.resident
            if script and script.session:
                runner.sessions.add(script.session)
            self._actions.append(Send(runner, settings))
        return True

    def _release(self, task: Task) -> None:
        runner = self._holders.pop(task)
        del runner.tasks[task.id]
        if not task.is_resident:
            runner.slots_held[task.tenant] -= 1
            self.queues.stop(task)

    def _requeue(self, task: Task) -> None:
        task.claimed_at = None
        if (script := task.request.script) and script.session and not script.resumes:
            self.end_session(script.session)  # it will begin on whichever runner takes it next
        if self.draining:
            self._actions.append(Finish(task, _stopping()))
        else:
            self.queues.add(task, first=True)

    def _fail(self, task: Task, failure: errors.TaskError) -> None:
        self.cancel(task, failure.kind)
        self._actions.append(Finish(task, failure))

    def _overdue(self, task: Task) -> errors.TaskError:
        return errors.LimitExceeded(
            f"The task gave no result within {self.queues.tenants[task.tenant].share.timeout_s:g} seconds",
            "Make the code faster, or ask the operator to raise N8N_RUNNERS_TASK_TIMEOUT (`timeout_s` in kovan.toml).",
            limit="time",
        )

    def _unservable(self, task: Task, now: float) -> errors.TaskError | None:
        """A workflow waits for a runner to come, as n8n's would. An application is waiting, and is told at once."""
        script, language = task.request.script, task.request.language
        if not (script or (task.request.is_job and now >= self.runners_due_at)):
            return None
        serving = self._serving(task)
        if any(runner.can_run(task) for runner in serving):
            return None
        if script and script.resumes:
            return errors.SessionLost("Its runner has gone away")
        if self.expects_runner and not any(runner.info for runner in self.runners):
            return None
        if script and any(not runner.retired for runner in serving):
            return errors.NoRunner("No connected runner can run scripts", "Start `kovan runner`, as new as the broker.")
        remedy = "Start `kovan runner`, and see its log."
        return errors.NoRunner(f"No {language} runner is connected for tenant {task.tenant!r}", remedy)

    def _serving(self, task: Task) -> list[Runner]:
        return [r for r in self.runners if r.info and task.request.language in r.info.types and r.serves(task.tenant)]

    def _unmatched(self, task: Task) -> errors.TaskError:
        language = task.request.language
        connected = self._serving(task)
        if not connected:
            cause, remedy = f"no {language} runner is connected", "Start `kovan runner`, and see its log."
        elif not any(runner.can_run(task) for runner in connected):
            cause, remedy = "no connected runner can run it", "Expressions and some nodes need `kovan runner`."
        else:
            cause = f"every {language} runner is busy"
            remedy = "Add runners or slots, or raise N8N_RUNNERS_TASK_REQUEST_TIMEOUT."
        return errors.NoRunner(f"The task waited {self._timeouts.request_s:g} seconds, and {cause}", remedy)


def _settings_for_n8n(task: Task) -> bytes:
    if task.request.language == "python":
        return json_text.encode({**task.request.settings, "items": Raw(task.request.input)})
    return task.settings


def _load(runner: Runner) -> int:
    return len(runner.tasks)


def _stopping() -> errors.TaskError:
    return errors.BrokerUnavailable("The broker is stopping", "Send the task again once it is back.")
