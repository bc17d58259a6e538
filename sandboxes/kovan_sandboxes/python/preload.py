"""Picks what a task's fork server loads beforehand: modules of packages, and at most one time zone, as `TZ=name`.

A task can choose only the packages that its operator allows, which a fork server imports unconfined, and their public
modules, which it imports once it is confined. The runner chooses from the code's text, and imports nothing itself.
"""

import os
import re
from functools import cache, lru_cache

from kovan_sandboxes.confinement import readable
from kovan_sandboxes.fork_server import launch
from kovan_sandboxes.protocol.frames import Policy

# Under `*`, a task must not be able to have any installed module imported outside the sandbox.
_HEAVY = ("numpy", "pandas", "scipy", "sklearn", "matplotlib", "polars", "pyarrow", "duckdb")
_BRINGS = dict.fromkeys(
    ("pandas", "scipy", "sklearn", "matplotlib"), ("numpy",)
)  # so that naming both needs no further fork server
# What a package imports only when the code uses a certain word.
_ON_DEMAND = {"pandas": {b"excel": "openpyxl", b"Excel": "openpyxl", b".plot": "matplotlib.pyplot"}}
# Such modules are often programs, whose import would only delay the fork server.
_NOT_LIBRARY = re.compile(r"_|test|conftest|setup|example|demo|bench|script|cli$|cmd|command|main$|bin$|tools$")
_DEEPEST, _MOST_MODULES = 3, 48
_ZONE = "TZ="

# By the packages that some tasks named, all the modules of those that they named.
History = dict[frozenset[str], frozenset[str]]


def preload_for(code: str | bytes | memoryview, policy: Policy, history: History | None = None) -> frozenset[str]:
    """What the policy needs, and the allowed packages and their modules that `code`, or JSON text that holds it, names.

    With a tenant's `history`, its tasks that name the same packages come to share one fork server.
    """
    of_policy = frozenset({"RestrictedPython"} if policy.python_dialect == "restricted" else ())
    if policy.process_timezone != launch.own_zone() and not _sandboxes_open_files():
        of_policy |= {_ZONE + policy.process_timezone}
    listed = [name for name in policy.python_packages if name != "*"]
    if len(listed) < len(policy.python_packages):
        listed += _HEAVY
    if not listed:
        return of_policy
    text = code.encode(errors="replace") if isinstance(code, str) else bytes(code)
    named = [name for name in listed if name.encode() in text and re.search(re.escape(name.encode()) + rb"\b", text)]
    if not named:
        return of_policy
    packages = frozenset(named).union(*(_BRINGS.get(name, ()) for name in named))
    earlier = history.get(packages, frozenset()) if history else frozenset()
    new = sorted({module for name in named for module in _modules_named(name, text)} - earlier - packages)
    modules = earlier.union(new[: _MOST_MODULES - len(earlier)])
    if history is not None and new:
        if len(history) > _MOST_MODULES:
            history.clear()
        history[packages] = modules
    return of_policy | packages | modules


def _modules_named(package: str, text: bytes) -> set[str]:
    """Those in `a.b.c` and in `from a.b import c, d`. Large packages import them only when asked."""
    found = {module for word, module in _ON_DEMAND.get(package, {}).items() if word in text and _exists(module)}
    mentions = re.findall(re.escape(package.encode()) + rb"\b([.\w]{0,200})(?: +import +\(?([\w ,]{0,200}))?", text)
    for dotted, imported in mentions[:_MOST_MODULES]:
        for member in imported.split(b",")[:_MOST_MODULES]:
            found.add(_public_module(package, (dotted + b"." + member.strip().partition(b" ")[0]).decode()))
    return found


@lru_cache(maxsize=4096)
def _public_module(package: str, rest: str) -> str:
    """The longest start of `package` and `rest` that is a public module."""
    module = package
    for part in [part for part in rest.split(".") if part][: _DEEPEST - 1]:
        if _NOT_LIBRARY.match(part) or not _exists(f"{module}.{part}"):
            break
        module += f".{part}"
    return module


@lru_cache(maxsize=4096)
def _exists(module: str) -> bool:
    paths = [os.path.join(folder, *module.split(".")) for folder in readable.package_folders()]
    return any(os.path.isfile(f"{path}{ending}.py") for path in paths for ending in ("", "/__init__"))


def zone_apart(preload: frozenset[str]) -> tuple[frozenset[str], str | None]:
    """The packages of a preload, and its zone."""
    zones = {entry for entry in preload if entry.startswith(_ZONE)}
    return preload - zones, zones.pop().removeprefix(_ZONE) if zones else None


@cache
def _sandboxes_open_files() -> bool:
    """If not, the C library cannot read a zone's rules once it is confined."""
    from kovan_sandboxes.confinement import landlock

    return bool(landlock.version())


def with_dependencies(packages: frozenset[str]) -> set[str]:
    """Add the top-level names of all that these packages require, also of what they import only on first use."""
    if not packages:
        return set()
    from importlib import metadata

    packages = frozenset(name.partition(".")[0] for name in packages)
    owners = metadata.packages_distributions()
    reached, waiting = set(), [owner for name in packages for owner in owners.get(name, ())]
    while waiting:
        try:
            distribution = metadata.distribution(waiting.pop())
        except metadata.PackageNotFoundError:
            continue
        if distribution.name not in reached:
            reached.add(distribution.name)
            required = (line for line in distribution.requires or () if "extra ==" not in line)
            waiting += (re.split(r"[^\w.-]", line)[0] for line in required)
    return {*packages, *(name for name, its_owners in owners.items() if reached.intersection(its_owners))}
