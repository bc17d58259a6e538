"""The `n8nio/runners` image's config file, of which kovan reads the `env-overrides`."""

import os
from collections.abc import Mapping

import msgspec

from kovan.errors import UsageError
from kovan.settings.variables import Variables, read_text

VARIABLE = "N8N_RUNNERS_CONFIG_PATH"
_DEFAULT_PATH = "/etc/n8n-task-runners.json"
# Operators copy the image's file and change a line or two. What they left alone yields to a variable.
_IMAGE_DEFAULTS = {"NODE_FUNCTION_ALLOW_BUILTIN": "crypto", "NODE_FUNCTION_ALLOW_EXTERNAL": "moment"}


class _Runner(msgspec.Struct, rename="kebab"):
    runner_type: str
    env_overrides: dict[str, str] = {}


class _File(msgspec.Struct, rename="kebab"):
    task_runners: list[_Runner]


class LauncherFile:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.path = Variables(environment).text(VARIABLE, _DEFAULT_PATH)
        self._runners: list[_Runner] = []
        if self.path != _DEFAULT_PATH or os.path.exists(self.path):
            try:
                self._runners = msgspec.json.decode(read_text(self.path, VARIABLE), type=_File).task_runners
            except msgspec.DecodeError as error:
                raise UsageError(f"{self.path} is not a task runner config file: {error}.") from None

    def variables(self, *languages: str) -> Variables:
        """The variables as the runners of these languages would see them."""
        values, origins = dict(self._environment), {}
        for runner in self._runners:
            for name, value in runner.env_overrides.items() if runner.runner_type in languages else ():
                own = self._environment.get(name)
                if value and not (own and value == _IMAGE_DEFAULTS.get(name)):
                    values[name] = value
                    origins[name] = f"{self.path}, which overrides the environment" if own else self.path
        return Variables(values, origins)
