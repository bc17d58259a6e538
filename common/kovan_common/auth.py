"""Tokens, and the one-use grants that runners trade them for."""

import hashlib
import secrets
from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import Generic, TypeVar

Holder = TypeVar("Holder")

_KEY = secrets.token_bytes(32)


def fingerprint(token: str) -> bytes:
    """Tokens are compared only by keyed hash, so the time that a look-up takes says nothing of them."""
    return hashlib.blake2b(token.encode(errors="surrogatepass"), key=_KEY).digest()


class Tokens(Generic[Holder]):
    def __init__(self, holders: Iterable[tuple[str, Holder]]) -> None:
        self._holders = {fingerprint(token): holder for token, holder in holders if token}

    def holder(self, token: str) -> Holder | None:
        return self._holders.get(fingerprint(token))


class Grants(Generic[Holder]):
    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._open: OrderedDict[bytes, tuple[Holder, float]] = OrderedDict()

    def issue(self, holder: Holder, *, now: float) -> str:
        while self._open and next(iter(self._open.values()))[1] <= now:
            self._open.popitem(last=False)
        grant = secrets.token_urlsafe(32)
        self._open[fingerprint(grant)] = holder, now + self._lifetime_s
        return grant

    def spend(self, grant: str, *, now: float) -> Holder | None:
        holder, until = self._open.pop(fingerprint(grant), (None, now))
        return holder if now < until else None


class GuessLimit:
    """Counts wrong tokens by address. Right ones are free, because one runner may connect for many tenants."""

    PER_SECOND = 5

    def __init__(self) -> None:
        self._second = 0
        self._guesses: Counter[str | None] = Counter()

    def reached(self, address: str | None, *, now: float) -> bool:
        if int(now) != self._second:
            self._second = int(now)
            self._guesses.clear()
        return self._guesses[address] >= self.PER_SECOND

    def count(self, address: str | None) -> None:
        self._guesses[address] += 1
