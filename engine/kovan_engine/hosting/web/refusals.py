"""How a request is turned away. Tenants' processes do that too, and load no HTTP server."""

from typing import NamedTuple

from kovan_engine.nodes.triggers.replies import Reply, refusal


class Refused(Exception):
    """A request is turned away before it becomes an execution."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Unwanted(Refused):
    """The webhook's own condition has passed the call over, which is no failure."""


def refused(status: int, message: str) -> Refused:
    return Refused(refusal(status, message))


class SizeLimit(NamedTuple):
    size: int
    setting: str

    def refusal(self) -> Refused:
        return refused(413, f"The request body is larger than the limit of {self.size / 2**20:g} MiB ({self.setting}).")
