"""What a node type is: the base class of every node, ours or another package's."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

from kovan_engine.model.definition import Node
from kovan_engine.model.items import Outputs
from kovan_engine.model.run import NodeHistory
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Parameters, Values, compile_parameters
from kovan_engine.node.parameters import Parameter, chosen, declared, replaced, resolve, value_at


class NodeType:
    """Built once for each node of a workflow, and then shared by all its runs, so `run` stores nothing on it.

    `__init__` checks the parameters against `known`. A subclass's own raises `Unsupported` for what else it lacks.
    """

    versions: ClassVar[Collection[float]] = (1,)
    known: ClassVar[Collection[str | Parameter]] = ()  # see `parameters.py`
    reads_once: ClassVar[bool] = False  # as if every parameter said `once`
    late_choices: ClassVar[Collection[str]] = ()  # plain names of `known`, as if they said `late`
    is_trigger: ClassVar[bool] = False
    declarations: ClassVar[list[Parameter]] = []  # `known`, with each plain name as a `Parameter`

    outputs = 1  # as declared: the error output comes after them
    required_inputs: tuple[int, ...] = ()  # without these, a join keeps waiting under execution order v1
    has_effects = False  # a second run could repeat something outside the execution
    starts_children = False  # it runs sub-workflows
    needs_preparing = False  # until `prepare` has been awaited, `outputs` and `missing` are guesses
    uses_sandbox = False  # a hint to start the runner early

    def __init__(self, node: Node) -> None:
        self.node = node
        self.version = node.type_version
        self.parameters, self._applying = resolve(self.declarations, node.parameters, self.version)
        self.missing: list[str] = []  # the required parameters that are empty
        self.require(*(each.name for each in self._applying if each.required))

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        cls.declarations = declared(cls.known)

    @cached_property
    def compiled(self) -> Parameters:
        """The parameters that may hold expressions. `__init__` can set it, to give them another shape first."""
        parameters = self.parameters
        for each in self._applying:
            if not (each.expression or each.choices):
                parameters = replaced(parameters, each.name, UNDEFINED)
        return self.compile(parameters)

    async def evaluate(self, call: Call) -> Values:
        """The parameters as each item sees them. All expressions are evaluated here, in one task at most."""
        return await self.compiled.evaluate(call)

    async def prepare(self, call: Call) -> None:
        """Find out what only a sandbox can tell. It is awaited before an execution that could reach the node."""

    async def run(self, call: Call) -> Outputs | None:
        """Return a new list of outputs, or None for no result at all. Raise `NodeError` to fail."""
        return [call.items]

    async def resume(self, call: Call) -> Outputs | None:
        """Runs instead of `run` when the execution wakes from this node's `call.suspend`."""
        return [call.items]

    def whole_context(self, history: NodeHistory) -> dict[str, Any]:
        """`$(name).context`, with any large parts that `call.context` does not store."""
        return history.context

    def compile(self, parameters: Mapping[str, Any], first_item: Collection[str] | Literal[True] = ()) -> Parameters:
        """Prepare parameters that may hold expressions. `first_item` names more of them that are read `once`."""
        is_all = self.reads_once or first_item is True
        once = {each.name for each in self._applying if each.once}.union(() if first_item is True else first_item)
        compiled = compile_parameters(parameters, is_all or once)
        self.uses_sandbox |= compiled.uses_sandbox
        return compiled

    def require(self, *names: str) -> None:
        """If one of these parameters is empty, an execution that could reach this node fails before it starts."""
        self.missing += [name for name in names if value_at(self.parameters, name) in (None, "")]

    def choice(self, name: str, default: str, *others: str) -> str:
        """Read a parameter that selects behaviour, refusing any value but those given."""
        value = chosen(name, self.parameters.get(name, default), (default, *others))
        if name in self.parameters:
            self.parameters[name] = value
        return str(value)
