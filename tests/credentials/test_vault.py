import asyncio
from dataclasses import replace

import pytest

from kovan_engine.errors import NodeError
from kovan_engine.hosting.storage import renewals
from kovan_engine.hosting.storage.encryption import KeySource
from kovan_engine.hosting.storage.renewals import StoredRenewals
from kovan_engine.hosting.storage.vault import Vault
from kovan_engine.model.credentials import Credential, CredentialMissing, Credentials
from kovan_engine.model.renewals import CredentialsUnavailable, Revision
from tests.support.serving import eventually

SHOP = Credential("httpBearerAuth", {"token": "shop-secret"}, "Shop", "1")
GRANT = Revision("digest", is_irreplaceable=True)


@pytest.fixture
def keys(tmp_path):
    return KeySource(tmp_path / "encryption-key")


@pytest.fixture
def vault(store, keys):
    return Vault(store.database, keys)


async def test_credentials_are_encrypted_and_kept_apart_by_tenant(vault, keys):
    assert not keys.file.exists()
    await vault.put("acme", [SHOP])
    assert keys.file.stat().st_mode & 0o777 == 0o600
    assert [each.data for each in (await vault.credentials("acme")).credentials] == [SHOP.data]
    assert not (await vault.credentials("default")).credentials
    [(*_, encrypted)] = await vault.read("credentials_of_tenant", {"tenant": "acme"})
    assert b"shop-secret" not in encrypted

    copied = {"tenant": "default", "id": "1", "type": SHOP.type, "name": "Shop", "encrypted": encrypted}
    await vault.write(lambda session: session("put_credential", copied))
    assert "is damaged" in (await vault.credentials("default")).problem


async def test_a_lost_or_wrong_key_is_named_and_no_token_is_spent(store, vault, keys):
    await vault.put("acme", [SHOP])
    keys.file.unlink()
    credentials = Credentials(None, {})
    for source, cause in ((keys, "is missing"), (replace(keys, given="another key"), "is another")):
        without = Vault(store.database, source)
        credentials.stored, credentials.renewals = await without.credentials("acme"), StoredRenewals(without, "acme")
        with pytest.raises(CredentialMissing, match=f"{cause}.*KOVAN_ENCRYPTION_KEY"):
            credentials.for_node("Call", {SHOP.type: "Shop"}, SHOP.type)
        with pytest.raises(CredentialsUnavailable, match=cause):
            await credentials.renewed(Credential("oAuth2Api", {}), None, pytest.fail)
    assert not keys.file.exists()

    async def sign_in(_):
        return {"session": "one"}

    assert await credentials.renewed(SHOP, None, sign_in) == {"session": "one"}  # it can be had again
    await without.reset()
    await without.put("acme", [SHOP])
    assert not (await without.credentials("acme")).problem


async def test_one_of_many_holders_renews_and_a_failure_frees_the_lease(vault):
    calls = []

    async def renew(stored):
        calls.append(stored)
        await asyncio.sleep(0.05)
        return {"token": len(calls)}

    async def fail(_):
        raise NodeError("No token")

    holders = [StoredRenewals(vault, "acme") for _ in range(4)]
    assert await asyncio.gather(*(each.renew(GRANT, {}, renew) for each in holders)) == [{"token": 1}] * 4
    with pytest.raises(NodeError, match="No token"):
        await holders[0].renew(GRANT, {"token": 1}, fail)
    assert await holders[1].renew(GRANT, {"token": 1}, renew) == {"token": 2}
    assert calls == [{}, {"token": 1}]
    assert await StoredRenewals(vault, "other").read(GRANT) == {}


async def test_the_lease_of_a_dead_holder_runs_out(vault):
    row = {"tenant": "acme", "revision": (await vault.key_to_write()).blind(GRANT.digest), "holder": "dead"}
    until = renewals.now_ms() + 200
    await vault.write(lambda session: session("lease_renewal", row | {"now": 0, "lease_until": until}))

    async def renew(_):
        return {"at": renewals.now_ms()}

    assert (await StoredRenewals(vault, "acme").renew(GRANT, {}, renew))["at"] >= until


async def test_a_holder_that_waits_for_the_token_server_extends_its_lease(vault, monkeypatch):
    monkeypatch.setattr(renewals, "LEASE_S", 0.1)
    row = {"tenant": "acme", "revision": (await vault.key_to_write()).blind(GRANT.digest), "holder": "rival"}

    async def renew(_):
        first_end = renewals.now_ms() + 100

        async def is_extended():
            """A rival whose clock stands still takes the lease unless it was extended. Its attempt is rolled back."""

            async def attempt(session):
                raise LookupError(await session("lease_renewal", row | {"now": first_end + 1, "lease_until": 0}))

            with pytest.raises(LookupError) as taken:
                await vault.write(attempt)
            return not taken.value.args[0]

        return {"extended": await eventually(is_extended)}

    assert await StoredRenewals(vault, "acme").renew(GRANT, {}, renew) == {"extended": True}
