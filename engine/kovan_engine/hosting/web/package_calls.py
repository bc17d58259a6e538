"""What a tenant's process does with a request to a package's node: a trigger, or one at which an execution waits."""

from base64 import b64encode
from dataclasses import replace
from functools import partial
from typing import Any, cast

from msgspec import structs

from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.node_storage import RetryingFiles
from kovan_engine.hosting.processes.emitting import Duty, Emitter
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import load_run
from kovan_engine.hosting.web.calls import store_resume
from kovan_engine.hosting.web.refusals import Refused
from kovan_engine.hosting.web.served_calls import Arrival
from kovan_engine.integrations import webhook_calls
from kovan_engine.integrations.calls import Seat
from kovan_engine.integrations.cluster import Cluster
from kovan_engine.integrations.hooks import Hook
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.results import Failure
from kovan_engine.integrations.waiting import awaited_hooks
from kovan_engine.integrations.webhook_calls import Answered
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.node import Call
from kovan_engine.nodes.forms import rendering
from kovan_engine.nodes.forms.answers import is_from_own_page
from kovan_engine.nodes.forms.package_forms import FORM_VIEW, as_n8n_posts, page_of
from kovan_engine.nodes.forms.page import Page
from kovan_engine.nodes.forms.submission import checked_answers
from kovan_engine.nodes.triggers.http_trigger import Accepted, Request
from kovan_engine.nodes.triggers.replies import Reply, Responder, ResumeCall, refusal, reply_with


async def serve_trigger(
    tenant: Tenant, arrival: Arrival, execution_id: int, version: str, node: str, *, hook: Hook, urls: dict[str, str]
) -> Reply | Accepted:
    request = arrival.opened()
    seen = {"body": request.body or {}, "headers": request.headers, "params": request.params, "query": request.query}
    for is_first_try in (True, False):
        emitter = await Emitter.open(tenant, Duty(version, node), {"json": seen})
        emitter.fall_back_on_export()
        try:
            cluster = await emitter.trigger.cluster(emitter.call)
            answered = await webhook_calls.answer(cluster, hook.name, described(request), urls)
            outcome = _outcome(node, hook, answered)
        except NodeError as error:  # the caller may be anyone, so the cause is only in the record
            await emitter.commit([await emitter.job_for(Failure.of(error), "webhook", execution_id)])
            return refusal(500, "Workflow Webhook Error: Workflow could not be started!")
        # A vendor's first event may come before its answer to the registration, which has the secret to check it with.
        is_refused = isinstance(outcome, Reply) and (outcome.status or 200) >= 400
        if not (is_first_try and is_refused and await emitter.was_ahead_of_registration()):
            break
    jobs = []
    if isinstance(outcome, Accepted):
        jobs.append(job := await emitter.job_for(answered.outputs or [], "webhook", execution_id))
        job.execution.responder = arrival.responder(outcome)
    await emitter.commit(jobs)
    return outcome


async def serve_wait(
    tenant: Tenant, arrival: Arrival, execution: Execution, state: bytes, hook: Hook
) -> Reply | Accepted:
    """The listener has checked the link, and seen that the execution waits for this `hook`."""
    store, request, name = tenant.core.store, arrival.opened(), str(execution.last_node)
    deployed, run = (
        await tenant.core.catalog.version(execution.version),
        await load_run(store.executions, execution, state),
    )
    services = replace(tenant.services, files=RetryingFiles(store.files, tenant.name, execution.family or execution.id))
    member, call = cast(Member, deployed.workflow.types[name]), Call.of_waiting(deployed.workflow, run, services)
    cluster = await Cluster(Seat(member, call, range(1), {}), member.package).gather()
    hooks = awaited_hooks(run.suspension.webhook if run.suspension else None)
    page = await _form_behind(cluster, name, hooks, hook.path, request) if request.method == "POST" else None
    if (is_own := request.method == "POST" and is_from_own_page(request)) and not page:
        return refusal(400, "This link has no form.")
    if page:
        if isinstance(answers := checked_answers(page, request), Reply):
            return answers
        request.body = as_n8n_posts(page, answers)
        file_fields = {f"field-{index}" for index, field in enumerate(page.fields) if field.kind == "file"}
        request.uploads = {name: files for name, files in request.uploads.items() if name in file_fields}
    answered = await webhook_calls.answer(cluster, hook.name, described(request), {})
    if answered.sent.view:
        return rendering.form_page(page_of(name, answered.sent.view, answered.sent.view_data))
    if isinstance(outcome := _outcome(name, hook, answered), Reply):
        return outcome
    first, *further = next(iter(answered.outputs or ()), None) or [{"json": {}}]
    try:
        resume = ResumeCall(first, arrival.responder(outcome), further)
        await store_resume(tenant, deployed, execution.id, name, resume, may_come_early=False)
    except Refused:
        return no_answer_needed()
    return Accepted(None, rendering.ending_page(page.ending)) if page and is_own else outcome


async def _form_behind(cluster: Cluster, node: str, hooks: list[Hook], path: str, posted: Request) -> Page | None:
    """Only the node knows its form, so it is asked again for the page at this address."""
    if not (hook := next((each for each in hooks if "GET" in each.methods and each.path == path), None)):
        return None
    asked = replace(posted, method="GET", headers=posted.headers | {"content-type": ""}, body=None, uploads={})
    sent = (await webhook_calls.answer(cluster, hook.name, described(asked), {})).sent
    return page_of(node, FORM_VIEW, sent.view_data) if sent.view == FORM_VIEW else None


def no_answer_needed() -> Reply:
    """As in n8n, it is no error: several people may have been sent the same link."""
    return rendering.problem_page(200, "No action required", "This has been answered already, or its time has run out.")


def described(request: Request) -> dict[str, Any]:
    """For `js/http-messages.js`."""
    return {
        **{name: getattr(request, name) for name in ("method", "headers", "query", "params", "body", "target")},
        "ip": request.address,
        "mediaType": request.media_type,
        "content": b64encode(request.content).decode(),
        "uploads": {
            name: [(each.file_name, each.content_type, b64encode(each.content).decode()) for each in uploads]
            for name, uploads in request.uploads.items()
        },
    }


def _outcome(node: str, hook: Hook, answered: Answered) -> Reply | Accepted:
    sent, starts = answered.sent, answered.outputs is not None
    if sent.view:
        raise NodeError(f"The node shows n8n's page {sent.view!r}, which kovan does not have for a trigger.")
    if answered.has_responded:
        reply = Reply(sent.body, "bytes", sent.status, sent.headers)
    elif starts and hook.mode != "onReceived":
        responder = Responder(node, hook.mode, hook.data or "firstEntryJson")
        return Accepted(None, responder, None if hook.status == 200 else partial(_with_status, hook.status))
    else:
        usual = {"message": "Workflow was started" if starts else "Webhook call received"}
        body = next(iter(answered.response), usual)
        if starts and hook.data:
            body = UNDEFINED if hook.data == "noData" else hook.data
        reply = reply_with(body, hook.status, sent.headers)
    return Accepted(None, reply) if starts else reply


def _with_status(status: int, reply: Reply) -> Reply:
    return structs.replace(reply, status=reply.status or status)
