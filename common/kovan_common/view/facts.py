"""The small things that a task may ask about its own node and execution."""

from collections.abc import Mapping
from typing import Any


def facts_of(data: Mapping[str, Any]) -> dict[str, Any]:
    """Take them from n8n's data response. A value that is missing there is None here."""
    workflow, node, additional = data["workflow"], data["node"], data["additionalData"]
    source = (sources_of(data) or [None])[0]
    token = data["runExecutionData"].get("resumeToken")
    execution_id = additional.get("executionId")
    signed = f"/{execution_id}" + (f"?signature={token}" if token else "")
    return {
        "workflow": {"active": workflow.get("active"), "id": workflow.get("id"), "name": workflow.get("name")},
        "node": {key: node.get(key) for key in ("name", "id", "typeVersion", "webhookId")},
        "mode": data["mode"],
        "runIndex": data["runIndex"],
        "prevNode": source
        and {
            "name": source["previousNode"],
            "outputIndex": source.get("previousNodeOutput") or 0,
            "runIndex": source.get("previousNodeRun") or 0,
        },
        "execution": {
            "id": execution_id,
            "mode": "test" if data["mode"] == "manual" else "production",
            "resumeUrl": f"{additional.get('webhookWaitingBaseUrl', '')}{signed}",
            "resumeFormUrl": f"{additional.get('formWaitingBaseUrl', '')}{signed}",
        },
        "evaluationRunId": additional.get("evaluationRunId"),
        **settings_facts(workflow.get("settings")),
    }


def settings_facts(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """The facts that come from the workflow's settings."""
    timezone, binary_mode = map((settings or {}).get, ("timezone", "binaryMode"))
    return {"timezone": None if timezone == "DEFAULT" else timezone, "binaryMode": binary_mode}


def sources_of(data: Mapping[str, Any]) -> list[Any]:
    return (data.get("connectionInputSource") or {}).get("main") or []
