"""Writes a stored execution as a test file for `kovan test`.

The trigger's items become the input, and the path and the last items what is expected. A node whose result depended
on more than its input is pinned to what it gave: the store has its items, but neither its requests nor its secrets.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import yaml
from anyio import to_thread

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.catalog import Catalog
from kovan_engine.hosting.executing.control import Conflict, Control
from kovan_engine.hosting.executing.node_storage import StoredFiles
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.hosting.storage.runs import load_run
from kovan_engine.hosting.storage.store import Store
from kovan_engine.http.redaction import HIDDEN, SHORTEST_SECRET
from kovan_engine.model.items import Item, Items
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.node import NodeType
from kovan_engine.nodes import TYPES
from kovan_engine.workflow import Workflow

_HEADER = f"""\
# Written from a stored execution. Secrets that kovan recognised are replaced by {HIDDEN}.
# Read it for other secrets and for personal data before you commit it.
"""
_RESPOND = "n8n-nodes-base.respondToWebhook"
_KEEPS_STATE = re.compile(r"dataTable|\.wait$|\.form$")
_READS_OUTSIDE = re.compile(
    r"helpers\.(httpR|r)equest|fetch\(|[$_](getWorkflowStaticData|env|vars|secrets)\b|[rR]andom|uuid|UUID"
    r"|[$_]execution\b(?!\.customData\.set)|shuffle|PreviousExecutions|clearDeduplicationHistory|\"(generate|encrypt)\""
    r"|(import|from) (requests|urllib|httpx?|aiohttp|socket|secrets)|require\(\W+(node:)?(https?|net|tls|axios)\W"
)
_READS_CLOCK = re.compile(
    r"[$_](now|today)\b|\.(now|utcnow|today|time|local|utc)\(\)|\.now\(|new Date\(\)|[cC]urrentDate"
)
_TIME = re.compile(r"(\d\d:\d\d:\d\d(?:\.\d+)?|\b\d{10}(?:\d{3})?\b)")
_SECRET_NAMES = (
    r"passw(or)?d|passphrase|secret|token|api[-_ ]?key|(private|access|secret)[-_ ]?key|authorization|cookie|signature"
)
_SECRET_FIELD = re.compile(rf"({_SECRET_NAMES}|jwt|credentials?|^pwd)$", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"(?:[?&](?:[\w-]{{0,40}}(?:{_SECRET_NAMES})|key|sig)=|\bBearer |\"[\w-]{{0,40}}(?:{_SECRET_NAMES})\": ?\")"
    r"(?P<value>[^\s&\"'<>#]{8,})|://[^\s/:@]{1,200}:(?P<password>[^\s/@]{1,200})@",
    re.IGNORECASE,
)


async def recorded_test(store: Store, catalog: Catalog, control: Control, execution_id: int) -> tuple[bytes, str]:
    """The file's content, and a name for it. Raises `NotFound` and `Conflict`."""
    execution, state = await control.get(execution_id)
    if execution.status not in ("success", "error"):
        raise Conflict(f"Execution {execution_id} is {execution.status}. Choose one that has succeeded or failed.")
    run = await load_run(store.executions, execution, state)
    if not run.node_runs or "data" not in run.node_runs[0][1]:
        raise Conflict(f"Execution {execution_id} has no stored items. Choose one that has.")
    redaction = await control.redaction_of(execution, run)
    if redaction.by_policy:
        raise Conflict(f"The workflow's redactionPolicy hides the items of execution {execution_id}.")
    await _take_in_files(run, StoredFiles(store.files, execution.tenant, execution.family or execution_id))
    workflow = (await catalog.version(execution.version)).workflow
    content = await to_thread.run_sync(_Recording(workflow, run, redaction.secrets).as_yaml)
    return content, re.sub(r"[^\w-]+", "-", f"{workflow.name}-{execution_id}").strip("-") + ".test.yaml"


