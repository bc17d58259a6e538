"""Runs one Code task and sends its outcome."""

import builtins
import gc
import importlib
import resource
import sys
from collections.abc import Coroutine
from types import FunctionType, ModuleType
from typing import Any

from kovan_common import json_text
from kovan_common.view.settings import Settings
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.python import backports, failures, fields, heap, partial_input, rewriting, source
from kovan_sandboxes.python.imports import Importer, import_all
from kovan_sandboxes.python.printing import Console, ErrorStream
from kovan_sandboxes.python.pyodide.names import PyodideNames
from kovan_sandboxes.python.requester import Requester
from kovan_sandboxes.python.results import to_json
from kovan_sandboxes.task_data.access import TaskAccess

# `site` is not loaded, so `exit` and `quit` would be missing.
_BUILTINS = {
    **vars(builtins),
    **backports.BUILTINS,
    "exit": sys.exit,
    "quit": sys.exit,
    rewriting.IMPORT_ALL: import_all,
}
_BUILTINS |= {rewriting.READ_FIELD: fields.read_field, rewriting.WRITABLE_FIELDS: fields.writable_fields}
_import_module = importlib.import_module
MODULE_NAME = "code_node"


class _Module:
    """The node's entry in `sys.modules`, where pickle and type hints look up its names. It takes each run's globals."""


class _SettingsWithItems(Settings):
    """n8n's items are decoded in the same pass as the settings that carry them."""

    items: Any = None


