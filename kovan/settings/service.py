"""The settings of `kovan serve`, `worker` and `run`. They load without the engine, so the runner can start first."""

import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kovan.errors import UsageError
from kovan.settings.folders import home_of, integrations_of
from kovan.settings.limits import time_zone
from kovan.settings.network import network_rules
from kovan.settings.variables import Variables, read_text
from kovan_common.constants import CONVERSATION_TTL_HOURS, DEFAULT_TENANT, MIB, VECTOR_STORE_TTL_HOURS, variable_suffix
from kovan_common.network.connections import NetworkRules

TOKEN_FILE = "api-token"
# Variables that start so are shown neither to the runner nor to workflows.
ENGINE_SECRETS = (
    "KOVAN_ENCRYPTION_KEY",
    "N8N_ENCRYPTION_KEY",
    "KOVAN_CREDENTIALS",
    "KOVAN_VARS",
    "KOVAN_API_TOKEN",
    "DB_",
    "QUEUE_BULL_",
)
# n8n's log levels, as Python's. kovan logs nothing as critical.
_LOG_LEVELS = {"debug": "debug", "info": "info", "warn": "warning", "error": "error", "silent": "critical"}
_PREFIXES = {
    "N8N_ENDPOINT_WEBHOOK": "webhook",
    "N8N_ENDPOINT_WEBHOOK_WAIT": "webhook-waiting",
    "N8N_ENDPOINT_FORM": "form",
    "N8N_ENDPOINT_FORM_WAIT": "form-waiting",
    "N8N_ENDPOINT_MCP": "mcp",
}


@dataclass(frozen=True, kw_only=True)
class RunningSettings:
    """For a process that runs executions."""

    home: Path
    credentials: Path
    integrations: Path  # the folder that holds their node_modules
    tenant_tokens: dict[str, str | None] = field(repr=False)  # every tenant but the default one
    variables: dict[str, dict[str, Any]] = field(repr=False)  # each tenant's $vars
    base_url: str | None
    waiting_prefix: str
    form_waiting_prefix: str
    timezone: str
    environment: dict[str, str] | None = field(repr=False)  # the default tenant's $env
    network: NetworkRules
    http_response_mib: int
    conversation_ttl_hours: float
    vector_store_ttl_hours: float
    slots: int
    grace_s: float


@dataclass(frozen=True, kw_only=True)
class ServingSettings:
    """For a process that accepts executions."""

    host: str
    port: int
    token: str | None = field(repr=False)
    body_bytes: int
    upload_bytes: int
    lowest_body_rate: float  # bytes a second
    proxy_hops: int
    webhook_prefix: str
    form_prefix: str
    mcp_prefix: str


def in_queue_mode(variables: Variables) -> bool:
    return variables.choice("EXECUTIONS_MODE", "regular", ("regular", "queue")) == "queue"


def running_settings(variables: Variables) -> RunningSettings:
    home = home_of(variables)
    slots = variables.integer("N8N_CONCURRENCY_PRODUCTION_LIMIT", 1000, minimum=-1)
    tenant_tokens = _tenant_tokens(variables)
    private = (*ENGINE_SECRETS, "N8N_RUNNERS_AUTH_TOKEN")
    public = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    return RunningSettings(
        home=home,
        credentials=variables.read("KOVAN_CREDENTIALS_DIR", home / "credentials", Path),
        integrations=integrations_of(variables),
        tenant_tokens=tenant_tokens,
        variables={
            tenant: variables.read(f"KOVAN_VARS{variable_suffix(tenant)}", {}, _vars, secret=True)
            for tenant in (DEFAULT_TENANT, *tenant_tokens)
        },
        base_url=variables.read("N8N_WEBHOOK_URL", None, _base_url) or variables.read("WEBHOOK_URL", None, _base_url),
        waiting_prefix=_prefix(variables, "N8N_ENDPOINT_WEBHOOK_WAIT"),
        form_waiting_prefix=_prefix(variables, "N8N_ENDPOINT_FORM_WAIT"),
        timezone=variables.read("GENERIC_TIMEZONE", "America/New_York", time_zone),
        environment=None if variables.flag("N8N_BLOCK_ENV_ACCESS_IN_NODE", True) else public,
        network=_network_rules(variables),
        http_response_mib=variables.integer("KOVAN_HTTP_RESPONSE_MIB", 512, minimum=1),
        conversation_ttl_hours=variables.number("KOVAN_CONVERSATION_TTL_HOURS", CONVERSATION_TTL_HOURS, maximum=1e6),
        vector_store_ttl_hours=max(
            variables.number("N8N_VECTOR_STORE_TTL_HOURS", VECTOR_STORE_TTL_HOURS, minimum=-1, maximum=1e6), 0
        ),
        slots=slots if slots > 0 else 2**31,
        grace_s=variables.number("N8N_GRACEFUL_SHUTDOWN_TIMEOUT", 30),
    )


