"""Checks tokens and other secrets, and slows down those who guess at them.

Each address has an allowance of wrong secrets, which refills with time. Many callers may share an address, as behind
a proxy, so an address past its allowance is never shut out: a right secret always passes. Instead its attempts wait
their turn before they are checked, and the wrong ones are answered with 429. A secret that has already been right from
that address is *proven*, and does not wait.

Never shutting a caller out has a price. The wait has a ceiling, so a guesser gains speed with each connection that it
holds open, and one that shares a proven caller's address can tell a hit by its speed. So `weakness` matters too.
"""

import asyncio
import hashlib
import math
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv6Address
from typing import Any, Generic, TypeVar

from kovan_common import log

Holder = TypeVar("Holder")

MIN_TOKEN_LENGTH = 16
_MIN_DISTINCT_CHARACTERS = 5
_KEY = secrets.token_bytes(32)


def bearer_token(headers: Mapping[str, str]) -> str:
    """Empty if there is none. `headers` must ignore letter case, as those of aiohttp and websockets do."""
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def weakness(token: str) -> str | None:
    """Why a token that kovan's operator chose is too easy to guess, in words that follow the name of its setting."""
    if len(token) >= MIN_TOKEN_LENGTH and len(set(token)) >= _MIN_DISTINCT_CHARACTERS:
        return None
    return f"is too easy to guess. Use {MIN_TOKEN_LENGTH} or more random characters, as from `openssl rand -hex 24`."


def warn_if_weak(setting: str, token: str | None) -> None:
    """For a token that other parties' programs hold too: refusing it would stop them until all had changed it."""
    if token and (problem := weakness(token)):
        log.warning("weak_token", message=f"{setting} {problem}")


def same_secret(given: str, expected: str) -> bool:
    return fingerprint(given) == fingerprint(expected)


def fingerprint(token: str) -> bytes:
    """Tokens are compared only by keyed hash, so the time that a look-up takes says nothing of them."""
    return hashlib.blake2b(token.encode(errors="surrogatepass"), key=_KEY).digest()


class Tokens(Generic[Holder]):
    def __init__(self, holders: Iterable[tuple[str, Holder]]) -> None:
        self._holders = {fingerprint(token): holder for token, holder in holders if token}

    def holder(self, token: str) -> Holder | None:
        return self._holders.get(fingerprint(token))


class Grants(Generic[Holder]):
    """One-use tickets, which runners get for their token and open their WebSocket with."""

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


class TooManyGuesses(Exception):
    """A wrong secret came from an address past its allowance. Answer 429, with `headers`."""

    def __init__(self, retry_after_s: int) -> None:
        self.headers = {"Retry-After": str(retry_after_s)}
        super().__init__(f"Too many wrong credentials came from this address. Try again in {retry_after_s} s.")


class GuessLimit:
    """The rule in this module's opening, with no I/O and no clock. Servers use it through `Guard`."""

    ALLOWANCE = 10
    REFILL_S = 2  # for each wrong secret
    TURN_S = 0.2
    LONGEST_WAIT_S = 4  # below the timeouts of runners and of webhooks' usual senders
    TABLE_SIZE = 10_000

    def __init__(self) -> None:
        self._refilled_at: OrderedDict[str, float] = OrderedDict()  # when an address has its whole allowance again
        self._last_turn: OrderedDict[str, float] = OrderedDict()
        self._proven: OrderedDict[tuple[str, bytes], None] = OrderedDict()

    def take_turn(self, address: str, secret: bytes, *, now: float) -> float:
        """How long to wait before the secret is checked. Then call `passed` or `failed`."""
        if not self._retry_after(address, now) or (address, secret) in self._proven:
            return 0
        turn = min(max(self._last_turn.get(address, now), now) + self.TURN_S, now + self.LONGEST_WAIT_S)
        self._remember(self._last_turn, address, turn)
        return turn - now

    def passed(self, address: str, secret: bytes) -> None:
        self._remember(self._proven, (address, secret), None)

    def failed(self, address: str, secret: bytes, *, now: float) -> int:
        """Seconds for `Retry-After`, or 0 if the address was within its allowance."""
        self._proven.pop((address, secret), None)
        if not (retry_after_s := self._retry_after(address, now)):
            self._remember(self._refilled_at, address, max(self._refilled_at.get(address, now), now) + self.REFILL_S)
        return retry_after_s

    def _retry_after(self, address: str, now: float) -> int:
        owed_s = self._refilled_at.get(address, now) - now
        return max(0, math.ceil(owed_s - (self.ALLOWANCE - 1) * self.REFILL_S))

    def _remember(self, table: OrderedDict[Any, Any], key: object, value: object) -> None:
        table[key] = value
        table.move_to_end(key)
        if len(table) > self.TABLE_SIZE:
            table.popitem(last=False)


class Guard:
    """Puts a `GuessLimit` and a log around any check of a secret. `endpoint` and `message` go into the log."""

    LOG_EVERY_S = 10

    def __init__(self, endpoint: str, message: str = "A caller showed a wrong token or password") -> None:
        self._fields = {"message": message, "endpoint": endpoint}
        self._limit = GuessLimit()
        self._logged_at = -math.inf
        self._unlogged = 0

    async def check(self, address: str | None, secret: str, verify: Callable[[str], Holder | None]) -> Holder | None:
        """Give `verify(secret)`, which is None, or raises, for a wrong secret. May raise `TooManyGuesses`."""
        if not secret:  # a browser first asks without its password, which must not count as a guess
            return verify(secret)
        network, key = _network_of(address or ""), fingerprint(secret)
        if wait_s := self._limit.take_turn(network, key, now=time.monotonic()):
            await asyncio.sleep(wait_s)
        holder = None
        try:
            holder = verify(secret)
        finally:
            if holder is None:
                self._count_failure(network, key, time.monotonic())
            else:
                self._limit.passed(network, key)
        return holder

    def _count_failure(self, network: str, key: bytes, now: float) -> None:
        self._unlogged += 1
        if now - self._logged_at >= self.LOG_EVERY_S:
            log.warning("wrong_credentials", **self._fields, address=network, attempts=self._unlogged)
            self._logged_at, self._unlogged = now, 0
        if retry_after_s := self._limit.failed(network, key, now=now):
            raise TooManyGuesses(retry_after_s) from None


def _network_of(address: str) -> str:
    """What guesses are counted by: the address or, since one IPv6 subscriber has a whole /64, that network.

    The text may come from a proxy's header and be no address at all, so its length is bounded.
    """
    if ":" not in address:
        return address[:64]
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address[:64]
    return str(parsed.ipv4_mapped or f"{IPv6Address(int(parsed) >> 64 << 64)}/64")
