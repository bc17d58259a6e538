"""The HTTP API. `OPERATIONS` is both its routing table and the source of its OpenAPI document."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Raw, Struct

from kovan_common import json_text
from kovan_common.auth import TooManyGuesses
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.hosting.executing.control import Conflict, Control, NotFound
from kovan_engine.hosting.executing.dispatch import Overloaded
from kovan_engine.hosting.executing.metrics import exposition
from kovan_engine.hosting.live.overview import TriggerState, overview_of
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.processes import errands
from kovan_engine.hosting.search.moments import moment_of
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.records import ExecutionFilter
from kovan_engine.hosting.web.access import Access
from kovan_engine.hosting.web.intake import Intake
from kovan_engine.hosting.web.payloads import TOO_DEEP, parse_json
from kovan_engine.hosting.web.refusals import Refused

PREFIX = "/api/v1"
Status = Literal["new", "running", "waiting", "success", "error", "canceled", "crashed"]
Name = Annotated[str, Meta(pattern=r"^[^\x00\ud800-\udfff]*$")]


class _Shape(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class Nothing(_Shape):
    pass


class ListQuery(_Shape):
    tenant: Name | None = None
    workflow_id: Name | None = None
    status: Status | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: Annotated[int, Meta(ge=1, le=2**62, description="`nextCursor` of the page before")] | None = None
    q: Annotated[str, Meta(max_length=500, description="Whole words of items, custom data or the error; or an id")] = ""
    started_after: Annotated[str, Meta(description="ISO 8601, in UTC unless it has an offset. Included")] = ""
    started_before: Annotated[str, Meta(description="Likewise. A day alone means its end")] = ""

    def __post_init__(self) -> None:
        self.as_filter()  # a time that cannot be read is refused with the rest of the request

    def as_filter(self) -> ExecutionFilter:
        times = moment_of(self.started_after), moment_of(self.started_before, is_end=True)
        return ExecutionFilter(self.tenant, self.workflow_id, self.status, self.cursor, self.limit, self.q, *times)


class ShowQuery(_Shape):
    include_data: bool = False


class Start(_Shape):
    workflow_id: Name
    tenant: Name | None = None
    trigger: Annotated[str, Meta(description="The node to start from, if the workflow has several")] | None = None
    items: Annotated[list[dict[str, Any]], Meta(description="What the trigger emits")] | None = None


class _EncodedStart(Start):
    """The items are left for the tenant's process to decode."""

    items: Raw = Raw(b"null")  # type: ignore[assignment]


class Retry(_Shape):
    force: Annotated[bool, Meta(description="Even if another retry runs or has succeeded")] = False
    load_workflow: Annotated[bool, Meta(description="With the current version of the workflow, not the original")] = (
        False
    )


class Scope(_Shape):
    tree: Annotated[bool, Meta(description="With its callers, sub-workflows, error workflows and retries")] = False


class Deleted(_Shape):
    deleted: Annotated[int, Meta(description="The number of executions")]


class LaterTry(_Shape):
    id: str
    status: Status


class Execution(_Shape):
    id: str
    tenant: str
    workflow_id: str
    workflow_name: str
    mode: str
    status: Status
    finished: bool
    created_at: str
    started_at: str | None
    stopped_at: str | None
    wait_till: str | None
    last_node: str | None
    error: str | None
    retry_of: str | None
    retries: Annotated[list[LaterTry], Meta(description="Later retries of the same work, oldest first")]
    parent_id: str | None
    custom_data: Annotated[dict[str, str], Meta(description="What code set with `$execution.customData`")]
    data: Annotated[dict[str, Any], Meta(description="With `includeData`: n8n's record of the node runs")] = {}
    reasons: list[dict[str, Any]] = []


class ExecutionPage(_Shape):
    data: list[Execution]
    next_cursor: Annotated[str | None, Meta(description="A slow search gives one with a page that is not full")]


class LiveWorkflow(_Shape):
    id: str
    tenant: str
    name: str
    file: str
    webhooks: list[str]
    triggers: list[TriggerState]
    missing: Annotated[list[str], Meta(description="The credentials and workflows that it names, and that are absent")]


class HeldBackWorkflow(_Shape):
    id: str
    tenant: str
    name: str
    file: str
    reason: Annotated[str, Meta(description="Why its triggers are off, and the step that makes it live")]


class WorkflowList(_Shape):
    data: list[LiveWorkflow]
    held_back: list[HeldBackWorkflow]
    problems: Annotated[dict[str, list[str]], Meta(description="What is wrong, by file")]


class Problem(_Shape):
    message: str


@dataclass(frozen=True)
class Asked:
    server: Server
    control: Control
    execution_id: int
    given: Any


async def list_executions(asked: Asked) -> Any:
    """List or search executions, newest first"""
    found, cursor = await asked.control.search(asked.given.as_filter())
    return {"data": found, "nextCursor": cursor and str(cursor)}


async def start_execution(asked: Asked) -> Any:
    """Start a workflow. The execution is stored before the answer"""
    start: _EncodedStart = asked.given
    server, scope, items = asked.server, asked.control.tenant, bytes(start.items)
    tenant = start.tenant or scope or DEFAULT_TENANT
    if scope not in (None, tenant) or tenant not in (DEFAULT_TENANT, *server.config.tenants):
        raise NotFound(f"Tenant {tenant!r} has no live workflow with the id {start.workflow_id!r}.")
    server.dispatch.check_room(tenant)
    new_id = await server.supervisor.ask(
        tenant, errands.start, start.workflow_id, items, start.trigger, size=len(items)
    )
    return await asked.control.show(new_id)


