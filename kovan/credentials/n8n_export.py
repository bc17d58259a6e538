"""Reads what `n8n export:credentials` writes, with or without `--decrypted`.

n8n encrypts each credential's data as `openssl enc -aes-256-cbc -md md5` would: the base64 of `Salted__`, eight bytes
of salt and the ciphertext. With key rotation, the id of a key that only n8n's database has comes first, and a colon.
"""

import base64
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from kovan.errors import UsageError
from kovan.settings.encryption import N8N_KEY_VARIABLE
from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.model.credentials import Credential

STANDARD_INPUT = Path("-")
_MOST_MIB = 64
_SALTED = b"Salted__"
# Without --output, n8n writes its log to standard output too, before the JSON.
_START = re.compile(r"^[ \t]*(\[\s*+[{\]]|\{)", re.MULTILINE)


class _Exported(msgspec.Struct):
    type: str
    name: str
    data: dict[str, Any] | str
    id: str | int | None = None


def read_export(path: Path, n8n_key: str | None) -> list[Credential]:
    """A file, standard input, or a folder as `--separate` writes it."""
    found = []
    for file in sorted(path.glob("*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]:
        document = read_json(file, list[_Exported] | _Exported, "Give the output of `n8n export:credentials`.")
        for each in document if isinstance(document, list) else [document]:
            data = each.data if isinstance(each.data, dict) else _decrypted(each.name, each.data, n8n_key)
            found.append(Credential(each.type, data, each.name, None if each.id is None else str(each.id)))
    if not found:
        raise UsageError(f"{path} holds no credentials.")
    return found


def read_json(path: Path, shape: Any, remedy: str) -> Any:
    """Its errors never quote the text, which holds secrets."""
    label = "Standard input" if path == STANDARD_INPUT else path
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
            content = file.read(_MOST_MIB * MIB + 1)
        if len(content) > _MOST_MIB * MIB:
            raise UsageError(f"{label} is larger than the limit of {_MOST_MIB} MiB. Split it.")
        text = content.decode(json.detect_encoding(content))
        start = found.start() if (found := _START.search(text)) else 0
        return json_text.decode(text[start:].encode(), shape)
    except OSError as error:
        raise UsageError(f"{label} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{label} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{label} cannot be used: {error}. {remedy}") from None


def _decrypted(name: str, text: str, n8n_key: str | None) -> dict[str, Any]:
    if not text:  # a credential that was created and never filled in
        return {}
    if not text.startswith(base64.b64encode(_SALTED)[:10].decode()):
        cause = "is encrypted with a key in n8n's database" if ":" in text[:37] else "has data that is not an object"
        raise UsageError(f"The credential {name!r} {cause}. Export it with `n8n export:credentials --decrypted`.")
    if not n8n_key:
        raise UsageError(
            f"The credential {name!r} is encrypted. Set {N8N_KEY_VARIABLE} as it is for n8n, or to the `encryptionKey` "
            "in n8n's file ~/.n8n/config."
        )
    try:
        content = base64.b64decode(text)
        key, vector = _key_and_vector(n8n_key, salt=content[8:16])
        cipher, unpadder = Cipher(algorithms.AES(key), modes.CBC(vector)).decryptor(), padding.PKCS7(128).unpadder()
        plain = unpadder.update(cipher.update(content[16:]) + cipher.finalize()) + unpadder.finalize()
        data: dict[str, Any] = json_text.decode(plain, dict[str, Any])
    except (ValueError, msgspec.DecodeError):
        raise UsageError(
            f"{N8N_KEY_VARIABLE} does not decrypt the credential {name!r}. Give the key of the n8n that exported it."
        ) from None
    return data


def _key_and_vector(n8n_key: str, salt: bytes) -> tuple[bytes, bytes]:
    """OpenSSL's `EVP_BytesToKey`. n8n gives it the low byte of each UTF-16 unit of the key."""
    password, digest, derived = n8n_key.encode("utf-16-le", "surrogatepass")[::2], b"", b""
    for _ in range(3):
        derived += (digest := hashlib.md5(digest + password + salt, usedforsecurity=False).digest())
    return derived[:32], derived[32:]
