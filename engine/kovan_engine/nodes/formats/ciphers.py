"""The Crypto node's signatures and encryption. What n8n encrypted can be read here, and the other way round."""

import base64
import hashlib
import re
import secrets
from typing import Any

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

from kovan_engine.errors import NodeError
from kovan_engine.nodes.formats.encodings import from_base64

_HASHES: dict[str, Any] = {
    "sha3224": hashes.SHA3_224,
    "sha3256": hashes.SHA3_256,
    "sha3384": hashes.SHA3_384,
    "sha3512": hashes.SHA3_512,
    "sha512224": hashes.SHA512_224,
    "sha512256": hashes.SHA512_256,
    "sha224": hashes.SHA224,
    "sha256": hashes.SHA256,
    "sha384": hashes.SHA384,
    "sha512": hashes.SHA512,
    "sha1": hashes.SHA1,
    "md5": hashes.MD5,
}
_KEY_SIZES = {"aes-128-gcm": 16, "aes-192-gcm": 24, "aes-256-gcm": 32, "chacha20-poly1305": 32}
_OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
# A message is its version, salt, nonce and tag, and then the cipher text.
_VERSION = b"\x01"
_SALT, _NONCE, _TAG = slice(1, 17), slice(17, 29), slice(29, 45)
_MAX_PEM_BYTES = 7000  # an RSA key of 8,192 bits; checking a larger one takes minutes
_UNREADABLE = "Decryption failed: wrong passphrase, key, cipher, or corrupted payload"


def sign(content: bytes, pem: bytes, algorithm: str) -> bytes:
    """`algorithm` is one of OpenSSL's names, such as RSA-SHA256 or sha256WithRSAEncryption."""
    bare = re.sub(r"[^a-z0-9]", "", algorithm.lower())
    chosen = next((made() for name, made in _HASHES.items() if name in bare), None)
    if chosen is None:
        raise NodeError(f"The algorithm {algorithm!r} is not supported. Use one with MD5, SHA-1, SHA-2 or SHA-3.")
    key = _key(pem, private=True)
    try:
        if isinstance(key, rsa.RSAPrivateKey):
            return key.sign(content, padding.PKCS1v15(), chosen)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key.sign(content, ec.ECDSA(chosen))
    except (ValueError, UnsupportedAlgorithm) as error:
        raise NodeError(f"This key cannot sign with {algorithm}: {error}") from None
    raise NodeError("The private key is of a kind that is not supported. Use an RSA or an elliptic-curve key.")


def encrypt(content: bytes, secret: bytes, cipher: str | None) -> str:
    """With a `cipher`, the secret is a passphrase. Without one, it is an RSA key."""
    if cipher is None:
        try:
            return base64.b64encode(_rsa_key(secret, private=False).encrypt(content, _OAEP)).decode()
        except ValueError:
            raise NodeError("Plaintext is too large for the RSA key. Use symmetric mode for larger data.") from None
    head = _VERSION + secrets.token_bytes(_NONCE.stop - _SALT.start)
    sealed = _cipher(cipher, secret, head[_SALT]).encrypt(head[_NONCE], content, None)
    return base64.b64encode(head + sealed[len(content) :] + sealed[: len(content)]).decode()


def decrypt(text: bytes, secret: bytes, cipher: str | None) -> str:
    message = from_base64(text.decode())
    if cipher is not None and (len(message) < _TAG.stop or not message.startswith(_VERSION)):
        raise NodeError("Ciphertext is malformed or truncated", "It must be the whole output of the Encrypt action.")
    try:
        if cipher is None:
            content: bytes = _rsa_key(secret, private=True).decrypt(message, _OAEP)
        else:
            sealed = message[_TAG.stop :] + message[_TAG]
            content = _cipher(cipher, secret, message[_SALT]).decrypt(message[_NONCE], sealed, None)
    except (InvalidTag, ValueError):
        raise NodeError(_UNREADABLE) from None
    return content.decode(errors="replace")


def _cipher(name: str, passphrase: bytes, salt: bytes) -> AESGCM | ChaCha20Poly1305:
    if name not in _KEY_SIZES:
        raise NodeError(f"The cipher {name!r} is not supported. Use one of: {', '.join(_KEY_SIZES)}.")
    key = hashlib.scrypt(passphrase, salt=salt, n=1 << 16, r=8, p=1, maxmem=128 << 20, dklen=_KEY_SIZES[name])
    return AESGCM(key) if name.startswith("aes") else ChaCha20Poly1305(key)


def _rsa_key(pem: bytes, *, private: bool) -> Any:
    key = _key(pem, private=private)
    if not isinstance(key, (rsa.RSAPrivateKey, rsa.RSAPublicKey)):
        raise NodeError("Asymmetric encryption needs an RSA key.")
    return key


def _key(pem: bytes, *, private: bool) -> Any:
    if len(pem) > _MAX_PEM_BYTES:
        raise NodeError(f"The key is over {_MAX_PEM_BYTES:,} bytes long. Give one key of at most 8,192 bits.")
    pem = pem.replace(b"\\n", b"\n")  # as copied out of a JSON key file
    try:
        return serialization.load_pem_private_key(pem, None) if private else serialization.load_pem_public_key(pem)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        kind = "private" if private else "public"
        raise NodeError(f"The {kind} key cannot be read. Give it as PEM text, without a passphrase.") from None
