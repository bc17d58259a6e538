"""Runs integrations' jobs in residents, one for each tenant and set of packages (`kovan_common/residents.py`).

A resident starts with its first job, and ends when it has been idle for a while. If it dies, the job that was running
at that moment fails. The others are *bystanders*: they run again in a new process, unless they have had an effect.
Jobs, items and results pass through as bytes.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from anyio import CancelScope
from anyio.abc import TaskGroup

from kovan_broker.broker import Broker
from kovan_common import json_text, log, residents
from kovan_common.constants import MIB
from kovan_common.protocol import EFFECT_CALL, Json
from kovan_common.tasks import errors
from kovan_common.tasks.requester import Host, TaskRequest, TaskResult, read_answer

IDLE_S = 600
MOST_PER_TENANT = 32
_MOST_REPEATS = 3  # so that a job which kills processes without getting the blame does not go round for ever
_BATCH_BYTES = 4 * MIB


@dataclass(eq=False, slots=True)
class _Job:
    request: TaskRequest
    host: Host
    # The runner's answer, or None if the job must run again.
    outcome: asyncio.Future[Json | None]
    may_repeat: bool
    is_sent: bool = False
    calls: set[CancelScope] = field(default_factory=set)  # one for each that the host is answering

    def settle(self, outcome: Json | BaseException | None) -> None:
        if self.outcome.done():
            return
        if isinstance(outcome, BaseException):
            self.outcome.set_exception(outcome)
        else:
            self.outcome.set_result(outcome)


class Residents:
    """`tasks` owns the residents' own tasks. Cancelling it ends them."""

    def __init__(self, broker: Broker, tasks: TaskGroup) -> None:
        self._broker = broker
        self._tasks = tasks
        self._by_tenant: dict[str, list[_Resident]] = {}  # the least recently used first

    async def run(self, tenant: str, request: TaskRequest, host: Host) -> TaskResult:
        for repeats_left in reversed(range(_MOST_REPEATS + 1)):
            resident = self._resident(tenant, str(request.settings["code"]))
            if (answer := await resident.perform(request, host, may_repeat=repeats_left > 0)) is not None:
                break
        assert answer is not None
        result: TaskResult = read_answer(answer, TaskResult) if request.decode else TaskResult(answer)
        return result

    def _resident(self, tenant: str, packages: str) -> "_Resident":
        own = self._by_tenant.setdefault(tenant, [])
        if resident := next((each for each in reversed(own) if each.takes_jobs and each.packages == packages), None):
            own.remove(resident)
        else:
            _make_room(own)
            resident = _Resident(tenant, packages)
            self._tasks.start_soon(resident.live, self._broker)
        own.append(resident)
        return resident


def _make_room(own: list["_Resident"]) -> None:
    own[:] = [resident for resident in own if resident.takes_jobs or resident.jobs]
    if len(own) < MOST_PER_TENANT:
        return
    if (idle := next((resident for resident in own if not resident.jobs), None)) is None:
        raise errors.Overloaded(
            f"The tenant has {MOST_PER_TENANT} integration processes at work, which is the most",
            "Use fewer packages at the same time.",
        )
    own.remove(idle)
    idle.retire()


