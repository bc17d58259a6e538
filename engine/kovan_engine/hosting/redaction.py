"""Hides from the readers of an execution what only its workflow may see.

The store keeps everything, because an execution must be able to go on from it. Two things are hidden on the way out:

- *Secrets*: the values of callers' headers such as `Authorization` and `Cookie`, and stored credentials that a server
  has quoted. Nodes may copy one to any field, so it is found by its text. One that code has encoded or cut up is not
  recognised.
- All items, errors and logs, if the workflow's `redactionPolicy` says so, or that of the execution that started it.
"""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, TypedDict
from urllib.parse import quote, unquote

from msgspec import Raw
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.http.redaction import HIDDEN, SHORTEST_WITHIN_DATA
from kovan_engine.model.run import NodeRun, Run

HIDDEN_BY_POLICY = "The error is hidden by the workflow's redactionPolicy."
_SECRET_HEADER = re.compile(
    r"authoriz|authentic|auth$|cookie|token|secret|passw|credential|session|jwt|api_?key|(?<!idempotency)[-_]key$",
    re.IGNORECASE,
)
# None is secret. Nearly every call has them, and the pattern is slow.
_USUAL_HEADERS = {"host", "accept", "accept-encoding", "user-agent", "content-length", "content-type", "connection"}
_POLICY_MARK = {"redacted": True, "reason": "workflow_redaction_policy"}
Ports = Sequence[Sequence[Any] | None]  # of items, each a dict or undecoded JSON


class _Request(TypedDict, total=False):
    headers: Any


class _Received(TypedDict, total=False):
    """As much of an item as must be decoded to find secrets."""

    json: _Request


def secrets_in(items: Iterable[Any]) -> set[str]:
    """Of items that a Webhook or Wait node has made of a request."""
    found = set()
    for item in items:
        headers = item["json"].get("headers") if isinstance(item.get("json"), dict) else None
        for name, value in headers.items() if isinstance(headers, dict) else ():
            if isinstance(value, str) and name not in _USUAL_HEADERS and _SECRET_HEADER.search(name):
                is_cookie = "cookie" in name.lower()
                parts = [each.partition("=")[2] for each in value.split(";")] if is_cookie else value.split(" ", 1)[1:]
                found |= {value, *(part for part in map(str.strip, parts) if len(part) >= SHORTEST_WITHIN_DATA)}
    return found - {"", HIDDEN}


