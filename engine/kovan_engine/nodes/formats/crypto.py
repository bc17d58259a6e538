"""Crypto: hashes, HMACs and random text here, and the actions that need a key in `ciphers`."""

import asyncio
import base64
import hashlib
import hmac
import re
import secrets
import uuid
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.numbers import is_number
from kovan_engine.model.values.paths import set_key
from kovan_engine.node import Call, Item, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.formats.encodings import encode

MAX_RANDOM_LENGTH = 65_536
_BYTES_WORTH_A_THREAD = 1 << 20

_HASHES = ("MD5", "SHA1", "SHA256", "SHA384", "SHA512", "SHA3-256", "SHA3-384", "SHA3-512")
_ACTIONS = ("hash", "hmac", "sign", "generate")
_DIGESTS, _CIPHERS = {"action": ("hash", "hmac")}, {"action": ("encrypt", "decrypt")}
# Version 1 has its secrets among the parameters, and version 2 in a credential.
_SECRET_PARAMETERS = {"hmac": "secret", "sign": "privateKey"}
_SECRET_FIELDS = {
    "hmac": "hmacSecret",
    "sign": "signPrivateKey",
    "encrypt": "encryptionPublicKey",
    "decrypt": "encryptionPrivateKey",
}


class Crypto(NodeType):
    versions = (1, 2)
    known = (
        kit.choice("action", *_ACTIONS, late=True, before=2),
        kit.choice("action", *_ACTIONS, "encrypt", "decrypt", late=True),
        kit.choice("mode", "symmetric", "asymmetric", late=True, when=_CIPHERS),
        *kit.only(
            Parameter("dataPropertyName", "data"),
            Parameter("type", "MD5", choices=_HASHES, when=_DIGESTS, before=2),
            Parameter("type", "SHA256", choices=_HASHES, when=_DIGESTS),
            Parameter("binaryData", False, when=_DIGESTS),
            Parameter("binaryPropertyName", "data", when={"binaryData": True}),
            Parameter("value", "", when={"binaryData": False}),
            Parameter("value", "", when={"action": ("sign", "encrypt", "decrypt")}),
            Parameter("encoding", "hex", when={"action": ("hash", "hmac", "sign")}),
            Parameter("algorithm", "", when={"action": "sign"}),
            Parameter("cipher", "aes-256-gcm", when={"mode": "symmetric"}),
            *kit.only(Parameter("encodingType", "uuid"), Parameter("stringLength", 32), when={"action": "generate"}),
            *(Parameter(name, "", when={"action": action}, before=2) for action, name in _SECRET_PARAMETERS.items()),
            required=True,
        ),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._action: str = self.parameters["action"]
        self._symmetric = self.parameters.get("mode") == "symmetric"
        if kit.is_template(self.parameters.get("binaryData")) and "value" in self.missing:
            self.missing.remove("value")  # the expression may choose the file

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        stored_secret = self._stored_secret(call)

        async def work(index: int) -> Item:
            item, given = call.received[0][index], values.get((), index)
            reads_file = bool(given.get("binaryData"))
            if self._action == "generate":
                result = _random_text(given["encodingType"], given["stringLength"])
            else:
                name = kit.to_text(given.get("binaryPropertyName"))
                content = await call.read_file(index, name) if reads_file else _bytes_of(given["value"], "data")
                secret = _bytes_of(given.get(_SECRET_PARAMETERS.get(self._action), stored_secret), "key")
                result = await self._transform(content, secret, values, index)
            fields = kit.copy_of(item["json"])
            set_key(fields, kit.to_text(given["dataPropertyName"]), result)
            return kit.paired(index, fields, None if reads_file else item.get("binary"))

        made: list[Any] = await call.each(work)
        return [[self._failed(each, index) if isinstance(each, NodeError) else each for index, each in enumerate(made)]]

    async def _transform(self, content: bytes, secret: bytes, values: Values, index: int) -> str:
        if self._action in ("hash", "hmac"):
            arguments = (values.text("type", index), content, secret if self._action == "hmac" else None)
            large = len(content) > _BYTES_WORTH_A_THREAD
            result = await asyncio.to_thread(_digest, *arguments) if large else _digest(*arguments)
        else:
            from kovan_engine.nodes.formats import ciphers

            if self._action != "sign":
                cipher = values.text("cipher", index) if self._symmetric else None
                work = ciphers.encrypt if self._action == "encrypt" else ciphers.decrypt
                return await asyncio.to_thread(work, content, secret, cipher)
            result = await asyncio.to_thread(ciphers.sign, content, secret, values.text("algorithm", index))
        return _written(result, values.text("encoding", index))

    def _stored_secret(self, call: Call) -> Any:
        if self.version == 1 or self._action not in _SECRET_FIELDS:
            return ""
        field = "encryptionPassphrase" if self._symmetric else _SECRET_FIELDS[self._action]
        credential = call.credential("crypto")
        if not credential.data.get(field):
            raise NodeError(f"The crypto credential {credential.name!r} has no {field}. Add it to the credential.")
        return credential.data[field]

    def _failed(self, error: NodeError, index: int) -> Item:
        if self.version == 1:
            return kit.error_item(error.message, index)
        return kit.paired(index, {"error": {"message": error.message, "name": "NodeOperationError", **error.details}})


def _bytes_of(value: Any, role: str) -> bytes:
    if type(value) is str:
        return encode(value)
    if kit.is_nullish(value):
        received = kit.to_text(value)
    elif type_of(value) == "object":
        kind = {"dict": "Object", "list": "Array"}.get(type(value).__name__, type(value).__name__)
        received = f"an instance of {kind}"
    else:
        received = f"type {type_of(value)} ({kit.to_text(value)})"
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
        raise NodeError(f"The length must be a number from 0 to {MAX_RANDOM_LENGTH:,}, and is {kit.to_text(length)}.")
    length = int(length)
    if kind == "ascii":
        return "".join(chr(byte & 0x7F) for byte in secrets.token_bytes(length))
    return re.sub(r"\W", "", _written(secrets.token_bytes(length + 16), kit.to_text(kind)))[:length]
