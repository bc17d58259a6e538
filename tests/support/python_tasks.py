"""Runs tasks in real Python sandboxes, with the test in the runner's place."""

import asyncio
import json
from dataclasses import dataclass, field

import msgspec

from kovan_common.view.errors import ViewError
from kovan_common.view.queries import TaskView
from kovan_sandboxes.protocol import frames


@dataclass
class Outcome:
    data: dict | None = None
    error: dict | None = None
    limit: str | None = None
    crashed: bool = False
    logs: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def result(self):
        assert self.data is not None, self
        return self.data["result"]


async def receive(reader):
    (length,) = frames.LENGTH.unpack(await reader.readexactly(frames.LENGTH.size))
    return msgspec.msgpack.decode(await reader.readexactly(length), type=frames.FromSandbox)


async def run_python(
    server, code, rows=({},), *, per_item=False, policy=None, execution=None, helpers=None, **settings
):
    """`execution` is a data response of n8n's, from which queries are answered. `helpers` answers RPCs."""
    settings = {"code": code, "nodeMode": "runOnceForEachItem" if per_item else "runOnceForAllItems", **settings}
    items = [{"json": row, "pairedItem": {"item": index}} for index, row in enumerate(rows)]
    view = execution and TaskView(execution)
    supplied = view and frames.Supplied(view.answer(["facts"]), view.answer(["input"]))
    encoded = json.dumps(settings if view else settings | {"items": items}, separators=(",", ":")).encode()
    child = await server.fork()
    child.allow_scratch(frames.Policy(**policy or {}).scratch_mib)
    reader, writer = await asyncio.open_unix_connection(sock=child.socket.dup())
    outcome = Outcome()
    try:
        writer.write(frames.pack(frames.Task(encoded, frames.Policy(**policy or {}), supplied=supplied)))
        while True:
            match await receive(reader):
                case frames.Done(data):
                    outcome.data = json.loads(bytes(data))
                case frames.Failed(error):
                    outcome.error = json.loads(error)
                case frames.LimitPassed(limit):
                    outcome.limit = limit
                case frames.Call(0, "logNodeOutput", params):
                    outcome.logs.append(json.loads(bytes(params)))
                    continue
                case frames.Call(0, frames.LOG_DEPOSIT):
                    continue
                case frames.Call(number, name, params):
                    outcome.requests.append(arguments := json.loads(bytes(params)))
                    writer.write(frames.pack(frames.Answer(number, *_answer(view, helpers, name, arguments))))
                    continue
                case frames.Ready():
                    continue
            return outcome
    except (asyncio.IncompleteReadError, ConnectionError):
        outcome.crashed = True
        outcome.limit = "scratch" if child.overran_scratch() else None
        return outcome
    finally:
        writer.close()
        child.close()


def _answer(view, helpers, name, arguments):
    try:
        return True, view.answer(arguments) if name == "kovan.view" else json.dumps(helpers(name, arguments)).encode()
    except ViewError as error:
        return False, json.dumps(error.as_json()).encode()
