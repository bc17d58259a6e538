"""Picks the packages that a task's fork server imports beforehand."""

import re

from kovan_sandboxes.frames import Policy

# Under `*`, a task must not be able to have any installed module imported outside the sandbox.
_HEAVY = ("numpy", "pandas")
_BRINGS = {"pandas": ("numpy",)}  # so that naming both needs no further fork server


def preload_for(code: str | bytes | memoryview, policy: Policy) -> frozenset[str]:
    """The allowed packages that `code` names. It may also be JSON text that holds the code."""
    dialect = frozenset({"RestrictedPython"} if policy.python_dialect == "restricted" else ())
    listed = [name for name in policy.python_packages if name != "*"]
    if len(listed) < len(policy.python_packages):
        listed += _HEAVY
    if not listed:
        return dialect
    text = code.encode(errors="replace") if isinstance(code, str) else code
    named = [name for name in listed if re.search(re.escape(name.encode()) + rb"\b", text)]
    return dialect.union(named, *(_BRINGS.get(name, ()) for name in named))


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
