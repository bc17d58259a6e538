"""A package node's changes to static data, which is an object for each *scope*: "global", and "node:<name>".

A node reads it without a lock, and others may write meanwhile. So only the keys that it has changed are written.
"""

from typing import Any

Scopes = dict[str, Any]


def with_changes(current: Scopes, before: Scopes, after: Scopes) -> Scopes:
    """`current`, changed as a node has changed `before` into `after`."""
    merged = dict(current)
    for scope in before.keys() | after.keys():
        old, new, kept = (_fields(each, scope) for each in (before, after, current))
        kept = {key: value for key, value in kept.items() if key in new or key not in old}
        merged[scope] = kept | {key: value for key, value in new.items() if key not in old or old[key] != value}
        if not merged[scope]:
            del merged[scope]
    return merged


def _fields(scopes: Scopes, scope: str) -> dict[str, Any]:
    fields = scopes.get(scope)
    return fields if isinstance(fields, dict) else {}
