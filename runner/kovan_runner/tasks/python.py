"""A Python Code task, which is spared work that an earlier one has done: compiling, and importing standard modules."""

from kovan_runner.payloads.bytecodes import Key
from kovan_runner.pools.provider import WITH_MORE_MODULES
from kovan_runner.pools.sandbox import Sandbox
from kovan_runner.tasks.task import Task
from kovan_sandboxes.protocol import frames


class PythonTask(Task):
    _awaited: Key | None = None  # of the bytecode that its sandbox has been asked for

    def slot_granted(self) -> None:
        assert self._assignment
        # Importing them takes less time than waiting for a fork server.
        if self._assignment.imports_slow_module and self._services.pools.has_more_modules():
            self.kind = WITH_MORE_MODULES
        super().slot_granted()

    def sandbox_granted(self, sandbox: Sandbox) -> None:
        assert self._assignment and self._assignment.code_key is not None
        key, frame = (self.tenant.name, self._assignment.code_key), self._assignment.frame()
        frame.bytecode = self._services.bytecodes.find(key)
        if frame.bytecode is None:
            frame.wants_bytecode, self._awaited = True, key
        super().sandbox_granted(sandbox)

    def frame_received(self, sandbox: Sandbox, frame: frames.FromSandbox) -> None:
        # Only the first counts. It comes before the code runs, and the code could forge any later one.
        if type(frame) is frames.Bytecode and self._awaited and len(frame.packed) <= frames.LONGEST_BYTECODE:
            self._services.bytecodes.keep(self._awaited, frame.packed)
            self._awaited = None
            self._free_outgoing(sandbox)
        else:
            super().frame_received(sandbox, frame)
