"""Asymmetric keys. Between calls the guest holds one as DER: PKCS #8 if it is private, and SPKI if public."""

from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa, x448, x25519
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from kovan_sandboxes.javascript.host import HostError, OnlyInNode

# By OpenSSL's name, with the name that JSON Web Keys use.
CURVES: dict[str, tuple[str, ec.EllipticCurve]] = {
    "prime256v1": ("P-256", ec.SECP256R1()),
    "secp256k1": ("secp256k1", ec.SECP256K1()),
    "secp384r1": ("P-384", ec.SECP384R1()),
    "secp521r1": ("P-521", ec.SECP521R1()),
}
# The private and the public class of each type whose keys are plain bytes.
PLAIN_TYPES: dict[str, tuple[Any, Any]] = {
    "ed25519": (ed25519.Ed25519PrivateKey, ed25519.Ed25519PublicKey),
    "ed448": (ed448.Ed448PrivateKey, ed448.Ed448PublicKey),
    "x25519": (x25519.X25519PrivateKey, x25519.X25519PublicKey),
    "x448": (x448.X448PrivateKey, x448.X448PublicKey),
}
_LONGEST_KEY = 1 << 20
_MOST_RSA_BITS = 16_384


def generate(kind: str, bits: int | None, exponent: int, curve: str | None) -> bytes:
    if kind == "rsa":
        if bits is None or not 1024 <= bits <= _MOST_RSA_BITS:
            raise HostError(
                f"options.modulusLength must be from 1024 to {_MOST_RSA_BITS}", "RangeError", "ERR_OUT_OF_RANGE"
            )
        return to_der(rsa.generate_private_key(exponent, bits))
    if kind == "ec":
        return to_der(ec.generate_private_key(curve_named(curve)))
    if kind in PLAIN_TYPES:
        return to_der(PLAIN_TYPES[kind][0].generate())
    raise OnlyInNode(f"Keys of type '{kind[:50]}' are not available in kovan", "TypeError", "ERR_INVALID_ARG_VALUE")


def import_key(data: bytes, is_pem: bool, passphrase: bytes | None, private: bool) -> bytes:
    """A public key may be taken from a private one or a certificate."""
    try:
        if len(data) > _LONGEST_KEY:
            raise ValueError
        if private or (is_pem and b"PRIVATE KEY-----" in data and b"PUBLIC KEY-----" not in data):
            key = _read_private(data, is_pem, passphrase)
            return to_der(key if private else key.public_key())
        if is_pem and b"CERTIFICATE-----" in data:
            return to_der(x509.load_pem_x509_certificate(data).public_key())
        return to_der(serialization.load_pem_public_key(data) if is_pem else public_half(from_der(data)))
    except ValueError:
        raise HostError("error:1E08010C:DECODER routines::unsupported", code="ERR_OSSL_UNSUPPORTED") from None


def export_key(der: bytes, structure: str, is_pem: bool, passphrase: bytes | None) -> bytes:
    key, encoding = from_der(der), Encoding.PEM if is_pem else Encoding.DER
    if not is_private(key):
        return bytes(
            key.public_bytes(
                encoding, PublicFormat.PKCS1 if structure == "pkcs1" else PublicFormat.SubjectPublicKeyInfo
            )
        )
    protection = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return bytes(
        key.private_bytes(
            encoding, PrivateFormat.PKCS8 if structure == "pkcs8" else PrivateFormat.TraditionalOpenSSL, protection
        )
    )


def describe(der: bytes) -> tuple[str, dict[str, Any]]:
    """Node's `asymmetricKeyType` and `asymmetricKeyDetails`."""
    key = public_half(from_der(der))
    if isinstance(key, rsa.RSAPublicKey):
        return "rsa", {"modulusLength": key.key_size, "publicExponent": str(key.public_numbers().e)}
    if isinstance(key, ec.EllipticCurvePublicKey):
        return "ec", {"namedCurve": key.curve.name.replace("secp256r1", "prime256v1")}
    return next((kind for kind, (_, public) in PLAIN_TYPES.items() if isinstance(key, public)), "dsa"), {}


def curve_named(name: str | None) -> ec.EllipticCurve:
    for openssl_name, (web_name, curve) in CURVES.items():
        if name in (openssl_name, web_name):
            return curve
    raise HostError(f"Invalid EC curve name: kovan has {', '.join(CURVES)}", "TypeError", "ERR_CRYPTO_INVALID_CURVE")


def is_private(key: Any) -> bool:
    return hasattr(key, "private_bytes")


def public_half(key: Any) -> Any:
    return key.public_key() if is_private(key) else key


def to_der(key: Any) -> bytes:
    if is_private(key):
        return bytes(key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, serialization.NoEncryption()))
    return bytes(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))


def from_der(der: bytes) -> Any:
    try:
        return serialization.load_der_public_key(der)
    except ValueError:
        return _read_private(der, False, None)


def _read_private(data: bytes, is_pem: bool, passphrase: bytes | None) -> Any:
    load = serialization.load_pem_private_key if is_pem else serialization.load_der_private_key
    # Node does not test an RSA key's primes either, and that takes fifty times as long as a signature.
    try:
        return load(data, None, unsafe_skip_rsa_key_validation=True)
    except TypeError:
        if not passphrase:
            raise HostError("Passphrase required for encrypted key", "TypeError", "ERR_MISSING_PASSPHRASE") from None
    try:
        return load(data, passphrase, unsafe_skip_rsa_key_validation=True)
    except ValueError:
        raise HostError("error:1C800064:Provider routines::bad decrypt", code="ERR_OSSL_BAD_DECRYPT") from None
