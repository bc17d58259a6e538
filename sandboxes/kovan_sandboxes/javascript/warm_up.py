"""A typical small task. Running it ahead of the real ones builds Python's decoders once for all workers."""

from kovan_common import json_text
from kovan_common.view.needs import request_params
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel

_CODE = """
const rows = $input.all().filter(({ json }) => json.id >= 0)
  .map((item) => ({ ...item.json, first: $input.first().json.id }));
for (const row of rows) row.label = `${row.name.split(' ')[0].toUpperCase()} ${row.amount * 1.2} ${$json.id}`;
return rows.map((json) => ({ json }));
"""


class NullChannel(Channel):
    def __init__(self) -> None:
        super().__init__(-1)

    def send(self, frame: frames.Frame) -> None:
        frames.pack(frame)


def typical_task() -> frames.Task:
    row = {"id": 1, "name": "a b", "amount": 1.5, "active": True, "tags": ["c"], "address": {"city": "d"}}
    node = {"name": "Code", "parameters": {}}
    data = {
        "workflow": {"nodes": [node], "connections": {}},
        "inputData": {"main": [[{"json": row, "pairedItem": {"item": index}} for index in range(100)]]},
        "runExecutionData": {"resultData": {"runData": {}}},
        "node": node,
        "additionalData": {},
        "mode": "manual",
        "runIndex": 0,
        "activeNodeName": "Code",
    }
    settings = json_text.encode({"code": _CODE, "nodeMode": "runOnceForAllItems"})
    fetched = frames.Fetched(request_params(input=True), memoryview(json_text.encode(data)))
    return frames.Task(memoryview(settings), frames.Policy(), fetched)