def _network_rules(variables: Variables) -> NetworkRules:
    rules = network_rules(variables)
    if not (path := variables.text("KOVAN_CONFIG", None)):
        return rules
    from kovan.settings.config_file import load_config_file

    file = load_config_file(path, requester_tokens=False)
    return replace(rules, package_hosts=file.limits.network_rules.package_hosts)


def serving_settings(variables: Variables) -> ServingSettings:
    names_by_prefix: dict[str, str] = {}
    for name in _PREFIXES:
        if (other := names_by_prefix.setdefault(_prefix(variables, name), name)) != name:
            raise UsageError(f"{other} and {name} are the same. Change one.")
    return ServingSettings(
        host=variables.text("N8N_LISTEN_ADDRESS", "127.0.0.1"),
        port=variables.integer("N8N_PORT", 5678, maximum=65535),
        token=api_token(variables),
        body_bytes=int(variables.number("N8N_PAYLOAD_SIZE_MAX", 16, minimum=0.001) * MIB),
        upload_bytes=int(variables.number("N8N_FORMDATA_FILE_SIZE_MAX", 200, minimum=0.001) * MIB),
        lowest_body_rate=variables.number("KOVAN_LOWEST_BODY_RATE_KIB", 4) * 1024,
        proxy_hops=variables.integer("N8N_PROXY_HOPS", 0),
        webhook_prefix=_prefix(variables, "N8N_ENDPOINT_WEBHOOK"),
        form_prefix=_prefix(variables, "N8N_ENDPOINT_FORM"),
        mcp_prefix=_prefix(variables, "N8N_ENDPOINT_MCP"),
    )


def log_settings(variables: Variables) -> tuple[str, bool]:
    """The level, and whether lines are JSON."""
    level = _LOG_LEVELS[variables.choice("N8N_LOG_LEVEL", "info", tuple(_LOG_LEVELS))]
    return level, variables.choice("N8N_LOG_FORMAT", "text", ("text", "json")) == "json"


def node_restrictions(variables: Variables) -> tuple[list[str], list[str]]:
    """The only node types that may be used, if any are named, and those that may not."""
    return variables.read("NODES_INCLUDE", [], _node_types), variables.read("NODES_EXCLUDE", [], _node_types)


def api_token(variables: Variables) -> str | None:
    token = variables.text("KOVAN_API_TOKEN", None, secret=True)
    return token and _strong(token, "KOVAN_API_TOKEN")


def stored_token(home: Path) -> str:
    """The operator's token, made at the first start."""
    path = home / TOKEN_FILE
    if not (token := read_text(path, "KOVAN_HOME").strip() if path.exists() else ""):
        try:
            home.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_text(f"{(token := secrets.token_urlsafe(32))}\n")
        except OSError as error:
            raise UsageError(f"KOVAN_HOME is {home}, which cannot be written: {error.strerror}.") from None
    return _strong(token, f"The token in {path}")


def _strong(token: str, setting: str) -> str:
    from kovan_common.auth import weakness

    if why := weakness(token):
        raise UsageError(f"{setting} {why}")
    return token


def _tenant_tokens(variables: Variables) -> dict[str, str | None]:
    if not (path := variables.text("KOVAN_CONFIG", None)):
        return {}
    from kovan.settings.config_file import load_config_file

    tenants = load_config_file(path).tenants
    tokens = {name: each.requester_token for name, each in tenants.items() if each.broker is None and name != "default"}
    given = [token for token in tokens.values() if token]
    if len(set(given)) < len(given):
        raise UsageError(f"Two tenants in {path} have the same token. Give each its own.")
    if len({variable_suffix(name.upper()) for name in tokens}) < len(tokens):  # they would share their credentials
        raise UsageError(f"Two tenants in {path} have names that differ only in case, `-`, `.` or `_`. Rename one.")
    return tokens


def _vars(text: str) -> dict[str, Any]:
    try:
        given = json.loads(text)
        if isinstance(given, dict) and given.keys() == {"data", "nextCursor"}:  # the answer of n8n's API
            given = given["data"]
        return given if isinstance(given, dict) else {each["key"]: each["value"] for each in given}
    except (ValueError, TypeError, KeyError):
        raise ValueError('a JSON object such as {"region": "eu"}, or n8n\'s list of variables') from None


def _node_types(text: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(names := json.loads(text), list) and all(isinstance(name, str) for name in names):
            return names
    raise ValueError('a JSON list such as ["n8n-nodes-base.code"]')


def _prefix(variables: Variables, name: str) -> str:
    return variables.read(name, _PREFIXES[name], _path_prefix)


def _path_prefix(text: str) -> str:
    path = text.strip("/")
    # Under /executions, a browser would send the pages' session to webhooks.
    if not re.fullmatch(r"(?!(executions|api/v1)(/|$))[\w~-][\w.~-]*(/[\w~-][\w.~-]*)*", path, re.ASCII):
        raise ValueError("a path such as `hooks`, outside `executions` and `api/v1`")
    return path


def _base_url(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise ValueError("an address such as https://hooks.example.com/")
    return text.rstrip("/") + "/"
