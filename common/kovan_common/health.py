"""The liveness and readiness probes, which every kovan server answers at n8n's paths and in the same words."""

from collections.abc import Callable
from http import HTTPStatus

from kovan_common import json_text

LIVENESS_PATH = "/healthz"
READINESS_PATH = "/healthz/readiness"
PATHS = (LIVENESS_PATH, READINESS_PATH)
CONTENT_TYPE = "application/json"

# Says in a few words why the server can take no work, such as "stopping", or gives None when it can.
Readiness = Callable[[], str | None]
# Counts of what is failing, by name. The server can still take work, so a balancer must go on sending it.
Troubles = Callable[[], dict[str, int]]


def answer(path: str, why_not_ready: Readiness, troubles: Troubles = dict) -> tuple[HTTPStatus, bytes]:
    """The status and body for one of `PATHS`."""
    reason = why_not_ready() if path == READINESS_PATH else None
    counts = {name: count for name, count in troubles().items() if count} if path == READINESS_PATH else {}
    body = json_text.encode({"status": reason or ("degraded" if counts else "ok"), **counts})
    return HTTPStatus.SERVICE_UNAVAILABLE if reason else HTTPStatus.OK, body
