"""What the format nodes share: choosing their parameters, and doing work that may fail for one item."""

from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

from kovan_engine.errors import NodeError, Unsupported
from kovan_engine.model.items import Item, Items, error_item
from kovan_engine.model.values.text import to_text
from kovan_engine.node import NodeType, Program
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values

T = TypeVar("T")
Fields = dict[str, Any]

MAX_FILES_MIB = 256


class FormatNode(NodeType):
    def use(self, defaults: Fields, *, required: Collection[str] = (), options: Collection[str] = ()) -> None:
        """Compile the parameters and options that the chosen operation has.

        An export may hold others, left over from another operation. The editor hides those, and n8n drops them.
        """
        given = self.node.parameters.get("options") or {}
        if not isinstance(given, dict):
            raise Unsupported("options must be an object. Put an expression in each option instead.")
        self.shown: Fields = {name: self.node.parameters.get(name, default) for name, default in defaults.items()}
        self.shown["options"] = {name: value for name, value in given.items() if name in options}
        self.parameters |= self.shown
        self.require(*required)
        self.compiled = self.compile(self.shown)


class HeldFiles:
    """Reads the files that a node holds all at once. Many items may name the same large one."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._size = 0

    async def read(self, index: int, name: str) -> bytes:
        if self._size <= MAX_FILES_MIB << 20:
            content = await self._call.read_file(index, name)
            self._size += len(content)
        if self._size > MAX_FILES_MIB << 20:
            raise NodeError(f"The items' files are over {MAX_FILES_MIB} MiB together. Use Loop Over Items first.")
        return content


def in_options(*names: str) -> tuple[str, ...]:
    return tuple(f"options.{name}" for name in names)


def text_of(values: Values, name: str, index: int) -> str:
    return to_text(values.get(name, index))


async def attempt_each(call: Call, work: Callable[[int], Coroutine[Any, Any, T]]) -> list[T | NodeError]:
    """`work` for every item in turn. A failure ends the node or, if the node continues, is that item's outcome."""
    return await call.each(work)


async def ask(call: Call, program: str, jobs: list[Fields | NodeError], **shared: Any) -> list[Any]:
    """Have a program do all jobs in one task. Each outcome is a value, `UNDEFINED` or a `NodeError`."""
    return await call.run_jobs(Program(__file__, f"{program}.js"), jobs, **shared)


async def gather(
    call: Call,
    outcomes: list[Any],
    finish: Callable[[int, Any], Items],
    failed: Callable[[str, int], Item | None] = error_item,
) -> Items:
    """The items that `finish` makes of each outcome, and those that `failed` makes of each tolerated failure."""
    return await call.map_items(lambda index: finish(index, outcomes[index]), after=outcomes, failed=failed)


def paired(index: int, fields: Fields, files: Fields | None = None) -> Item:
    item = {"json": fields, "pairedItem": {"item": index}}
    return item | {"binary": files} if files else item


def paired_to_all(call: Call, item: Item) -> Item:
    return item | {"pairedItem": [{"item": index} for index in range(call.count)]}


def unpaired_error(message: str, _index: int) -> Item:
    return {"json": {"error": message}}
