"""Which versions to pin for the packages that the operator names, and for the libraries that their nodes run on."""

import re
from collections.abc import Iterable
from typing import Any

from kovan.errors import UsageError
from kovan.integrations.npm import Npm
from kovan_engine.model.packages import AI, BASE

TESTED = "2.41.1"  # of n8n's own packages
_CORE, _WORKFLOW = "n8n-core", "n8n-workflow"
# To npm, other text may mean an option, a path or a repository.
_SPEC = re.compile(r"((?:@\w[\w.-]*/)?n8n-nodes-[\w.-]+)(?:@(\w[\w.+-]*))?(?<!\.tgz)", re.ASCII)


def versions_to_pin(npm: Npm, specs: Iterable[str]) -> dict[str, str]:
    """Each of `specs` is `NAME` or `NAME@VERSION`. Raises `UsageError` before anything is installed."""
    pinned = npm.pinned()
    wanted = dict(map(_name_and_version, specs))
    # n8n's packages hand each other objects of one library, so they move together.
    own = {version for name, version in wanted.items() if name in (BASE, AI) and version}
    if len(own) > 1:
        raise UsageError(f"{BASE} and {AI} must be of one release of n8n. Name a version for only one of them.")
    release = own.pop() if own else pinned.get(BASE, TESTED)
    if AI in wanted or (BASE in wanted and AI in pinned):
        wanted |= {AI: wanted.get(AI) or release}
        wanted.pop(BASE, None)
    elif BASE in wanted:
        wanted[BASE] = release
    manifests = {name: _of_nodes(npm.manifest(name, version or "latest")) for name, version in wanted.items()}
    versions = {name: manifest["version"] for name, manifest in manifests.items()}
    if AI in manifests:
        versions[BASE] = _needed(manifests[AI], BASE)
    if n8n := manifests.get(AI) or manifests.get(BASE):
        return versions | _libraries(npm, _needed(n8n, _CORE))
    return versions | ({} if _CORE in pinned else _libraries(npm, TESTED))


def _name_and_version(spec: str) -> tuple[str, str | None]:
    if not (found := _SPEC.fullmatch(spec)):
        raise UsageError(f"{spec!r} is not a package of nodes. Write n8n-nodes-NAME, or with a scope or an @VERSION.")
    return found[1], found[2]


def _of_nodes(manifest: dict[str, Any]) -> dict[str, Any]:
    if not manifest.get("n8n"):
        raise UsageError(f"{manifest['name']} lists no nodes: its package.json has no `n8n` section. Check the name.")
    return manifest


def _needed(manifest: dict[str, Any], name: str) -> str:
    if not (version := (manifest.get("devDependencies", {}) | manifest.get("dependencies", {})).get(name)):
        raise UsageError(f"{manifest['name']} {manifest['version']} names no {name}. Use the tested version, {TESTED}.")
    return str(version)


def _libraries(npm: Npm, core_version: str) -> dict[str, str]:
    core = npm.manifest(_CORE, core_version)
    return {_CORE: core["version"], _WORKFLOW: _needed(core, _WORKFLOW), **core.get("peerDependencies", {})}