class _Resident:
    """The host of one resident's task."""

    def __init__(self, tenant: str, packages: str) -> None:
        self.takes_jobs = True
        self.jobs: dict[int, _Job] = {}
        self._tenant = tenant
        self.packages = packages
        self._loop = asyncio.get_running_loop()
        self._life = CancelScope()
        self._numbers = count(1)
        self._news: deque[tuple[int, _Job | None]] = deque()  # jobs to start, and with None to abort
        self._has_news = asyncio.Event()
        self._has_started = False
        self._idle_timer: asyncio.TimerHandle | None = None

    async def live(self, broker: Broker) -> None:
        failure: errors.TaskError = errors.BrokerUnavailable("The broker is stopping")
        request = TaskRequest("javascript", {"nodeMode": "resident", "code": ""}, resident=self.packages)
        try:
            with self._life:
                await broker.run(self._tenant, request, self)
                failure = errors.InvalidResult("The integration's process ended without a reason")
        except errors.TaskError as error:
            failure = error
            log.warning("integration_stopped", tenant=self._tenant, packages=self.packages, reason=error.message)
        finally:
            self.takes_jobs = False
            self._has_news.set()
            if self._idle_timer:
                self._idle_timer.cancel()
            self._end_jobs(failure)

    async def perform(self, request: TaskRequest, host: Host, *, may_repeat: bool) -> Json | None:
        """None if the job must run again."""
        number, answer = next(self._numbers), None
        job = self.jobs[number] = _Job(request, host, self._loop.create_future(), may_repeat)
        self._tell(number, job)
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            answer = await job.outcome
            return answer
        finally:
            del self.jobs[number]
            if answer is None:  # as with any task, a call that was not awaited goes on only after a success
                for call in job.calls:
                    call.cancel()
                if job.is_sent:
                    self._tell(number, None)
            if not self.jobs and self.takes_jobs:
                self._idle_timer = self._loop.call_later(IDLE_S, self.retire)
            elif not self.jobs:
                self._life.cancel()

    def retire(self) -> None:
        self.takes_jobs = False
        for job in self.jobs.values():
            if not job.is_sent and job.may_repeat:
                job.settle(None)
        if not self.jobs:
            self._life.cancel()

    async def data(self, params: bytes) -> Json:
        return b"null"

    async def call(self, name: str, params: bytes) -> Json:
        if name == residents.NEXT:
            return await self._next_news()
        if name == residents.RETIRE:
            self.retire()
        elif name == residents.WILL_SEND:
            self._forbid_repeats()
        else:
            return await self._call_for_job(name, params)
        return b"null"

    def _forbid_repeats(self) -> None:
        for job in self.jobs.values():
            job.may_repeat &= not job.is_sent

    async def _call_for_job(self, tagged: str, params: bytes) -> Json:
        number, _, name = tagged.partition(":")
        job = self.jobs.get(int(number)) if number.isdecimal() and len(number) < 20 else None
        if job is None or not job.is_sent or job.outcome.done():
            raise _ended()
        if name == EFFECT_CALL:
            self._forbid_repeats()
        with CancelScope() as scope:
            job.calls.add(scope)
            try:
                return await _answer(job, name, params)
            except errors.CallFailed:
                raise
            except Exception as failure:  # a host's own failure goes to its job's requester, and costs no other job
                job.settle(failure)
            finally:
                job.calls.remove(scope)
        raise _ended()

    def _tell(self, number: int, job: _Job | None) -> None:
        self._news.append((number, job))
        self._has_news.set()

    async def _next_news(self) -> Json:
        self._has_started = True
        await self._has_news.wait()
        entries, size = list[bytes](), 0
        while self._news and size < _BATCH_BYTES:
            number, job = self._news.popleft()
            if job is None:
                entries.append(b"[%d]" % number)
            elif not job.outcome.done():
                job.is_sent = True
                described = json_text.encode(job.request.settings.get("additionalProperties"))
                entries.append(b"[%d,%b,%b]" % (number, described, bytes(job.request.input)))
                size += len(entries[-1])
        if not self._news:
            self._has_news.clear()
        return b"[%b]" % b",".join(entries)

    def _end_jobs(self, failure: errors.TaskError) -> None:
        blamed = failure.error.pop("job", None)
        is_lost = isinstance(failure, errors.RunnerLost) or blamed == 0
        running = [number for number, job in self.jobs.items() if job.is_sent]
        if not is_lost and blamed is None and len(running) == 1:
            (blamed,) = running
        worth_repeating = is_lost or (self._has_started and isinstance(failure, errors.CodeFailed))
        for number, job in self.jobs.items():
            if number != blamed and job.may_repeat and worth_repeating:
                job.settle(None)
                continue
            own = type(failure).from_object(failure.error)
            if blamed and number != blamed:
                own.error["description"] = "Another node's run in the same process was the cause."
            job.settle(own)


def _ended() -> errors.CallFailed:
    return errors.CallFailed("The node's run has ended, so it can make no more calls", jobHasEnded=True)


async def _answer(job: _Job, name: str, params: bytes) -> Json:
    if name == residents.DONE:
        job.settle(memoryview(params)[1:-1])
    elif name == residents.FAILED:
        job.settle(errors.CodeFailed.from_object(read_answer(memoryview(params)[1:-1])))
    else:
        job.may_repeat &= name in residents.CALLS_WITHOUT_EFFECT
        return await job.host.call(name, params)
    return b"null"
