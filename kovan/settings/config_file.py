"""kovan.toml. Every fault in it is reported at once, each by its field."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from kovan.errors import UsageError
from kovan.settings.limits import LIMITS, Parse, broker_url, hosts, text, with_limits
from kovan.settings.variables import HIDDEN, Setting, number, read_text
from kovan_common.constants import DEFAULT_TENANT
from kovan_runner.config import Broker, Tenant

_TENANT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_PASTED = {
    "\u00a0": "It has a no-break space: replace that with an ordinary one.",
    "[\u201c\u201d]": 'It has curly quotes: replace them with ".',
    "(?m)^```": "It has a Markdown fence: remove the lines that begin with ```.",
}
_LIMITS = {key: limit.parse for key, limit in LIMITS.items()}
_TOKEN: dict[str, Parse] = {"token": text, "token_file": text}
# Only `kovan serve` and its workers use these.
QUOTAS: dict[str, Parse] = {
    "stored_mib": number(1, 2**40),
    "backlog": number(0, 2**60),
    "engine_memory_mib": number(64, 2**30),
    "execution_cpu_s": number(0.1, 2**30, whole=False),
    "bodies_mib": number(1, 2**30),
}
_TENANT = _LIMITS | QUOTAS | _TOKEN | {"broker": broker_url, "runner_token": text, "runner_token_file": text}
_BROKER = _TOKEN | {"url": broker_url}
_RUNNER = {
    "slots": number(1, 100_000),
    "memory_mib": number(64, 16_777_216),
    "libraries": text,
    "node": text,
    "page_token": text,
    "page_token_file": text,
}


class ConfigFile(NamedTuple):
    limits: Tenant  # `[limits]` over the base: what a tenant with an empty table gets
    tenants: dict[str, Tenant]
    broker_url: str | None  # `[broker]`: where runners find kovan's own broker,
    broker_token: str | None  # and the token that they show to it
    runner: dict[str, Any]  # `[runner]`, by field of RunnerConfig
    in_force: list[Setting]
    quotas: dict[str, dict[str, int]]  # of each tenant of `kovan serve`, as far as the file gives them


def load_config_file(
    path: str | os.PathLike[str], base: Tenant | None = None, *, requester_tokens: bool = True
) -> ConfigFile:
    """Read the file over the limits of `base`. Raises UsageError. A runner needs no `requester_tokens`."""
    document = _parse(os.fspath(path))
    reader = _Reader(os.fspath(path), requester_tokens)
    config = reader.read(document, base or Tenant())
    if reader.faults:
        raise UsageError(f"{os.fspath(path)} is refused:" + "".join(f"\n  {fault}" for fault in reader.faults))
    return config


def _parse(path: str) -> dict[str, Any]:
    if not (written := read_text(path, "--config")).strip():
        raise UsageError(f"{path} is empty. Give it a [limits] or [tenants.NAME] table, or name no config file.")
    try:
        return tomllib.loads(written)
    except tomllib.TOMLDecodeError as error:
        # The line itself is not shown, because it may hold a token.
        causes = [cause for mark, cause in _PASTED.items() if re.search(mark, written)]
        raise UsageError(" ".join([f"{path} is not valid TOML: {error}.", *causes])) from None


def _take_quotas(values: dict[str, Any]) -> dict[str, int]:
    return {key: values.pop(key) for key in QUOTAS if key in values}


class _Reader:
    def __init__(self, path: str, requester_tokens: bool) -> None:
        self._requester_tokens = requester_tokens
        self._path = path
        self._in_force: list[Setting] = []
        self._quotas: dict[str, dict[str, int]] = {}
        self.faults: list[str] = []

    def read(self, document: dict[str, Any], base: Tenant) -> ConfigFile:
        for key in document:
            self._check_known("", key, ("limits", "tenants", "broker", "runner", "integrations"))
        rules = replace(base.network_rules, package_hosts=self._package_hosts(document.get("integrations", {})))
        base = msgspec.structs.replace(base, network_rules=rules)
        values = self._fields("limits", document.get("limits", {}), _LIMITS | QUOTAS)
        usual_quotas = _take_quotas(values)
        limits = with_limits(base, values, {key: f"limits.{key}" for key in values})
        tables = self._table("tenants", document.get("tenants", {}))
        tenants = {name: self._tenant(name, table, limits) for name, table in tables.items()}
        broker = self._fields("broker", document.get("broker", {}), _BROKER)
        broker_token = self._secret("broker", broker, "token")
        self._check_distinct(tenants.values(), broker_token)
        runner = self._fields("runner", document.get("runner", {}), _RUNNER)
        if page_token := self._secret("runner", runner, "page_token"):
            runner["page_token"] = page_token
        if "libraries" in runner:
            runner["libraries"] = self._beside_file(runner["libraries"])
        served = (DEFAULT_TENANT, *(name for name, tenant in tenants.items() if not tenant.broker))
        quotas = {name: usual_quotas | self._quotas.get(name, {}) for name in served}
        return ConfigFile(limits, tenants, broker.get("url"), broker_token, runner, self._in_force, quotas)

    def _package_hosts(self, table: object) -> dict[str, tuple[str, ...]]:
        tables = self._table("integrations", table).items()
        found = {name: self._fields(f'integrations."{name}"', each, {"hosts": hosts}) for name, each in tables}
        return {name: values["hosts"] for name, values in found.items() if values}

    def _tenant(self, name: str, table: object, limits: Tenant) -> Tenant:
        place, faults_before = f"tenants.{name}", len(self.faults)
        if not _TENANT_NAME.fullmatch(name):
            self.faults.append(f"{place}: a tenant's name is up to 64 letters, digits, '_', '.' and '-'.")
        values = self._fields(place, table, _TENANT)
        self._quotas[name] = _take_quotas(values)
        token_setting = f"{place}.token_file" if "token_file" in values else f"{place}.token"
        if "broker" not in values and not self._requester_tokens:
            values.pop("token_file", None)
        url, token = values.pop("broker", None), self._secret(place, values, "token")
        if url and not token and len(self.faults) == faults_before:
            self.faults.append(f"{place}.token_file is missing: it holds that n8n's N8N_RUNNERS_AUTH_TOKEN.")
        runner_token = self._secret(place, values, "runner_token")
        if url and runner_token:
            self.faults.append(f"{place}.runner_token is for tenants of kovan's own broker, but {place}.broker is set.")
        tenant = with_limits(limits, values, {key: f"{place}.{key}" for key in LIMITS})
        broker = Broker(url, token or "", token_setting) if url else None
        return msgspec.structs.replace(
            tenant, name=name, broker=broker, requester_token=None if url else token, runner_token=runner_token
        )

    def _check_distinct(self, tenants: Iterable[Tenant], broker_token: str | None) -> None:
        """A token or a broker decides the tenant, so no two may share one."""
        owners = {broker_token: "broker.token"}
        for tenant in tenants:
            url = tenant.broker.url if tenant.broker else None
            for key, value in (
                ("broker", url),
                ("token", tenant.requester_token),
                ("runner_token", tenant.runner_token),
            ):
                place = f"tenants.{tenant.name}.{key}"
                if value and (owner := owners.setdefault(value, place)) != place:
                    self.faults.append(f"{place} is the same as {owner}. Give each its own.")

    def _fields(self, place: str, table: object, parsers: dict[str, Parse]) -> dict[str, Any]:
        values = {}
        for key, written in self._table(place, table).items():
            if not self._check_known(f"{place}.", key, parsers):
                continue
            secret = key.endswith("token")
            try:
                values[key] = parsers[key](written)
            except ValueError as expected:
                self.faults.append(f"{place}.{key} must be {expected}{'' if secret else f', not {written!r}'}.")
            else:
                self._in_force.append(Setting(f"{place}.{key}", HIDDEN if secret else values[key], self._path))
        return values

    def _table(self, place: str, table: object) -> dict[str, Any]:
        if isinstance(table, dict):
            return table
        self.faults.append(f"{place} must be a table, begun by the line [{place}].")
        return {}

    def _check_known(self, prefix: str, key: str, known: Iterable[str]) -> bool:
        if key in known:
            return True
        close = difflib.get_close_matches(key.lower(), list(known), n=1)
        remedy = f"Did you mean {prefix}{close[0]}?" if close else f"Known here: {', '.join(known)}."
        self.faults.append(f"{prefix}{key} is not a setting. {remedy}")
        return False

    def _secret(self, place: str, values: dict[str, Any], key: str) -> str | None:
        """Take `key` or `key_file` out of `values`."""
        written: str | None = values.pop(key, None)
        if (path := values.pop(f"{key}_file", None)) is None:
            return written
        if written:
            self.faults.append(f"{place} has both {key} and {key}_file. Keep one.")
        try:
            if secret := read_text(self._beside_file(path), f"{place}.{key}_file").strip():
                return secret
            self.faults.append(f"{place}.{key}_file names {path}, which is empty.")
        except UsageError as error:
            self.faults.append(str(error))
        return None

    def _beside_file(self, path: str) -> str:
        return os.path.join(os.path.dirname(os.path.abspath(self._path)), path)
