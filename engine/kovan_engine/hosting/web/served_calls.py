"""What a tenant's process does with a request to a node that answers for itself. `served.py` has admitted it."""

import copy
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.executing.node_storage import StoredAiMemories, StoredFiles
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import restore_run
from kovan_engine.hosting.web.calls import store_resume, waiting_path
from kovan_engine.hosting.web.payloads import fill_request
from kovan_engine.hosting.web.refusals import Refused
from kovan_engine.node import Call
from kovan_engine.nodes.forms.waiting import WaitingForm
from kovan_engine.nodes.triggers.conversation import chat_token
from kovan_engine.nodes.triggers.http_trigger import Accepted, HttpTrigger, Request
from kovan_engine.nodes.triggers.replies import Reply, Responder, ResumeCall


class Arrival(NamedTuple):
    request: Request  # without its body, which is still in `pieces`
    pieces: list[bytes]
    most_field_bytes: int
    server: str | None  # where its caller waits, if there are several

    def opened(self) -> Request:
        fill_request(self.request, self.pieces, self.most_field_bytes)
        return self.request

    def responder(self, accepted: Accepted) -> str | None:
        if not isinstance(accepted.answer, Responder):
            return None
        return json_text.encode(replace(accepted.answer, server=self.server)).decode()


async def serve_trigger(
    tenant: Tenant, arrival: Arrival, execution_id: int, version: str, node: str
) -> Reply | Accepted:
    """If the node accepts the request, its execution is stored. The item does not travel back."""
    deployed, request = await tenant.core.catalog.version(version), arrival.opened()
    trigger, services = deployed.workflow.types[node], copy.copy(tenant.services)
    assert isinstance(trigger, HttpTrigger)
    job = new_job(execution_id, deployed, node, None, "webhook")
    services.files = StoredFiles(tenant.core.store.files, tenant.name, execution_id)
    services.ai_memories = StoredAiMemories(tenant.core.store.ai_memories, tenant.name)
    request.waiting_path = waiting_path(tenant, job.run)
    request.execution_id, request.chat_token = job.run.id, chat_token(job.run.resume_token or "")
    # A page that an expression fills must not be able to show the signature.
    run = replace(job.run, resume_token=None)
    outcome = await trigger.serve(request, Call.outside(deployed.workflow, run, services, node, [{"json": {}}]))
    if isinstance(outcome, Reply):
        return outcome
    assert execution_id, "an address that starts nothing accepts nothing"
    job.run.stack[-1].items = [outcome.item or {"json": {}}]
    job.execution.responder = arrival.responder(outcome)
    await tenant.dispatch.submit(job.submission())
    return Accepted(None, outcome.answer, outcome.present)


async def serve_waiting_form(
    tenant: Tenant, arrival: Arrival, execution: Execution, state: bytes, suffix: str
) -> Reply | Accepted:
    """It takes the execution as the listener read it, since the caller was checked for that page and no later one."""
    deployed, request = await tenant.core.catalog.version(execution.version), arrival.opened()
    workflow, run = deployed.workflow, restore_run(execution, state)
    request.waiting_path = waiting_path(tenant, run)
    files = StoredFiles(tenant.core.store.files, tenant.name, execution.family or execution.id)
    is_kept = tenant.core.policy.saves(workflow.settings, "success")
    outcome = await WaitingForm(workflow, run, execution.status, files, is_kept=is_kept).serve(request, suffix)
    if isinstance(outcome, Reply):
        return outcome
    try:
        call = ResumeCall(outcome.item, arrival.responder(outcome))
        await store_resume(tenant, deployed, execution.id, str(execution.last_node), call)
    except Refused:
        if outcome.item:  # an ending brings none, and may be shown twice at once
            raise
    return Accepted(None, outcome.answer, outcome.present)


async def present(_: Tenant, work: Callable[[Reply], Reply], reply: Reply) -> Reply:
    """It handles what a workflow has made, so it runs within the tenant's limits."""
    return work(reply)
