"""Signatures, RSA encryption and key agreement."""

from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa, utils

from kovan_sandboxes.javascript.host import HostError, OnlyInNode
from kovan_sandboxes.javascript.host.crypto import keys

_PKCS1, _OAEP, _PSS = 1, 4, 6  # OpenSSL's numbers
_SALT_AS_DIGEST = -1


def sign(der: bytes, data: bytes, algorithm: str | None, options: dict[str, Any]) -> bytes:
    key = keys.from_der(der)
    signature: bytes = key.sign(data, *_scheme(key.public_key(), algorithm, options, padding.PSS.MAX_LENGTH))
    if size := _plain_size(key.public_key(), options):
        return b"".join(half.to_bytes(size) for half in utils.decode_dss_signature(signature))
    return signature


def verify(der: bytes, data: bytes, algorithm: str | None, options: dict[str, Any], signature: bytes) -> bool:
    key = keys.public_half(keys.from_der(der))
    if size := _plain_size(key, options):
        if len(signature) != 2 * size:
            return False
        signature = utils.encode_dss_signature(int.from_bytes(signature[:size]), int.from_bytes(signature[size:]))
    try:
        key.verify(signature, data, *_scheme(key, algorithm, options, padding.PSS.AUTO))
    except InvalidSignature:
        return False
    return True


def rsa_operation(name: str, der: bytes, data: bytes, kind: int, algorithm: str, label: bytes) -> bytes:
    key = keys.from_der(der)
    public = keys.public_half(key)
    if not isinstance(public, rsa.RSAPublicKey):
        raise HostError(f"crypto.{name} needs an RSA key", code="ERR_OSSL_EVP_OPERATION_NOT_SUPPORTED_FOR_THIS_KEYTYPE")
    if kind not in (_PKCS1, _OAEP):
        raise OnlyInNode(
            f"RSA padding {kind} is not available in kovan: use OAEP or PKCS1", code="ERR_INVALID_ARG_VALUE"
        )
    oaep = padding.OAEP(padding.MGF1(_hash(algorithm)), _hash(algorithm), label or None)
    scheme = oaep if kind == _OAEP else padding.PKCS1v15()
    try:
        match name:
            case "publicEncrypt":
                return public.encrypt(data, scheme)
            case "privateDecrypt":
                return bytes(key.decrypt(data, scheme))
            case "publicDecrypt":
                return public.recover_data_from_signature(data, scheme, None)
        return bytes(key.sign(data, scheme, utils.NoDigestInfo()))
    except (ValueError, InvalidSignature):
        if name.endswith("Encrypt"):
            message, code = "error:0200006E:rsa routines::data too large for key size", "DATA_TOO_LARGE_FOR_KEY_SIZE"
        else:
            message, code = "error:02000079:rsa routines::oaep decoding error", "OAEP_DECODING_ERROR"
        raise HostError(message, code=f"ERR_OSSL_RSA_{code}") from None


def agree(private_der: bytes, public_der: bytes) -> bytes:
    own, other = keys.from_der(private_der), keys.public_half(keys.from_der(public_der))
    return bytes(own.exchange(ec.ECDH(), other) if isinstance(own, ec.EllipticCurvePrivateKey) else own.exchange(other))


def _hash(algorithm: str) -> hashes.HashAlgorithm:
    kinds = (
        *(hashes.MD5, hashes.SHA1, hashes.SHA224, hashes.SHA256, hashes.SHA384, hashes.SHA512, hashes.SHA512_224),
        *(hashes.SHA512_256, hashes.SHA3_224, hashes.SHA3_256, hashes.SHA3_384, hashes.SHA3_512),
    )
    for kind in kinds:
        if (found := kind()).name == algorithm:
            return found
    raise HostError(f"Invalid digest: {algorithm[:50]}", "TypeError", "ERR_CRYPTO_INVALID_DIGEST")


def _scheme(public: Any, algorithm: str | None, options: dict[str, Any], usual_salt: Any) -> tuple[Any, ...]:
    """What the key's `sign` and `verify` take after the data."""
    digest = _hash(algorithm or "sha256")
    if isinstance(public, ec.EllipticCurvePublicKey):
        return (ec.ECDSA(digest),)
    if not isinstance(public, rsa.RSAPublicKey):
        if algorithm or not isinstance(public, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey):
            raise HostError("Unsupported crypto operation", code="ERR_CRYPTO_UNSUPPORTED_OPERATION")
        return ()
    if options.get("padding") != _PSS:
        return padding.PKCS1v15(), digest
    salt = options.get("saltLength", -2)
    salt = digest.digest_size if salt == _SALT_AS_DIGEST else usual_salt if salt < 0 else salt
    return padding.PSS(padding.MGF1(digest), salt), digest


def _plain_size(public: Any, options: dict[str, Any]) -> int:
    """The size of each half of a signature that is two bare numbers, as in JSON Web Tokens. Otherwise 0."""
    is_plain = options.get("dsaEncoding") == "ieee-p1363" and isinstance(public, ec.EllipticCurvePublicKey)
    return (public.curve.key_size + 7) // 8 if is_plain else 0
