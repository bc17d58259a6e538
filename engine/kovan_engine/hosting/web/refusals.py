"""A request that is turned away before it becomes an execution."""

from kovan_engine.nodes.triggers.replies import Reply, refusal


class Refused(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


def refused(status: int, message: str) -> Refused:
    return Refused(refusal(status, message))
