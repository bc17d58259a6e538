"""The Crypto node's actions that need a secret. Keys are made here, so that none is committed."""

import base64
import hmac
import json

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from kovan.workflows import Engine
from tests.support.engines import chain, node
from tests.support.formats import rows_of

KEY = rsa.generate_private_key(65537, 2048)
# "Zoë", as n8n's node encrypted it with the passphrase below.
FROM_N8N = {
    "aes-128-gcm": "AXwmiD1vlt0Bzvagt2TDE49NKzn3OctGSEO/uMF/pKxjVsoEI50WUxt9scYxJOsHPQ==",
    "chacha20-poly1305": "Ab5aAZUDT90Vg3I/iq6hoUSnbTpw5SvhFzxMKDfI0xw+x7IdUI50LZoCSawTIhMKZg==",
}


def pem_of(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


@pytest.fixture
async def crypto(monkeypatch):
    public = KEY.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    secrets = {
        "hmacSecret": "shared",
        "signPrivateKey": pem_of(KEY),
        "encryptionPassphrase": "open sesame",
        "encryptionPublicKey": public.decode(),
        "encryptionPrivateKey": pem_of(KEY),
    }
    monkeypatch.setenv("KOVAN_CREDENTIALS", json.dumps({"name": "Keys", "type": "crypto", "data": secrets}))
    async with Engine() as engine:

        async def run(version=2, **parameters):
            tested = node("Crypto", "crypto", version, parameters, credentials={"crypto": {"name": "Keys"}})
            finished = await engine.run(chain(tested), check=False)
            return finished.error or rows_of(finished)[0]["data"]

        yield run


async def test_hmac_takes_its_secret_from_the_credential(crypto):
    assert await crypto(action="hmac", value="a") == hmac.digest(b"shared", b"a", "sha256").hex()


async def test_signs_with_rsa(crypto):
    expected = KEY.sign(b"a", padding.PKCS1v15(), hashes.SHA512_256()).hex()
    assert await crypto(action="sign", value="a", algorithm="RSA-SHA512/256") == expected


async def test_signs_with_a_curve_in_version_1(crypto):
    key = ec.generate_private_key(ec.SECP256R1())
    signed = await crypto(1, action="sign", value="a", algorithm="sha256", encoding="base64", privateKey=pem_of(key))
    assert key.public_key().verify(base64.b64decode(signed), b"a", ec.ECDSA(hashes.SHA256())) is None


async def test_an_unreadable_key_is_not_quoted(crypto):
    error = await crypto(1, action="sign", value="a", algorithm="sha256", privateKey="hunter2")
    assert "PEM" in error["message"]
    assert "hunter2" not in json.dumps(error)


@pytest.mark.parametrize("cipher", FROM_N8N)
async def test_decrypts_what_n8n_encrypted(crypto, cipher):
    assert await crypto(action="decrypt", cipher=cipher, value=FROM_N8N[cipher]) == "Zoë"


@pytest.mark.parametrize("mode", ["symmetric", "asymmetric"])
async def test_decrypts_its_own_text_unless_it_was_changed(crypto, mode):
    sealed = await crypto(action="encrypt", mode=mode, value="Zoë")
    assert await crypto(action="decrypt", mode=mode, value=sealed) == "Zoë"
    changed = sealed[:30] + ("B" if sealed[30] == "A" else "A") + sealed[31:]
    assert "Decryption failed" in (await crypto(action="decrypt", mode=mode, value=changed))["message"]
