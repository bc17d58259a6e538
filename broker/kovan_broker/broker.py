"""The broker on asyncio: it feeds the matcher its events and carries out its actions."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from anyio import CancelScope

from kovan_broker.matching import Answer, Ask, Close, Finish, Matcher, Send, Timeouts
from kovan_broker.queues import Share, Task
from kovan_broker.runners import Runner
from kovan_common import json_text, log, protocol, scripts
from kovan_common.background import background_tasks
from kovan_common.tasks import errors
from kovan_common.tasks.requester import Host, TaskRequest, TaskResult, read_answer

TICK_S = 0.1

HostQuestion = protocol.DataRequest | protocol.Rpc
Outcome = protocol.TaskDone | protocol.TaskError
# Told of each task's end: the task, `done`, `cancelled` or an error's kind, the limit it passed, its usage, the time.
Observer = Callable[[Task, str, str | None, protocol.Usage, float], None]


class RunnerConnection(Protocol):
    def send(self, message: protocol.FromBroker) -> None: ...

    def close(self, code: int, reason: str) -> None: ...

    async def wait_for_room(self) -> None:
        """Return once little enough is unsent, or the connection has ended."""


@dataclass(slots=True)
class _Caller:
    """The requester's side of a task that has not ended."""

    host: Host
    outcome: asyncio.Future[Outcome]
    answering: set[CancelScope] = field(default_factory=set)  # one for each call that the host is answering
    log_calls: deque[HostQuestion] | None = None  # log lines that wait to be passed to the host together


