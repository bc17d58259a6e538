"""Picks what a task's fork server loads beforehand: packages by name, and at most one time zone, as `TZ=name`."""

import re
from functools import cache

from kovan_sandboxes.fork_server import launch
from kovan_sandboxes.protocol.frames import Policy

# Under `*`, a task must not be able to have any installed module imported outside the sandbox.
_HEAVY = ("numpy", "pandas")
_BRINGS = {"pandas": ("numpy",)}  # so that naming both needs no further fork server
_ZONE = "TZ="


def preload_for(code: str | bytes | memoryview, policy: Policy) -> frozenset[str]:
    """What the policy needs, and the allowed packages that `code`, or JSON text that holds it, names."""
    of_policy = frozenset({"RestrictedPython"} if policy.python_dialect == "restricted" else ())
    if policy.process_timezone != launch.own_zone() and not _sandboxes_open_files():
        of_policy |= {_ZONE + policy.process_timezone}
    listed = [name for name in policy.python_packages if name != "*"]
    if len(listed) < len(policy.python_packages):
        listed += _HEAVY
    if not listed:
        return of_policy
    text = code.encode(errors="replace") if isinstance(code, str) else code
    named = [name for name in listed if re.search(re.escape(name.encode()) + rb"\b", text)]
    return of_policy.union(named, *(_BRINGS.get(name, ()) for name in named))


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
