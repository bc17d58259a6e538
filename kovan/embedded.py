"""A broker in this process, with `kovan runner` as its child.

This module imports little, so that a command can start the runner first and load the rest while it starts.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kovan.settings.listening import broker_address, listen
from kovan.settings.variables import Variables

if TYPE_CHECKING:
    from kovan_broker.broker import Broker
    from kovan_broker.in_process import InProcessBroker
    from kovan_common.tasks.requester import Requester

_URL, _TOKEN = "N8N_RUNNERS_TASK_BROKER_URI", "N8N_RUNNERS_AUTH_TOKEN"


class Embedded:
    """`async with Embedded() as requester`. The runner starts with the first task, unless `start_runner` came first.

    With N8N_RUNNERS_MODE=external there is no child: the broker listens as n8n's does, for runners started elsewhere.
    `environment` lies over this process's own. `wasm_alone` lets JavaScript run on a host without seccomp.
    `tenants` are served beside the default one, with the weights and slots that KOVAN_CONFIG gives them.
    With `offline` the runner is always a child, and makes no connection for any code.
    """

    def __init__(
        self,
        languages: Sequence[str] = ("javascript", "python"),
        environment: Mapping[str, str] | None = None,
        *,
        tenants: Sequence[str] = (),
        wasm_alone: bool = False,
        offline: bool = False,
    ) -> None:
        self._environment = {**os.environ, **(environment or {})}
        if offline:
            self._environment |= {"N8N_RUNNERS_MODE": "internal", "N8N_RUNNERS_MODE_FILE": ""}
        self._variables = Variables(self._environment)
        self._external = self._variables.choice("N8N_RUNNERS_MODE", "internal", ("internal", "external")) == "external"
        self._arguments = ["--child", *(["--wasm-alone"] if wasm_alone else []), *languages]
        self._arguments += ["--offline"] if offline else []
        self._tenants = tenants
        self._token = os.urandom(32).hex()
        self._listener: socket.socket | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._hosted: InProcessBroker | None = None

    @property
    def ready(self) -> bool:
        """Whether a runner is attached and answers."""
        return self._hosted is not None and self._hosted.broker.ready

    @property
    def broker(self) -> "Broker":
        assert self._hosted, "the block has not been entered"
        return self._hosted.broker

    def variables_read(self) -> set[str]:
        """By the broker, once the block is entered, and by the child."""
        from kovan.settings.runner import load_runner_settings

        childs = [] if self._external else load_runner_settings(child=True, environment=self._environment).in_force
        return {*self._variables.in_force, *(setting.name for setting in childs)}

    def start_runner(self) -> None:
        """Start the child now. It needs no event loop: the child's connection waits until the block is entered."""
        if not self._external:
            self._running_child()

    async def __aenter__(self) -> "Requester":
        from kovan.settings.broker import embedded_config
        from kovan_broker.in_process import InProcessBroker
        from kovan_common.constants import DEFAULT_TENANT

        try:
            config = embedded_config(self._variables, self._tenants, None if self._external else self._token)
            self._hosted = InProcessBroker(config, self._listen(), None if self._external else self._running_child)
            if self._external or self._child:
                await self._hosted.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self.requester(DEFAULT_TENANT)

    def requester(self, tenant: str) -> "Requester":
        """Inside the block, the requester of one of `tenants`."""
        assert self._hosted, "the block has not been entered"
        return self._hosted.requester(tenant)

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._hosted:
                await self._hosted.close()
        finally:
            self.close()

    def close(self) -> None:
        """End a runner that `start_runner` started, when the block will not be entered after all."""
        if self._child:
            self._child.kill()
            self._child.wait()
        if self._listener:
            self._listener.close()
        self._child = self._listener = self._hosted = None

    def _listen(self) -> socket.socket:
        if self._listener is None:
            self._listener = listen(*(broker_address(self._variables) if self._external else ("127.0.0.1", 0)))
        return self._listener

    def _running_child(self) -> subprocess.Popen[bytes]:
        if self._child is None or self._child.returncode is not None:
            own = {_URL: f"http://127.0.0.1:{self._listen().getsockname()[1]}", _TOKEN: self._token}
            environment = self._environment | own | {f"{name}_FILE": "" for name in own}
            # -P keeps the user's working directory off the runner's import path.
            command = [sys.executable, "-P", "-m", "kovan", "runner", *self._arguments]
            self._child = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
            )
        return self._child
