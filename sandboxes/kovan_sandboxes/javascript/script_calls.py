"""The host calls of a script, in wasm or on Node. `guest/js/core/script/steps.js` makes them."""

from kovan_common import json_text, scripts
from kovan_sandboxes.javascript.task_calls import RunnerGone, TaskCalls
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.scripts.folder import Folder


class ScriptCalls:
    def __init__(self, calls: TaskCalls, task: frames.Task, channel: Channel, folder: Folder | None) -> None:
        """Adds itself to `calls`."""
        self._calls = calls
        self._channel = channel
        self._folder = folder
        self._has_begun = False
        self._is_session = json_text.decode(task.settings, scripts.Step).session
        calls.update({"script.begin": self._begin, "script.end": self._end, scripts.READ: self._read})

    def _read(self, name: str, offset: int) -> memoryview:
        number = self._calls["rpc"](scripts.READ, memoryview(json_text.encode([name, offset])), True)
        return self._channel.answer_to(number).body

    def _begin(self) -> None:
        self._has_begun = True
        if self._folder:
            self._folder.note_files()

    def _end(self, outcome: memoryview, peak_memory: int) -> scripts.Step | None:
        """In a session, wait for the next step and give it."""
        for piece in self._folder.changes() if self._folder and self._has_begun else ():
            self._calls["rpc"](scripts.EMIT, memoryview(json_text.encode(piece)), False)
        self._calls["done"](outcome, peak_memory)
        if not self._is_session:
            return None
        try:
            task = self._channel.next_task()
        except EOFError:
            raise RunnerGone from None
        self._calls.has_ended = self._has_begun = False
        step: scripts.Step = json_text.decode(task.settings, scripts.Step)
        return step
