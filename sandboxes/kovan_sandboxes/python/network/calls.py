"""The network calls of `protocol.network`, with their failures as the exceptions that Python's own sockets raise."""

import _socket
import errno
from typing import Any

from kovan_common import json_text
from kovan_sandboxes.protocol import frames, network
from kovan_sandboxes.python.requester import Requester

# Failures that are kovan's own. Their text names a setting or a limit, which an error number alone would lose.
_EXPLAINED = (network.REFUSED, "ENOBUFS", "EMFILE", "ENFILE", "EHOSTUNREACH", "ECONNABORTED")

requester: Requester | None = None  # of the running task


def call(name: str, *arguments: object) -> Any:
    return _result(_running().call(name, list(arguments)))


def open_stream(host: str, port: int) -> tuple[int, int]:
    """Start to connect, and give the connection's number and its descriptor."""
    answer, descriptors = _running().call_for_descriptors(network.CONNECT, [host, port])
    _result(answer)
    if not descriptors:  # the kernel drops one that it has no room for
        raise OSError(errno.EMFILE, "Too many open files")
    return answer.number, descriptors[0]


def is_explained(error: BaseException) -> bool:
    return hasattr(error, "explained_by_runner")


def _running() -> Requester:
    if requester is None:
        raise PermissionError(errno.EACCES, "A package cannot connect while it is loaded ahead of its tasks")
    return requester


def _result(answer: frames.Answer) -> Any:
    if answer.succeeded:
        return json_text.decode(answer.body)
    problem: network.Problem = json_text.decode(answer.body, network.Problem)
    if problem.code == network.NOT_FOUND:
        raise _socket.gaierror(_socket.EAI_NONAME, problem.message)
    error: Any = OSError(getattr(errno, problem.code), problem.message)
    if problem.code in _EXPLAINED:
        error.explained_by_runner = True
    raise error