class CodeTask:
    def __init__(self, task: frames.Task, channel: Channel) -> None:
        self._policy = task.policy
        self._access = TaskAccess(task, channel)
        reads_few = partial_input.seem_read(task.settings)
        self._settings = self._access.settings if reads_few else _decode_input(task.settings, _SettingsWithItems)
        self._encoded_settings = task.settings
        self._per_item = self._settings.nodeMode == "runOnceForEachItem"
        self._requester = Requester(self._access, channel, task.policy.timezone)
        self._console = Console(self._requester.log)
        self._stderr = ErrorStream()
        self._importer = Importer(task.policy.python_stdlib, task.policy.python_packages)
        self._old_names: PyodideNames | None = None
        self._index: int | None = None  # of the item being run
        self._module = sys.modules[MODULE_NAME] = _Module()  # type: ignore[assignment]
        self._loop: Any = None
        self._kept: list[Any] = []  # freeing the items one by one would delay the reply; the process ends anyway

    @property
    def requester(self) -> Requester:
        return self._requester

    def run(self) -> None:
        """Raises MemoryError at the memory limit, which continue-on-fail must not hide."""
        sys.stdout, sys.stderr = self._console, self._stderr
        importlib.import_module = self._checked_import_module
        try:
            outcome = self._done(self._result())
        except BaseException as error:
            outcome = self._failed(error)
        self._console.finish()
        self._requester.send(outcome)

    def _result(self) -> Any:
        encoded: json_text.Bytes = self._encoded_settings
        if not isinstance(items := self._settings.items, list):
            encoded = self._access.input()
        try:
            program, names = self._compile(encoded)
        except SyntaxError as error:
            if not (self._per_item and self._settings.continueOnFail):
                raise
            return [_error_item(error, index) for index in range(len(_decode_input(self._access.input())))]
        if not isinstance(items, list):
            may_read_few = not (self._per_item or program.uses_pyodide_names)
            items = (may_read_few and partial_input.decode(self._settings.code, encoded)) or _decode_input(encoded)
            self._kept.append(items)
        if program.uses_pyodide_names:
            encoded = self._access.input()
            names = self._old_names = PyodideNames(names, self._requester, encoded, items, per_item=self._per_item)
        if self._per_item:
            return self._run_each(program, names, items)
        query = json_text.decode(self._settings.query) if self._settings.query else None
        if self._old_names is not None and self._settings.query:
            names["query"] = query
        return self._call(program, {"__name__": MODULE_NAME, "__builtins__": names, "_items": items, "_query": query})

    def _compile(self, encoded_items: json_text.Bytes) -> tuple[source.Program, dict[str, Any]]:
        """The program, and the built-ins that it runs with."""
        filename = source.PER_ITEM_FILE if self._per_item else source.ALL_ITEMS_FILE
        code = self._settings.code.removeprefix("\N{BYTE ORDER MARK}")
        if self._policy.python_dialect == "restricted":
            from kovan_sandboxes.python import restricted

            program = restricted.compile_program(code, filename)
            names = restricted.builtins_for(self._policy)
        else:
            program = source.compile_program(code, filename, encoded_items)
            names = _BUILTINS | fields.ATTRIBUTE_BUILTINS if program.uses_pyodide_names else _BUILTINS
            names["__import__"] = self._importer.import_statement
        names["print"] = self._console.print
        return program, names

    def _run_each(self, program: source.Program, names: dict[str, Any], items: list[Any]) -> list[Any]:
        results = []
        for index, item in enumerate(items):
            self._index = index
            if self._old_names is not None:
                self._old_names.move_to(index)
            try:
                value = self._call(program, {"__name__": MODULE_NAME, "__builtins__": names, "_item": item})
            except BaseException as error:
                if not self._settings.continueOnFail or failures.is_out_of_memory(error):
                    raise
                results.append(_error_item(error, index))
            else:
                if value is not None:
                    results.append(_as_item(value, index))
        self._index = None
        return results

    def _call(self, program: source.Program, fresh_globals: dict[str, Any]) -> Any:
        self._module.__dict__ = fresh_globals
        value = FunctionType(program.code, fresh_globals)()
        return self._await(value) if program.is_async else value

    def _await(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        # Importing asyncio takes longer than most tasks, and `helpers` never suspend.
        if "asyncio" not in self._settings.code and not self._policy.python_packages:
            try:
                while True:
                    coroutine.send(None)
            except StopIteration as finished:
                return finished.value
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(coroutine)

    def _checked_import_module(self, name: str, package: str | None = None) -> ModuleType:
        if sys._getframe(1).f_code.co_filename in (source.ALL_ITEMS_FILE, source.PER_ITEM_FILE):
            return self._importer.checked(name, _import_module, package)
        return _import_module(name, package)

    def _done(self, result: Any) -> frames.Frame:
        data = {"result": result}
        self._kept.append(result)
        if self._access.custom_data is not None:
            data["customData"] = self._access.custom_data
        if self._old_names is not None and (static_data := self._old_names.changed_static_data()) is not None:
            data["staticData"] = static_data
        encoded = to_json(data)
        if len(encoded) > self._policy.output_mib << 20:
            return frames.LimitPassed("output")
        return frames.Done(memoryview(encoded), _peak_memory())

    def _failed(self, error: BaseException) -> frames.Frame:
        if failures.is_out_of_memory(error):
            raise MemoryError
        if failures.is_out_of_scratch(error):
            return frames.LimitPassed("scratch")
        if self._settings.continueOnFail:
            data = {"result": [{"json": {"error": failures.message_of(error)}}]}
            return frames.Done(memoryview(json_text.encode(data)), _peak_memory())
        described = failures.describe(error, item=self._index, stderr=self._stderr.text)
        return frames.Failed(json_text.encode(described), _peak_memory())


def _decode_input(encoded: json_text.Bytes, shape: Any = Any) -> Any:
    # The collector would walk the input again and again while it grows, and find no cycle.
    gc.disable()
    try:
        with heap.objects_in_reserve():
            return json_text.decode(encoded, shape)
    finally:
        gc.freeze()
        gc.enable()


def _as_item(value: Any, index: int) -> dict[str, Any]:
    if not isinstance(value, dict) or "binary" not in value:
        json = value["json"] if isinstance(value, dict) and "json" in value else value
        return {"json": json, "pairedItem": {"item": index}}
    json = value["json"] if "json" in value else {key: field for key, field in value.items() if key != "binary"}
    return {"json": json, "pairedItem": {"item": index}, "binary": value["binary"]}


def _error_item(error: BaseException, index: int) -> dict[str, Any]:
    return {"json": {"error": failures.message_of(error)}, "pairedItem": {"item": index}}


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
