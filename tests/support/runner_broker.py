"""A broker that speaks n8n's JSON protocol on a loopback port, for tests and benchmarks of the runner."""

import asyncio
import itertools
import json
import secrets
from collections import defaultdict
from typing import NamedTuple

import orjson
from aiohttp import WSMsgType, web

from tests.support.servers import free_port

TOKEN = "a-token-for-tests"
ONE_ITEM = [{"json": {"n": 1}}]


class Outcome(NamedTuple):
    result: object = None
    error: dict | None = None

    @property
    def message(self):
        return self.error["message"]

    @property
    def json(self):
        assert self.error is None, self.error
        return self.result[0]["json"]


class BrokerTask:
    def __init__(self, task_id, connection, language, settings, items):
        self.id, self.connection, self.language, self.settings, self.items = (
            task_id,
            connection,
            language,
            settings,
            items,
        )
        self.accepted = asyncio.Event()
        self.outcome = asyncio.get_running_loop().create_future()
        self.calls = []

    def __await__(self):
        return self.outcome.__await__()

    def end(self, outcome):
        self.accepted.set()
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def data(self):
        node = {"name": "Code", "id": "1", "type": "n8n-nodes-base.code", "typeVersion": 2, "parameters": {}}
        return {
            "workflow": {"id": "w", "name": "w", "nodes": [node], "connections": {}, "settings": {}, "staticData": {}},
            "inputData": {"main": [self.items]},
            "connectionInputSource": None,
            "runExecutionData": {"resultData": {"runData": {}}, "executionData": {"contextData": {}}},
            "node": node,
            "activeNodeName": "Code",
            "mode": "trigger",
            "itemIndex": 0,
            "runIndex": 0,
            "additionalData": {"executionId": "1", "variables": {}},
        }


