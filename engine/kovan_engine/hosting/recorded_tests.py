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
from kovan_engine.hosting.recorded_secrets import Secrets
from kovan_engine.hosting.storage.runs import load_run
from kovan_engine.hosting.storage.store import Store
from kovan_engine.http.redaction import HIDDEN
from kovan_engine.model.items import Item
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
_TIME = re.compile(r"\d\d:\d\d:\d\d(?:\.\d+)?|\b\d{10}(?:\d{3})?\b")
_YEAR_S = 366 * 86_400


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
    content = await to_thread.run_sync(lambda: _Recording(workflow, run, redaction.secrets).as_yaml())
    return content, re.sub(r"[^\w-]+", "-", f"{workflow.name}-{execution_id}").strip("-") + ".test.yaml"


async def _take_in_files(run: Run, files: StoredFiles) -> None:
    """A large file is only named in its items. One that has been pruned stays so."""
    encoded: dict[str, str] = {}
    for descriptor in _all_files(run):
        if key := str(descriptor.get("id") or ""):
            with suppress(NodeError):
                encoded[key] = encoded.get(key) or base64.b64encode(await files.read(descriptor)).decode()
                descriptor["data"] = encoded[key]
                del descriptor["id"]


class _Recording:
    def __init__(self, workflow: Workflow, run: Run, secrets: set[str]) -> None:
        self._workflow, self._run = workflow, run
        values = [(run.error or {}).get("message"), *(item["json"] for item in _all_items(run)), *_file_texts(run)]
        self._secrets = Secrets(values, secrets)
        self._reads_clock = any(_READS_CLOCK.search(_source(built)) for built in workflow.types.values())

    def as_yaml(self) -> bytes:
        # YAML has no spelling for a lone surrogate. An escaped backslash is taken first, as it starts no escape.
        text = re.sub(
            r"(\\\\)|\\ud[89a-f]..", lambda found: found[1] or "\ufffd", json_text.encode(self._document()).decode()
        )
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
            expect["error"]["message"] = self._expected(self._secrets.text(run.error["message"]))
        else:
            expect["output"] = [self._expected(item["json"], is_item=True) for item in self._secrets.items(run.output)]
        # What a pinned node was given is what the workflow's own nodes made for the outside world.
        inputs = {
            name: [
                self._expected(item["json"], is_item=True)
                for port in zip(*map(run.inputs_of, run.run_data[name]), strict=False)
                for items in port
                for item in self._secrets.items(items)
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
            return {"$error": self._secrets.text((node_run.get("error") or self._run.error or {})["message"])}
        outputs = [self._secrets.items(items or []) for items in node_run["data"]["main"]]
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

    def _expected(self, value: Any, *, is_item: bool = False) -> Any:
        """The test's clock stands still, and the execution's did not. So times of day are matched by their form.

        A secret matches anything: one that the workflow makes itself is not hidden when the test runs.
        """
        if isinstance(value, list):
            return list(map(self._expected, value))
        if isinstance(value, dict):
            if value and all(key.startswith("$") for key in value):  # it could be taken for a matcher
                return {"$equals": value}
            expected = {key: self._expected(inner) for key, inner in value.items()}
            return {"json": expected} if is_item and "json" in value else expected
        if value == HIDDEN:
            return {"$any": "value"}
        if isinstance(value, str) and (HIDDEN in value or (self._reads_clock and _TIME.search(value))):
            first, *rest = map(self._pattern, value.split(HIDDEN))
            # Atomic groups keep a text with many secrets from taking exponential time to differ.
            middle = "".join(rf"(?>[\s\S]*?{each})" for each in rest[:-1])
            return {"$matches": f"^{first}{middle}" + (rf"[\s\S]*{rest[-1]}$" if rest else "$")}
        is_moment = type(value) in (int, float) and any(
            abs(value - unit * (self._run.started_at or 0)) < unit * _YEAR_S for unit in (1, 1000)
        )
        if self._reads_clock and is_moment:
            return {"$any": "number"}
        return value

    def _pattern(self, text: str) -> str:
        parts = _TIME.split(text) if self._reads_clock else [text]
        return r"[\d:.]+".join(re.sub(r"[][\\.*+?^$|(){}]", r"\\\g<0>", each) for each in parts)


def _source(built: NodeType) -> str:
    return json_text.encode(built.node.parameters).decode()


def _all_items(run: Run) -> Iterator[Item]:
    for _, node_run in run.node_runs:
        for key in ("data", "inputOverride"):
            for items in node_run.get(key, {}).get("main", ()):
                yield from items or ()


def _all_files(run: Run) -> Iterator[dict[str, Any]]:
    for item in _all_items(run):
        if isinstance(files := item.get("binary"), dict):
            yield from (each for each in files.values() if isinstance(each, dict))


def _written(item: Item, *, is_paired: bool) -> Any:
    """Its `json` alone, where that says it all."""
    kept = {key: item[key] for key in ("json", "binary", *(() if is_paired else ("pairedItem",))) if key in item}
    return kept if len(kept) > 1 or "json" in item["json"] else item["json"]


def _file_texts(run: Run) -> Iterator[str]:
    for data in {str(descriptor.get("data")) for descriptor in _all_files(run)}:
        with suppress(ValueError):  # it is no text
            yield base64.b64decode(data + "==").decode()


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Lists are indented under their keys, as people write them."""
        super().increase_indent(flow, False)


# A test file's values are JSON's, so text such as 1e3 needs quotes there, and so does a word in any letter case.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+$"), list("-0123456789"))
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false|null)$"), list("tTfFnN"))
