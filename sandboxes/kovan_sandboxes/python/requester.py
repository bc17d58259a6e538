"""What user code asks of its requester. Its threads take turns, because they share one channel."""

import _thread
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.python.results import to_json
from kovan_sandboxes.task_data.access import TaskAccess


class Requester:
    def __init__(self, access: TaskAccess, channel: Channel, default_timezone: str) -> None:
        self.default_timezone = default_timezone
        self._access = access
        self._channel = channel
        self._turn = _thread.RLock()

    def send(self, frame: frames.Frame) -> None:
        with self._turn:
            self._channel.send(frame)

    def log(self, values: list[str]) -> None:
        self.send(frames.Call(0, "logNodeOutput", memoryview(json_text.encode(values))))

    def deposit_log(self, lines: list[list[str]]) -> None:
        self.send(frames.Call(0, frames.LOG_DEPOSIT, memoryview(json_text.encode(lines))))

    def ask(self, *query: Any, shape: Any = Any) -> Any:
        """Answer a query of the task view with objects that nothing else holds."""
        with self._turn:
            return json_text.decode(self._access.ask(list(query)), shape)

    def call(self, name: str, arguments: list[Any]) -> frames.Answer:
        params = memoryview(to_json(arguments))
        with self._turn:
            number = self._channel.new_number()
            self._channel.send(frames.Call(number, name, params))
            return self._channel.answer_to(number)

    def call_for_descriptors(self, name: str, arguments: list[Any]) -> tuple[frames.Answer, list[int]]:
        with self._turn:
            number = self._channel.new_number()
            self._channel.send(frames.Call(number, name, memoryview(json_text.encode(arguments))))
            return self._channel.answer_with_descriptors(number)
