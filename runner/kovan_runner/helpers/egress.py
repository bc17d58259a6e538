"""Which helpers and HTTP hosts a tenant may use."""

import re

from kovan_common import json_text
from kovan_runner.config import Tenant
from kovan_sandboxes.protocol.frames import HELPERS

HTTP_REQUEST, LEGACY_REQUEST = "helpers.httpRequest", "helpers.request"

_HOST_PATTERN = r"\*|(?:(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?"


def refusal(message: str) -> bytes:
    """The failure of a call, in the shape that n8n gives it."""
    return json_text.encode({"name": "NotAllowedError", "message": message})


def helper_refusal(name: str, tenant: Tenant) -> bytes | None:
    family, _, helper = name.partition(".")
    if family != "helpers" or helper not in HELPERS:
        return refusal(f"There is no helper named {name[:100]!r}.")
    if helper in tenant.helpers or "*" in tenant.helpers:
        return None
    return refusal(f"{name} is not allowed. Ask the operator to add {helper} to {tenant.setting('helpers')}.")


def needs_host_checks(name: str, tenant: Tenant) -> bool:
    return name in (HTTP_REQUEST, LEGACY_REQUEST) and "*" not in tenant.http_hosts


def host_pattern(written: str) -> str:
    if not re.fullmatch(_HOST_PATTERN, written.lower()):
        raise ValueError('a list of hosts without scheme or path, such as "api.example.com", "*.example.com:8443"')
    return written.lower()
