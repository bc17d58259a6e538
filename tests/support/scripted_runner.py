"""A broker on a real socket, and a runner's end of the protocol that a test drives message by message."""

import asyncio
import contextlib
import itertools
import json

import aiohttp

from kovan.settings.listening import listen
from kovan_broker.standalone import StandaloneBroker
from kovan_common import protocol

_numbers = itertools.count()


class ScriptedRunner:
    def __init__(self, connection):
        self.connection = connection
        self._codec = protocol.runner_codec(connection.protocol)
        self._inbox = []

    async def send(self, *messages):
        for frame in self._codec.encode(messages):
            await self.connection.send_frame(
                frame, aiohttp.WSMsgType.TEXT if self._codec.text else aiohttp.WSMsgType.BINARY
            )

    async def expect(self, kind):
        if not self._inbox:
            frame = await self.connection.receive(timeout=20)
            assert frame.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY), frame
            self._inbox += self._codec.decode(frame.data)
        message = self._inbox.pop(0)
        assert isinstance(message, kind), message
        return message

    async def expect_close(self):
        frame = await self.connection.receive(timeout=20)
        assert frame.type is aiohttp.WSMsgType.CLOSE, frame
        return frame.data

    async def take_task(self, language="javascript"):
        """Offer a slot, accept the claim on it, and return the settings message."""
        await self.send(protocol.TaskOffer(f"offer-{next(_numbers)}", language))
        claim = await self.expect(protocol.Claim)
        await self.send(protocol.TaskAccepted(claim.task_id))
        return await self.expect(protocol.TaskSettings)

    async def finish(self, task, result):
        await self.send(protocol.TaskDone(task.task_id, json.dumps({"result": result}).encode()))


class ServedBroker:
    def __init__(self, service, url, http):
        self.service, self.broker, self.url, self.http = service, service and service.broker, url, http

    async def grant(self, token):
        async with self.http.post(self.url + protocol.AUTH_PATH, json={"token": token}) as response:
            response.raise_for_status()
            return (await response.json())["data"]["token"]

    async def dial(self, grant, runner_id="r", *, kovan=True):
        return await self.http.ws_connect(
            f"{self.url}{protocol.SOCKET_PATH}?id={runner_id}",
            headers={"Authorization": f"Bearer {grant}"},
            protocols=[protocol.SUBPROTOCOL] if kovan else [],
            max_msg_size=0,
        )

    async def runner(self, token, runner_id=None, *, kovan=True, tenants=None):
        connection = await self.dial(await self.grant(token), runner_id or f"runner-{next(_numbers)}", kovan=kovan)
        runner = ScriptedRunner(connection)
        await runner.expect(protocol.InfoRequest)
        await runner.send(protocol.Info("scripted", ["javascript", "python"], tenants))
        await runner.expect(protocol.Registered)
        return runner


@contextlib.asynccontextmanager
async def served_broker(config, port=0):
    service, started, stopping = StandaloneBroker(config), asyncio.Event(), asyncio.Event()

    async def serve():  # in a task of its own, because a fixture is set up and torn down by different ones
        async with service.server.serving(listener):
            started.set()
            await stopping.wait()

    with listen("127.0.0.1", port) as listener:
        serving = asyncio.create_task(serve())
        await started.wait()
        try:
            async with aiohttp.ClientSession() as http:
                yield ServedBroker(service, f"http://127.0.0.1:{listener.getsockname()[1]}", http)
        finally:
            stopping.set()
            await serving


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)
