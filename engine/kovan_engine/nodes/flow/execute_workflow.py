"""Execute Workflow: runs another workflow as an execution of its own, once or for each item."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.errors import WorkflowRefused
from kovan_engine.execution.sub_workflows import (
    TRIGGER,
    extend_outputs,
    find_stored,
    outputs_of,
    paired_through,
    parse_inline,
    start_of,
)
from kovan_engine.model.run import Run
from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.model.values.literals import parse_json
from kovan_engine.node import UNDEFINED, Call, Item, Items, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.workflow import Workflow


class _ChildWaits(Exception):
    def __init__(self, child: Run, all_runs: bool) -> None:
        self.child = child
        self.all_runs = all_runs


class ExecuteWorkflow(NodeType):
    versions = (1, 1.1, 1.2, 1.3, 1.4)
    known = (
        "operation",
        kit.choice("source", "database", "parameter"),
        kit.choice("mode", "once", "each"),
        Parameter("workflowJson", "", when={"source": "parameter"}),
        Parameter("workflowId", "", when={"source": "database"}),
        Parameter("workflowInputs", when={"source": "database"}, since=1.2),
        *kit.options("waitForSubWorkflow"),
    )
    starts_children = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._is_inline = self.parameters["source"] == "parameter"
        self._per_item = self.parameters["mode"] == "each"
        self._mapping = self.parameters.get("workflowInputs", {})
        reference = self.parameters["workflowJson" if self._is_inline else "workflowId"]
        if not self._is_inline:
            reference = reference.get("value", "") if isinstance(reference, dict) else reference
            if reference == "":
                self.missing.append("workflowId")
        own = {"reference": reference, "wait": self.parameters["options"].get("waitForSubWorkflow", True)}
        first_item = () if self._per_item else tuple(own)
        self.compiled = self.compile(own | {"fields": self._mapping.get("value") or {}}, first_item)
        self._parsed: tuple[str, Workflow] | None = None
        if self._is_inline and self.compiled.is_constant("reference"):
            self._check_inline(kit.to_text(reference).removeprefix("="))

    def _check_inline(self, text: str) -> None:
        """What kovan lacks is refused now. Text that is no workflow fails when the node runs, as it does in n8n."""
        try:
            self.uses_sandbox |= Workflow.parse(parse_json(text)).uses_sandbox
        except WorkflowRefused as refused:
            if lacking := [str(refusal) for refusal in refused.refusals if refusal.type]:
                raise kit.Unsupported(f"its sub-workflow cannot run. {' '.join(lacking)}") from None

    async def run(self, call: Call) -> Outputs:
        call.state.clear()
        return await self.resume(call)

    async def resume(self, call: Call) -> Outputs:
        """`call.state` holds the calls that were done when a child began to wait."""
        values = await self.evaluate(call)
        items = await call.compute(lambda: [self._input(call, values, index) for index in range(call.count)])
        # The run may be stored meanwhile and this node run again after a crash, so `call.state` must stay unchanged.
        outputs: Outputs = [list(given) for given in call.state.get("outputs", ())]
        for index in range(call.state.get("index", 0), len(items) if self._per_item else 1):
            try:
                given = await self._call(call, values, items[index : index + 1] if self._per_item else items, index)
            except _ChildWaits as waits:
                call.state.update(outputs=outputs, index=index, child=waits.child.id, all_runs=waits.all_runs)
                call.suspend(child=waits.child.id)
                return [call.items]
            except NodeError as error:
                given = self._failed(call, error, index)
            extend_outputs(outputs, given)
        call.state.clear()
        return outputs

    async def _call(self, call: Call, values: Values, items: Items, index: int) -> Outputs:
        if call.state.get("index") == index:
            child, all_runs = await call.services.children.fetch(call.state["child"]), call.state["all_runs"]
        else:
            workflow = await self._workflow(call, kit.to_text(values.get("reference", index)))
            start, wait = start_of(workflow), bool(values.get("wait", index))
            started = await call.start_child(workflow, start.name, items, wait=wait, index=index)
            if started is None or not wait:
                return [items]
            child = started
            all_runs = start.type == TRIGGER and (
                start.type_version >= 1.2 or start.parameters.get("returnOutput") == "allRuns"
            )
        if child.status in ("new", "running", "waiting"):
            raise _ChildWaits(child, all_runs)
        metadata = call.notes.setdefault("metadata", {"subExecution": {"executionId": child.id}})
        metadata["subExecutionsCount"] = index + 1
        outputs = outputs_of(child, all_runs=all_runs)
        if self._per_item:
            return [[{**item, "pairedItem": {"item": index}} for item in given] for given in outputs]
        return [paired_through(child, given, len(items)) for given in outputs]

    def _failed(self, call: Call, error: NodeError, index: int) -> Outputs:
        if not self._per_item:
            if not call.continue_on_fail:
                raise error
            return [[{"json": {"error": error.message}, "pairedItem": kit.pairs(call.count)}]]
        # Before 1.3, n8n puts the error of item i on output i.
        skipped = index if self.version < 1.3 else 0
        return [*([] for _ in range(skipped)), [kit.error_item(call.tolerate(error, index), index)]]

    async def _workflow(self, call: Call, reference: str) -> Workflow:
        if not self._is_inline:
            return await find_stored(call, reference)
        if self._parsed is None or self._parsed[0] != reference:
            self._parsed = (reference, parse_inline(call, parse_json(reference)))
        return self._parsed[1]

    def _input(self, call: Call, values: Values, index: int) -> Item:
        item, schema = call.items[index], self._mapping.get("schema") or []
        if not self._mapping:
            return item
        kinds = {field.get("id"): field.get("type") for field in schema}
        given = {
            name: self._typed(name, value, kinds.get(name), index)
            for name, value in values.get("fields", index).items()
        }
        removed = {field.get("displayName") for field in schema if field.get("removed")}
        fields = (item["json"] | given).items()
        return {**item, "json": {key: value for key, value in fields if value is not UNDEFINED and key not in removed}}

    def _typed(self, name: str, value: Any, kind: str | None, index: int) -> Any:
        converts_text = self.version >= 1.4 or self._mapping.get("convertFieldsToString")
        if kind is None or (kind == "string" and not converts_text):
            return value
        try:
            return convert(value, kind, name=name, strict=not self._mapping.get("attemptToConvertTypes"))
        except ConversionError as error:
            raise NodeError(f"Invalid input for '{name}' [item {index}]", error.message, item=index) from None
