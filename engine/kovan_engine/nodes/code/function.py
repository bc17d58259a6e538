"""Function and Function Item, which came before the Code node. `function.js` runs their code."""

from typing import Any

from kovan_common.tasks import results
from kovan_common.tasks.errors import TaskError
from kovan_engine.node import Call, Item, Items, NodeError, NodeType, Outputs, Parameter, Program

_FUNCTION = Program(__file__, "function.js")
_ITEM_KEYS = ("json", "binary", "pairedItem", "error", "index")


def _code(example: str) -> Parameter:
    """An export leaves the code out when it is still the editor's example. `example` does what that does."""
    return Parameter("functionCode", example, expression=False)


async def _outcomes(call: Call, parameters: dict[str, Any], *, per_item: bool) -> list[dict[str, Any]]:
    """For each run of the code: `{value?, binary?}`, or `{error: {message, line}}`."""
    arguments = {"parameters": parameters, "perItem": per_item, "continueOnFail": call.continue_on_fail}
    found = await call.run_program(_FUNCTION, arguments, call.items)
    if not (found and isinstance(found, list) and all(isinstance(outcome, dict) for outcome in found)):
        raise NodeError("The code broke the node that runs it.")
    return found


class Function(NodeType):
    known = (_code("for (const item of items) item.json.myNewField = 1;\nreturn items;"),)
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        outcome = (await _outcomes(call, self.parameters, per_item=False))[0]
        try:
            if "error" in outcome:
                raise _thrown(outcome["error"], located=not call.continue_on_fail)
            return [_items(outcome.get("value"))]
        except NodeError as error:
            if not call.continue_on_fail:
                raise
            return [[{"json": {"error": error.message}}]]


class FunctionItem(NodeType):
    known = (_code("item.myNewField = 1;\nreturn item;"),)
    uses_sandbox = True

    async def run(self, call: Call) -> Outputs:
        items: Items = []
        for index, outcome in enumerate(await _outcomes(call, self.parameters, per_item=True)):
            if "error" in outcome:
                error = _thrown(outcome["error"], located=not call.continue_on_fail, index=index)
                items.append({"json": {"error": call.tolerate(error, index)}})
            else:
                items.append({**_item(call, outcome, index), "pairedItem": {"item": index}})
        return [items]


def _item(call: Call, outcome: dict[str, Any], index: int) -> Item:
    if outcome.get("value") is None:
        error = NodeError("No data got returned. Always an object has to be returned!")
        return {"json": {"error": call.tolerate(error, index)}}
    files = outcome.get("binary")
    return {"json": outcome["value"], "binary": files} if isinstance(files, dict) else {"json": outcome["value"]}


def _items(value: Any) -> Items:
    """As for the Code node, but that an item may have any other keys, and a list as its `json`."""
    if value is None:
        raise NodeError("No data got returned. Always return an Array of items!")
    if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        if all("json" in entry for entry in value):
            return [_checked(entry) for entry in value]
        if not any("json" in entry or "binary" in entry for entry in value):
            value = [{"json": entry} for entry in value]
    try:
        return results.all_items(value, "javascript")
    except TaskError as error:
        raise NodeError(error.message, error.description) from None


def _checked(entry: dict[str, Any]) -> Item:
    if not isinstance(entry["json"], dict | list):
        raise NodeError("The json-property has to be an object!")
    if not isinstance(entry.get("binary", {}), dict):
        raise NodeError("The binary-property has to be an object!")
    return {key: entry[key] for key in _ITEM_KEYS if key in entry}


def _thrown(error: Any, *, located: bool, index: int | None = None) -> NodeError:
    message, line = (str(error.get("message")), error.get("line")) if isinstance(error, dict) else (str(error), None)
    places = [f"Line {line}"] * bool(line) + [f"Item Index: {index}"] * (index is not None)
    return NodeError(f"{message} [{' | '.join(places)}]" if located and places else message, lineNumber=line)
