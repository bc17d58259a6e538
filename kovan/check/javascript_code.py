"""Problems of JavaScript Code nodes. The sandbox parses them, so that syntax and names are judged by what will run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kovan.check.findings import Load, Problem
from kovan.check.loading import require_statement
from kovan_broker.lone_node import LoneNode
from kovan_common.tasks.requester import Requester, TaskRequest
from kovan_runner.config import Tenant
from kovan_sandboxes.javascript.host import catalogue
from kovan_sandboxes.protocol.frames import HELPERS

# Globals that Code nodes have here, and lack in n8n's own runner.
_NOT_IN_N8N = (
    *("URL", "URLSearchParams", "structuredClone", "queueMicrotask", "performance", "DOMException"),
    *("AbortController", "AbortSignal", "crypto", "fetch", "Headers", "Response"),
)
_USE_HELPERS = "Use `await this.helpers.httpRequest({ url })` or an HTTP Request node"
_REMEDIES = {
    "XMLHttpRequest": _USE_HELPERS,
    "process": "Use $env or $vars",
}


class JavaScriptInspector:
    def __init__(self, requester: Requester, tenant: Tenant, libraries: str | None) -> None:
        self._requester = requester
        self._policy = tenant.policy
        self._libraries = libraries
        self._has_node = tenant.policy.javascript_runtime != "wasm"
        self._has_network = bool(tenant.network)
        self._use_node = f"{tenant.setting('javascript_runtime')}=auto would run it on Node"
        self._helpers = HELPERS if "*" in tenant.helpers else tenant.helpers

    async def problems(self, sources: Sequence[str]) -> list[list[Problem | Load]]:
        """One task for all the sources. Raises `TaskError`."""
        arguments = {
            "sources": sources,
            "builtins": sorted(catalogue.PROVIDED),
            "helpers": self._helpers,
            "watched": _NOT_IN_N8N,
        }
        settings = {"nodeMode": "program", "code": "inspect", "additionalProperties": arguments}
        host = LoneNode([], {}, None)
        done = await self._requester.run(TaskRequest("javascript", settings, facts=host.facts()), host)
        return [list(self._judge(survey)) for survey in done.result]

    def _judge(self, survey: dict[str, Any]) -> Iterator[Problem | Load]:
        if error := survey.get("error"):
            yield Problem("syntax", error["message"], error.get("line"), fails_on_n8n=True)
            return
        for name, line, is_in_node in survey["missing"]:
            if is_in_node and self._has_node:
                yield Problem("node", f"It uses {name}", line)
            elif name.removeprefix("helpers.") in HELPERS and name.startswith("helpers."):
                yield Problem("built-in", f"{name} is not allowed", line, ("helpers", name.removeprefix("helpers.")))
            else:
                remedy = self._use_node if is_in_node else _REMEDIES.get(name)
                message = f"{name} is not available" + (f". {remedy}" if remedy else "")
                # kovan has every global and helper of n8n's runner, but not every member of Node's own objects.
                is_member = "." in name and not name.startswith("helpers.")
                yield Problem("built-in", message, line, fails_on_n8n=not is_member)
        for name, line in dict(reversed(survey["watched"])).items():
            yield Problem("differs", f"{name} exists here. In n8n it is undefined, and using it throws", line)
        for name, line in survey["requires"]:
            problem = self._module_problem(name, line)
            if problem:
                yield problem
            if name and catalogue.needs_node(name) and not isinstance(problem, Problem):
                yield Problem("node", f"It uses '{name}'", line)

    def _module_problem(self, name: str | None, line: int) -> Problem | Load | None:
        if name is None:
            return Problem("unsure", "require() is given a computed name", line)
        if reason := self._why_it_cannot_work(name):
            listed = self._policy.node_builtins if catalogue.is_builtin(name) else self._policy.node_packages
            is_listed = not {"*", name, catalogue.package_name(name)}.isdisjoint(listed)
            return Problem("module", reason, line, fails_on_n8n=not is_listed)
        is_builtin, package = catalogue.is_builtin(name), catalogue.package_name(name)
        allowed = not catalogue.disallowed(name, self._policy.node_builtins, self._policy.node_packages)
        lacks = [] if allowed else ["allowed"]
        is_installed = is_builtin or self._is_installed(package)
        if allowed and is_installed:
            return None if is_builtin else Load("javascript", package, require_statement(name), line)
        lacks += [] if is_installed else ["installed (KOVAN_LIBRARIES)"]
        allow = None if allowed else ("node_builtins" if is_builtin else "node_packages", package)
        message = f"'{name}' is not {' and not '.join(lacks)}"
        return Problem("module", message, line, allow, None if is_installed else ("npm", package), not allowed)

    def _why_it_cannot_work(self, name: str) -> str | None:
        """Whatever the lists of modules say."""
        if refused := catalogue.disallowed(name, ["*"], ["*"]):
            return refused.message
        if alternative := catalogue.beyond_node(name):
            return f"Module '{name}' needs what no sandbox may do. {alternative}"
        if not self._has_node and (refused := catalogue.needs_node(name)):
            return f"{refused.message} {self._use_node}."
        if catalogue.needs_connections(name) and not self._has_network:
            return f"Module '{name}' needs connections. List its hosts in KOVAN_NETWORK, or use helpers.httpRequest."
        return None

    def _is_installed(self, package: str) -> bool:
        folders = [Path(self._libraries), Path(self._libraries, "node_modules")] if self._libraries else []
        return package in catalogue.BUNDLED_PACKAGES or any((folder / package).exists() for folder in folders)
