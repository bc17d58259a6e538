"""Every question that user code can ask about its execution, answered once for both languages and the engine."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from kovan_common import json_text
from kovan_common.view.errors import ViewError, not_executed, not_upstream, unknown_node
from kovan_common.view.facts import facts_of, sources_of
from kovan_common.view.graph import Graph
from kovan_common.view.pairing import Outcome, Place, Tracer, place_of

Traces = dict[str, dict[Place, Outcome]]

_QUERIES = {
    "facts": "facts",
    "input": "input",
    "exists": "exists",
    "node": "node",
    "all": "output",
    "at": "item_at",
    "positional": "positional",
    "paired": "paired_compactly",
    "located": "located",
    "walk": "walk",
    "staticData": "static_data",
    "customData": "custom_data",
    "vars": "variables",
    "env": "environment",
    "self": "self_data",
    "toolInput": "tool_input",
}
_ABOUT_AN_OUTPUT = {name: _QUERIES[name] for name in ("all", "at", "positional")}
_MOST_ITEMS_A_QUERY = 1_000_000


class TaskView:
    """Reads a dict in the shape of n8n's data response. Items in it may be dicts or `msgspec.Raw`.

    An engine passes the same `graph` for a workflow and the same `traces` for an execution, so that a pass
    of a long loop does not trace its items back through all the passes before it.
    """

    def __init__(self, data: Mapping[str, Any], graph: Graph | None = None, traces: Traces | None = None) -> None:
        self._data = data
        self._traces = {} if traces is None else traces
        if graph:
            self._graph = graph

    def answer(self, query: Any) -> bytes:
        """Answer an untrusted query, a list of a name from `_QUERIES` and that method's arguments, as JSON."""
        try:
            return json_text.encode(getattr(self, _QUERIES[query[0]])(*query[1:]))
        except (TypeError, LookupError):
            raise ViewError(
                "A node was read with arguments of the wrong kind",
                "Name a node by text, and an output, a run or an item by a whole number.",
            ) from None

    def facts(self) -> dict[str, Any]:
        return facts_of(self._data)

    def input(self) -> Sequence[Any]:
        """The node's whole input, also when the task covers one chunk of it."""
        return self._inputs()[self._input_index()] or ()

    def exists(self, name: str) -> bool:
        """Raise unless the workflow has this node."""
        return bool(self._node(name))

    def node(self, name: str) -> dict[str, Any]:
        node, runs = self._node(name), self._runs(name)
        contexts = (self._data["runExecutionData"].get("executionData") or {}).get("contextData") or {}
        return {
            "parameters": node.get("parameters") or {},
            "context": contexts.get(f"node:{name}") or {},
            "isExecuted": bool(runs),
            "runIndex": len(runs or ()) - 1,
            "executeOnce": bool(node.get("executeOnce")),
        }

    def output(self, name: str, output: int | None = None, run: int | None = None) -> Sequence[Any]:
        """`$(name).all()`. By default the last run, and the output that leads to the current node."""
        return self._locate(name, output, run)[2]

    def located(self, name: str, output: int | None, run: int | None, query: Any) -> list[Any]:
        """The run and output that these arguments of `output()` mean, its size, and the answer to `query`."""
        answer = getattr(self, _ABOUT_AN_OUTPUT[query[0]])(*query[1:])
        run, output, items = self._locate(name, output, run)
        return [run, output, len(items), answer]

    def _locate(self, name: str, output: int | None, run: int | None) -> tuple[int, int, Sequence[Any]]:
        self._node(name)
        if not (runs := self._runs(name)):
            return 0, 0, self._pinned(name)
        run = len(runs) - 1 if run is None or run == -1 else run
        if not 0 <= run < len(runs):
            raise ViewError(f"Node '{name}' has no run {run}", f"Its runs are numbered 0 to {len(runs) - 1}.")
        outputs = (runs[run].get("data") or {}).get("main")
        if not outputs or outputs[0] is None:
            raise ViewError(f"Node '{name}' gave no output in run {run}")
        output = self._graph.upstream(self._name).get(name, 0) if output is None else output
        if not 0 <= output < len(outputs):
            raise ViewError(f"Node '{name}' has no output {output}", f"They are numbered 0 to {len(outputs) - 1}.")
        return run, output, outputs[output] or ()

    def item_at(self, name: str, output: int | None, run: int | None, index: int) -> Any:
        """One item of `output()`, or None. A negative index counts from the end."""
        items = self.output(name, output, run)
        return items[index] if -len(items) <= index < len(items) else None

    def positional(self, name: str, start: int, count: int, run: int | None = None) -> Sequence[Any]:
        """`$node[name]` for the items from `start` on. It may give fewer than `count`, but never none."""
        items = self.output(name, None, run)
        if self._runs(name) and name not in self._graph.upstream(self._data.get("contextNodeName") or self._name):
            raise not_upstream(name, self._name)
        if not 0 <= start < len(items):
            raise ViewError(
                f"Node '{name}' has {len(items)} item(s), so it has no item {start}",
                f"$node reads by position. Use $('{name}').item or $('{name}').first().",
            )
        return items[start : start + count]

    def paired(self, name: str, start: int, count: int) -> list[Any]:
        """`$(name).itemMatching(i)` for each index from `start` on: the item, or a `ViewError` in its place."""
        found, tracer = self._paired_places(name, start, count), self._tracer(name)
        return [place if isinstance(place, ViewError) else tracer.item_at(place) for place in found]

    def _paired_places(self, name: str, start: int, count: int) -> list[Outcome]:
        self._node(name)
        ancestors = self._graph.ancestors(self._name)
        if name not in ancestors:
            raise not_upstream(name, self._name)
        self._expect(ancestors & self._graph.downstream(name))
        if not self._runs(name):
            self._pinned(name)
        tracer, sources = self._tracer(name), sources_of(self._data)
        indexes = range(start, start + min(count, _MOST_ITEMS_A_QUERY))
        places = [place_of(reference, sources) for reference in self._input_references(indexes)]
        return [_traced(tracer, place, index) for index, place in zip(indexes, places, strict=True)]

    def paired_compactly(self, name: str, start: int, count: int) -> dict[str, list[Any]]:
        """`paired()` with each distinct item once: `refs` holds an index into `items`, or an error, for each.

        `places` holds the run, output and position of each of `items`.
        """
        found, tracer = self._paired_places(name, start, count), self._tracer(name)
        numbers: dict[Place, int] = {}
        refs = [at.as_json() if isinstance(at, ViewError) else numbers.setdefault(at, len(numbers)) for at in found]
        return {"items": list(map(tracer.item_at, numbers)), "places": [at[1:] for at in numbers], "refs": refs}

    def walk(self, name: str, source: Any, reference: Any) -> Any:
        """`$getPairedItem`."""
        self._node(name)
        if isinstance(reference, dict):
            reference = reference | {"input": 0}
        tracer = self._tracer(name)
        found = _traced(tracer, place_of(reference, [source]), reference)
        if isinstance(found, ViewError):
            raise found
        return tracer.item_at(found)

    def static_data(self) -> Any:
        return self._data["workflow"].get("staticData") or {}

    def custom_data(self) -> Any:
        return self._results().get("metadata") or {}

    def variables(self) -> Any:
        return self._data["additionalData"].get("variables") or {}

    def environment(self) -> Any:
        state = self._data.get("envProviderState") or {}
        if state.get("isEnvAccessBlocked", True):
            raise ViewError(
                "access to env vars denied",
                "The operator can allow $env by setting N8N_BLOCK_ENV_ACCESS_IN_NODE=false on the engine.",
            )
        return state.get("env") or {}

    def self_data(self) -> Any:
        return self._data.get("selfData") or {}

    def tool_input(self) -> Any:
        """The item whose `json` `$fromAI` reads, or None."""
        runs, run = self._runs(self._name) or (), self._data["runIndex"]
        if run >= len(runs):
            items = self.input()
            return items[run] if run < len(items) else None
        outputs = (runs[run].get("inputOverride") or {}).get("ai_tool")
        return outputs[0][0] if outputs and outputs[0] else None

    # A view that has to fetch its data overrides the next five.

    def _expect(self, names: Iterable[str]) -> None:
        """These nodes' runs are about to be read."""

    def _traceable(self, name: str) -> Container[str]:
        """The nodes through which an item is followed on its way to `name`."""
        return self._nodes

    def _runs(self, name: str) -> Sequence[Mapping[str, Any]] | None:
        runs: Sequence[Mapping[str, Any]] | None = self._results()["runData"].get(name)
        return runs

    def _inputs(self) -> Sequence[Any]:
        return self._data["inputData"].get("main") or [()]

    def _input_references(self, indexes: range) -> list[Any]:
        """The `pairedItem` of these input items, which is their position. None where there is no such item."""
        size, port = len(self.input()), self._input_index()
        return [{"item": index, "input": port} if 0 <= index < size else None for index in indexes]

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._data["workflow"]["connections"])

    @cached_property
    def _nodes(self) -> Mapping[str, Mapping[str, Any]]:
        nodes = self._data["workflow"]["nodes"]
        return nodes if isinstance(nodes, Mapping) else {node["name"]: node for node in nodes}

    @property
    def _name(self) -> str:
        name: str = self._data["activeNodeName"]
        return name

    def _results(self) -> Mapping[str, Any]:
        results: Mapping[str, Any] = self._data["runExecutionData"]["resultData"]
        return results

    def _node(self, name: str) -> Mapping[str, Any]:
        if name not in self._nodes:
            raise unknown_node(name)
        return self._nodes[name]

    def _input_index(self) -> int:
        return next((index for index, items in enumerate(self._inputs()) if items), 0)

    def _pinned(self, name: str) -> Sequence[Any]:
        pinned: Sequence[Any] | None = (self._data["workflow"].get("pinData") or {}).get(name)
        if pinned is None or self._data["mode"] != "manual":
            raise not_executed(name)
        return pinned

    def _tracer(self, name: str) -> Tracer:
        return Tracer(name, self._runs, self._traceable(name), self._traces.setdefault(name, {}))


def _traced(tracer: Tracer, place: Place | None, index: Any) -> Outcome:
    if place is None:
        return ViewError(f"There is no input item {index} to trace", "Give the index of an item of this node's input.")
    return tracer.trace(place)