class N8nBroker:
    """`async with N8nBroker() as n8n`, then `await n8n.run("python", code)`."""

    def __init__(self, token=TOKEN, ssl_context=None):
        self.token = token
        self.port = free_port()  # it stays ours while the broker is stopped
        self.connections = []
        self.grant_requests = 0
        self.stray = []  # messages about tasks that had ended or never were
        self.sends_settings = True  # up to 2.32, n8n answers a late acceptance with nothing
        self.sends_data = True  # n8n sends nothing if the data is too long for one string
        self.reading = asyncio.Event()  # while it is clear, n8n is busy or cut off, and not even pings are answered
        self.reading.set()
        self.pongs = asyncio.Queue()
        self.answer_call = None  # async (name, params) -> (status, data)
        self.offers = defaultdict(asyncio.Queue)
        self._ssl_context = ssl_context
        self._grants = set()
        self._tasks = {}
        self._numbers = itertools.count()
        self._answers = set()

    @property
    def url(self):
        return f"{'https' if self._ssl_context else 'http'}://127.0.0.1:{self.port}"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        application = web.Application()
        application.add_routes([web.post("/runners/auth", self._grant), web.get("/runners/_ws", self._serve)])
        self._server = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", self.port, ssl_context=self._ssl_context).start()

    async def stop(self):
        for site in self._server.sites:
            await site.stop()
        for connection in list(self.connections):
            await connection.close(code=1001)
        await self._server.cleanup()

    async def run(self, language, code, items=ONE_ITEM, **settings):
        """Like n8n, match the request again if its claim is rejected."""
        while True:
            outcome = await (await self.submit(language, code, items, **settings))
            if not (outcome.error and outcome.error.get("rejected")):
                return outcome

    async def submit(self, language, code, items=ONE_ITEM, **settings):
        """Claim an offer, and return once the claim is answered."""
        async with asyncio.timeout(60):
            connection, offer_id = await self.offers[language].get()
            while connection not in self.connections or connection.closed:
                connection, offer_id = await self.offers[language].get()
            defaults = {"nodeMode": "runOnceForAllItems", "workflowMode": "trigger", "continueOnFail": False}
            settings = {"code": code} | defaults | settings | ({"items": items} if language == "python" else {})
            task = BrokerTask(f"t{next(self._numbers)}", connection, language, settings, items)
            self._tasks[task.id] = task
            await self.send(connection, "taskofferaccept", offerId=offer_id, taskId=task.id)
            await task.accepted.wait()
        return task

    async def cancel(self, task):
        del self._tasks[task.id]
        await self.send(task.connection, "taskcancel", taskId=task.id, reason="stopped")

    async def drain(self):
        for connection in self.connections:
            await self.send(connection, "drain")

    async def send(self, connection, kind, **fields):
        message = {"type": f"broker:{kind}", **fields}
        try:
            frame = orjson.dumps(message)
        except TypeError:  # a lone surrogate
            frame = json.dumps(message, separators=(",", ":")).encode()
        try:
            await connection.send_frame(frame, WSMsgType.TEXT)
        except ConnectionError:
            await connection.close()

    async def _grant(self, request):
        self.grant_requests += 1
        if (await request.json())["token"] != self.token:
            raise web.HTTPForbidden
        self._grants.add(grant := secrets.token_hex(8))
        return web.json_response({"data": {"token": grant}})

    async def _serve(self, request):
        grant = request.headers["Authorization"].removeprefix("Bearer ")
        if grant not in self._grants:
            raise web.HTTPForbidden
        self._grants.remove(grant)
        # n8n's WebSocket library agrees to the first subprotocol that it is offered, whatever it is.
        first_offered = request.headers.get("Sec-WebSocket-Protocol", "").split(",")[:1]
        connection = web.WebSocketResponse(max_msg_size=0, compress=False, protocols=first_offered, autoping=False)
        await connection.prepare(request)
        self.connections.append(connection)
        try:
            await self.send(connection, "inforequest")
            async for frame in connection:
                await self.reading.wait()
                if frame.type is WSMsgType.PING:
                    await connection.pong(frame.data)
                elif frame.type is WSMsgType.PONG:
                    self.pongs.put_nowait(frame.data)
                elif frame.type is WSMsgType.TEXT:
                    await self._receive(connection, json.loads(frame.data))
        finally:
            self.connections.remove(connection)
            for task in [task for task in self._tasks.values() if task.connection is connection]:
                error = {"message": "The runner disconnected", "rejected": not task.accepted.is_set()}
                self._tasks.pop(task.id).end(Outcome(error=error))
        return connection

    async def _receive(self, connection, message):
        kind, task = message["type"].removeprefix("runner:"), self._tasks.get(message.get("taskId"))
        if kind == "info":
            self.info = message
            await self.send(connection, "runnerregistered")
        elif kind == "taskoffer":
            self.offers[message["taskType"]].put_nowait((connection, message["offerId"]))
        elif task is None:
            self.stray.append(message)
        elif kind == "taskaccepted":
            task.accepted.set()
            if self.sends_settings:
                await self.send(connection, "tasksettings", taskId=task.id, settings=task.settings)
        elif kind == "taskdatarequest":
            task.calls.append(("data", message["requestParams"]))
            if not self.sends_data:
                return
            await self.send(
                connection, "taskdataresponse", taskId=task.id, requestId=message["requestId"], data=task.data()
            )
        elif kind == "rpc":
            task.calls.append((message["name"], message["params"]))
            self._answers.add(answer := asyncio.create_task(self._answer(task, message)))
            answer.add_done_callback(self._answers.discard)
        elif kind == "taskrejected":
            self._tasks.pop(task.id).end(Outcome(error={"message": message["reason"], "rejected": True}))
        else:
            self._tasks.pop(task.id).end(Outcome(message.get("data", {}).get("result"), message.get("error")))

    async def _answer(self, task, call):
        status, data = await self.answer_call(call["name"], call["params"]) if self.answer_call else ("success", None)
        await self.send(task.connection, "rpcresponse", taskId=task.id, callId=call["callId"], status=status, data=data)
