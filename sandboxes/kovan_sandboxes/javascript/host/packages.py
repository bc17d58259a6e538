"""The host's half of `require` and `import`. The guest has no files: it knows a module by an id, and gets its bytecode.

An id is the name of a module that is built into the guest, or a file's path from the library folder, led by a slash.
"""

import itertools
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from kovan_common import json_text
from kovan_sandboxes.javascript.host import HostError, catalogue, task
from kovan_sandboxes.javascript.host.resolution import Folder, Way

_LONGEST_NAME = 1024
_MOST_BYTECODE = 64 << 20
_PLAIN_REQUIRE = re.compile(r"""\brequire\(["']([^"'\n]{1,200})["']\)""")
_ES_SYNTAX = re.compile(r"\b(?:import|export|await)\b")
_IMPORTED_NAMES = re.compile(r"""\bimport\b([\w\s{},*$]+)from\s*["']""")
# A package has a `process`, which user code lacks. An ES module must not see user code's `module` and `require`.
_DECLARATIONS = {
    "process": (r"typeof process|\bprocess\??\.", "import $process$ from 'node:process'; let process = $process$;"),
    "module": (r"typeof module\b", "let module;"),
    "require": (r"typeof require\b", "let require;"),
}
_NEEDS_NODE = "ERR_FEATURE_UNAVAILABLE_ON_PLATFORM"


class _Compiled(NamedTuple):
    bytecode: bytes
    required_ids: list[str]


_compiled: dict[str, _Compiled] = {}


def resolve(request: str, parent: str | None, way: Way = "require") -> str:
    """The id of what a file or, with no `parent`, user code loads. Allowing a package allows all that it needs."""
    if len(request) + len(parent or "") > _LONGEST_NAME:
        raise HostError(f"A module's name cannot be longer than {_LONGEST_NAME} characters", kind="RangeError")
    if parent is None and (refused := catalogue.refusal(request, task.policy.node_builtins, task.policy.node_packages)):
        raise HostError(refused.message, code=_NEEDS_NODE if refused.reason == "needs Node" else None)
    if parent is not None:
        _check_reached(parent)
    reached().add(module_id := _resolve(request, parent, way))
    return module_id


def load(module_id: str) -> bytes:
    """Bytecode of an ES module, or of `[ids of what the file plainly requires, process => the file as a function]`."""
    _check_reached(module_id)
    if module_id not in _compiled:
        compiled = _compile(module_id)
        if sum(len(one.bytecode) for one in (compiled, *_compiled.values())) > _MOST_BYTECODE:
            _compiled.clear()
        _compiled[module_id] = compiled
    bytecode, required_ids = _compiled[module_id]
    reached().update(required_ids)
    return bytecode


def reached() -> set[str]:
    """The ids that this task has come to by way of an allowed name. The guest's word is not taken for them."""
    ids: set[str] = task.kept.setdefault(reached, set())
    return ids


def _check_reached(module_id: str) -> None:
    if module_id not in reached():
        raise HostError(f"Module '{module_id[:_LONGEST_NAME]}' is disallowed")


@cache
def _folder() -> Folder | None:
    return Folder(Path(task.libraries)) if task.libraries else None


@lru_cache(maxsize=4096)
def _resolve(request: str, parent: str | None, way: Way) -> str:
    request = request.removeprefix("file://") if parent else request
    bare = request.removeprefix("node:")
    if bare in catalogue.PROVIDED or bare in catalogue.STAND_INS_FOR_PACKAGES:
        return bare
    if refused := catalogue.needs_node(request):
        raise HostError(refused.message, code=_NEEDS_NODE)
    if folder := _folder():
        # A package that builds a path from __dirname gives an id.
        start = folder.root if parent is None or request.startswith("/") else _file(folder, parent).parent
        if found := folder.find(f".{request}" if request.startswith("/") else request, start, way):
            return f"/{found.relative_to(folder.root)}"
    if request in catalogue.BUNDLED_PACKAGES:
        return request
    code = "ERR_MODULE_NOT_FOUND" if way == "import" else "MODULE_NOT_FOUND"
    if not parent:
        raise HostError(catalogue.not_installed(request, has_folder=bool(folder)), code=code)
    remedy = f"{parent.lstrip('/')} requires it, but it is not installed."
    raise HostError(f"Cannot find module '{request}'. {remedy}", code=code)


def _file(folder: Folder | None, module_id: str) -> Path:
    if not (file := folder and folder.file(folder.root / module_id.lstrip("/"))):
        raise HostError(f"Cannot find module '{module_id[:_LONGEST_NAME]}'", code="MODULE_NOT_FOUND")
    return file


def _compile(module_id: str) -> _Compiled:
    folder = _folder()
    file, name = _file(folder, module_id), module_id.lstrip("/")
    if file.suffix == ".node":
        message = f"{name} is native code, which needs real Node.js. Use a pure-JavaScript package."
        raise HostError(message, code=_NEEDS_NODE)
    task.reserve(16 * file.stat().st_size, f"Compiling {name}")
    source = file.read_text("utf-8-sig", "replace")
    source = f"//{source}" if source.startswith("#!") else source
    if file.suffix == ".json":
        return _compile_commonjs(module_id, f"module.exports = JSON.parse({json_text.encode(source).decode()})")
    declared = folder and folder.declared_format(file)
    if declared == "module":
        return _compile_es_module(module_id, source)
    try:
        return _compile_commonjs(module_id, source)
    except HostError:
        if declared or not _ES_SYNTAX.search(source):
            raise
        return _compile_es_module(module_id, source)


def _compile_commonjs(module_id: str, source: str) -> _Compiled:
    # Resolving these now saves every task a host call for each. Failures are left until the code gets there.
    ids = {}
    for request in set(_PLAIN_REQUIRE.findall(source)):
        with suppress(HostError):
            ids[request] = _resolve(request, module_id, "require")
    head = (
        f"[{json_text.encode(ids).decode()}, process => function (exports, require, module, __filename, __dirname) {{"
    )
    return _Compiled(task.compile_script(f"{head}{source}\n}}]".encode(), module_id, False), list(ids.values()))


def _compile_es_module(module_id: str, source: str) -> _Compiled:
    imported = {name for names in _IMPORTED_NAMES.findall(source) for name in re.findall(r"[\w$]+", names)}
    wanted = [text for name, (use, text) in _DECLARATIONS.items() if name not in imported and re.search(use, source)]
    # Declaring a name twice is a syntax error, so one that the module declares itself must not be declared here.
    for count in range(len(wanted), 0, -1):
        for declarations in itertools.combinations(wanted, count):
            with suppress(HostError):
                return _Compiled(task.compile_script("".join([*declarations, source]).encode(), module_id, True), [])
    return _Compiled(task.compile_script(source.encode(), module_id, True), [])
