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
