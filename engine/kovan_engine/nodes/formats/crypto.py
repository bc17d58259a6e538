"""Crypto: hashes, HMACs and random text here, and the actions that need a key in `ciphers`."""

import asyncio
import base64
import hashlib
import hmac
import re
import secrets
import uuid
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item, Outputs, error_item
from kovan_engine.model.values.kinds import is_nullish, type_of
from kovan_engine.model.values.numbers import is_number
from kovan_engine.model.values.paths import set_key
from kovan_engine.model.values.text import to_text
from kovan_engine.node import Node, copy_of
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.node.expressions.templates import is_template
from kovan_engine.nodes.formats.base import Fields, FormatNode, attempt_each, paired, text_of
from kovan_engine.nodes.formats.encodings import encode

MAX_RANDOM_LENGTH = 65_536
_BYTES_WORTH_A_THREAD = 1 << 20

_HASHES = ("MD5", "SHA1", "SHA256", "SHA384", "SHA512", "SHA3-256", "SHA3-384", "SHA3-512")
_DIGEST = {"binaryData": False, "binaryPropertyName": "data", "value": "", "encoding": "hex"}
_CIPHER = {"value": "", "mode": "symmetric", "cipher": "aes-256-gcm"}
_ACTIONS: dict[str, Fields] = {
    "hash": _DIGEST,
    "hmac": _DIGEST,
    "sign": {"value": "", "algorithm": "", "encoding": "hex"},
    "generate": {"encodingType": "uuid", "stringLength": 32},
    "encrypt": _CIPHER,
    "decrypt": _CIPHER,
}
# Version 1 has its secrets among the parameters, and version 2 in a credential.
_SECRET_PARAMETERS = {"hmac": "secret", "sign": "privateKey"}
_SECRET_FIELDS = {
    "hmac": "hmacSecret",
    "sign": "signPrivateKey",
    "encrypt": "encryptionPublicKey",
    "decrypt": "encryptionPrivateKey",
}


class Crypto(FormatNode):
    versions = (1, 2)
    known = (
        *("action", "type", "dataPropertyName", *_SECRET_PARAMETERS.values()),
        *(name for defaults in _ACTIONS.values() for name in defaults),
    )
    late_choices = ("action", "mode")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        old = self.version == 1
        self._action = action = self.choice("action", *list(_ACTIONS)[: 4 if old else None])
        self._symmetric = action.endswith("crypt") and self.choice("mode", "symmetric", "asymmetric") == "symmetric"
        defaults = {"dataPropertyName": "data", **_ACTIONS[action]}
        if action in ("hash", "hmac"):
            defaults["type"] = "MD5" if old else "SHA256"
            if not is_template(self.parameters.get("type")):
                self.choice("type", *_HASHES)
        if old and action in _SECRET_PARAMETERS:
            defaults[_SECRET_PARAMETERS[action]] = ""
        unneeded = "value" if self.parameters.get("binaryData") else "binaryPropertyName"
        self.use(defaults, required=defaults.keys() - {unneeded})

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        stored_secret = self._stored_secret(call)

        async def work(index: int) -> Item:
            item, given = call.received[0][index], values.get((), index)
            reads_file = bool(given.get("binaryData"))
            if self._action == "generate":
                result = _random_text(given["encodingType"], given["stringLength"])
            else:
                name = to_text(given.get("binaryPropertyName"))
                content = await call.read_file(index, name) if reads_file else _bytes_of(given["value"], "data")
                secret = _bytes_of(given.get(_SECRET_PARAMETERS.get(self._action), stored_secret), "key")
                result = await self._transform(content, secret, values, index)
            fields = copy_of(item["json"])
            set_key(fields, to_text(given["dataPropertyName"]), result)
            return paired(index, fields, None if reads_file else item.get("binary"))

        outcomes = enumerate(await attempt_each(call, work))
        return [[self._failed(each, index) if isinstance(each, NodeError) else each for index, each in outcomes]]

    async def _transform(self, content: bytes, secret: bytes, values: Values, index: int) -> str:
        if self._action in ("hash", "hmac"):
            arguments = (text_of(values, "type", index), content, secret if self._action == "hmac" else None)
            large = len(content) > _BYTES_WORTH_A_THREAD
            result = await asyncio.to_thread(_digest, *arguments) if large else _digest(*arguments)
        else:
            from kovan_engine.nodes.formats import ciphers

            if self._action != "sign":
                cipher = text_of(values, "cipher", index) if self._symmetric else None
                work = ciphers.encrypt if self._action == "encrypt" else ciphers.decrypt
                return await asyncio.to_thread(work, content, secret, cipher)
            result = await asyncio.to_thread(ciphers.sign, content, secret, text_of(values, "algorithm", index))
        return _written(result, text_of(values, "encoding", index))

    def _stored_secret(self, call: Call) -> Any:
        if self.version == 1 or self._action not in _SECRET_FIELDS:
            return ""
        field = "encryptionPassphrase" if self._symmetric else _SECRET_FIELDS[self._action]
        credential = call.services.credentials.for_node(self.node.name, self.node.credentials, "crypto")
        if not credential.data.get(field):
            raise NodeError(f"The crypto credential {credential.name!r} has no {field}. Add it to the credential.")
        return credential.data[field]

    def _failed(self, error: NodeError, index: int) -> Item:
        if self.version == 1:
            return error_item(error.message, index)
        return paired(index, {"error": {"message": error.message, "name": "NodeOperationError", **error.details}})


def _bytes_of(value: Any, role: str) -> bytes:
    if type(value) is str:
        return encode(value)
    if is_nullish(value):
        received = to_text(value)
    elif type_of(value) == "object":
        kind = {"dict": "Object", "list": "Array"}.get(type(value).__name__, type(value).__name__)
        received = f"an instance of {kind}"
    else:
        received = f"type {type_of(value)} ({to_text(value)})"
    raise NodeError(
        f'The "{role}" argument must be of type string or an instance of Buffer, TypedArray, or DataView. '
        f"Received {received}",
        "Make it text first, with String() or JSON.stringify().",
        name="TypeError",
        code="ERR_INVALID_ARG_TYPE",
    )


def _digest(kind: str, content: bytes, key: bytes | None) -> bytes:
    if kind.upper() not in _HASHES:
        raise NodeError(f"The hash type {kind!r} is not supported. Use one of: {', '.join(_HASHES)}.")
    name = kind.lower().replace("-", "_")
    return hashlib.new(name, content).digest() if key is None else hmac.digest(key, content, name)


def _written(content: bytes, encoding: str) -> str:
    if encoding == "hex":
        return content.hex()
    if encoding == "base64":
        return base64.b64encode(content).decode()
    if encoding == "base64url":
        return base64.urlsafe_b64encode(content).decode().rstrip("=")
    raise NodeError(f"The encoding {encoding!r} is not supported. Use hex, base64 or base64url.")


def _random_text(kind: Any, length: Any) -> str:
    if kind == "uuid":
        return str(uuid.uuid4())
    if not is_number(length) or not 0 <= length <= MAX_RANDOM_LENGTH:
        raise NodeError(f"The length must be a number from 0 to {MAX_RANDOM_LENGTH:,}, and is {to_text(length)}.")
    length = int(length)
    if kind == "ascii":
        return "".join(chr(byte & 0x7F) for byte in secrets.token_bytes(length))
    return re.sub(r"\W", "", _written(secrets.token_bytes(length + 16), to_text(kind)))[:length]
