"""Nodes that send a message and wait for its answer, which comes through a signed link.

A link's signature covers its node and its query, so nobody can turn a "no" into a "yes". The key is the execution's
own, and is stored with it. It is not the token of `$execution.resumeUrl`: whoever filled in a form has that.
"""

import hmac
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.integrations.hooks import Hook, hooks_of, link_path
from kovan_engine.integrations.member import Member
from kovan_engine.node import Call, NodeType

SIGNATURE = "signature"
RUN = "kovanRun"  # in a loop, which of the node's runs sent the link. The first sends none
_HOOKS = "packageHooks"
_NEVER_MS = 32_503_680_000_000  # n8n's word for a wait with no limit: the year 3000


def may_wait(built: NodeType) -> bool:
    """Whether it is a package's node that a call can wake."""
    if not isinstance(built, Member) or built.node.disabled:
        return False
    return any(declared.get("restartWebhook") for declared in built.type.entry.webhooks)


def signature_of(key: str, path: str, query: Iterable[tuple[str, str]]) -> str:
    signed = ascii([path, sorted(pair for pair in query if pair[0] != SIGNATURE)])
    return hmac.new(key.encode(), signed.encode(), "sha256").hexdigest()


async def signed_link(call: Call, query: dict[str, str]) -> str:
    path, pairs = link_path(call.node), [(name, str(value)) for name, value in query.items() if name != SIGNATURE]
    if call.run_index:
        pairs.append((RUN, str(call.run_index)))
    pairs.append((SIGNATURE, signature_of(call.link_key, path, pairs)))
    return f"{call.waiting_url}/{quote(path, safe='')}?{urlencode(pairs)}"


async def refuse_link(*_: Any) -> str:
    raise NodeError("A tool cannot wait for a person's answer.", "Put the node after the agent instead.")


async def suspend(member: Member, call: Call, until_ms: float) -> None:
    hooks = await hooks_of(member, call, end_waits=True)
    until = None if until_ms >= _NEVER_MS else until_ms / 1000
    if not hooks and until is None:
        raise NodeError("This node would wait for ever: it has no time limit, and no address at which to wake it.")
    call.suspend(until=until, webhook={_HOOKS: msgspec.to_builtins(hooks), RUN: call.run_index} if hooks else None)


def awaited_hooks(webhook: dict[str, Any] | None) -> list[Hook]:
    """Of a suspension's `webhook`. Empty unless the execution waits at a package's node."""
    return msgspec.convert((webhook or {}).get(_HOOKS, []), list[Hook])
