"""What a broker gave a task to do, read only as far as the runner needs."""

import msgspec

from kovan_common.protocol import Json, TaskSettings
from kovan_common.view.needs import first_request
from kovan_runner.payloads import large
from kovan_runner.payloads.item_shapes import LARGEST_EXAMINED, is_items
from kovan_runner.pools.warm_pool import SandboxKind
from kovan_runner.tasks.failures import Failure
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.startup import preload_for_node
from kovan_sandboxes.python.preload import History, preload_for
from kovan_sandboxes.python.standard_modules import imports_slow_module

_ALL_ITEMS, _EACH_ITEM = "runOnceForAllItems", "runOnceForEachItem"
_ABOUT_WASM = ("inspect", "syntax")  # programs that tell `kovan check` what wasm has
_SCANNED_CODE = 1 << 18  # scanning only saves the sandbox time, so it may miss things
# Past these, a failure is not turned into one error item for each input item.
_MOST_ERROR_ITEMS = 500_000
_LARGEST_COUNTED = 64 << 20


class _Item(msgspec.Struct, gc=False):
    pass


class _Input(msgspec.Struct):
    main: list[list[_Item] | None] = []


class _Items(msgspec.Struct):
    """Where items stand in Python's settings and in a data response."""

    items: list[_Item] = []
    inputData: _Input = msgspec.field(default_factory=_Input)


def node_kind(policy: frames.Policy) -> SandboxKind:
    return SandboxKind("node", preload_for_node(policy.memory_mib))


class Assignment:
    request: bytes | None = None  # the data to ask n8n for ahead of need, until it has come
    code_key: int | None = None  # set for Python, and if the runner chooses between wasm and Node
    imports_slow_module = False

    def __init__(self, message: TaskSettings, language: str, policy: frames.Policy, preloads: History) -> None:
        """Raises ValueError or RecursionError if the settings are malformed."""
        settings = large.read_settings(message.settings)
        code = settings.code[:_SCANNED_CODE]
        self._per_item = settings.nodeMode == _EACH_ITEM
        reads_items = self._per_item or settings.nodeMode == _ALL_ITEMS
        self.continues = settings.continueOnFail and reads_items
        is_tool = bool(settings.query) or len(settings.additionalProperties) > len("null")
        self._must_give_items = reads_items and not is_tool
        self._chunk = settings.chunk
        self._frame: frames.Task | None = frames.Task(memoryview(message.settings), policy)
        self._frame.is_script = message.script is not None
        self._items: Json | None = message.settings
        self.size = len(message.settings)
        if message.facts is not None and message.input is not None:
            self._frame.supplied = frames.Supplied(memoryview(message.facts), memoryview(message.input))
            self._items = message.input
            self.size += len(message.facts) + len(message.input)
        elif language == "javascript" and reads_items:
            self.request = first_request(code, self._per_item, self._chunk)
        self.kind = SandboxKind(language, preload_for(code, policy, preloads) if language == "python" else frozenset())
        is_program = settings.nodeMode == "program"
        if is_program and code in _ABOUT_WASM:
            self._frame.policy = msgspec.structs.replace(policy, javascript_runtime="wasm")
        elif language == "python":
            if message.script is None:
                self.code_key = hash((code, self._per_item, policy.python_dialect))
                self.imports_slow_module = not self.kind.preload and imports_slow_module(code)
        elif language == "javascript":
            if policy.javascript_runtime == "node":
                self.kind = node_kind(policy)
            elif policy.javascript_runtime == "auto":
                # A program's code is its name. What it does depends on its arguments, such as a user's expressions.
                self.code_key = hash(bytes(message.settings[:_SCANNED_CODE]) if is_program else code)
        if not (self.continues and self._per_item and self._chunk is None):
            self._items = None  # they will not need counting, and may be large

    def receive_data(self, data: Json) -> None:
        if self._frame and self.request:
            self._frame.fetched = frames.Fetched(self.request, memoryview(data))
        self.size += len(data)
        if self._items is not None:
            self._items = data
        self.request = None

    def frame(self) -> frames.Task:
        assert self._frame
        self._frame.fetching = self.request
        return self._frame

    def drop_frame(self) -> None:
        """Free the frame, which may be large. Call it once the task cannot move to another sandbox."""
        self._frame = None

    def will_be_refused(self, done: Json) -> bool:
        """Whether the requester will fail the node, because the result is no list of items. False if it is large."""
        return self._must_give_items and len(done) <= LARGEST_EXAMINED and not is_items(done, per_item=self._per_item)

    def result_in_place_of(self, failure: Failure) -> bytes | None:
        """What continue-on-fail makes of a failure, or None if it stays an error."""
        if not (failure.continuable and self.continues):
            return None
        if not self._per_item:
            return failure.result(None)
        start, count = (self._chunk.startIndex, self._chunk.count) if self._chunk else (0, self._count_items())
        return failure.result(range(start, start + count)) if 0 < count <= _MOST_ERROR_ITEMS else None

    def _count_items(self) -> int:
        if self._items is None or len(self._items) > _LARGEST_COUNTED:
            return 0
        try:
            found: _Items | list[_Item] = large.decode_part(self._items, _Items | list[_Item])
        except (ValueError, RecursionError):
            return 0
        return len(found if isinstance(found, list) else found.items or next(iter(found.inputData.main), None) or ())
