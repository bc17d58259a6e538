"""Symmetric ciphers. An open stream is kept for its task, under a number that the guest chooses."""

from collections.abc import Callable
from hmac import compare_digest
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.decrepit.ciphers import modes as old_modes
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

from kovan_sandboxes.javascript.host import HostError, OnlyInNode, task

_OPEN_CIPHER_BYTES = 4096
_POLY1305 = "chacha20-poly1305"


class Kind(NamedTuple):
    algorithm: Callable[[bytes], Any]
    mode: str
    key_length: int
    iv_length: int
    block_size: int


def _triple_des(key: bytes) -> TripleDES:
    return TripleDES((key + key)[:24])


_MODES: dict[str, Any] = {
    "cbc": modes.CBC,
    "ctr": modes.CTR,
    "cfb": old_modes.CFB,
    "cfb8": old_modes.CFB8,
    "ofb": old_modes.OFB,
}
_KINDS = {
    **{
        f"aes-{bits}-{mode}": Kind(algorithms.AES, mode, bits // 8, iv_length, block_size)
        for bits in (128, 192, 256)
        for mode, iv_length, block_size in [
            *(("cbc", 16, 16), ("ecb", 0, 16), ("gcm", 12, 1)),
            *((mode, 16, 1) for mode in ("ctr", "cfb", "cfb8", "ofb")),
        ]
    },
    **{f"aes{bits}": Kind(algorithms.AES, "cbc", bits // 8, 16, 16) for bits in (128, 192, 256)},
    **dict.fromkeys(("des-ede3-cbc", "des3"), Kind(_triple_des, "cbc", 24, 8, 8)),
    **dict.fromkeys(("des-ede3", "des-ede3-ecb"), Kind(_triple_des, "ecb", 24, 0, 8)),
    **dict.fromkeys(("des-ede", "des-ede-ecb"), Kind(_triple_des, "ecb", 16, 0, 8)),
    "des-ede-cbc": Kind(_triple_des, "cbc", 16, 8, 8),
    "chacha20": Kind(bytes, "stream", 32, 16, 1),
    _POLY1305: Kind(bytes, "stream", 32, 12, 1),
}


def descriptions() -> dict[str, dict[str, Any]]:
    return {
        name: {
            "mode": kind.mode,
            "name": name,
            "blockSize": kind.block_size,
            "ivLength": kind.iv_length,
            "keyLength": kind.key_length,
        }
        for name, kind in sorted(_KINDS.items())
    }


def check(name: str, key_length: int, iv_length: int) -> dict[str, Any]:
    if not (kind := _KINDS.get(name)):
        raise OnlyInNode(
            f"Unknown cipher: kovan's crypto.getCiphers() has no {name[:50]}", code="ERR_CRYPTO_UNKNOWN_CIPHER"
        )
    if not (8 <= iv_length <= 128 if kind.mode == "gcm" else iv_length == kind.iv_length):
        raise HostError("Invalid initialization vector", "TypeError", "ERR_CRYPTO_INVALID_IV")
    if key_length != kind.key_length:
        raise HostError("Invalid key length", "RangeError", "ERR_CRYPTO_INVALID_KEYLEN")
    return {"name": name, "blockSize": kind.block_size, "authenticates": kind.mode == "gcm" or name == _POLY1305}


def transform_blocks(name: str, key: bytes, iv: bytes, encrypts: bool, data: bytes) -> bytes:
    """The guest pads, and carries the chain from one call to the next in `iv`."""
    task.reserve(2 * len(data), "The data for the cipher")
    return bytes(_context(name, key, iv, encrypts).update(data))


def update(number: int, data: bytes, *opening: Any) -> bytes:
    """A stream's first data comes with all that is needed to open it."""
    task.reserve(2 * len(data), "The data for the cipher")
    streams = task.kept
    if opening:
        name, key, iv, encrypts, associated = opening
        task.reserve(len(streams) * _OPEN_CIPHER_BYTES, "Keeping so many ciphers unfinished")
        context = _context(name, key, iv, encrypts)
        if _KINDS[name].mode == "gcm":
            context.authenticate_additional_data(associated)
        streams[number] = context, name, key, iv
    return bytes(streams[number][0].update(data))


def finish(number: int, tag: bytes | None, associated: bytes, plain: bytes) -> bytes:
    """Close a stream. One that authenticates gives its tag, or checks `tag` if it decrypts.

    The library has Poly1305's form only for whole messages, so that one needs `associated` and `plain` again.
    """
    context, name, key, iv = task.kept.pop(number)
    try:
        if _KINDS[name].mode == "gcm":
            return bytes(context.finalize() + context.tag if tag is None else context.finalize_with_tag(tag))
        if name != _POLY1305:
            return b""
        task.reserve(2 * len(plain), "The data for the cipher")
        own = aead.ChaCha20Poly1305(key).encrypt(iv, plain, associated)[-16:]
        if tag is not None and (not tag or not compare_digest(own[: len(tag)], tag)):
            raise InvalidTag
    except (InvalidTag, ValueError):
        raise HostError("Unsupported state or unable to authenticate data") from None
    return own


def _context(name: str, key: bytes, iv: bytes, encrypts: bool) -> Any:
    kind = _KINDS[name]
    cipher: Cipher[Any]
    if kind.mode == "stream":
        cipher = Cipher(algorithms.ChaCha20(key, iv if len(iv) == 16 else b"\1\0\0\0" + iv), None)
    elif kind.mode == "gcm":
        cipher = Cipher(kind.algorithm(key), modes.GCM(iv, min_tag_length=4))
    else:
        cipher = Cipher(kind.algorithm(key), _MODES[kind.mode](iv) if iv else modes.ECB())
    return cipher.encryptor() if encrypts else cipher.decryptor()
