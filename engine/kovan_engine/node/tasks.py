"""Runs a user's code or a node's program as a task, and answers what the task asks meanwhile."""

from functools import cached_property
from pathlib import Path
from typing import Any

from kovan_common import json_text
from kovan_common.bounded_log import BoundedLog, shortened
from kovan_common.tasks.errors import CallFailed, TaskError
from kovan_common.tasks.node_host import NodeHost
from kovan_common.tasks.requester import Language, TaskRequest
from kovan_common.view.facts import facts_of
from kovan_common.view.queries import TaskView
from kovan_engine.errors import NodeError
from kovan_engine.model import clock
from kovan_engine.model.items import Items, paired_to_position
from kovan_engine.node.frame import Frame, compute

FIRST_LOG_LINES, LAST_LOG_LINES = 1000, 200
MAX_LOG_LINE_LENGTH = 10_000


class Program:
    """A script beside a Python module: `Program(__file__, "sql.js")`.

    The sandbox's build gathers every script under `node/` and `nodes/` that has a default export, and knows each by
    its file name. So the script is never read here, and a change to it needs a new build.
    """

    def __init__(self, module_file: str, file_name: str) -> None:
        script = Path(module_file).parent / file_name
        if not script.is_file():
            raise ImportError(f"{script} does not exist")
        self.name = script.stem


async def run_task(frame: Frame, language: Language, settings: dict[str, Any], items: Items) -> Any:
    """Return the task's result, unchecked, and keep the static and custom data that it wrote."""
    requester = frame.services.requester
    if requester is None:
        raise NodeError("This node needs a sandbox, and the engine was given no requester to reach one.")
    is_program = settings["nodeMode"] == "program"
    settings = settings | clock.for_sandbox()
    host = _Host(frame, is_program=is_program)
    facts = facts_of(host.whole) | {"base64Buffers": True}
    encoded = await compute(lambda: json_text.encode(items), len(items))
    runtime = ""  # n8n's own runners name none
    try:
        done = await requester.run(TaskRequest(language, settings, encoded, json_text.encode(facts)), host)
        runtime = done.usage.runtime
    except TaskError as error:
        runtime = error.usage.runtime
        raise node_error(error) from None
    finally:
        if runtime and not is_program:
            frame.notes["runtime"] = runtime
        if frame.log:
            frame.notes["logs"] = frame.log.lines()
    if done.static_data is not None:
        frame.run.static_data, frame.run.static_data_changed = done.static_data, True
    if done.custom_data:
        frame.run.custom_data |= {key: str(value) for key, value in done.custom_data.items()}
    return done.result


def node_error(error: TaskError) -> NodeError:
    details = {key: error.error[key] for key in ("lineNumber", "limit") if key in error.error}
    context = error.error.get("context")  # from a runner; the requester's own checks give the index beside the message
    item = (context if isinstance(context, dict) else error.error).get("itemIndex")
    return NodeError(error.message, error.description, item=item if type(item) is int else None, **details)


class _Host(NodeHost):
    def __init__(self, frame: Frame, *, is_program: bool) -> None:
        # `executeOnce` cuts what a Code node's `$input` holds, but not what an expression's does.
        super().__init__(frame.data_response(frame.step.inputs if is_program else frame.received))
        self._frame = frame
        self._base64_buffers = True

    def items(self) -> Items:
        return paired_to_position(self._frame.received[0])

    @cached_property
    def view(self) -> TaskView:
        return _PairedView(self.whole, self._frame.workflow.view_graph, self._frame.traces)

    async def data(self, params: bytes) -> bytes:
        self._base64_buffers = False  # only n8n's own runners make this request, and they know no base64 Buffer
        return await super().data(params)

    async def before_effect(self) -> None:
        await self._frame.before_effect()

    async def helper(self, name: str, params: bytes) -> bytes:
        from kovan_engine.node.helpers import call_helper

        arguments = self.arguments(params, Any)
        try:
            return json_text.encode(
                await call_helper(self._frame, name, arguments, base64_buffers=self._base64_buffers)
            )
        except NodeError as error:
            details = {"name": "NodeOperationError", "description": error.description, **error.details}
            raise CallFailed(error.message, **details) from None

    def log(self, params: bytes) -> None:
        values = self.arguments(params, Any)
        if isinstance(values, list):
            self._frame.log = self._frame.log or BoundedLog(FIRST_LOG_LINES, LAST_LOG_LINES)
            self._frame.log.add(shortened(" ".join(map(str, values)), MAX_LOG_LINE_LENGTH))


class _PairedView(TaskView):
    """Recorded items keep their sender's `pairedItem`, but code must see its input paired to its own positions."""

    def answer(self, query: Any) -> bytes:
        if query == ["input"]:
            return json_text.encode(paired_to_position(list(self.input()), self._input_index()))
        return super().answer(query)
