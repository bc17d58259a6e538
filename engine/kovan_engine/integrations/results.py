"""What a node's job gives back, checked. See `js/job.js`."""

from typing import Any

import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.node import Items, Outputs


class Failure(msgspec.Struct, rename="camel"):
    message: str = "The node failed and gave no message"
    name: str = "NodeOperationError"
    description: str | None = None
    http_code: str | None = None
    item_index: int | None = None

    @classmethod
    def of(cls, error: NodeError) -> "Failure":
        name = error.details.get("name", "NodeOperationError")
        return cls(error.message, name, error.description, error.details.get("httpCode"), error.item)

    def as_error(self) -> NodeError:
        status = {"httpCode": self.http_code} if self.http_code else {}
        return NodeError(self.message, self.description, item=self.item_index, name=self.name, **status)


class SubRun(msgspec.Struct, rename="camel"):
    """One use of a sub-node, such as a call of a model."""

    node: str
    parent: str
    kind: str  # of its connection
    start_time: int
    input: list[Any]
    execution_time: float = 0
    outputs: list[Any] = []
    error: Failure | None = None
    metadata: dict[str, Any] | None = None


class Action(msgspec.Struct, rename="camel"):
    node_name: str
    input: Any = None
    id: Any = None
    metadata: dict[str, Any] = {}


class Request(msgspec.Struct):
    """An agent's wish that the engine run these tools, and then enter it again."""

    actions: list[dict[str, Any]]
    metadata: Any = None


class Outcome(msgspec.Struct, rename="camel"):
    outputs: list[Any] | None = None
    request: Request | None = None
    error: Failure | None = None
    sub_runs: list[SubRun] = []
    hints: list[str] = []
    metadata: dict[str, Any] = {}
    custom_data: dict[str, str] = {}
    contexts: dict[str, dict[str, Any]] = {}
    static_data: dict[str, dict[str, Any]] | None = None  # if it has changed
    wait_till: float | None = None
    answer: Any = None  # of an operation that gives more than outputs


def checked(answer: Any, shape: Any) -> Any:
    try:
        return msgspec.convert(answer, shape)
    except msgspec.ValidationError as error:
        raise NodeError(f"The node gave a malformed result: {error}") from None


def checked_outputs(outputs: list[Any]) -> Outputs:
    return list(map(checked_items, outputs))


def checked_items(items: Any) -> Items:
    if not isinstance(items, list) or not all(map(_is_item, items)):
        raise NodeError("The node gave something other than a list of items")
    return items


def _is_item(item: Any) -> bool:
    if not isinstance(item, dict) or "json" not in item:
        return False
    files = item.get("binary")
    return not files or (isinstance(files, dict) and all(isinstance(file, dict) for file in files.values()))