class Broker:
    def __init__(self, shares: Mapping[str, Share], timeouts: Timeouts, observer: Observer | None = None) -> None:
        self.matcher = Matcher(timeouts)
        self._observer = observer
        self._loop = asyncio.get_running_loop()
        self._connections: dict[Runner, RunnerConnection] = {}
        self._callers: dict[Task, _Caller] = {}
        self._timer: asyncio.TimerHandle | None = None
        self.set_shares(shares)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runners may attach inside this block, which owns the work of answering their calls."""
        async with background_tasks() as self._answers:
            yield

    def set_shares(self, shares: Mapping[str, Share]) -> None:
        for tenant, share in shares.items():
            self.matcher.queues.set_share(tenant, share)

    @property
    def ready(self) -> bool:
        """Whether a runner that answers is attached."""
        runners = self.matcher.runners
        return not self.matcher.draining and any(r.info and r.silent_since is None for r in runners)

    def requester(self, tenant: str) -> "TenantRequester":
        return TenantRequester(self.run, tenant)

    async def run(self, tenant: str, request: TaskRequest, host: Host) -> TaskResult:
        task = Task(tenant, request, json_text.encode(request.settings))
        caller = self._callers[task] = _Caller(host, self._loop.create_future())
        ending, limit, usage = "cancelled", None, protocol.Usage()
        try:
            self.matcher.submit(task, now=self._loop.time())
            self._act()
            outcome = await caller.outcome
            limit, usage = outcome.limit, outcome.usage or usage
            result = _read_outcome(outcome, usage, request.decode)
            ending = "done"
            return result
        except errors.TaskError as failure:
            ending, failure.usage = failure.kind, usage
            limit = failure.limit if isinstance(failure, errors.LimitExceeded) else limit
            raise
        finally:
            del self._callers[task]
            # Code can end without awaiting a call that it made. As in n8n, such a call goes on if the task succeeded.
            if ending != "done":
                self.matcher.cancel(task, "the requester cancelled it")
                self._act()
                for answering in caller.answering:
                    answering.cancel()
            if self._observer:
                self._observer(task, ending, limit, usage, self._loop.time())

    def attach(self, runner: Runner, connection: RunnerConnection) -> None:
        self._connections[runner] = connection
        self.matcher.connect(runner, now=self._loop.time())
        self._act()

    def receive(self, runner: Runner, messages: list[protocol.FromRunner]) -> None:
        now = self._loop.time()
        for message in messages:
            self.matcher.receive(runner, message, now=now)
        self._act()

    def close_runner(self, runner: Runner, code: int, reason: str) -> None:
        self.matcher.close(runner, code, reason, now=self._loop.time())
        self._act()

    def end_session(self, session: str) -> None:
        self.matcher.end_session(session)
        self._act()

    def retire(self, runner: Runner) -> None:
        self.matcher.retire(runner)
        self._act()

    def detach(self, runner: Runner) -> None:
        self.matcher.disconnect(runner, now=self._loop.time())
        self._act()
        del self._connections[runner]

    def fail_waiting(self, failure: Callable[[], errors.TaskError]) -> None:
        """End the tasks that no runner holds, when the caller knows that none will come."""
        for task in self.matcher.queues.waiting():
            self._abort(task, failure())

    async def close(self, grace_s: float = 0) -> None:
        """Refuse new tasks, let running ones go on for the grace period, then close every connection."""
        self.matcher.drain()
        self._act()
        # With no grace the tasks end in this turn of the loop, before a runner that is also stopping can be missed.
        if grace_s and (running := [caller.outcome for caller in self._callers.values()]):
            await asyncio.wait(running, timeout=grace_s)
        self.matcher.shut_down(now=self._loop.time())
        self._act()
        if self._timer:
            self._timer.cancel()

    def _act(self) -> None:
        for action in self.matcher.take_actions():
            match action:
                case Send(runner, message):
                    self._connections[runner].send(message)
                case Finish(task, outcome):
                    self._settle(task, outcome)
                case Ask(runner, task, question):
                    self._start_answering(self._connections[runner], task, question)
                case Close(runner, code, reason):
                    self._connections[runner].close(code, reason)
        if self._timer is None:
            self._timer = self._loop.call_later(TICK_S, self._tick, self._loop.time() + TICK_S)

    def _tick(self, due: float) -> None:
        # A late tick means that the event loop stalled, so answers that came in time may still be unread. They are
        # given a moment to be read before any deadline is judged.
        if self._loop.time() - due > TICK_S:
            self._timer = self._loop.call_later(TICK_S / 10, self._expire)
        else:
            self._expire()

    def _expire(self) -> None:
        self.matcher.expire(now=self._loop.time())
        self._act()
        self._timer = None
        if self.matcher.busy:
            self._act()

    def _settle(self, task: Task, outcome: Outcome | BaseException) -> None:
        caller = self._callers.get(task)
        if caller is None or caller.outcome.done():
            return
        if isinstance(outcome, BaseException):
            caller.outcome.set_exception(outcome)
        else:
            caller.outcome.set_result(outcome)

    def _abort(self, task: Task, failure: BaseException) -> None:
        self.matcher.cancel(task, "the requester failed")
        self._settle(task, failure)

    def _start_answering(self, connection: RunnerConnection, task: Task, question: HostQuestion) -> None:
        caller = self._callers[task]
        is_log = isinstance(question, protocol.Rpc) and question.name in (protocol.LOG_CALL, scripts.EMIT)
        # Starting an asyncio task costs several times more than taking a log line, so consecutive lines share one.
        if is_log and caller.log_calls:
            caller.log_calls.append(question)
            return
        questions, scope = deque([question]), CancelScope()
        caller.log_calls = questions if is_log else None
        caller.answering.add(scope)
        self._answers.start_soon(self._answer, scope, None if is_log else connection, task, caller, questions)

    async def _answer(
        self,
        scope: CancelScope,
        connection: RunnerConnection | None,
        task: Task,
        caller: _Caller,
        questions: deque[HostQuestion],
    ) -> None:
        try:
            with scope:
                # A short question can have a huge answer, so none is made while a slow runner has much left to read.
                if connection:
                    await connection.wait_for_room()
                while questions:
                    if answer := await _ask(caller.host, questions.popleft()):
                        self.matcher.answer(task, answer)
        except asyncio.CancelledError:
            return  # all tasks' answers share one task group, which a host's own CancelledError would cancel
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as failure:
            # A host's own failure goes to the requester that gave us the host, and never to the user's code.
            if task not in self._callers:
                log.warning("late_call_failed", kind=type(failure).__name__)
            self._abort(task, failure)
        caller.answering.discard(scope)
        self._act()


@dataclass(frozen=True, slots=True)
class TenantRequester:
    run_as: Callable[[str, TaskRequest, Host], Awaitable[TaskResult]]
    tenant: str

    async def run(self, request: TaskRequest, host: Host) -> TaskResult:
        return await self.run_as(self.tenant, request, host)


async def _ask(host: Host, question: HostQuestion) -> Answer | None:
    if isinstance(question, protocol.DataRequest):
        data = await host.data(bytes(question.request_params))
        return protocol.DataResponse(question.task_id, question.request_id, data)
    try:
        data = await host.call(question.name, bytes(question.params))
        answer = protocol.RpcResponse(question.task_id, question.call_id, "success", data)
    except errors.CallFailed as failure:
        answer = protocol.RpcResponse(question.task_id, question.call_id, "error", json_text.encode(failure.data))
    return answer if question.call_id else None


def _read_outcome(outcome: Outcome, usage: protocol.Usage, decode: bool) -> TaskResult:
    if isinstance(outcome, protocol.TaskDone):
        result: TaskResult = read_answer(outcome.data, TaskResult) if decode else TaskResult(outcome.data)
        result.usage = usage
        return result
    error = read_answer(outcome.error)
    if outcome.limit is None:
        raise errors.CodeFailed.from_object(error)
    failure = errors.LimitExceeded.from_object(error)
    failure.error["limit"] = outcome.limit
    raise failure
