"""How much a language model has read and written."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Tokens(NamedTuple):
    read: int
    written: int
    is_estimate: bool = False  # n8n counts them itself where the vendor does not say


def tokens_in(logged: Any) -> Tokens | None:
    """Of the item that one of n8n's models logs as its output."""
    for key in ("tokenUsage", "tokenUsageEstimate"):
        match logged.get(key) if isinstance(logged, dict) else None:
            case {"promptTokens": int(read), "completionTokens": int(written)} if 0 <= read | written < 2**40:
                return Tokens(int(read), int(written), key != "tokenUsage")
    return None


def total(counts: Iterable[Tokens]) -> Tokens | None:
    if not (counts := list(counts)):
        return None
    read, written, estimates = zip(*counts, strict=True)
    return Tokens(sum(read), sum(written), any(estimates))
