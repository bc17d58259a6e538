"""What a node type is: the base class of every node, ours or another package's."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from kovan_engine.errors import Unsupported
from kovan_engine.model.items import Outputs

if TYPE_CHECKING:
    from kovan_engine.model.run import Run
    from kovan_engine.node.call import Call
    from kovan_engine.node.expressions.parameters import Parameters


class Node(msgspec.Struct, rename="camel", kw_only=True):
    """One node of an export."""

    name: str
    type: str
    type_version: float = 1
    id: str | None = None
    position: tuple[float, float] = (0, 0)
    parameters: dict[str, Any] = {}
    credentials: dict[str, Any] = {}
    webhook_id: str | None = None
    disabled: bool = False
    execute_once: bool = False
    always_output_data: bool = False
    retry_on_fail: bool = False
    max_tries: float | None = None
    wait_between_tries: float | None = None
    continue_on_fail: bool = False
    on_error: Literal["stopWorkflow", "continueRegularOutput", "continueErrorOutput"] | None = None

    @property
    def continues_after_item_error(self) -> bool:
        return self.continue_on_fail if self.on_error is None else self.on_error != "stopWorkflow"

    @property
    def continues_after_node_error(self) -> bool:
        return self.continue_on_fail or self.continues_after_item_error


def fixed(value: Any) -> Any:
    """A field that was switched to "expression" in the editor starts with `=`, also when it holds no code."""
    return value.removeprefix("=") if isinstance(value, str) and "{{" not in value else value


class NodeType:
    """Built once for each node of a workflow, and then shared by all its runs, so `run` stores nothing on it.

    `__init__` translates and compiles the parameters, and raises `Unsupported` for what the type lacks.
    """

    versions: ClassVar[Collection[float]] = (1,)
    # Any other parameter is refused by name. "options.reset" allows that key of `options`, and no other.
    known: ClassVar[Collection[str]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Parameters read by `choice` that may be expressions. The node is then built when it runs, with their values.
    late_choices: ClassVar[Collection[str]] = ()
    is_trigger: ClassVar[bool] = False

    outputs = 1  # as declared: the error output comes after them
    required_inputs: tuple[int, ...] = ()  # without these, a join keeps waiting under execution order v1
    has_effects = False  # a second run could repeat something outside the execution
    uses_sandbox = False  # a hint to start the runner early

    def __init__(self, node: Node) -> None:
        self.node = node
        self.version = node.type_version
        self.parameters: dict[str, Any] = {**self.defaults, **node.parameters}
        self.missing: list[str] = []

    async def run(self, call: Call) -> Outputs | None:
        """Return a new list of outputs, or None for no result at all. Raise `NodeError` to fail."""
        return [call.items]

    async def resume(self, call: Call) -> Outputs | None:
        """Runs instead of `run` when the execution wakes from this node's `call.suspend`."""
        return [call.items]

    def whole_context(self, run: Run) -> dict[str, Any]:
        """`$(name).context`, with any large parts that `call.context` does not store."""
        return run.context.get(f"node:{self.node.name}", {})

    def compile(self, parameters: Mapping[str, Any], first_item: Collection[str] | Literal[True] = ()) -> Parameters:
        """Prepare parameters that may hold expressions. `first_item` names those read for item 0 alone."""
        from kovan_engine.node.expressions.parameters import compile_parameters

        compiled = compile_parameters(parameters, first_item)
        self.uses_sandbox |= compiled.uses_sandbox
        return compiled

    def require(self, *names: str) -> None:
        """If one of these parameters is empty, an execution that could reach this node fails before it starts."""
        self.missing += [name for name in names if self.parameters.get(name) in (None, "")]

    def text(self, name: str) -> str:
        """Read a parameter that is text and never an expression, such as code."""
        value = self.parameters.get(name) or ""
        if not isinstance(value, str):
            raise Unsupported(f"{name} must be text.")
        return value

    def choice(self, name: str, default: str, *others: str) -> str:
        """Read a parameter that selects behaviour, refusing any value but those given."""
        value = fixed(self.parameters.get(name, default))
        if value != default and value not in others:
            listed = ", ".join(dict.fromkeys((default, *others)))
            raise Unsupported(f"{name} {value!r} is not supported. Use one of: {listed}.")
        if name in self.parameters:
            self.parameters[name] = value
        return str(value)

    @classmethod
    def unknown_parameters(cls, parameters: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
        for key, value in parameters.items():
            name = prefix + key
            if name in cls.known or value in ({}, ""):  # the editor saves its notices as empty parameters
                continue
            if isinstance(value, dict) and (name == "options" or any(k.startswith(f"{name}.") for k in cls.known)):
                yield from cls.unknown_parameters(value, f"{name}.")
            else:
                yield name
