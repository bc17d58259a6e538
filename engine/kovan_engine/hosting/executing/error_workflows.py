"""Finds the workflow that handles another's failures."""

from kovan_common import log
from kovan_engine.hosting.executing.catalog import Catalog, Deployed
from kovan_engine.hosting.storage.database import retrying
from kovan_engine.nodes.triggers.error import error_trigger_of


async def handler_of(failed: Deployed, catalog: Catalog, **about: object) -> tuple[Deployed, str] | None:
    """With the name of its Error Trigger. It may be the failed workflow itself. `about` is for the log."""
    named = str(failed.workflow.settings.get("errorWorkflow") or "")
    is_named = named not in ("", "DEFAULT")
    handler = await retrying(catalog.live, failed.stored.tenant, named) if is_named else failed
    if handler and (trigger := error_trigger_of(handler.workflow)):
        return handler, trigger
    if is_named:
        message = f"The error workflow {named!r} is missing or has no Error Trigger"
        log.error("error_workflow_missing", message=message, **about)
    return None
