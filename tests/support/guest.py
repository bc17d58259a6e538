"""Runs JavaScript tasks in a real worker, playing the runner and the requester. The worker is not confined."""

import socket
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from kovan_common import json_text
from kovan_common.view.errors import ViewError
from kovan_common.view.queries import TaskView
from kovan_sandboxes.javascript.build.pipeline import build
from kovan_sandboxes.protocol import frames

_START = """
import sys
sys.path.insert(0, sys.argv[3])
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import Options
from kovan_sandboxes.javascript import worker
worker.prepare(Options("javascript", libraries=sys.argv[2] or None))
worker.serve(Channel(int(sys.argv[1])))
"""
_PACKAGES = str(Path(frames.__file__).parents[1])
_decoder = msgspec.msgpack.Decoder(frames.FromSandbox)


@dataclass
class Outcome:
    data: dict | None = None  # {result, customData?, staticData?}
    error: dict | None = None
    limit: str | None = None
    calls: list = field(default_factory=list)  # (name, params), questions to the view included

    @property
    def result(self):
        assert self.data is not None, self.error or self.limit
        return self.data.get("result")

    @property
    def logs(self):
        return [params for name, params in self.calls if name == "logNodeOutput"]


def execution(items, *, settings=None, static_data=None):
    """n8n's data response for a node "Code" whose input comes from a node "Source"."""
    items = [{"json": json, "pairedItem": {"item": index}} for index, json in enumerate(items)]
    nodes = [{"name": name, "id": name.lower(), "typeVersion": 2, "parameters": {}} for name in ("Source", "Code")]
    return {
        "workflow": {
            "id": "w1",
            "name": "Test",
            "active": False,
            "nodes": nodes,
            "connections": {"Source": {"main": [[{"node": "Code", "type": "main", "index": 0}]]}},
            "settings": settings or {},
            "staticData": static_data,
        },
        "inputData": {"main": [items]},
        "connectionInputSource": {"main": [{"previousNode": "Source"}]},
        "runExecutionData": {"resultData": {"runData": {"Source": [{"data": {"main": [items]}, "source": []}]}}},
        "additionalData": {"executionId": "1"},
        "node": nodes[1],
        "activeNodeName": "Code",
        "mode": "manual",
        "runIndex": 0,
    }


class Worker:
    def __init__(self, libraries=None):
        build()
        self.socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-c", _START, str(theirs.fileno()), str(libraries or ""), _PACKAGES]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env={})
        self._reader = self.socket.makefile("rb")
        assert isinstance(self.receive(), frames.Ready)

    def close(self):
        self._reader.close()
        self.socket.close()
        self.process.kill()
        self.process.wait()

    def receive(self):
        return _decoder.decode(self._reader.read(frames.LENGTH.unpack(self._reader.read(frames.LENGTH.size))[0]))

    def run(self, code, items=({},), *, mode="runOnceForAllItems", policy=None, data=None, rpc=None, **settings):
        """`items` are `json` objects. `rpc(name, params)` answers helpers, and fails one by raising."""
        view = TaskView(data or execution(items))
        chunk = settings.get("chunk", {"startIndex": 0, "count": len(view.input())})
        own_items = view.input()[chunk["startIndex"] :][: chunk["count"]]
        supplied = frames.Supplied(memoryview(view.answer(["facts"])), memoryview(json_text.encode(own_items)))
        encoded = memoryview(json_text.encode({"code": code, "nodeMode": mode, **settings}))
        self.socket.sendall(frames.pack(frames.Task(encoded, policy or frames.Policy(), supplied=supplied)))
        outcome = Outcome()
        while isinstance(frame := self.receive(), frames.Call):
            outcome.calls.append((frame.name, params := json_text.decode(frame.params)))
            if frame.number:
                succeeded, body = _answer(view, rpc, frame.name, params)
                self.socket.sendall(frames.pack(frames.Answer(frame.number, succeeded, memoryview(body))))
        match frame:
            case frames.Done():
                outcome.data = json_text.decode(frame.data)
            case frames.Failed():
                outcome.error = json_text.decode(frame.error)
            case frames.LimitPassed():
                outcome.limit = frame.limit
        return outcome


def _answer(view, rpc, name, params):
    try:
        return True, view.answer(params) if name == "kovan.view" else json_text.encode(rpc(name, params))
    except ViewError as error:
        return False, json_text.encode(error.as_json())
    except Exception as error:
        return False, json_text.encode({"message": str(error), "name": type(error).__name__})


def install(libraries, files):
    """Write packages' files, each a text or a JSON value, and give their `node_modules` folder."""
    modules = libraries / "node_modules"
    for name, content in files.items():
        (modules / name).parent.mkdir(parents=True, exist_ok=True)
        (modules / name).write_bytes(content.encode() if isinstance(content, str) else json_text.encode(content))
    return modules


@cache
def shared_worker():
    """It ends with this process, when its socket closes."""
    return Worker()


def run(code, items=({},), **options):
    return shared_worker().run(code, items, **options)


def evaluate(code, items=({},), **options):
    """What the code returns."""
    return run(code, items, **options).result


def run_program(name, arguments, items=({},), **options):
    return run(name, items, mode="program", additionalProperties=arguments, **options)


if __name__ == "__main__":
    print(run(sys.argv[1]))
