"""Has a node's `webhook()` answer an HTTP request. See `js/webhooks.js`."""

from base64 import b64decode
from typing import Any

import anyio
import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.integrations.cluster import Cluster
from kovan_engine.integrations.results import checked, checked_outputs
from kovan_engine.model.items import Outputs

TIMEOUT_S = 60  # some nodes never return from a call that they do not like


class Sent(msgspec.Struct, rename="camel"):
    """What a node has done with its response object."""

    status: int = 200
    headers: dict[str, str] = {}
    base64: str = ""
    view: str | None = None  # one of n8n's templates, in place of a body
    view_data: dict[str, Any] = {}

    @property
    def body(self) -> bytes:
        try:
            return b64decode(self.base64)
        except ValueError:
            raise NodeError("The node gave a malformed response") from None


class Answered(msgspec.Struct, rename="camel"):
    sent: Sent
    outputs: Outputs | None = None  # None if the request is to start or resume nothing
    response: list[Any] = []  # n8n's `webhookResponse`, if there is one
    has_responded: bool = False


async def answer(cluster: Cluster, hook_name: str, request: dict[str, Any], urls: dict[str, str]) -> Answered:
    """Raises `NodeError`."""
    with anyio.move_on_after(TIMEOUT_S):
        job = {"hook": hook_name, "request": request, "urls": urls, "mode": "webhook"}
        outcome = await cluster.perform("answerWebhook", job, [], {})
        answered: Answered = checked(outcome.answer, Answered)
        if not 200 <= answered.sent.status < 600:
            raise NodeError(f"The node answered with the status {answered.sent.status}, which does not exist")
        answered.outputs = None if outcome.outputs is None else checked_outputs(outcome.outputs)
        return answered
    raise NodeError(f"The node gave no answer within {TIMEOUT_S} s")
