"""Runs one Code task and sends its outcome."""

import builtins
import gc
import importlib
import resource
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from kovan_common import json_text
from kovan_common.view.settings import Settings
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.python import backports, bytecode, clock, failures, fields, heap, partial_input, rewriting, source
from kovan_sandboxes.python.imports import Importer, import_all
from kovan_sandboxes.python.printing import Console, ErrorStream
from kovan_sandboxes.python.pyodide.names import PyodideNames
from kovan_sandboxes.python.requester import Requester
from kovan_sandboxes.python.results import Pair, PairedItem, to_json
from kovan_sandboxes.task_data.access import TaskAccess

# `site` is not loaded, so `exit` and `quit` would be missing.
_BUILTINS = {
    **vars(builtins),
    **backports.BUILTINS,
    "exit": sys.exit,
    "quit": sys.exit,
    rewriting.IMPORT_ALL: import_all,
    rewriting.READ_FIELD: fields.read_field,
    rewriting.WRITE_FIELD: fields.write_field,
    rewriting.WRITABLE_FIELDS: fields.writable_fields,
}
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
        self._bytecode, self._wants_bytecode = task.bytecode, task.wants_bytecode
        self._access = TaskAccess(task, channel)
        reads_few = partial_input.seem_read(task.settings)
        self._settings = self._access.settings if reads_few else _decode_input(task.settings, _SettingsWithItems)
        self._code = self._settings.code.removeprefix("\N{BYTE ORDER MARK}")
        self._encoded_settings = task.settings
        self._per_item = self._settings.nodeMode == "runOnceForEachItem"
        self._requester = Requester(self._access, channel, task.policy.timezone)
        self._console = Console(self._requester)
        self._stderr = ErrorStream()
        self._importer = Importer(task.policy.python_stdlib, task.policy.python_packages)
        self._old_names: PyodideNames | None = None
        self._index: int | None = None  # of the item being run
        self._module = sys.modules[MODULE_NAME] = _Module()  # type: ignore[assignment]
        self._loop: Any = None
        self._returned: list[Any] | None = None  # by per-item code, without the items that were put round it
        self._kept: list[Any] = []  # freeing the items one by one would delay the reply; the process ends anyway

    @property
    def requester(self) -> Requester:
        return self._requester

    def run(self) -> None:
        """Raises MemoryError at the memory limit, which continue-on-fail must not hide."""
        sys.stdout, sys.stderr = self._console, self._stderr
        importlib.import_module = self._checked_import_module
        if self._settings.stoppedClock is not None:
            clock.stop_clock(self._settings.stoppedClock)
        try:
            outcome: frames.Frame | None = self._done(self._result())
        except BaseException as error:
            outcome = self._failed(error)
        if outcome is None:
            # The error is gone, and with it the code's locals. Its globals go too, to make room for the last log lines.
            self._module.__dict__.clear()
        self._console.finish()
        if outcome is None:
            raise MemoryError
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
        first_globals = self._first_globals(program, names, items)
        if self._per_item:
            return self._run_each(program, first_globals, items)
        query = json_text.decode(self._settings.query) if self._settings.query else None
        if self._old_names is not None and self._settings.query:
            self._old_names["query"] = query
        value = self._function(program, {**first_globals, "_items": items, "_query": query})()
        return self._await(value) if program.is_async else value

    def _first_globals(self, program: source.Program, names: dict[str, Any], items: list[Any]) -> dict[str, Any]:
        if not program.uses_pyodide_names:
            return {"__name__": MODULE_NAME, "__builtins__": names}
        is_direct = source.reads_names_directly(self._code)
        lends_items = is_direct and not source.reads_plain_input(program.code)
        self._old_names = PyodideNames(
            names, self._requester, self._access.input, items, per_item=self._per_item, lends_items=lends_items
        )
        # When the built-ins are no plain dict, each read of one first raises a KeyError in the globals.
        used = {name: names[name] for name in source.names_only_read(program.code) & names.keys()} if is_direct else {}
        return {**used, "__name__": MODULE_NAME, "__builtins__": self._old_names}

    def _compile(self, encoded_items: json_text.Bytes) -> tuple[source.Program, dict[str, Any]]:
        """The program, and the built-ins that it runs with."""
        filename = source.PER_ITEM_FILE if self._per_item else source.ALL_ITEMS_FILE
        if self._policy.python_dialect == "restricted":
            from kovan_sandboxes.python import restricted

            program = self._program(partial(restricted.compile_program, self._code, filename), filename, "restricted")
            names = restricted.builtins_for(self._policy)
        else:
            uses_fields = source.may_use_fields(self._code, encoded_items)
            compiling = partial(source.compile_program, self._code, filename, uses_fields=uses_fields)
            program = self._program(compiling, filename, uses_fields)
            names = _BUILTINS | fields.ATTRIBUTE_BUILTINS if program.uses_pyodide_names else _BUILTINS
            names["__import__"] = self._importer.import_statement
        names["print"] = self._console.print
        return program, names

    def _program(self, compiling: Callable[[], source.Program], *choices: str | bool) -> source.Program:
        """The one that the runner has kept, if it was compiled from this code with these choices."""
        origin = (self._code, *choices)
        program = bytecode.unpack(self._bytecode, origin) or compiling()
        self._stderr.text = ""  # the compiler's warnings, which only a first run would show
        if self._wants_bytecode:
            self._requester.send(frames.Bytecode(bytecode.pack(program, origin)))
        return program

    def _run_each(self, program: source.Program, first_globals: dict[str, Any], items: list[Any]) -> list[Any]:
        results: list[Any] = []
        returned = self._returned = []
        old_names, is_async = self._old_names, program.is_async
        own_globals: dict[str, Any] = {}
        untouched_size = len(first_globals) + 1
        for index, item in enumerate(items):
            self._index = index
            # No name may reach the next item. Most code sets no global, and runs faster on the same dict again.
            if len(own_globals) != untouched_size:
                function = self._function(program, own_globals := first_globals.copy())
            own_globals["_item"] = item
            if old_names is not None:
                old_names.move_to(index)
            try:
                value = self._await(function()) if is_async else function()
            except BaseException as error:
                if not self._settings.continueOnFail or failures.is_out_of_memory(error):
                    raise
                results.append(_error_item(error, index))
                continue
            if type(value) is dict and "binary" not in value:
                returned.append(json := value.get("json", value))
                results.append(PairedItem(json, Pair(index)))
            elif value is not None:
                returned.append(result := _as_item(value, index))
                results.append(result)
        self._index = None
        return results

    def _function(self, program: source.Program, own_globals: dict[str, Any]) -> FunctionType:
        self._module.__dict__ = own_globals
        return FunctionType(program.code, own_globals)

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
        if sys._getframe(1).f_code.co_filename in source.USER_FILES:
            return self._importer.checked(name, _import_module, package)
        return _import_module(name, package)

    def _done(self, result: Any) -> frames.Frame:
        data = {"result": result}
        self._kept.append(result)
        if self._access.custom_data is not None:
            data["customData"] = self._access.custom_data
        if self._old_names is not None and (static_data := self._old_names.changed_static_data()) is not None:
            data["staticData"] = static_data
        encoded = to_json(data, None if self._returned is None else data | {"result": self._returned})
        if len(encoded) > self._policy.output_mib << 20:
            return frames.LimitPassed("output")
        return frames.Done(memoryview(encoded), _peak_memory())

    def _failed(self, error: BaseException) -> frames.Frame | None:
        """None at the memory limit."""
        if isinstance(error, MemoryError) or failures.is_out_of_memory(error):
            return None
        if failures.is_out_of_scratch(error):
            return frames.LimitPassed("scratch")
        if self._settings.continueOnFail:
            data = {"result": [{"json": {"error": failures.message_of(error)}}]}
            return frames.Done(memoryview(json_text.encode(data)), _peak_memory())
        described = failures.describe(error, code=self._code, item=self._index, stderr=self._stderr.text)
        return frames.Failed(json_text.encode(described), _peak_memory())


def _decode_input(encoded: json_text.Bytes, shape: Any = Any) -> Any:
    # The input holds no cycle, so the collector need never walk it.
    gc.disable()
    try:
        heap.take_objects_from_reserve(True)
        return json_text.decode(encoded, shape)
    finally:
        heap.take_objects_from_reserve(False)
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
