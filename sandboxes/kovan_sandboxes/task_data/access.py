"""A sandbox's way to its task's data, whoever the requester is."""

from functools import cached_property
from typing import Any

from kovan_common import json_text
from kovan_common.view.custom_data import set_custom_data
from kovan_common.view.errors import ViewError
from kovan_common.view.settings import Settings
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.task_data.fetching import FetchingView

VIEW_CALL = "kovan.view"


class TaskAccess:
    def __init__(self, task: frames.Task, channel: Channel) -> None:
        self.custom_data: dict[str, str] | None = None  # set once the code writes any: send it with the result
        self._task = task
        self._channel = channel

    @cached_property
    def settings(self) -> Settings:
        settings: Settings = json_text.decode(self._task.settings, Settings)
        return settings

    def input(self) -> json_text.Bytes:
        """This task's items as a JSON list. With a chunk, the first has the index `chunk.startIndex`."""
        if self._task.supplied:
            return self._task.supplied.input
        return self.settings.items or self._view.own_input()

    def facts(self) -> json_text.Bytes:
        return self._task.supplied.facts if self._task.supplied else self._view.answer(["facts"])

    def ask(self, query: list[Any]) -> json_text.Bytes:
        """Answer a query of `TaskView`, or `["setCustomData", key, value]`, as JSON. Raises `ViewError`."""
        match query:
            case ["facts"]:
                return self.facts()
            case ["input"] if self.settings.chunk is None:
                return self.input()
            case ["customData"] if self.custom_data is not None:
                return json_text.encode(self.custom_data)
            case ["setCustomData", key, value]:
                self.custom_data = json_text.decode(self.ask(["customData"]))
                set_custom_data(self.custom_data, key, value, strict=self.settings.workflowMode == "manual")
                return b"null"
        return self._ask_requester(query) if self._task.supplied else self._view.answer(query)

    @cached_property
    def _view(self) -> FetchingView:
        return FetchingView(self.settings, self._fetch, self._task.fetched)

    def _fetch(self, params: bytes) -> memoryview:
        return self._exchange(frames.DataRequest(self._channel.new_number(), params))

    def _ask_requester(self, query: list[Any]) -> memoryview:
        return self._exchange(frames.Call(self._channel.new_number(), VIEW_CALL, memoryview(json_text.encode(query))))

    def _exchange(self, request: frames.DataRequest | frames.Call) -> memoryview:
        self._channel.send(request)
        answer = self._channel.answer_to(request.number)
        if not answer.succeeded:
            error = json_text.decode(answer.body)
            error = error if isinstance(error, dict) else {"message": error}
            raise ViewError(str(error.get("message")), error.get("description"))
        return answer.body
