"""What an export says."""

from typing import Any, Literal

import msgspec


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
