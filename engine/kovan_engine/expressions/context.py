"""What expressions need from the node run that they are part of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kovan_sandboxes.view.queries import TaskView


class Context(Protocol):
    @property
    def items(self) -> Sequence[dict[str, Any]]: ...

    @property
    def view(self) -> TaskView: ...

    async def run_program(self, name: str, arguments: Any, items: Any = None) -> Any: ...


@dataclass(slots=True)
class Scope:
    """The items to evaluate for, and the names that the node adds, such as `$response`."""

    call: Context
    indexes: range
    variables: Mapping[str, Any]
