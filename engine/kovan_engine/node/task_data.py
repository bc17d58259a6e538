"""What code and expressions may know of their execution, in the shape that the task view reads."""

from collections.abc import Iterator, Mapping
from typing import Any

from kovan_common.tasks.node_host import node_data
from kovan_common.view.queries import TaskView
from kovan_engine.model.items import Items
from kovan_engine.node.call import Call


def build_view(call: Call) -> TaskView:
    return TaskView(data_response(call, call.step.inputs), call.workflow.view_graph, call.traces)


def data_response(call: Call, inputs: list[Items]) -> dict[str, Any]:
    """n8n's answer to a data request, made of live references, so its cost does not grow with the run."""
    workflow, run, services, name = call.workflow, call.run, call.services, call.node.name
    pins = workflow.pins if run.use_pins else None
    return node_data(
        workflow={**workflow.description, "staticData": run.static_data, "pinData": pins},
        node=workflow.described_nodes[name],
        inputs=inputs,
        sources=[source and source.record() for source in call.step.entry.sources],
        execution={
            "resumeToken": services.sign(run.id) if services.sign else run.resume_token,
            "executionData": {"contextData": _WholeContexts(call) if workflow.reads_whole_contexts else run.context},
            "resultData": {"runData": run.run_data, "metadata": run.custom_data},
        },
        additional={
            "executionId": run.id,
            "variables": services.variables,
            "webhookWaitingBaseUrl": services.base_url + services.waiting_prefix,
            "formWaitingBaseUrl": f"{services.base_url}form-waiting",
        },
        mode=run.mode,
        environment=services.environment,
        run_index=call.run_index,
    )


class _WholeContexts(Mapping[str, Any]):
    """Makes each on demand, because a loop's whole context is as long as its input."""

    def __init__(self, call: Call) -> None:
        self._types, self._run = call.workflow.types, call.run

    def __getitem__(self, key: str) -> Any:
        return self._types[key.removeprefix("node:")].whole_context(self._run)

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._run.context if key.startswith("node:"))

    def __len__(self) -> int:
        return len(list(iter(self)))
