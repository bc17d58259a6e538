"""What a test expects of an execution, and the failures that it finds."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from kovan.testing.matching import Difference, check_matchers, common_start, differences, is_matcher
from kovan.testing.mocks import RequestPattern, Sent, some_headers
from kovan.testing.pins import is_whole_item
from kovan.testing.places import Place, Steps, spelled
from kovan.workflows import WorkflowFailed
from kovan_common import json_text
from kovan_engine.model.items import Item, Items, Outputs
from kovan_engine.model.run import Run

MOST_DIFFERENCES = 10  # shown for each expectation
_KEYS = (
    *("status", "error", "output", "response", "requests", "path", "ran", "skipped", "nodes", "inputs", "parameters"),
    *("staticData", "customData", "waited"),
)


class Failure(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place.where}: {self.message}"


@dataclass(kw_only=True)
class Observed:
    """All that a test can see of its execution."""

    run: Run
    response: dict[str, Any] | None = None
    requests: list[Sent] = field(default_factory=list)
    parameters: dict[str, list[Any]] = field(default_factory=dict)  # of pinned nodes, for each input item
    waited_s: float = 0

    @property
    def path(self) -> list[str]:
        """The nodes in the order in which they ran, and last the one that waits."""
        return self.run.path + ([self.run.suspension.node] if self.run.suspension else [])


class Expectations:
    def __init__(self, place: Place) -> None:
        self.place = place
        self._parts = parts = place.fields(*_KEYS)
        check_matchers(place)
        self.status = "error" if "error" in parts else "success"
        if "status" in parts:
            self.status = parts["status"].choice("success", "error", "waiting", "canceled")
        self.has_response = "response" in parts
        self._response = parts["response"].fields("status", "headers", "body") if self.has_response else {}
        if "error" in parts and isinstance(parts["error"].value, dict) and not is_matcher(parts["error"].value):
            parts["error"].fields("node", "item", "message", "description")
        is_listed = "requests" in parts and not is_matcher(parts["requests"].value)
        self._requests = list(map(RequestPattern, parts["requests"].one_or_more())) if is_listed else None
        self._by_node = {key: parts[key].named() for key in ("nodes", "inputs", "parameters") if key in parts}
        self._names = {
            key: [(each.text(), each) for each in parts[key].one_or_more()]
            for key in ("path", "ran", "skipped")
            if key in parts and not (key == "path" and is_matcher(parts[key].value))
        }
        self.parameters = self._by_node.get("parameters", {})

    def named_nodes(self) -> Iterator[tuple[str, Place]]:
        """A misspelt name would pass as a node that never ran."""
        for places in self._by_node.values():
            yield from places.items()
        for names in self._names.values():
            yield from names

    def failures(self, seen: Observed) -> Iterator[Failure]:
        run, parts = seen.run, self._parts
        if run.status != self.status:
            # All else would only differ because of this.
            cause = "" if run.status == "success" else f"\n{_why_it_stopped(run)}"
            yield Failure(parts.get("status", self.place), f"status: expected {self.status}, got {run.status}{cause}")
            return
        yield from self._of_path(seen.path)
        if "error" in parts:
            yield from self._of_error(parts["error"], run.error or {})
        yield from self._of_requests(seen.requests)
        yield from self._of_nodes(seen)
        if "output" in parts:
            yield from _of_items(parts["output"], run.output)
        for key, place in self._response.items():
            if seen.response is None:
                yield Failure(place, "response: there is none, since the execution still waits")
                break
            yield from _compared(place, seen.response[key], some_headers(place) if key == "headers" else place.value)
        static_data = {key: value for key, value in run.static_data.items() if value != {}}
        for key, actual in {"staticData": static_data, "customData": run.custom_data, "waited": seen.waited_s}.items():
            if key in parts:
                yield from _compared(parts[key], actual, parts[key].value)

    def _of_path(self, path: list[str]) -> Iterator[Failure]:
        if "path" in self._names:
            if (wanted := [name for name, _ in self._names["path"]]) != path:
                yield Failure(self._parts["path"], _between_paths(wanted, path))
        elif "path" in self._parts:
            yield from _compared(self._parts["path"], path, self._parts["path"].value)
        for name, place in self._names.get("ran", ()):
            if name not in path:
                yield Failure(place, f"ran: {name!r} did not run")
        for name, place in self._names.get("skipped", ()):
            if name in path:
                yield Failure(place, f"skipped: {name!r} ran")

    def _of_error(self, place: Place, error: dict[str, Any]) -> Iterator[Failure]:
        if isinstance(place.value, dict) and not is_matcher(place.value):
            actual = {"node": error.get("node", {}).get("name"), "item": error.get("context", {}).get("itemIndex")}
            actual |= {key: error.get(key) for key in ("message", "description")}
            return _compared(place, actual, {"$has": place.value})
        return _compared(
            place, error.get("message"), place.value if is_matcher(place.value) else {"$contains": place.value}
        )

    def _of_requests(self, requests: list[Sent]) -> Iterator[Failure]:
        if not (place := self._parts.get("requests")):
            return
        if self._requests is None:
            yield from _compared(place, list(map(str, requests)), place.value)
        elif len(requests) != len(self._requests):
            listed = "".join(f"\n{each}" for each in requests[:MOST_DIFFERENCES])
            yield Failure(place, f"requests: expected {len(self._requests)}, got {len(requests)}{listed}")
        else:
            for pattern, sent in zip(self._requests, requests, strict=True):
                if not pattern.fits_line(sent):
                    yield Failure(pattern.place, f"{_name(pattern.place)}: expected {pattern.line}, got {sent}")
                    continue
                for key, wanted in pattern.wanted(sent).items():
                    yield from _compared(pattern.parts[key], getattr(sent, key), wanted)

    def _of_nodes(self, seen: Observed) -> Iterator[Failure]:
        run = seen.run
        for key, places in self._by_node.items():
            for name, place in places.items():
                if not (node_runs := run.run_data.get(name)):
                    yield Failure(place, f"{_name(place)}: the node did not run. To expect that, list it in `skipped`.")
                elif key == "parameters":
                    wanted = place.value if isinstance(place.value, list) or is_matcher(place.value) else [place.value]
                    yield from _compared(place, seen.parameters[name], {"$has": wanted})
                elif key == "inputs":
                    yield from _of_items(
                        place, [item for port in _joined(map(run.inputs_of, node_runs)) for item in port]
                    )
                else:
                    yield from _of_outputs(place, _joined(each.get("data", {}).get("main", []) for each in node_runs))


def _why_it_stopped(run: Run) -> str:
    if run.suspension:
        return f"Node {run.suspension.node!r} waits for a call. Give one under `resume`, or expect `status: waiting`."
    uses_env = "access to env vars denied" in (run.error or {}).get("message", "")
    return str(WorkflowFailed(run)) + ("\nIn a test, give the variables under `env`." if uses_env else "")


def _between_paths(wanted: list[str], path: list[str]) -> str:
    same = common_start(wanted, path)
    expected, got = (" → ".join(each[same : same + 6]) or "the end" for each in (wanted, path))
    after = f"after {path[same - 1]!r} (step {same}), " if same else ""
    return f"path: {after}expected {expected}, got {got}"


def _joined(runs: Iterable[Outputs]) -> Outputs:
    """The items of all runs, by port."""
    ports: dict[int, Items] = {}
    for outputs in runs:
        for at, items in enumerate(outputs):
            ports.setdefault(at, []).extend(items or ())
    return list(ports.values())


def _of_outputs(place: Place, outputs: Outputs) -> Iterator[Failure]:
    if not (isinstance(place.value, dict) and place.value.keys() == {"$outputs"}):
        yield from _of_items(place, outputs[0] if outputs else [])
        return
    wanted = place.named()["$outputs"].one_or_more()
    for at, each in enumerate(wanted):
        yield from _of_items(each, outputs[at] if at < len(outputs) else [])
    if further := [at for at, items in enumerate(outputs) if items and at >= len(wanted)]:
        yield Failure(place, f"{_name(place)}: output {further[0]} has items too")


def _of_items(place: Place, items: Items) -> Iterator[Failure]:
    """Only an item's `json` counts, unless the test writes the item whole, with `json` and perhaps `binary`."""
    actual = [item["json"] for item in items]
    if is_matcher(place.value) and not isinstance(place.value.get("$has"), dict):
        return _compared(place, actual, place.value)
    wanted = [each.value for each in place.one_or_more()]
    for at, each in enumerate(wanted[: len(items)]):
        if is_whole_item(each):
            actual[at] = {"json": actual[at], "binary": _files(items[at])}
            wanted[at] = {"json": each["json"], "binary": {"$has": each.get("binary", {})}}
    return _compared(place, actual, wanted)


def _files(item: Item) -> dict[str, Any]:
    files = {}
    for name, descriptor in (item.get("binary") or {}).items():
        files[name] = descriptor
        with suppress(LookupError, TypeError, ValueError):  # user code can put anything in `binary`
            files[name] = descriptor | {"text": base64.b64decode(descriptor["data"] + "==").decode(errors="replace")}
    return files


def _compared(place: Place, actual: Any, expected: Any) -> Iterator[Failure]:
    # As JSON, since the engine has types of its own for such values as dates.
    found: Iterator[Difference] = differences(expected, json_text.decode(json_text.encode(actual)))
    for steps, message in islice(found, MOST_DIFFERENCES):
        yield Failure(place.at(steps), f"{_name(place, steps)}: {message}")
    if more := sum(1 for _ in found):
        yield Failure(place, f"{_name(place)}: {more:,} more differences")


def _name(place: Place, steps: Steps = ()) -> str:
    return spelled((*place.steps[place.steps.index("expect") + 1 :], *steps))
