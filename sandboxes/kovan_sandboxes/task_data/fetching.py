"""The view of a task from n8n: asks for each part of the execution when it is first read, and decodes little."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import msgspec
from msgspec import Raw

from kovan_common import json_text
from kovan_common.view.facts import sources_of
from kovan_common.view.needs import request_params
from kovan_common.view.pairing import references_of
from kovan_common.view.queries import TaskView
from kovan_common.view.settings import Chunk, Settings
from kovan_sandboxes.protocol.frames import Fetched

_NO_ITEMS = Raw(b"[]")


class _Node(TypedDict, total=False):
    name: str
    id: Any
    typeVersion: Any
    webhookId: Any
    executeOnce: Any
    parameters: Raw


class _Workflow(TypedDict, total=False):
    id: Any
    name: Any
    active: Any
    settings: Any
    connections: Any
    nodes: list[_Node]
    staticData: dict[str, Raw] | None
    pinData: dict[str, list[Raw]] | None


class _Run(TypedDict, total=False):
    source: Any
    inputOverride: Any
    data: dict[str, list[list[Raw] | None]] | None


class _Results(TypedDict, total=False):
    runData: dict[str, list[_Run]]
    metadata: Any


class _Live(TypedDict, total=False):
    contextData: dict[str, Raw]


class _Execution(TypedDict, total=False):
    resultData: _Results
    executionData: _Live | None
    resumeToken: Any


class _Inputs(msgspec.Struct):
    main: list[Raw] = []
    ai_tool: Raw = Raw()


class _Parts(msgspec.Struct):
    """The response split at its top level. Parts that a task does not read are never decoded."""

    inputData: _Inputs
    workflow: Raw
    runExecutionData: Raw
    node: Raw
    additionalData: Raw
    mode: Raw
    runIndex: Raw
    activeNodeName: Raw
    contextNodeName: Raw = Raw(b"null")
    connectionInputSource: Raw = Raw(b"null")
    envProviderState: Raw = Raw(b"null")
    selfData: Raw = Raw(b"null")


class _WantedInput(msgspec.Struct):
    include: bool
    chunk: Chunk | None = None


class _Wanted(msgspec.Struct):
    dataOfNodes: list[str]
    env: bool
    prevNode: bool
    input: _WantedInput


_SHAPES = {"workflow": _Workflow, "runExecutionData": _Execution, "node": _Node}


class _Response(Mapping[str, Any]):
    def __init__(self, params: bytes, data: json_text.Bytes) -> None:
        self.wanted: _Wanted = json_text.decode(params, _Wanted)
        self.parts: _Parts = json_text.decode(data, _Parts)
        self._decoded: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._decoded:
            self._decoded[key] = json_text.decode(getattr(self.parts, key), _SHAPES.get(key, Any))
        return self._decoded[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_Parts.__struct_fields__)

    def __len__(self) -> int:
        return len(_Parts.__struct_fields__)

    def encoded_input(self) -> Raw:
        ports = self.parts.inputData.main
        return ports[0] if ports and ports[0] != Raw(b"null") else _NO_ITEMS

    def names(self) -> list[str]:
        """The nodes whose runs this response settles, if only by lacking them."""
        previous = sources_of(self)[:1] if self.wanted.prevNode else []
        return self.wanted.dataOfNodes + [source["previousNode"] for source in previous if source]


class FetchingView(TaskView):
    def __init__(self, settings: Settings, fetch: Callable[[bytes], json_text.Bytes], first: Fetched | None) -> None:
        self._settings = settings
        self._fetch = fetch
        self._first = _Response(first.params, first.data) if first else self._request()
        self._run_data: dict[str, Any] | None = None
        self._whole_input: list[Raw] | None = None
        self._own_input: Raw | None = settings.items or None
        super().__init__(self._first)

    def own_input(self) -> Raw:
        """The items that this task covers, still encoded."""
        if self._own_input is None:
            held = self._first.wanted.input.include
            response = self._first if held else self._request(input=True, chunk=self._settings.chunk)
            self._own_input = response.encoded_input()
        return self._own_input

    def environment(self) -> Any:
        # n8n says in every response whether access is blocked, and that raises here.
        variables = super().environment()
        return variables if self._first.wanted.env else self._request(env=True)["envProviderState"]["env"]

    def _expect(self, names: Iterable[str]) -> None:
        if self._run_data is None:
            self._run_data = _runs_in(self._first)
        if missing := [name for name in names if name not in self._run_data]:
            self._run_data |= _runs_in(self._request(missing))

    def _traceable(self, name: str) -> Container[str]:
        # Code fails however a trail on another branch ends, so those nodes need not be fetched.
        return self._graph.downstream(name)

    def _runs(self, name: str) -> Sequence[Mapping[str, Any]] | None:
        if self._run_data is None or name not in self._run_data:
            self._expect([name])
            assert self._run_data is not None
        runs: Sequence[Mapping[str, Any]] | None = self._run_data[name]
        return runs

    def _inputs(self) -> Sequence[Any]:
        if self._whole_input is None:
            encoded = self._request(input=True).encoded_input() if self._settings.chunk else self.own_input()
            self._whole_input = json_text.decode(encoded, list[Raw])
        return [self._whole_input]

    def _input_references(self, indexes: range) -> list[Any]:
        chunk = self._settings.chunk
        if chunk and chunk.startIndex <= indexes.start and indexes.stop <= chunk.startIndex + chunk.count:
            return list(indexes)
        if not self._first.parts.inputData.ai_tool:
            return super()._input_references(indexes)
        # A tool's items keep the pairing that they had in the node that it serves.
        items = self.input()
        return [(references_of(items[index]) or [None])[0] if 0 <= index < len(items) else None for index in indexes]

    def _request(self, names: Iterable[str] = (), **wanted: Any) -> _Response:
        params = request_params(names, **wanted)
        return _Response(params, self._fetch(params))


def _runs_in(response: _Response) -> dict[str, Any]:
    run_data = response["runExecutionData"]["resultData"]["runData"]
    return {name: run_data.get(name) for name in response.names()}
