"""The interface between a task and its connections. It stands apart so that a runner loads the rest only on need."""

import socket
from typing import Protocol

from anyio.abc import TaskGroup

from kovan_common.protocol import Json
from kovan_runner.config import Tenant
from kovan_runner.tenants import TenantState


class Owner(Protocol):
    """What connections need of their task."""

    config: Tenant
    tenant: TenantState
    packages: tuple[str, ...] | None  # those of a resident

    @property
    def background(self) -> TaskGroup: ...
    def answer(self, number: int, succeeded: bool, body: Json) -> None: ...
    def pass_stream(self, number: int, stream: socket.socket) -> None: ...
