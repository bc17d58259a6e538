"""Runs npm on the folder of integrations, and never an install script."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kovan.errors import UsageError
from kovan.settings.service import ENGINE_SECRETS
from kovan_common import json_text

# Packages of nodes name `n8n-workflow` as a peer in every possible range, and each must get the one that is pinned.
_ALWAYS = ("--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund", "--no-update-notifier")
# To install a dependency from git, npm runs that repository's own install, unconfined. Older npm knows only the second.
_NO_GIT = ("--allow-git=none", "--git=false")
_MOST_ERROR_LINES = 8


class Npm:
    """`node` is the binary that will run the packages. npm chooses prebuilt addons for the Node that runs it."""

    def __init__(self, folder: Path, node: str | None) -> None:
        self._folder = folder
        self._path = os.pathsep.join([*([os.path.dirname(node)] if node else []), *os.get_exec_path()])

    def pinned(self) -> dict[str, str]:
        """The versions that the folder's `package.json` asks for."""
        try:
            return dict(json_text.decode((self._folder / "package.json").read_bytes()).get("dependencies", {}))
        except FileNotFoundError:
            return {}

    def manifest(self, name: str, version: str) -> dict[str, Any]:
        """From the registry. `version` may be a tag or a range, and the newest match counts."""
        if not (text := self._run("view", "--json", f"{name}@{version}")):
            raise UsageError(f"{name} has no version {version}. `npm view {name} versions` lists those that exist.")
        found = json_text.decode(text.encode())
        return dict(found[-1] if isinstance(found, list) else found)

    def install(self, versions: dict[str, str], on_download: Callable[[], None]) -> None:
        specs = (f"{name}@{version}" for name, version in versions.items())
        self._run("install", "--save-exact", "--loglevel=http", *specs, on_download=on_download)

    def uninstall(self, names: list[str]) -> None:
        self._run("uninstall", *names)

    def _run(self, *arguments: str, on_download: Callable[[], None] = lambda: None) -> str:
        if not (program := shutil.which("npm", path=self._path)):
            raise UsageError("npm was not found. Install Node 20.19 or later with npm, or name it in KOVAN_NODE.")
        command = [program, "--prefix", str(self._folder), *_ALWAYS, *_NO_GIT, *arguments]
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ENGINE_SECRETS)}
        environment["PATH"] = self._path
        output, errors = list[str](), list[str]()
        with subprocess.Popen(command, env=environment, stdout=-1, stderr=subprocess.STDOUT, text=True) as process:
            for line in process.stdout or ():
                if not line.startswith("npm "):
                    output.append(line)
                elif line.startswith("npm http"):
                    on_download()
                elif line.startswith(("npm error", "npm ERR!")):
                    errors.append(line)
        if process.returncode:
            raise UsageError(f"`npm {arguments[0]}` failed:\n{''.join(errors[:_MOST_ERROR_LINES] or output).rstrip()}")
        return "".join(output).strip()
