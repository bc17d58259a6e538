"""Whether a connection to a broker still works: a state machine with no I/O and no clock.

One large execution can block n8n's loop for a long time, and closing the connection fails every task on it. So silence
soon makes the runner unready, but only a long one ends the connection, and a message that gets no answer never does.
"""

from typing import NamedTuple

_MOST_UNANSWERED = 3


class Timeouts(NamedTuple):
    ping_s: float = 2
    silent_s: float = 6
    dead_s: float = 90
    answer_s: float = 5  # for what a broker answers at once: an acceptance, or a request for data
    idle_s: float = 600


class Liveness:
    def __init__(self, timeouts: Timeouts, *, now: float) -> None:
        self._timeouts = timeouts
        self._heard_at = self._message_at = self._pinged_at = self._caught_up_to = now
        self._unanswered_ping_at: float | None = None
        self._unanswered = 0

    def receive_bytes(self, *, now: float) -> None:
        self._heard_at = now

    def receive_message(self, *, now: float) -> None:
        self._message_at, self._unanswered = now, 0

    def receive_pong(self) -> None:
        if self._unanswered_ping_at is not None:
            self._caught_up_to, self._unanswered_ping_at = self._unanswered_ping_at, None

    def ping_due(self, *, now: float) -> bool:
        if now - self._pinged_at < self._timeouts.ping_s:
            return False
        self._pinged_at = now
        if self._unanswered_ping_at is None:
            self._unanswered_ping_at = now
        return True

    @property
    def overdue_before(self) -> float:
        """What was sent before this time and has no answer will get none.

        A broker reads in order, so a pong shows that it has read all that came before the ping. A busy broker sends
        no pong, and then this time stands still.
        """
        return self._caught_up_to - self._timeouts.answer_s

    def count_unanswered(self) -> None:
        self._unanswered += 1

    def silent(self, *, now: float) -> bool:
        return now - self._heard_at > self._timeouts.silent_s

    def dead(self, *, now: float) -> bool:
        return now - self._heard_at > self._timeouts.dead_s

    def worth_renewing(self, *, now: float) -> bool:
        """Whether the broker may have forgotten this runner. Outside a task, a new connection is the only test."""
        return self._unanswered >= _MOST_UNANSWERED or now - self._message_at > self._timeouts.idle_s
