"""Answers one task's network calls (`kovan_sandboxes.protocol.network`), and owns its connections.

It is imported at a task's first such call. The arguments come from the sandbox, so they are untrusted.
"""

import errno
import resource
import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import anyio
import msgspec

from kovan_common import json_text, log
from kovan_common.protocol import Json
from kovan_runner.network import relay
from kovan_runner.network.destinations import Destination, destination, destination_of_packages, refused
from kovan_runner.network.dial import Dialed, dial, look_up
from kovan_runner.network.owner import Owner
from kovan_sandboxes.protocol import frames, network

MOST_OPEN = 128  # of one task. aiohttp and httpx open up to 100
MOST_OPEN_IN_RESIDENT = 512
_MOST_REMEMBERED = 4096  # closed connections whose status can still be asked for
LINGER_S = 10  # after a task has returned, for a host to take what it wrote last
_LARGEST_CALL = 2048

_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Answered = Callable[[bool, Json], None]


@dataclass(eq=False)
class _Connection:
    relay: relay.Relay
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    is_connected: bool = False
    asked_by: int | None = None  # the `STATUS` call that waits for the attempt


class Connections:
    def __init__(self, task: Owner, announce_effect: Callable[[Answered], None]) -> None:
        self._task = task
        self._traffic = task.tenant.traffic
        self._announce_effect = announce_effect
        self._effect_answered: anyio.Event | None = None
        self._effect_recorded = False
        self._attempts = 0
        self._is_resident = task.packages is not None
        self._most_open = MOST_OPEN_IN_RESIDENT if self._is_resident else MOST_OPEN
        self._closed: deque[int] = deque()
        self._open: dict[int, _Connection] = {}  # these two by the number of the `CONNECT` call
        self._statuses: dict[int, str | OSError] = {}
        self._questions: set[anyio.CancelScope] = set()
        self._ended = False

    @property
    def memory(self) -> int:
        """The most that its open connections can hold outside the sandbox."""
        return len(self._open) * relay.MEMORY

    def receive(self, call: frames.Call) -> None:
        number = call.number
        try:
            if call.name == network.CONNECT:
                self._connect(number, self._destination(*_arguments(call, tuple[str, _Port])))
            elif call.name == network.STATUS:
                self._ask_status(number, *_arguments(call, tuple[int]))
            elif call.name == network.LOOK_UP:
                (host,) = _arguments(call, tuple[str])
                self._answer_later(number, partial(self._look_up, self._destination(host, None)))
            elif call.name == network.RECORDS:
                self._ask_records(number, *_arguments(call, tuple[Literal["SRV", "TXT"], str]))
            elif call.name == network.AUTHORITIES:
                self._answer_later(number, self._authorities)
            else:
                raise OSError(errno.EINVAL, "There is no such call.")
        except OSError as error:
            self._traffic.connections["refused"] += call.name == network.CONNECT
            self._answer(number, error)

    def end(self, *, linger: bool) -> None:
        """The task has ended. With `linger`, what it has already written still goes out, as after a process's exit."""
        self._ended = True
        for scope in self._questions:
            scope.cancel()
        for connection in self._open.values():
            connection.relay.cut_off()
            if linger and connection.is_connected:
                connection.scope.deadline = anyio.current_time() + LINGER_S
            else:
                connection.scope.cancel()

    def _destination(self, host: str, port: int | None) -> Destination:
        if self._task.config.offline:
            raise refused(f"A test is offline, and has no mocks for a connection to {host[:100]!a}. Pin the node.")
        if (packages := self._task.packages) is None:
            return destination(self._task.config, host, port)
        return destination_of_packages(self._task.config, packages, host, port)

    def _connect(self, number: int, to: Destination) -> None:
        self._count_attempt()
        if not number or number in self._open or number in self._statuses:
            raise OSError(errno.EINVAL, "The call needs a number of its own.")
        if len(self._open) >= (most := self._most_open):
            raise OSError(errno.EMFILE, f"A task may have {most} connections open. Close some, or use a pool.")
        open_in_tasks = self._traffic.open - self._task.tenant.open_in_residents
        if not self._is_resident and open_in_tasks >= MOST_OPEN * self._task.config.slots:
            raise OSError(errno.EMFILE, "Too many connections of earlier tasks are still sending. Try again later.")
        connection = _Connection(relay.Relay(self._task.tenant))
        stream = connection.relay.sandbox_end
        # A new descriptor gets the lowest free number. The rest are kept for sandboxes and brokers.
        if stream.fileno() > resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4:
            stream.close()
            connection.relay.close()
            raise OSError(errno.ENFILE, "The runner is short of descriptors. Ask the operator to raise `ulimit -n`.")
        self._open[number] = connection
        self._traffic.open += 1
        self._task.tenant.open_in_residents += self._is_resident
        self._task.background.start_soon(self._live, number, connection, to)
        self._task.pass_stream(number, stream)
        self._answer(number, None)

    def _count_attempt(self) -> None:
        config = self._task.config
        if self._attempts >= config.connections:
            raise OSError(
                errno.ENOBUFS,
                f"The task has reached its limit of {config.connections} connections and look-ups. "
                f"Reuse connections, or ask the operator to raise {config.setting('connections')}.",
            )
        self._attempts += 1

    async def _live(self, number: int, connection: _Connection, to: Destination) -> None:
        try:
            with connection.scope:
                status = await self._attempt(connection, to)
                self._settle(number, connection, status)
                if isinstance(status, Dialed):
                    await connection.relay.run(status)
        except Exception as error:  # a bug here must cost no other task
            log.internal_error(error)
            self._statuses[number] = OSError(errno.ECONNABORTED, "The runner lost the connection.")
            if connection.asked_by is not None:
                self._answer(connection.asked_by, self._statuses[number])
        finally:
            if connection.relay.failure:
                self._statuses[number] = connection.relay.failure
            connection.relay.close()
            del self._open[number]
            self._traffic.open -= 1
            self._task.tenant.open_in_residents -= self._is_resident
            self._closed.append(number)
            if len(self._closed) > _MOST_REMEMBERED:
                self._statuses.pop(self._closed.popleft(), None)

    async def _attempt(self, connection: _Connection, to: Destination) -> Dialed | OSError:
        """It has no time limit of its own: the code sets one, and closes its stream when that has passed."""
        status: Dialed | OSError = OSError(errno.ECONNABORTED, "The connection was closed before it was made.")

        async def give_up_with_the_code() -> None:
            await connection.relay.until_abandoned()
            attempt.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as attempt:
                attempt.start_soon(give_up_with_the_code)
                status = await self._dial(to)
                attempt.cancel_scope.cancel()
        except BaseException:
            if isinstance(status, Dialed):  # the task ended just as the connection was made
                status.socket.close()
            raise
        return status

    async def _dial(self, to: Destination) -> Dialed | OSError:
        try:
            await self._record_effect()
            return await dial(to, self._task.config.network_rules, self._task.tenant.resolver_threads)
        except OSError as error:
            return error

    async def _record_effect(self) -> None:
        """A requester that repeats work after a crash must first have stored that this task may have acted."""
        if self._effect_answered is None:
            self._effect_answered = anyio.Event()
            self._announce_effect(self._receive_effect_answer)
        await self._effect_answered.wait()
        if not self._effect_recorded:
            raise OSError(errno.ECONNABORTED, "No connection was made, because the execution could not be stored.")

    def _receive_effect_answer(self, succeeded: bool, _: Json) -> None:
        assert self._effect_answered
        self._effect_recorded = succeeded
        self._effect_answered.set()

    def _settle(self, number: int, connection: _Connection, status: Dialed | OSError) -> None:
        connection.is_connected = isinstance(status, Dialed)
        outcome = "made" if connection.is_connected else "refused" if isinstance(status, PermissionError) else "failed"
        self._traffic.connections[outcome] += 1
        # A bare copy, because an error's traceback would keep every frame of the attempt.
        self._statuses[number] = status.peer if isinstance(status, Dialed) else type(status)(*status.args)
        if connection.asked_by is not None:
            self._answer(connection.asked_by, self._statuses[number])
            connection.asked_by = None

    def _ask_status(self, number: int, of: int) -> None:
        connection = self._open.get(of)
        if of in self._statuses:
            self._answer(number, (connection and connection.relay.failure) or self._statuses[of])
        elif connection and connection.asked_by is None:
            connection.asked_by = number
        else:
            raise OSError(errno.EINVAL, "There is no such connection, or its status has been asked for already.")

    async def _look_up(self, to: Destination) -> list[str]:
        self._count_attempt()
        return to.permitted(await look_up(to.host, self._task.tenant.resolver_threads))

    def _ask_records(self, number: int, kind: str, name: str) -> None:
        from kovan_runner.network import records  # its DNS library is slow to import, and seldom needed

        service, host = records.split_service(name)
        to = self._destination(host, None)
        self._count_attempt()
        self._answer_later(
            number, partial(records.look_up_records, kind, service, to, self._task.tenant.resolver_threads)
        )

    async def _authorities(self) -> str:
        config, threads = self._task.config, self._task.tenant.resolver_threads
        if not (config.network or self._is_resident):
            return ""
        return await anyio.to_thread.run_sync(lambda: config.network_rules.authorities, limiter=threads)

    def _answer_later(self, number: int, find: Callable[[], Awaitable[object]]) -> None:
        if len(self._questions) >= self._most_open:
            raise OSError(errno.EMFILE, f"A task may look up {self._most_open} names at once.")
        scope = anyio.CancelScope()

        async def answer() -> None:
            with scope:
                try:
                    found = await find()
                except OSError as error:
                    found = error
                self._answer(number, found)
            self._questions.remove(scope)

        self._questions.add(scope)
        self._task.background.start_soon(answer)

    def _answer(self, number: int, outcome: object) -> None:
        if self._ended or not number:
            return
        if isinstance(outcome, OSError):
            is_name = isinstance(outcome, socket.gaierror)
            code = network.NOT_FOUND if is_name else errno.errorcode.get(outcome.errno or 0, "EIO")
            self._task.answer(number, False, json_text.encode(network.Problem(code, outcome.strerror or code)))
        else:
            self._task.answer(number, True, json_text.encode(outcome))


def _arguments(call: frames.Call, shape: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return json_text.decode(call.params[:_LARGEST_CALL], shape)
    raise OSError(errno.EINVAL, "The host must be a name or an address, and the port from 1 to 65535.")
