"""What the supervisor, the API and the pages have a tenant's process do with stored executions."""

from typing import Any

from kovan_common import json_text
from kovan_engine.hosting.executing.meter import Verdict
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.model.items import as_items


async def run_stored(tenant: Tenant, execution_id: int) -> None:
    await tenant.executor.run_stored(execution_id)


async def condemn(tenant: Tenant, execution_id: int, verdict: Verdict) -> None:
    await tenant.executor.condemn(execution_id, verdict)


async def give_up(tenant: Tenant, execution: Execution, verdict: Verdict) -> None:
    await tenant.executor.give_up(execution, verdict.error["message"])


async def start(tenant: Tenant, workflow_id: str, items_text: bytes, trigger: str | None) -> int:
    """Raises `msgspec.ValidationError` if the text is neither a list of objects nor null."""
    items = json_text.decode(items_text, list[dict[str, Any]] | None)
    return await tenant.control.start(tenant.name, workflow_id, None if items is None else as_items(items), trigger)


async def retry(tenant: Tenant, execution_id: int, force: bool, current: bool) -> int:
    return await tenant.control.retry(execution_id, force=force, current=current)


async def record(tenant: Tenant, execution_id: int) -> bytes:
    return json_text.encode(await tenant.control.show(execution_id, with_data=True))
