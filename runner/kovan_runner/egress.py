"""Which helpers and HTTP hosts a tenant may use."""

import re

HELPERS = (
    "httpRequest",
    "request",
    "prepareBinaryData",
    "setBinaryDataBuffer",
    "assertBinaryData",
    "getBinaryDataBuffer",
    "binaryToString",
)

_HOST_PATTERN = re.compile(r"\*|(?:(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::\d{1,5})?", re.ASCII)


def host_pattern(written: str) -> str:
    if not _HOST_PATTERN.fullmatch(written.lower()):
        raise ValueError('a list of hosts without scheme or path, such as "api.example.com", "*.example.com:8443"')
    return written.lower()