class Redaction:
    """False if it hides nothing. No method changes what it is given."""

    def __init__(self, secrets: set[str], by_policy: bool) -> None:
        self.secrets = secrets
        self.by_policy = by_policy

    @classmethod
    def of(cls, run: Run, settings: Mapping[str, Any], first_ports: bytes | None = None) -> Self:
        """`settings` are the workflow's. `first_ports`, the trigger's outputs as stored, stand in for `run`'s."""
        if first_ports:
            first_outputs = json_text.decode(first_ports, list[list[_Received] | None])
        else:
            first_outputs = run.node_runs[0][1].get("data", {}).get("main", ()) if run.node_runs else ()
        given = [item for port in (*first_outputs, *(entry.items for entry in run.stack)) for item in port or ()]
        policy = settings.get("redactionPolicy") or "none"
        by_policy = run.redacted or not (policy == "none" or (policy == "non-manual" and run.mode == "manual"))
        return cls(secrets_in(given).union(run.secrets), by_policy)

    def __bool__(self) -> bool:
        return bool(self.secrets) or self.by_policy

    def pass_on(self, run: Run) -> None:
        """To an execution that gets this one's data."""
        run.add_secrets(self.secrets)
        run.redacted |= self.by_policy

    def record(self, run: Run) -> dict[str, Any]:
        """`run.record()`, with n8n's marks of what its policy hid."""
        record = self.state(run).record()
        result = record["data"]["resultData"]
        result["runData"] = {name: list(map(self.node_run, runs)) for name, runs in result["runData"].items()}
        if self.by_policy:
            record["data"]["redactionInfo"] = {"isRedacted": True, "reason": _POLICY_MARK["reason"], "canReveal": False}
            for holder in (result, *(node_run for runs in result["runData"].values() for node_run in runs)):
                if "error" in holder:
                    holder["redactedError"] = {"type": holder.pop("error")["name"]}
        return record

    def state(self, run: Run) -> Run:
        """The run with its own texts hidden. Its node runs and items are left to `node_run` and `ports`."""
        reasons = [] if self.by_policy else [replace(each, message=self.text(each.message)) for each in run.reasons]
        error = run.error and self.error(run.error)
        return replace(run, error=error, reasons=reasons, custom_data=self.custom_data(run))

    def custom_data(self, run: Run) -> dict[str, str]:
        return dict(self._value(run.custom_data, keys=True))

    def node_run(self, node_run: NodeRun) -> NodeRun:
        shown = dict(node_run)
        for key in node_run.keys() & {"data", "inputOverride"}:
            shown[key] = {kind: self.ports(ports) for kind, ports in node_run[key].items()}
        for key in node_run.keys() & {"logs", "hints", "failedItems"}:
            shown[key] = [] if self.by_policy else self._value(node_run[key], keys=False)
        return shown | {"error": self.error(node_run["error"])} if "error" in node_run else shown

    def ports(self, ports: Ports) -> Ports:
        return [port and list(map(self._item, port)) for port in _decoded(ports)] if self else ports

    def error(self, error: dict[str, Any]) -> dict[str, Any]:
        place = {key: error[key] for key in ("node", "lineNumber") if key in error}
        if self.by_policy:
            return {"name": self.text(str(error.get("name"))), "message": HIDDEN_BY_POLICY} | place
        return dict(self._value(error, keys=False)) | place

    def text(self, text: str) -> str:
        if text in self.secrets:  # a short secret is hidden only so, as a whole value
            return HIDDEN
        for secret in self._within_text:
            text = text.replace(secret, HIDDEN)
        return text

    def file(self, content: bytes) -> bytes:
        for secret in self._within_text:
            content = content.replace(secret.encode(errors="replace"), HIDDEN.encode())
        return content

    @cached_property
    def _within_text(self) -> list[str]:
        """The longest first, since one may hold another."""
        spellings = {form for each in self.secrets if len(each) >= SHORTEST_WITHIN_DATA for form in _spellings(each)}
        return sorted(spellings, key=len, reverse=True)

    def _item(self, item: Any) -> Any:
        item = _decoded(item)
        if self.by_policy:
            return {"json": {}, "redaction": _POLICY_MARK} | {key: item[key] for key in item.keys() & {"pairedItem"}}
        shown = {key: self._value(value, keys=key == "json") for key, value in item.items()}
        for descriptor in shown["binary"].values() if isinstance(shown.get("binary"), dict) else ():
            with suppress(LookupError, TypeError, ValueError):  # user code can put anything in `binary`
                if (hidden := self.file(content := base64.b64decode(descriptor["data"] + "=="))) != content:
                    descriptor["data"] = base64.b64encode(hidden).decode()
        return shown

    def _value(self, value: Any, *, keys: bool) -> Any:
        """Only users' own objects have their `keys` searched: a caller could send one of ours as its secret."""
        if isinstance(value, str):
            return self.text(value)
        if not isinstance(value, dict | list):
            return value
        shown: Any = {} if isinstance(value, dict) else [None] * len(value)
        # A comprehension would take a second frame for each level, and a body may be nested almost to Python's limit.
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if keys and isinstance(key, str) and len(key) >= SHORTEST_WITHIN_DATA:
                key = self.text(key)
            shown[key] = self._value(inner, keys=keys)
        return shown


def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, inside JSON text, and with and without the escapes of a URL."""
    return secret, json_text.encode(secret).decode()[1:-1], quote(secret, "", errors="replace"), unquote(secret)


def _decoded(value: Any) -> Any:
    return json_text.decode(bytes(value)) if isinstance(value, Raw) else value
