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


def answer(path: str, why_not_ready: Readiness) -> tuple[HTTPStatus, bytes]:
    """The status and body for one of `PATHS`."""
    reason = why_not_ready() if path == READINESS_PATH else None
    return HTTPStatus.SERVICE_UNAVAILABLE if reason else HTTPStatus.OK, json_text.encode({"status": reason or "ok"})
