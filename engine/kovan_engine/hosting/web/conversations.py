"""`/chat`: the WebSocket over which an execution converses with a chat's visitor, in n8n's protocol.

Each turn is in the store (`nodes/triggers/conversation.py`), so any server can deliver it, also after a restart.
"""

from contextlib import suppress

import anyio
from aiohttp import WSCloseCode, WSMsgType, web
from yarl import URL

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.web.conversation_calls import Answer, answer_turn, find_turn
from kovan_engine.hosting.web.listener import CONNECTION_BYTES, Listener, cors_headers
from kovan_engine.hosting.web.refusals import Refused, refused
from kovan_engine.hosting.web.responses import LONGEST_SILENCE_S, response_of
from kovan_engine.nodes.triggers.conversation import Turn, chat_token, conversing_trigger
from kovan_engine.nodes.triggers.replies import reply_with

MESSAGE_WITH_FILES_BYTES = 8 * MIB
_CONTINUE, _HEARTBEAT, _HEARTBEAT_ANSWER = "n8n|continue", "n8n|heartbeat", "n8n|heartbeat-ack"
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 1


class Conversations:
    def __init__(self, server: Server, listener: Listener) -> None:
        self._server = server
        self._listener = listener

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/chat", self._answer, allow_head=False)]

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        cors = cors_headers(request, None) if "origin" in request.headers else {}
        is_socket = web.WebSocketResponse().can_prepare(request)
        return await self._listener.answer(
            request, cors, lambda: self._converse(request) if is_socket else self._take_verdict(request, cors)
        )

    async def _admit(self, request: web.BaseRequest) -> Execution:
        execution_id, token = (request.query.get(name, "") for name in ("executionId", "token"))
        return (await self._listener.execution_for(request, execution_id, token, chat_token))[0]

    async def _take_verdict(self, request: web.BaseRequest, cors: dict[str, str]) -> web.StreamResponse:
        """Each button of a turn is a link to here."""
        execution = await self._admit(request)
        answer = Answer(request.query.get("turn", ""), approves=request.query.get("approved") == "true")
        if not await self._server.supervisor.ask(execution.tenant, answer_turn, execution.id, answer):
            raise refused(409, "The question has been answered already, or its time has run out.")
        return response_of(reply_with({"message": "Your answer was taken."}), headers=cors)

    async def _converse(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            execution = await self._admit(request)
        except Refused:  # a browser's script can see a close code, but no status
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.close(code=WSCloseCode.POLICY_VIOLATION)
            return socket
        trigger = conversing_trigger((await self._server.core.catalog.version(execution.version)).workflow)
        takes_files = trigger and trigger.parameters["options"].get("allowFileUploads")
        size = MESSAGE_WITH_FILES_BYTES if takes_files else CONNECTION_BYTES
        with self._listener.holding_open(execution.tenant, size):
            socket = web.WebSocketResponse(max_msg_size=size, heartbeat=LONGEST_SILENCE_S, compress=False)
            await socket.prepare(request)
            link = URL(self._server.config.base_url + "chat").with_query(request.query)
            try:
                with suppress(ConnectionError):
                    await _Conversation(self._server, socket, execution, link).carry_on()
            except (Overloaded, StorageUnavailable):
                await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)
        return socket


class _Conversation:
    def __init__(self, server: Server, socket: web.WebSocketResponse, execution: Execution, link: URL) -> None:
        self._server = server
        self._socket = socket
        self._id, self._tenant = execution.id, execution.tenant
        self._link = link
        self._seen_state: int | None = None  # its hash, which saves decoding it again
        self._turn: Turn | None = None  # the last that was sent
        self._is_open = False  # whether the visitor has been left to answer it
        self._pause_s = _SHORTEST_PAUSE_S

    async def carry_on(self) -> None:
        await self._socket.send_str(_HEARTBEAT)  # it tells n8n's widget which form of the protocol is spoken
        while not self._socket.closed and await self._look():
            self._pause_s = min(self._pause_s * 1.3, _LONGEST_PAUSE_S)
            await self._listen()
        await self._socket.close()

    async def _look(self) -> bool:
        """Send what is new. False once the execution has ended."""
        found = await self._server.core.store.executions.get(self._id)
        if not found or found[0].finished:
            if found and found[0].status != "success":
                await self._send_json({"type": "error", "message": "Error in workflow"})
            return False
        seen = hash(found[1]) if found[0].status == "waiting" else None
        if seen != self._seen_state:
            self._seen_state, turn = seen, None
            if seen is not None:
                turn = await self._server.supervisor.ask(self._tenant, find_turn, *found, size=len(found[1]))
            if turn is None or turn != self._turn:
                await self._go_on()
                if turn:
                    await self._deliver(turn)
        return True

    async def _listen(self) -> None:
        """For the length of one pause. A message that nobody has asked for is dropped, as in n8n."""
        try:
            message = await self._socket.receive(timeout=self._pause_s)
        except TimeoutError:
            return
        if message.type == WSMsgType.TEXT and message.data != _HEARTBEAT_ANSWER and self._is_open and self._turn:
            await self._answer(Answer(self._turn.name, message.data.encode()))
        await anyio.sleep(self._pause_s / 10)  # or a flood of messages would be one of reads from the store

    async def _deliver(self, turn: Turn) -> None:
        self._turn, self._is_open = turn, True
        if turn.buttons:
            links = (self._link.update_query(turn=turn.name, approved=str(b.approves).lower()) for b in turn.buttons)
            pairs = zip(turn.buttons, links, strict=True)
            buttons = [{"text": button.text, "link": str(link), "type": button.style} for button, link in pairs]
            told = {"type": "with-buttons", "text": turn.text, "blockUserInput": not turn.takes_text}
            await self._send_json(told | {"buttons": buttons})
        elif turn.text.lstrip().startswith(("{", "n8n|")):  # a client would take it for a part of the protocol
            await self._send_json({"type": "message", "text": turn.text})
        else:
            await self._socket.send_frame(turn.text.encode(errors="replace"), WSMsgType.TEXT)
        if not turn.awaits_answer:
            await self._answer(Answer(turn.name))

    async def _answer(self, answer: Answer) -> None:
        size = len(answer.message or b"")
        try:
            if await self._server.supervisor.ask(self._tenant, answer_turn, self._id, answer, size=size):
                await self._go_on()
        except NodeError as error:
            await self._send_json({"type": "error", "message": error.message})

    async def _go_on(self) -> None:
        if self._is_open:
            self._is_open, self._pause_s = False, _SHORTEST_PAUSE_S
            await self._socket.send_str(_CONTINUE)

    async def _send_json(self, fields: dict[str, object]) -> None:
        await self._socket.send_frame(json_text.encode(fields), WSMsgType.TEXT)
