"""Runs a script's code in a module named `__main__`, which a session keeps from step to step."""

import ast
import builtins
import importlib
import importlib.util
import io
import linecache
import os
import resource
import sys
import traceback
from types import CodeType, ModuleType
from typing import Any

from kovan_common import json_text
from kovan_common.bounded_log import shortened
from kovan_common.scripts import Step
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.python import backports, failures, import_hooks
from kovan_sandboxes.python.imports import Importer
from kovan_sandboxes.python.script import ending, output, values
from kovan_sandboxes.python.script.caller import Caller, ToolError
from kovan_sandboxes.scripts.folder import Folder

_FILE_PREFIX = "<script"
_CO_COROUTINE = 0x80
_LONGEST_TEXT = 20_000  # of a message or a traceback
_MOST_CAUSES = 100
_RETURN_HINT = ". A script's value is its last expression, so leave `return` out"
_KOVAN = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OWN_BUILTINS = {"exit": sys.exit, "quit": sys.exit, "print": output.print, "ToolError": ToolError}
_BUILTINS = {**vars(builtins), **backports.BUILTINS, **_OWN_BUILTINS}
_REPLACED_IN_SYS = ("argv", "dont_write_bytecode", "stdout", "stderr", "__stdout__", "__stderr__")
_import_module = importlib.import_module


class _Importer(Importer):
    """A module among the script's own files is always allowed."""

    def __init__(self, policy: frames.Policy, folder: str) -> None:
        super().__init__(policy.python_stdlib, policy.python_packages)
        self._folder = folder

    def allows(self, module: str) -> bool:
        if module in ("__main__", "__future__") or super().allows(module):
            return True
        if not self._is_own(module.partition(".")[0]):
            return False
        # Only now, or every other import would first look in the folder.
        if self._folder not in sys.path:
            sys.path.insert(0, self._folder)
        importlib.invalidate_caches()
        return True

    def _is_own(self, name: str) -> bool:
        path = f"{self._folder}/{name}"
        if os.path.isfile(f"{path}.py") or os.path.isfile(f"{path}/__init__.py"):
            return True
        # A plain folder is a package too, but only if no installed one has its name.
        return os.path.isdir(path) and getattr(importlib.util.find_spec(name), "origin", None) is None

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        if sys._getframe(1).f_code.co_filename.startswith(_FILE_PREFIX):
            return self.checked(name, _import_module, package)
        return _import_module(name, package)