async def show_execution(asked: Asked) -> Any:
    """Show one execution"""
    if asked.given.include_data:
        return await asked.server.ask_about(asked.control, asked.execution_id, errands.record)
    return await asked.control.show(asked.execution_id)


async def cancel_execution(asked: Asked) -> Any:
    """Cancel an execution that has not finished, and the sub-workflows that it awaits, or else its whole tree"""
    await asked.control.cancel(asked.execution_id, tree=asked.given.tree)
    return await asked.control.show(asked.execution_id)


async def delete_execution(asked: Asked) -> Any:
    """Delete an execution or its whole tree for good. What has not finished is canceled first"""
    return Deleted(await asked.control.delete(asked.execution_id, tree=asked.given.tree))


async def retry_execution(asked: Asked) -> Any:
    """Start a new execution from the node at which this one failed or was cut off"""
    retry: Retry = asked.given
    new_id = await asked.server.retry(asked.control, asked.execution_id, force=retry.force, current=retry.load_workflow)
    return await asked.control.show(new_id)


async def list_workflows(asked: Asked) -> Any:
    """List the live workflows, those that are held back, and the files that have problems"""
    overview = overview_of(asked.server, asked.control.tenant)
    live, held_back = [], []
    for each in overview.workflows:
        about = (each.id, each.tenant, each.name, each.file)
        if each.held_back:
            held_back.append(HeldBackWorkflow(*about, each.held_back))
        else:
            webhooks = [address for trigger in each.triggers for address in trigger.addresses]
            live.append(LiveWorkflow(*about, webhooks, each.triggers, each.missing))
    return WorkflowList(live, held_back, overview.problems)


@dataclass(frozen=True)
class Operation:
    """`takes` is read from the query of a GET or a DELETE, and from the body of a POST."""

    method: str
    path: str
    perform: Callable[[Asked], Awaitable[Any]]
    takes: type[_Shape]
    gives: type[_Shape]
    status: int = 200


OPERATIONS = (
    Operation("GET", "/executions", list_executions, ListQuery, ExecutionPage),
    Operation("POST", "/executions", start_execution, Start, Execution, 201),
    Operation("GET", "/executions/{id}", show_execution, ShowQuery, Execution),
    Operation("POST", "/executions/{id}/cancel", cancel_execution, Scope, Execution),
    Operation("DELETE", "/executions/{id}", delete_execution, Scope, Deleted),
    Operation("POST", "/executions/{id}/retry", retry_execution, Retry, Execution, 201),
    Operation("GET", "/workflows", list_workflows, Nothing, WorkflowList),
)


async def serve_metrics(server: Server, access: Access, request: web.Request) -> web.Response:
    if await _tenant_of(access, request) is not None:
        return json_response(Problem("Metrics need the operator's token."), 403)
    text = await exposition(server.core.tally, server.core.store.executions, server.triggers.failing())
    return web.Response(body=text, headers={"content-type": "text/plain; version=0.0.4; charset=utf-8"})


async def serve_operation(
    server: Server, access: Access, intake: Intake, operation: Operation, request: web.Request
) -> web.Response:
    control = server.control(await _tenant_of(access, request))
    given_id = request.match_info.get("id", "0")
    try:
        if operation.method != "POST":
            given = msgspec.convert(dict(request.query), operation.takes, strict=False)
        else:
            with await intake.read(request, control.tenant or DEFAULT_TENANT, intake.document) as body:
                shape = _EncodedStart if operation.takes is Start else operation.takes
                given = parse_json(b"".join(body.pieces) or b"{}", shape)
        execution_id = int(given_id)
    except Refused as error:
        return web.Response(body=error.reply.body, status=error.reply.status or 400, content_type="application/json")
    except (ValueError, msgspec.ValidationError) as error:
        return json_response(Problem(f"The request is not valid: {error}"), 400)
    try:
        return json_response(await operation.perform(Asked(server, control, execution_id, given)), operation.status)
    except msgspec.DecodeError as error:
        return json_response(Problem(f"The request is not valid: {error}"), 400)
    except RecursionError:
        return json_response(Problem(TOO_DEEP), 400)
    except NotFound as error:
        return json_response(Problem(str(error)), 404)
    except Conflict as error:
        return json_response(Problem(str(error)), 409)
    except (Overloaded, StorageUnavailable) as error:
        return json_response(Problem(str(error)), 503)


async def _tenant_of(access: Access, request: web.Request) -> str | None:
    """None for the operator. Without a valid token it raises the answer."""
    refusal: web.HTTPError
    try:
        if holder := await access.holder_of(request):
            return holder.tenant
        message = "Send `Authorization: Bearer <token>`. The token is in $KOVAN_HOME/api-token."
        refusal = web.HTTPUnauthorized(headers={"www-authenticate": "Bearer"})
    except TooManyGuesses as error:
        message, refusal = str(error), web.HTTPTooManyRequests(headers=error.headers)
    refusal.body, refusal.content_type = json_text.encode(Problem(message)), "application/json"
    raise refusal


def json_response(value: Any, status: int = 200) -> web.Response:
    """`value` may be JSON already, as bytes."""
    body = value if isinstance(value, bytes) else json_text.encode(value)
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
