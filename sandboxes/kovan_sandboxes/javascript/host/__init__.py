"""Host calls: what the guest's JavaScript asks of Python. Each module is imported when it is first needed."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kovan_common import json_text

# Takes JSON values and memoryviews, which last only for the call. Gives a JSON value or bytes.
HostCall = Callable[..., Any]

_JSON, _BYTES, _ERROR = range(3)

_CALLS = {
    "zones.offsets": "zones:offsets",
    "text.encoding": "text:encoding_of",
    "text.decode": "text:decode",
    "intl.open": "intl.services:open_service",
    "intl.ask": "intl.services:ask",
    "intl.zoneName": "intl.dates:long_zone_name",
    "intl.canonical": "intl.locales:canonical_tags",
    "intl.supported": "intl.locales:supported_tags",
    "intl.values": "intl.locale_facts:supported_values",
    "intl.changeCase": "intl.words:change_case",
    "modules.resolve": "packages:resolve",
    "modules.load": "packages:load",
    "zlib.compress": "compression:compress",
    "zlib.decompress": "compression:decompress",
    "zlib.crc32": "compression:crc32",
    "crypto.digest": "crypto.digests:digest",
    "crypto.pbkdf2": "crypto.digests:pbkdf2",
    "crypto.scrypt": "crypto.digests:scrypt",
    "crypto.ciphers": "crypto.ciphers:descriptions",
    "crypto.cipherCheck": "crypto.ciphers:check",
    "crypto.cipherBlocks": "crypto.ciphers:transform_blocks",
    "crypto.cipherUpdate": "crypto.ciphers:update",
    "crypto.cipherFinish": "crypto.ciphers:finish",
    "crypto.keyGenerate": "crypto.keys:generate",
    "crypto.keyImport": "crypto.keys:import_key",
    "crypto.keyExport": "crypto.keys:export_key",
    "crypto.keyDescribe": "crypto.keys:describe",
    "crypto.fromJwk": "crypto.jwk:from_jwk",
    "crypto.toJwk": "crypto.jwk:to_jwk",
    "crypto.sign": "crypto.key_uses:sign",
    "crypto.verify": "crypto.key_uses:verify",
    "crypto.rsa": "crypto.key_uses:rsa_operation",
    "crypto.agree": "crypto.key_uses:agree",
}

HOST_CALLS = {name: f"{__name__}.{target}" for name, target in _CALLS.items()}


class HostError(Exception):
    """Reaches user code as an error of the class `kind`, with Node's `code` if there is one."""

    def __init__(self, message: str, kind: str = "Error", code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.code = code


class OnlyInNode(HostError):
    """The host lacks what was asked for, and Node may have it. Under `auto` the task moves there."""


class Stop(BaseException):
    """Ends the task from inside a host call. User code cannot catch it."""


class OutOfMemory(Stop):
    pass


class Crashed(Stop):
    """The guest failed outside user code's reach."""


def crash(stack: str) -> None:
    raise Crashed(stack)


def reply_to(
    calls: Mapping[str, HostCall], encoded: json_text.Bytes, attached: Iterable[tuple[int, memoryview]]
) -> tuple[int, json_text.Bytes]:
    """The kind and the bytes of the reply to a JSON list of a name and arguments, with bytes at some positions."""
    try:
        request = json_text.decode(encoded)
        for position, part in attached:
            request[position] = part
        reply = calls[request[0]](*request[1:])
        return (_BYTES, reply) if isinstance(reply, json_text.Bytes) else (_JSON, json_text.encode(reply))
    except MemoryError:
        raise OutOfMemory from None
    except HostError as error:
        return _ERROR, json_text.encode({"message": error.message, "kind": error.kind, "code": error.code})
    except Exception as error:
        described = {"message": str(error) or type(error).__name__, "description": getattr(error, "description", None)}
        return _ERROR, json_text.encode(described)