async def _take_in_files(run: Run, files: StoredFiles) -> None:
    """A large file is only named in its items. One that has been pruned stays so."""
    encoded: dict[str, str] = {}
    for item in _all_items(run):
        for descriptor in item["binary"].values() if isinstance(item.get("binary"), dict) else ():
            if isinstance(descriptor, dict) and (key := str(descriptor.get("id") or "")):
                with suppress(NodeError):
                    encoded[key] = encoded.get(key) or base64.b64encode(await files.read(descriptor)).decode()
                    descriptor["data"] = encoded[key]
                    del descriptor["id"]


class _Recording:
    def __init__(self, workflow: Workflow, run: Run, secrets: set[str]) -> None:
        self._workflow, self._run = workflow, run
        self._known_secrets = secrets
        self._reads_clock = any(_READS_CLOCK.search(_source(built)) for built in workflow.types.values())

    def as_yaml(self) -> bytes:
        found = _secrets_in([[item["json"] for item in _all_items(self._run)], (self._run.error or {}).get("message")])
        self._redaction = Redaction(self._known_secrets.union(found), by_policy=False)
        # YAML has no spelling for a lone surrogate.
        text = re.sub(r"\\ud[89a-f]..", "\ufffd", json_text.encode(self._document()).decode())
        content: bytes = yaml.dump(
            json_text.decode(text.encode()), Dumper=_Dumper, sort_keys=False, allow_unicode=True,
            default_flow_style=None, width=120, encoding="utf-8",
        )  # fmt: skip
        return _HEADER.encode() + content

    def _document(self) -> dict[str, Any]:
        run, (trigger, first) = self._run, self._run.node_runs[0]
        started = datetime.fromtimestamp(first["startTime"] / 1000, UTC).isoformat(timespec="milliseconds")
        test: dict[str, Any] = {"name": f"as in execution {run.id}", "clock": started, "trigger": trigger}
        pins = {
            name: self._pin(node_runs)
            for name, node_runs in run.run_data.items()
            if name == trigger or ("connection" not in node_runs[0] and self._needs_pin(self._workflow.types[name]))
        }
        if isinstance(pins[trigger], list):
            test["input"] = pins.pop(trigger)
        test |= {"pins": pins} if pins else {}
        expect: dict[str, Any] = {"path": run.path}
        if run.error:
            expect["error"] = {"node": run.error["node"]["name"]} if "node" in run.error else {}
            expect["error"]["message"] = self._redaction.text(run.error["message"])
        else:
            expect["output"] = [self._expected(item["json"], is_item=True) for item in self._hidden(run.output)]
        # What a pinned node was given is what the workflow's own nodes made for the outside world.
        inputs = {
            name: [
                self._expected(item["json"], is_item=True)
                for port in zip(*map(run.inputs_of, run.run_data[name]), strict=False)
                for items in port
                for item in self._hidden(items)
            ]
            for name in pins
            if name != trigger and not any("inputOverride" in each for each in run.run_data[name])
        }
        expect |= {"inputs": inputs} if inputs else {}
        return {"workflow": self._workflow.id, "tests": [test | {"expect": expect}]}

    def _needs_pin(self, built: NodeType) -> bool:
        node = built.node
        if node.disabled or node.type == _RESPOND:  # pinned, it would give no response, and it passes its input on
            return False
        is_outside = built.has_effects or built.starts_children or node.credentials or node.type not in TYPES
        return bool(is_outside or _KEEPS_STATE.search(node.type) or _READS_OUTSIDE.search(_source(built)))

    def _pin(self, node_runs: list[NodeRun]) -> Any:
        runs = list(map(self._pinned_run, node_runs))
        return runs[0] if all(each == runs[0] for each in runs) else {"$runs": runs}

    def _pinned_run(self, node_run: NodeRun) -> Any:
        if "data" not in node_run or (self._run.error and node_run is self._run.node_runs[-1][1]):
            return {"$error": self._redaction.text((node_run.get("error") or self._run.error or {})["message"])}
        outputs = [self._hidden(items or []) for items in node_run["data"]["main"]]
        received = sum(map(len, self._run.inputs_of(node_run)))
        if not any(outputs[1:]):
            outputs = outputs[:1] or [[]]
        # The engine pairs items itself if there was one input item, or as many as there are now.
        is_in_step = len(outputs) == 1 and len(outputs[0]) == received
        written = [
            [
                _written(item, is_paired=received <= 1 or (is_in_step and item.get("pairedItem") == {"item": at}))
                for at, item in enumerate(items)
            ]
            for items in outputs
        ]
        return {"$outputs": written} if written[1:] else written[0]

    def _hidden(self, items: Items) -> Items:
        [hidden] = self._redaction.ports([items])
        return [item | {"json": _without_secret_fields(item["json"])} for item in hidden or ()]

    def _expected(self, value: Any, *, is_item: bool = False) -> Any:
        """The test's clock stands still, and the execution's did not. So times of day are matched by their form."""
        if isinstance(value, list):
            return list(map(self._expected, value))
        if isinstance(value, dict):
            if value and all(key.startswith("$") for key in value):  # it could be taken for a matcher
                return {"$equals": value}
            expected = {key: self._expected(inner) for key, inner in value.items()}
            return {"json": expected} if is_item and "json" in value else expected
        if self._reads_clock and isinstance(value, str) and (parts := _TIME.split(value))[1:]:
            return {
                "$matches": "^"
                + r"[\d:.]+".join(re.sub(r"[][\\.*+?^$|(){}]", r"\\\g<0>", each) for each in parts[::2])
                + "$"
            }
        if self._reads_clock and type(value) in (int, float):
            start, stop = self._run.started_at or 0, self._run.stopped_at or 0
            if any(start - 1 <= value / unit <= stop + 1 for unit in (1, 1000)):
                return {"$any": "number"}
        return value


