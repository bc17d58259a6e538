"""What the format nodes share: choosing their parameters, and doing work that may fail for one item."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from time import monotonic
from typing import Any, TypeVar

from kovan_engine.errors import NodeError, Unsupported
from kovan_engine.model.items import Item, Items, error_item
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import TURN_S, Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.node.node_type import NodeType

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


async def attempt_each(call: Call, work: Callable[[int], Awaitable[T]]) -> list[T | NodeError]:
    """`work` for every item in turn. A failure ends the node or, if the node continues, is that item's outcome."""
    outcomes: list[T | NodeError] = []
    turn_ends = monotonic() + TURN_S
    for index in range(call.count):
        try:
            outcomes.append(await work(index))
        except NodeError as error:
            call.tolerate(error, index)
            outcomes.append(error)
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + TURN_S
    return outcomes


async def ask(call: Call, program: str, jobs: list[Fields | NodeError], **shared: Any) -> list[Any]:
    """Have a program do all jobs in one task. Each outcome is a value, `UNDEFINED` or a `NodeError`."""
    sent = [job for job in jobs if not isinstance(job, NodeError)]
    if not sent:
        return list(jobs)
    for name, value in sent[0].items():
        if all(job.get(name, UNDEFINED) is value for job in sent):
            shared[name] = value
    varying = [{name: value for name, value in job.items() if name not in shared} for job in sent]
    answers = iter(await call.run_program(program, {"shared": shared, "jobs": varying}, []))
    return [job if isinstance(job, NodeError) else _outcome(next(answers)) for job in jobs]


def _outcome(answer: Fields) -> Any:
    return NodeError(answer["error"], answer.get("remedy")) if "error" in answer else answer.get("value", UNDEFINED)


async def gather(
    call: Call,
    outcomes: list[Any],
    finish: Callable[[int, Any], Items],
    failed: Callable[[str, int], Item | None] = error_item,
) -> Items:
    """The items that `finish` makes of each outcome, and those that `failed` makes of each tolerated failure."""

    def work(index: int) -> Items:
        if isinstance(outcome := outcomes[index], NodeError):
            raise outcome.with_traceback(None)
        return finish(index, outcome)

    groups = await call.each(work, lambda message, index: [item] if (item := failed(message, index)) else [])
    return [item for group in groups for item in group]


def paired(index: int, fields: Fields, files: Fields | None = None) -> Item:
    item = {"json": fields, "pairedItem": {"item": index}}
    return item | {"binary": files} if files else item


def paired_to_all(call: Call, item: Item) -> Item:
    return item | {"pairedItem": [{"item": index} for index in range(call.count)]}


def unpaired_error(message: str, _index: int) -> Item:
    return {"json": {"error": message}}
