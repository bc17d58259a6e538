"""One connection to a broker: its messages, its offers, and the tasks that came over it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from kovan_common import log, protocol
from kovan_common.constants import DEFAULT_TENANT
from kovan_common.protocol import Json, Message
from kovan_runner.brokers.liveness import Liveness, Timeouts
from kovan_runner.brokers.offers import OfferKind, Offers
from kovan_runner.brokers.websocket import WebSocket
from kovan_runner.payloads import large
from kovan_runner.tasks import failures
from kovan_runner.tasks.move import MovableTask
from kovan_runner.tasks.python import PythonTask
from kovan_runner.tasks.resident import ResidentTask
from kovan_runner.tasks.script import ScriptTask
from kovan_runner.tasks.task import Outcome, Services, Task
from kovan_runner.tenants import Tenants

# kovan's broker takes any message about a task as its acceptance, so a quick task needs no frame for that.
_ACCEPT_DELAY_S = 0.05


@dataclass
class Terms:
    """Whom and what a connection serves."""

    tenants: tuple[str, ...]
    any_tenant: bool  # kovan's broker may name others, which get the default tenant's limits
    languages: tuple[str, ...]
    max_payload: int
    registry: Tenants
    services: Services


class Connection:
    def __init__(self, socket: WebSocket, terms: Terms, timeouts: Timeouts, on_registered: Callable[[], None]) -> None:
        self.socket = socket
        self.registered = False
        self.fault: str | None = None
        self.ended_in_order = False
        self._terms = terms
        self._on_registered = on_registered
        self._codec = protocol.runner_codec(socket.subprotocol)
        self._offers = Offers()
        self._liveness = Liveness(timeouts, now=monotonic())
        self._tasks: dict[str, Task] = {}
        self._data_requests: dict[tuple[str, str], float] = {}  # unanswered, by task and id: when each was sent
        self._outbox: list[Message] = []
        self._accept_timer: asyncio.TimerHandle | None = None
        self._flush_due = False
        self._leaving = False
        self.speaks_n8n = self._codec.text
        self.backlog: dict[str, int] = {}  # the tasks that wait in kovan's broker, by tenant

    @property
    def hides_backlog(self) -> bool:
        """n8n does not say how many tasks wait in it. Any number may, once it has no offer to claim."""
        return self.speaks_n8n and self._offers.is_exhausted

    @property
    def taking_tasks(self) -> bool:
        return self.registered and self._offers.open and not self._liveness.silent(now=monotonic())

    @property
    def congested(self) -> bool:
        return self.socket.congested

    def when_drained(self, callback: Callable[[], None]) -> None:
        self.socket.when_drained(callback)

    def send(self, *messages: Message) -> None:
        outbox, self._outbox = [*self._outbox, *messages], []
        if outbox:
            self.socket.send(self._codec.encode(outbox), text=self.speaks_n8n)

    def ask(self, question: protocol.Question, size: int) -> None:
        """Send a task's data request or call. Small calls from one turn of the loop share a write."""
        if type(question) is protocol.DataRequest and self.speaks_n8n:
            self._data_requests[question.task_id, question.request_id] = monotonic()
        if size > large.SIZE or type(question) is protocol.DataRequest:
            self._send_payload(question, size)
            return
        self._outbox.append(question)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _send_payload(self, message: Message, size: int, *then: Message) -> None:
        if size <= large.SIZE:
            self.send(message, *then)
            return
        self.send()
        self.socket.send_large(large.message_parts(self._codec, message), text=self.speaks_n8n)
        self.send(*then)

    def conclude(self, task_id: str, outcome: Outcome, size: int) -> None:
        """Send a task's last message, and offer its slot in the same write."""
        del self._tasks[task_id]
        self._send_payload(outcome, size, *self._offers.finish(task_id))
        self._close_if_done()

    def offer(self) -> None:
        """Bring the offers in line with the tenants' slots."""
        if not self.registered:
            return
        terms, capacity = self._terms, {}
        for tenant in filter(None, map(terms.registry.find, terms.tenants)):
            for_anyone = self.speaks_n8n or (terms.any_tenant and tenant.name == DEFAULT_TENANT)
            for language in terms.languages:
                kind = OfferKind(language, None if for_anyone else tenant.name)
                capacity[kind] = tenant.config.language_slots.get(language, tenant.config.slots)
            if self.speaks_n8n:  # kovan's broker bounds each tenant's data itself
                self.socket.keep_at_most(tenant.incoming.limit)
        self.send(*self._offers.set_capacity(capacity))

    def leave(self, *, at_once: bool) -> None:
        """Close once no more tasks are taken and the last has ended."""
        self._leaving = self.ended_in_order = True
        if at_once or not self.registered:
            self._offers.stop()
            for task in self._tasks.values():
                if isinstance(task, ResidentTask):
                    task.retire()
        self._close_if_done()

    def housekeep(self) -> None:
        """Call about once a second."""
        now = monotonic()
        if self._liveness.dead(now=now):
            self._drop("the broker answers no pings")
            return
        self._fail_unanswered(sent_before=self._liveness.overdue_before)
        # Behind a backlog, a ping would overtake the very request whose answer is awaited.
        if not self.socket.congested and self._liveness.ping_due(now=now):
            self.socket.ping()
        if self._liveness.worth_renewing(now=now) and not len(self._offers):
            self.leave(at_once=True)
        self._close_if_done()

    def _fail_unanswered(self, *, sent_before: float) -> None:
        for task_id in self._offers.without_settings(accepted_before=sent_before):
            self._liveness.count_unanswered()
            self._refuse(task_id, failures.no_settings())
        for key in [key for key, sent_at in self._data_requests.items() if sent_at < sent_before]:
            del self._data_requests[key]
            if task := self._tasks.get(key[0]):
                self._liveness.count_unanswered()
                task.fail(failures.no_data())

    def _refuse(self, task_id: str, failure: failures.Failure) -> None:
        """End a task that was accepted but never began."""
        self.send(protocol.TaskError(task_id, failure.error()), *self._offers.finish(task_id))
        log.warning("task_stopped", task=task_id[:64], reason=failure.message)

    def bytes_received(self) -> None:
        self._liveness.receive_bytes(now=monotonic())

    def pong_received(self) -> None:
        self._liveness.receive_pong()

    def message_received(self, data: Json) -> None:
        self._liveness.receive_message(now=monotonic())
        try:
            messages = self._codec.decode(data) if len(data) <= large.SIZE else large.decode_messages(self._codec, data)
        except protocol.ProtocolError as error:
            log.warning("message_ignored", reason=str(error))
            return
        for message in messages:
            _HANDLERS[type(message)](self, message)

    def message_too_large(self, head: Json) -> None:
        self._liveness.receive_message(now=monotonic())
        task_id = large.task_id_in(head)
        if task := self._tasks.get(task_id) or self._new_task(task_id):
            task.fail(failures.buffer_limit(task.tenant))

    def connection_lost(self) -> None:
        self._offers.stop()
        tasks, self._tasks = self._tasks, {}
        for task in reversed(tasks.values()):  # newest first, or each freed slot would start a waiting one
            task.abandon("disconnected")
        self._terms.services.pools.sessions.end_all(self)

    def _info_request(self, _: protocol.InfoRequest) -> None:
        terms = self._terms
        if self.speaks_n8n and len(terms.tenants) > 1:
            self._drop("it is an n8n, which has one tenant; name it in that tenant's `broker`, not in broker.url")
        else:
            tenants = None if terms.any_tenant else list(terms.tenants)
            self.send(protocol.Info("kovan", list(terms.languages), tenants, runs_scripts=True, wants_backlog=True))

    def _registered(self, _: protocol.Registered) -> None:
        if not self.registered and self.fault is None:
            self.registered = True
            self.offer()
            self._on_registered()

    def _claim(self, claim: protocol.Claim) -> None:
        replies = self._offers.receive_claim(claim, now=monotonic())
        if self.speaks_n8n or not replies or type(replies[0]) is not protocol.TaskAccepted:
            self.send(*replies)
        else:
            self._outbox += replies
            if self._accept_timer is None:
                self._accept_timer = asyncio.get_running_loop().call_later(_ACCEPT_DELAY_S, self._send_accepts)

    def _flush(self) -> None:
        self._flush_due = False
        self.send()

    def _send_accepts(self) -> None:
        self._accept_timer = None
        self.send()

    def _settings(self, settings: protocol.TaskSettings) -> None:
        if task := self._new_task(settings.task_id, settings.script, settings.resident):
            task.receive_settings(settings)

    def _new_task(
        self, task_id: str, script: protocol.ScriptTerms | None = None, resident: str | None = None
    ) -> Task | None:
        if (kind := self._offers.receive_settings(task_id)) is None:
            return None
        terms = self._terms
        name = kind.tenant or (DEFAULT_TENANT if terms.any_tenant else terms.tenants[0])
        if (tenant := terms.registry.find(name, adopt=terms.any_tenant)) is None:
            self._refuse(task_id, failures.unknown_tenant())
            return None
        arguments = task_id, kind.language, tenant, self, terms.services
        if resident is not None:
            self.send(*self._offers.finish(task_id))
            self._tasks[task_id] = ResidentTask(resident, *arguments)
            return self._tasks[task_id]
        code_task = MovableTask if kind.language == "javascript" else PythonTask
        task = self._tasks[task_id] = ScriptTask(script, *arguments) if script else code_task(*arguments)
        return task

    def _data_response(self, response: protocol.DataResponse) -> None:
        self._data_requests.pop((response.task_id, response.request_id), None)
        if task := self._tasks.get(response.task_id):
            task.receive_answer(response.request_id, True, response.data)

    def _rpc_response(self, response: protocol.RpcResponse) -> None:
        if task := self._tasks.get(response.task_id):
            task.receive_answer(response.call_id, response.status == "success", response.data)

    def _cancel(self, cancel: protocol.TaskCancel) -> None:
        if task := self._tasks.pop(cancel.task_id, None):
            task.abandon("cancelled")
        else:
            self._terms.services.pools.sessions.end((self, cancel.task_id), "It was closed")
        self.send(*self._offers.receive_cancel(cancel.task_id))
        self._close_if_done()

    def _backlog(self, backlog: protocol.Backlog) -> None:
        self.backlog = backlog.waiting

    def _drain(self, _: protocol.Drain) -> None:
        self.ended_in_order = True
        self._offers.stop()
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._leaving and not self._offers.open and not (len(self._offers) or self._tasks):
            self.socket.close()

    def _drop(self, fault: str) -> None:
        self.fault = fault
        self._offers.stop()
        self.socket.abort()


_HANDLERS: dict[type, Callable[[Connection, Any], None]] = {
    protocol.InfoRequest: Connection._info_request,
    protocol.Registered: Connection._registered,
    protocol.Claim: Connection._claim,
    protocol.TaskSettings: Connection._settings,
    protocol.DataResponse: Connection._data_response,
    protocol.RpcResponse: Connection._rpc_response,
    protocol.NodeTypes: lambda connection, message: None,  # kovan never asks for them
    protocol.TaskCancel: Connection._cancel,
    protocol.Backlog: Connection._backlog,
    protocol.Drain: Connection._drain,
}
