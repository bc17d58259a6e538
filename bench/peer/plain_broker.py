"""The least that speaks n8n's side of its JSON protocol, so that a race times the runners and not a broker."""

import asyncio
import contextlib
import itertools
import math
import time
from collections import defaultdict

import orjson
from aiohttp import web

from bench.peer.processes import Processes, runner_variables
from bench.peer.workloads import tasks_of
from kovan_broker.lone_node import LoneNode

_NODE_TYPE = {"name": "n8n-nodes-base.code", "version": [2], "properties": [], "inputs": ["main"], "outputs": ["main"]}


class _Task:
    """Every large part of its messages is encoded ahead of the clock."""

    def __init__(self, language, settings, own, everything):
        if language == "python":
            names = {"nodeId": "2", "nodeName": "Code", "workflowId": "w", "workflowName": "w"}
            settings = settings | names | {"items": everything}
        self.language, self.settings = language, _fragment(settings)
        self._own, self._everything = _fragment(own), everything

    def data(self, wanted):
        data = LoneNode([], {}, None).whole
        data["workflow"]["nodes"] = list(data["workflow"]["nodes"].values())
        items = self._own if wanted["input"].get("chunk") else self._everything
        data["inputData"] = {"main": [items]} if wanted["input"]["include"] else {}
        if not (wanted["dataOfNodes"] == "all" or "Source" in wanted["dataOfNodes"] or wanted["prevNode"]):
            data["runExecutionData"]["resultData"]["runData"] = {}
        else:
            data["runExecutionData"]["resultData"]["runData"]["Source"][0]["data"] = {"main": [self._everything]}
        return data


class PlainBroker:
    def __init__(self, processes):
        self.processes, self.port = processes, None
        self._offers, self._running, self._ids = defaultdict(asyncio.LifoQueue), {}, itertools.count()

    def launch(self, *command):
        self.processes.start(*command, **runner_variables(self.port))

    def prepare(self, workload, items):
        everything = _fragment(items)
        tasks = [_Task(workload["language"], settings, own, everything) for settings, own in tasks_of(workload, items)]

        async def node_run():
            runs = [await self._run(task) for task in tasks]
            results = [result if isinstance(result, list) else [result] for _, result in runs]
            return sum(seconds for seconds, _ in runs), lambda: list(itertools.chain(*results))

        return node_run

    async def first_result(self, language):
        await self.prepare({"language": language, "code": "return []"}, [])()

    async def serve(self, request):
        socket = web.WebSocketResponse(max_msg_size=0, compress=False, protocols=["n8n.json"])
        await socket.prepare(request)
        await _send(socket, "inforequest")
        with contextlib.suppress(ConnectionError):
            async for frame in socket:
                await self._receive(socket, time.perf_counter(), orjson.loads(frame.data))
        return socket

    async def _run(self, task):
        """The seconds from claiming an offer to receiving the task's result, and that result."""
        async with asyncio.timeout(120):
            until = 0.0
            while until < time.perf_counter() + 0.5:
                socket, offer_id, until = await self._offers[task.language].get()
            task_id, done = f"t{next(self._ids)}", asyncio.get_running_loop().create_future()
            self._running[task_id] = task, done
            started = time.perf_counter()
            await _send(socket, "taskofferaccept", taskId=task_id, offerId=offer_id)
            arrived, result = await done
        del self._running[task_id]
        return arrived - started, result

    async def _receive(self, socket, arrived, message):
        task_id = message.get("taskId")
        task, done = self._running.get(task_id, (None, None))
        match message["type"].removeprefix("runner:"):
            case "info":
                await _send(socket, "runnerregistered")
            case "taskoffer":
                until = arrived + message["validFor"] / 1000 if message["validFor"] >= 0 else math.inf
                self._offers[message["taskType"]].put_nowait((socket, message["offerId"], until))
            case "taskaccepted":
                await _send(socket, "tasksettings", taskId=task_id, settings=task.settings)
            case "taskdatarequest":
                data = task.data(message["requestParams"])
                await _send(socket, "taskdataresponse", taskId=task_id, requestId=message["requestId"], data=data)
            case "nodetypesrequest":
                await _send(socket, "nodetypes", taskId=task_id, requestId=message["requestId"], nodeTypes=[_NODE_TYPE])
            case "rpc":
                await _send(socket, "rpcresponse", taskId=task_id, callId=message["callId"], status="success")
            case "taskdone":
                done.set_result((arrived, message["data"]["result"]))
            case "taskerror" | "taskrejected":
                done.set_exception(RuntimeError(str(message.get("error") or message.get("reason"))[:200]))


@contextlib.asynccontextmanager
async def plain_broker():
    """One on a free loopback port. The runners that it launches end with it."""

    async def grant(_):
        return web.json_response({"data": {"token": "grant"}})

    broker, app = PlainBroker(Processes()), web.Application()
    app.add_routes(
        [web.post("/runners/auth", grant), web.get("/healthz", grant), web.get("/runners/_ws", broker.serve)]
    )
    server = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await server.setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0).start()
        broker.port = server.addresses[0][1]
        with broker.processes:
            yield broker
    finally:
        await server.cleanup()


def _fragment(value):
    return orjson.Fragment(orjson.dumps(value))


async def _send(socket, kind, **fields):
    await socket.send_frame(orjson.dumps({"type": f"broker:{kind}", **fields}), web.WSMsgType.TEXT)