def _source(built: NodeType) -> str:
    return json_text.encode(built.node.parameters).decode()


def _all_items(run: Run) -> Iterator[Item]:
    for _, node_run in run.node_runs:
        for key in ("data", "inputOverride"):
            for items in node_run.get(key, {}).get("main", ()):
                yield from items or ()


def _written(item: Item, *, is_paired: bool) -> Any:
    """Its `json` alone, where that says it all."""
    kept = {key: item[key] for key in ("json", "binary", *(() if is_paired else ("pairedItem",))) if key in item}
    return kept if len(kept) > 1 or "json" in item["json"] else item["json"]


def _secrets_in(value: Any) -> Iterator[str]:
    """Those under a telling name, so that their copies under any other name are found too."""
    due = [value]
    while due:
        if isinstance(value := due.pop(), str):
            yield from (found["value"] or found["password"] for found in _SECRET_IN_TEXT.finditer(value))
        elif isinstance(value, list):
            due += value
        elif isinstance(value, dict):
            due += value.values()
            named = (inner for key, inner in value.items() if _SECRET_FIELD.search(key))
            texts = (each for inner in named for each in (inner if isinstance(inner, list) else [inner]))
            yield from (each for each in texts if isinstance(each, str) and len(each) >= SHORTEST_SECRET)


def _without_secret_fields(value: Any) -> Any:
    """Also those that are too short to be looked for elsewhere, or are numbers."""
    if isinstance(value, list):
        return list(map(_without_secret_fields, value))
    if not isinstance(value, dict):
        return value
    return {
        key: HIDDEN
        if inner and type(inner) in (str, int) and _SECRET_FIELD.search(key)
        else _without_secret_fields(inner)
        for key, inner in value.items()
    }


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Lists are indented under their keys, as people write them."""
        super().increase_indent(flow, False)


# A test file's values are JSON's, so text such as 1e3 needs quotes there, and so does a word in any letter case.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+$"), list("-0123456789"))
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false|null)$"), list("tTfFnN"))
