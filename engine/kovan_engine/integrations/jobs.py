"""Sends a job to a package's process, and answers the calls that it makes. All that comes back is untrusted."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from kovan_common import json_text, log
from kovan_common.protocol import EFFECT_CALL, LOG_CALL
from kovan_common.tasks.errors import CallFailed, TaskError
from kovan_common.tasks.requester import TaskRequest
from kovan_engine.errors import NodeError
from kovan_engine.model import clock
from kovan_engine.model.packages import AI, BASE
from kovan_engine.node.services import NodeServices
from kovan_engine.node.tasks import node_error

Answerers = Mapping[str, Callable[..., Awaitable[Any]]]


async def perform(
    services: NodeServices,
    packages: Collection[str],
    operation: str,
    job: dict[str, Any],
    *,
    items: bytes = b"[]",
    calls: Answerers | None = None,
) -> Any:
    """One of the operations of `js/main.js`, in the process of these packages. Raises `NodeError`."""
    if services.requester is None:
        raise NodeError("This node needs a sandbox, and the engine was given no requester to reach one.")
    request = request_of(packages, operation, job | clock.for_sandbox(), items)
    try:
        return (await services.requester.run(request, Answers(calls or {}))).result
    except TaskError as error:
        raise node_error(error) from None


def request_of(packages: Collection[str], operation: str, job: dict[str, Any], items: bytes = b"[]") -> TaskRequest:
    # n8n's AI package is built on its base package, and has that code loaded anyway.
    names = " ".join(sorted({*packages} - {BASE} if AI in packages else {*packages}))
    settings = {"nodeMode": "integration", "code": names, "additionalProperties": job | {"operation": operation}}
    return TaskRequest("javascript", settings, items)


class Answers:
    def __init__(self, calls: Answerers) -> None:
        self._calls = calls

    async def data(self, params: bytes) -> bytes:
        raise CallFailed("An integration makes no data request")

    async def call(self, name: str, params: bytes) -> bytes:
        if name == LOG_CALL or (name == EFFECT_CALL and name not in self._calls):
            return b"null"  # a package's console lines could quote a credential, so they are kept nowhere
        if name not in self._calls:
            raise CallFailed(f"A node cannot call {name[:100]!r} here")
        try:
            return json_text.encode(await self._calls[name](*json_text.decode(params, list[Any])))
        except NodeError as error:
            code = getattr(error, "code", None)
            raise CallFailed(error.message, description=error.description, code=code) from None
        except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
            log.debug("integration_call_refused", call=name, **log.origin_of(error))
            raise CallFailed(f"{name} was called with arguments of the wrong kind ({error})") from None