class Script:
    def __init__(self, task: frames.Task, channel: Channel) -> None:
        self.requester = Caller(task, channel)
        self._task = task
        self._folder = Folder()
        self._importer = _Importer(task.policy, self._folder.path)
        self._main = ModuleType("__main__")
        self._steps = 0
        self._loop: Any = None

    def run(self) -> None:
        """Raises MemoryError at the memory limit. In a session it returns only when the session cannot go on."""
        self._become_main()
        import_hooks.adapt("matplotlib.pyplot", self.requester.show_figures)
        while True:
            step: Step = json_text.decode(self._task.settings, Step)
            last = self._run_step(step)
            if not (step.session and isinstance(last, frames.Done)):
                return self.requester.send(last)
            self._task = self.requester.end_step(last)

    def rehearse(self) -> None:
        """Run the task's code and leave nothing of it in this process."""
        import_module = importlib.import_module
        self._become_main()
        self.requester.send(self._run_step(json_text.decode(self._task.settings, Step)))
        vars(sys).update(self._replaced_in_sys)
        sys.modules["__main__"], importlib.import_module = self._replaced_main, import_module
        del linecache.cache[f"{_FILE_PREFIX}>"]

    def _become_main(self) -> None:
        _BUILTINS["__import__"] = self._importer.import_statement
        vars(self._main).update(__builtins__=_BUILTINS, __file__=f"{self._folder.path.rstrip('/')}/script.py")
        self._replaced_main = sys.modules["__main__"]  # its code is still running
        # Kept also because freeing them would copy many of the pages that this process shares with its fork server.
        self._replaced_in_sys = {name: getattr(sys, name) for name in _REPLACED_IN_SYS}
        sys.modules["__main__"], sys.argv, sys.dont_write_bytecode = self._main, ["script.py"], True
        importlib.import_module = self._importer.import_module
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__ = output.STREAMS  # type: ignore[misc]

    def _run_step(self, step: Step) -> frames.Frame:
        self._steps += 1
        filename = f"{_FILE_PREFIX}>" if self._steps == 1 else f"{_FILE_PREFIX} {self._steps}>"
        has_begun = False
        try:
            for name, size in step.files.items():
                self._folder.put(name, size, self.requester.read)
            self._folder.note_files()
            has_begun = True
            value = self._value_of(step, filename)
            if not step.session:
                ending.finish_threads_and_handlers()
            outcome = values.encode({"value": value})
        except BaseException as error:
            if isinstance(error, MemoryError) or failures.is_out_of_memory(error):
                raise MemoryError from None
            if failures.is_out_of_scratch(error):
                return frames.LimitPassed("scratch")
            outcome = json_text.encode({"error": _describe(error, filename)})
        ending.flush((sys.stdout, sys.stderr))  # the script may have put its own in their place
        if has_begun and self._folder.has_files():
            ending.save_open_files(None if step.session else self._main)
            for piece in self._folder.changes():
                self.requester.emit(piece)
        return frames.Done(memoryview(outcome), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)

    def _value_of(self, step: Step, filename: str) -> Any:
        code = step.code.removeprefix("\N{BYTE ORDER MARK}")
        # With no time, `linecache` never looks for the file. Tracebacks, warnings and `inspect` then have the lines.
        linecache.cache[filename] = len(code), None, io.StringIO(code, None).readlines(), filename
        vars(self._main).update(values.decode(step.inputs), **{name: self.requester.tool(name) for name in step.tools})
        parts, value = _compile(code, filename), None
        try:
            if any(part.co_flags & _CO_COROUTINE for part in parts):
                return self._await(parts)
            for part in parts:
                value = eval(part, vars(self._main))
        except SystemExit as exiting:
            if exiting.code not in (0, None):
                raise
            return None
        return value

    def _await(self, parts: list[CodeType]) -> Any:
        """All parts run in the event loop, since one that awaits nothing may start a task."""
        import asyncio

        async def run() -> Any:
            for part in parts:
                value = eval(part, vars(self._main))
                if part.co_flags & _CO_COROUTINE:
                    value = await value
            return value

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(run())


def _compile(code: str, filename: str) -> list[CodeType]:
    """The statements, and then the last one apart if it is an expression."""
    statements = ast.parse(code, filename).body
    last = statements[-1] if statements else None
    parts: list[CodeType] = []
    if not isinstance(last, ast.Expr) or len(statements) > 1:
        body = ast.Module(statements[:-1] if isinstance(last, ast.Expr) else statements, [])
        parts.append(compile(body, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    if isinstance(last, ast.Expr):
        expression = ast.Expression(last.value)
        parts.append(compile(expression, filename, "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    return parts


def _describe(error: BaseException, filename: str) -> dict[str, Any]:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == filename]
    if isinstance(error, SyntaxError) and error.filename == filename:
        lines, message = [error.lineno or 1], error.msg + _RETURN_HINT * error.msg.startswith("'return' outside")
    elif isinstance(error, SystemExit):
        message = f"The script exited with status {error.code}" if isinstance(error.code, int) else str(error.code)
    else:
        message = failures.message_of(error)
    return {
        "type": type(error).__name__,
        "message": shortened(message, _LONGEST_TEXT) or type(error).__name__,
        "lineNumber": lines[-1] if lines else None,
        "stack": shortened(_traceback_of(error), _LONGEST_TEXT),
    }


def _traceback_of(error: BaseException) -> str:
    """Python's own, from the script's first frame on, and without kovan's."""
    whole = traceback.TracebackException.from_exception(error, lookup_lines=False)
    waiting = [whole]
    for _ in range(_MOST_CAUSES):
        if not waiting:
            break
        part = waiting.pop()
        first = next((at for at, frame in enumerate(part.stack) if frame.filename.startswith(_FILE_PREFIX)), None)
        shown = part.stack[first:] if first is not None else []
        part.stack[:] = [frame for frame in shown if not frame.filename.startswith(_KOVAN)]
        waiting += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(whole.format())
