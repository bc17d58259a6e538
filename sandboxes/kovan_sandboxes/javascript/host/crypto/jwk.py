"""JSON Web Keys."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec, rsa

from kovan_sandboxes.javascript.host import HostError
from kovan_sandboxes.javascript.host.crypto import keys

_RSA_SECRETS = {"d": "d", "p": "p", "q": "q", "dp": "dmp1", "dq": "dmq1", "qi": "iqmp"}


def from_jwk(jwk: dict[str, Any], private: bool) -> bytes:
    def data(name: str) -> bytes:
        return urlsafe_b64decode(jwk[name] + "==")

    def number(name: str) -> int:
        return int.from_bytes(data(name))

    try:
        if jwk["kty"] == "RSA":
            modulus = rsa.RSAPublicNumbers(number("e"), number("n"))
            if not private:
                return keys.to_der(modulus.public_key())
            secrets = rsa.RSAPrivateNumbers(
                **{ours: number(name) for name, ours in _RSA_SECRETS.items()}, public_numbers=modulus
            )
            return keys.to_der(secrets.private_key(unsafe_skip_rsa_key_validation=True))
        if jwk["kty"] == "EC":
            curve = keys.curve_named(jwk["crv"])
            if private:
                return keys.to_der(ec.derive_private_key(number("d"), curve))
            return keys.to_der(ec.EllipticCurvePublicNumbers(number("x"), number("y"), curve).public_key())
        secret, public = keys.PLAIN_TYPES[jwk["crv"].lower()]
        return keys.to_der(secret.from_private_bytes(data("d")) if private else public.from_public_bytes(data("x")))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise HostError("Invalid JWK data", "TypeError", "ERR_CRYPTO_INVALID_JWK") from None


def to_jwk(der: bytes) -> dict[str, str]:
    key, (kind, details) = keys.from_der(der), keys.describe(der)
    public, private = keys.public_half(key), keys.is_private(key)
    if kind == "rsa":
        numbers = {name: getattr(public.public_numbers(), name) for name in "ne"}
        numbers |= {name: getattr(key.private_numbers(), ours) for name, ours in _RSA_SECRETS.items() if private}
        return {
            "kty": "RSA",
            **{name: _text(value.to_bytes((value.bit_length() + 7) // 8)) for name, value in numbers.items()},
        }
    if kind == "ec":
        size = (public.curve.key_size + 7) // 8
        point = {name: _text(getattr(public.public_numbers(), name).to_bytes(size)) for name in "xy"}
        secret = {"d": _text(key.private_numbers().private_value.to_bytes(size))} if private else {}
        return {"kty": "EC", **point, "crv": keys.CURVES[details["namedCurve"]][0], **secret}
    secret = {"d": _text(key.private_bytes_raw())} if private else {}
    return {"crv": kind.capitalize(), **secret, "x": _text(public.public_bytes_raw()), "kty": "OKP"}


def _text(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
