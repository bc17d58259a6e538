"""Whether a connection to a broker still works: a state machine with no I/O."""

from typing import NamedTuple


class Patience(NamedTuple):
    ping_s: float = 15
    dead_s: float = 90  # n8n's loop can be blocked for a long time by one large execution
    answer_s: float = 10
    idle_s: float = 600


class Liveness:
    def __init__(self, patience: Patience, *, now: float) -> None:
        self._patience = patience
        self._heard_at = self._message_at = self._pinged_at = now
        self._expecting_since: float | None = None
        self._mute = False

    def expect_message(self, *, now: float) -> None:
        """Something was sent that a broker answers at once."""
        if self._expecting_since is None:
            self._expecting_since = now

    def receive_message(self, *, now: float) -> None:
        self._message_at = now
        self._expecting_since = None

    def receive_pong(self, *, now: float) -> None:
        # A broker that is merely busy sends no pong either.
        if self._expecting_since is not None and self._pinged_at - self._expecting_since >= self._patience.answer_s:
            self._mute = True

    def receive_bytes(self, *, now: float) -> None:
        self._heard_at = now

    def ping_due(self, *, now: float) -> bool:
        if now - self._pinged_at < self._patience.ping_s:
            return False
        self._pinged_at = now
        return True

    def fault(self, *, now: float) -> str | None:
        if self._mute:
            return "the broker answers pings but sends no messages"
        if now - self._heard_at > self._patience.dead_s:
            return "the broker answers no pings"
        return None

    def worth_renewing(self, *, now: float) -> bool:
        """n8n answers no message outside a task, so a new connection is the only test of a silent one."""
        return now - self._message_at > self._patience.idle_s
