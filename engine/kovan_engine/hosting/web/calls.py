"""What a tenant's process does with a webhook call that the listener has admitted: all that depends on its body."""

from typing import Any, NamedTuple

from kovan_common import json_text, log
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.dispatch import addressed
from kovan_engine.hosting.executing.jobs import Job, new_job
from kovan_engine.hosting.executing.node_storage import StoredFiles
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.workflows import evaluate_outside
from kovan_engine.hosting.processes.remote import current_work
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.executions import ResumeRefused
from kovan_engine.hosting.storage.runs import load_run, restore_run
from kovan_engine.hosting.web.payloads import add_body
from kovan_engine.hosting.web.refusals import Unwanted, refused
from kovan_engine.integrations.waiting import awaited_hooks
from kovan_engine.model.items import Item
from kovan_engine.model.run import Run
from kovan_engine.model.values.kinds import truthy
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.nodes.triggers.answering import Answering
from kovan_engine.nodes.triggers.replies import Reply, ResumeCall, reply_with
from kovan_engine.nodes.triggers.webhook import Webhook
from kovan_engine.nodes.wait_limits import LIMIT_PARAMETERS


class WebhookCall(NamedTuple):
    execution_id: int
    version: str
    node: str
    output: int
    url: str
    fields: dict[str, Any]  # the item's, without the body
    claims: Any  # of a JWT
    body: list[bytes]
    body_options: dict[str, Any]
    most_field_bytes: int


async def run_call(tenant: Tenant, call: WebhookCall, status: int, responder: str) -> None:
    """Run the execution at once. It is stored by its first reply."""
    deployed = await tenant.core.catalog.version(call.version)
    job = await _job(tenant, deployed, call, await _item(tenant, deployed, call, call.execution_id), status)
    job.execution.responder = responder
    current_work().ends_with_write = not deployed.is_resumable  # whose early callers are told after the write
    await tenant.executor.run(job)


async def store_call(
    tenant: Tenant, call: WebhookCall, mode: str, answering: Answering | None, server: str | None
) -> Answering:
    """Store the execution, to be run when there is a slot. `answering` is None if it depends on the item."""
    deployed = await tenant.core.catalog.version(call.version)
    item = await _item(tenant, deployed, call, call.execution_id)
    if not answering:
        webhook = _webhook(deployed, call)
        run = new_job(call.execution_id, deployed, call.node, [item], "webhook").run
        run.resume_token = None  # it would not be the execution's own
        given = await evaluate_outside(webhook.answering, deployed.workflow, webhook.node, tenant.services, run, item)
        answering = Answering.of(call.node, mode, given)
    job = await _job(tenant, deployed, call, item, answering.status)
    job.execution.responder = addressed(answering.responder, server)
    await tenant.dispatch.submit(job.submission())
    return answering


async def find_wait(tenant: Tenant, execution_id: int, method: str, suffix: str) -> tuple[str, dict[str, Any]]:
    """The Wait node that takes a call, with its parameters: where the execution waits, or else one that lies ahead."""
    executions = tenant.core.store.executions
    if not (found := await executions.get(execution_id)):
        raise refused(404, f'The execution "{execution_id}" does not exist.')
    deployed, run = await tenant.core.catalog.version(found[0].version), restore_run(*found)
    workflow = deployed.workflow
    if run.suspension and run.suspension.node in deployed.form_pages:
        location = tenant.services.base_url + waiting_path(tenant, run)
        raise Unwanted(Reply(b"", "bytes", 307, {"location": location}))
    awaited = run.suspension.webhook if run.suspension and found[0].status == "waiting" else None
    if run.suspension and awaited is not None and not awaited_hooks(awaited):
        candidates = [(workflow.nodes[run.suspension.node], awaited)]
    else:
        run, called = await load_run(executions, *found), await executions.resume_calls(execution_id)
        due = [entry.node for entry in run.stack]
        ahead = set(due).union(*map(workflow.graph.descendants, due))
        waits = sorted(
            (node for node in deployed.webhook_waits if node.name in ahead or node.name in called),
            key=lambda node: (node.name not in ahead, node.name in called, len(workflow.graph.ancestors(node.name))),
        )
        candidates = []
        for node in waits:
            # The limit of a wait often reads the node's input, which does not exist yet.
            listening = compile_parameters(
                {key: each for key, each in node.parameters.items() if key not in LIMIT_PARAMETERS}
            )
            candidates.append((node, await evaluate_outside(listening, workflow, node, tenant.services, run)))
    for node, parameters in candidates:
        endpoint = Endpoint.of_wait(deployed, node, parameters, "")
        if method in endpoint.methods and suffix == endpoint.path:
            return node.name, parameters
    lack = "does not contain a waiting webhook with a matching path/method"
    raise refused(404, f'The workflow for execution "{execution_id}" {lack}.')


async def offer_resume(tenant: Tenant, call: WebhookCall, family: int, responder: str | None) -> None:
    deployed = await tenant.core.catalog.version(call.version)
    resume = ResumeCall(await _item(tenant, deployed, call, family), responder)
    await store_resume(tenant, deployed, call.execution_id, call.node, resume)


async def store_resume(
    tenant: Tenant, deployed: Deployed, execution_id: int, node: str, call: ResumeCall, *, may_come_early: bool = True
) -> None:
    stored, in_loop = json_text.encode(call), deployed.workflow.graph.is_in_loop(node)
    try:
        ready = await tenant.core.store.executions.offer_resume(
            execution_id, node, stored, repeatable=in_loop, may_be_early=may_come_early
        )
    except ResumeRefused as why:
        raise refused(409, f'The execution "{execution_id}" {why}.') from None
    await tenant.dispatch.wake(ready)


def waiting_path(tenant: Tenant, run: Run) -> str:
    """`$execution.resumeFormUrl`, from the server's root."""
    return f"{tenant.services.form_waiting_prefix}/{run.id}?signature={run.resume_token}"


async def _item(tenant: Tenant, deployed: Deployed, call: WebhookCall, family: int) -> Item:
    item: Item = {"json": call.fields}
    files = StoredFiles(tenant.core.store.files, deployed.stored.tenant, family)
    is_old = deployed.workflow.nodes[call.node].type_version == 1
    await add_body(item, call.body, call.body_options, files, is_old=is_old, most_field_bytes=call.most_field_bytes)
    call.body.clear()  # the call is kept for as long as its execution runs
    item["json"] |= {"webhookUrl": call.url, "executionMode": "production"}
    if call.claims:
        item["json"]["jwtPayload"] = call.claims
    return item


async def _job(tenant: Tenant, deployed: Deployed, call: WebhookCall, item: Item, status: int) -> Job:
    """Unless the node's "Only Run If" is against it. As in n8n, a condition that fails lets the call through."""
    webhook = _webhook(deployed, call)
    if webhook.condition:
        try:
            found = await evaluate_outside(
                webhook.condition, deployed.workflow, webhook.node, tenant.services, None, item
            )
        except NodeError as error:
            message = f"onlyRunIf failed, so the call goes through: {error}"
            log.warning("webhook_condition_failed", message=message, workflow=deployed.stored.workflow_id)
        else:
            if not truthy(found["holds"]):
                raise Unwanted(reply_with({"message": "Webhook call received"}, status))
    return new_job(call.execution_id, deployed, call.node, [item], "webhook", call.output)


def _webhook(deployed: Deployed, call: WebhookCall) -> Webhook:
    webhook = deployed.workflow.types[call.node]
    assert isinstance(webhook, Webhook)
    return webhook
