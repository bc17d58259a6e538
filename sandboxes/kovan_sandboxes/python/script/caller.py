"""A script's way to its caller: tools, files and figures."""

import _thread
import binascii
import builtins
import contextlib
import io
import select
from collections.abc import Callable
from typing import Any

from kovan_common import json_text, scripts
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.python.requester import Requester
from kovan_sandboxes.python.script import values
from kovan_sandboxes.task_data.access import TaskAccess

_LOOK_AGAIN_S = 0.02


class ToolError(Exception):
    """A tool raised an exception. If that was of a built-in class, this is of the same class too."""

    tool: str
    type: str

    def __str__(self) -> str:
        return str(self.args[0])


class Caller(Requester):
    def __init__(self, task: frames.Task, channel: Channel) -> None:
        super().__init__(TaskAccess(task, channel), channel, task.policy.timezone)
        self._answers: dict[int, frames.Answer] = {}

    def emit(self, arguments: list[str]) -> None:
        self.send(frames.Call(0, scripts.EMIT, memoryview(json_text.encode(arguments))))

    def end_step(self, ending: frames.Done) -> frames.Task:
        """Wait for the next step. A thread that this one left waiting for a tool must not read that frame."""
        with self._turn:
            self._channel.send(ending)
            return self._channel.next_task()

    def read(self, name: str, offset: int) -> memoryview:
        return self.call(scripts.READ, [name, offset]).body

    def show_figures(self, pyplot: Any) -> None:
        """Make `show()` send figures as PNGs."""

        def show_one(figure: Any, *_: Any, **__: Any) -> None:
            figure.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
            self.emit(["image", binascii.b2a_base64(image.getbuffer(), newline=False).decode()])
            pyplot.close(figure)

        def show(*_: Any, **__: Any) -> None:
            for number in pyplot.get_fignums():
                show_one(pyplot.figure(number))

        pyplot.show, pyplot.Figure.show = show, show_one

    def tool(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            params = memoryview(values.encode([name, arguments, keywords]))
            with self._turn:
                number = self._channel.new_number()
                self._channel.send(frames.Call(number, scripts.TOOL, params))
            answer = self._answer_to(number)
            if not answer.succeeded:
                raise _tool_error(name, json_text.decode(answer.body))
            return values.decode(answer.body)

        call.__name__ = call.__qualname__ = name
        return call

    def _answer_to(self, number: int) -> frames.Answer:
        """The channel is free while a thread waits, so that others can call tools meanwhile."""
        if not _thread._count() and number not in self._answers:  # there is no other
            return self._channel.answer_to(number)
        while True:
            with self._turn:
                while number not in self._answers and (answer := self._channel.next_answer(0)):
                    self._answers[answer.number] = answer
                if number in self._answers:
                    return self._answers.pop(number)
            # Another thread may read this one's answer first, and nothing then wakes this one.
            select.select([self._channel.descriptor], [], [], _LOOK_AGAIN_S)


def _tool_error(tool: str, failure: dict[str, Any]) -> ToolError:
    name = str(failure.get("type"))
    error, kind = ToolError(failure["message"]), getattr(builtins, name, None)
    # The caller's lack of memory must not pass for the script's.
    if isinstance(kind, type) and issubclass(kind, Exception) and kind not in (Exception, MemoryError):
        with contextlib.suppress(TypeError):  # it wants more than a message
            error = type("ToolError", (ToolError, kind), {})(failure["message"])
    error.tool, error.type = tool, name
    return error
