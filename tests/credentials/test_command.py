"""`kovan credentials`. It runs in this process where it can, since a start costs more than all that it does."""

import asyncio
import io
import json
import os
import sys
from pathlib import Path

import aiohttp
import pytest

from kovan import cli
from tests.support.backends import new_database
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import eventually, migrated_home, serving

# Written by `n8n export:credentials --all` of n8n 2.41.1.
EXPORT, N8N_KEY = Path(__file__).with_name("exported_by_n8n.json"), "made-up-kéy-€-of-n8n"


class Operator:
    def __init__(self, home, monkeypatch, capfd):
        self.home, self.setenv = migrated_home(home), monkeypatch.setenv
        self._patch, self._output = monkeypatch, capfd
        self.setenv("KOVAN_HOME", str(home))

    async def kovan(self, *arguments, given=b""):
        given = given if isinstance(given, bytes) else json.dumps(given).encode()
        self._patch.setattr(sys, "argv", ["kovan", *map(str, arguments)])
        self._patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        status = await asyncio.to_thread(cli.main)
        return status, "".join(self._output.readouterr())

    async def does(self, *arguments, given=b""):
        status, said = await self.kovan("credentials", *arguments, given=given)
        assert status == 0, said
        return said

    async def is_refused(self, *arguments, given=b"", status=2):
        found, said = await self.kovan("credentials", *arguments, given=given)
        assert found == status, said
        return said

    async def listed(self, *fields):
        return [tuple(each[name] for name in fields) for each in json.loads(await self.does("list", "--json"))]

    async def connecting(self, *arguments):
        """The process, and the link that it printed."""
        command = sys.executable, "-m", "kovan", "credentials", "connect", "Vendor", *arguments
        process = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1, stderr=-1)
        link = await process.stdout.readline()
        assert link, await process.stderr.read()
        return process, link.decode().strip()


@pytest.fixture
def operator(tmp_path, monkeypatch, capfd):
    return Operator(tmp_path / "home", monkeypatch, capfd)


async def test_a_credential_is_added_listed_replaced_and_removed(operator, vendor):
    add = "add", "Shop", "--type", "httpBearerAuth"
    said = await operator.does(*add, given={"token": "first-secret"})
    assert "--replace" in await operator.is_refused(*add, given={"token": "access-0"})
    assert "status 401" in await operator.is_refused("test", "Shop", "--url", vendor.url("/api"), status=1)
    said += await operator.does(*add, "--replace", given={"token": "access-0"})
    vendor.is_expired = False
    said += await operator.does("test", "Shop", "--url", vendor.url("/api")) + await operator.does("list")
    assert await operator.listed("name", "type", "source") == [("Shop", "httpBearerAuth", "store")]
    assert "first-secret" not in said and "access-0" not in said
    await operator.does("remove", "Shop")
    assert "No credential has" in await operator.is_refused("remove", "Shop")


@pytest.mark.parametrize(
    ("arguments", "given", "complaint"),
    [
        (["--type", "httpBearer"], {}, "No credential type is called"),
        (["--type", "httpBearerAuth"], {"Token": "hush"}, "Did you mean token?"),
        (["--type", "httpBearerAuth"], {"hush-hush-hush": ""}, "fields of httpBearerAuth: token"),
        (["--type", "httpBearerAuth"], b"hush", "Give a JSON object"),
        (["--type", "oAuth2Api"], {"grantType": "hush"}, "must be one of: authorizationCode"),
        (["--type", "httpBearerAuth", "--tenant", "nobody"], {}, "no tenant 'nobody'"),
    ],
)
async def test_a_mistake_is_named_without_quoting_a_secret(operator, arguments, given, complaint):
    said = await operator.is_refused("add", "Shop", *arguments, given=given)
    assert complaint in said and "hush" not in said
    assert await operator.listed() == []


async def test_a_terminal_is_asked_for_each_field_and_shows_no_secret(operator, vendor):
    ours, theirs = os.openpty()
    command = sys.executable, "-m", "kovan", "credentials", "add", "Shop", "--type", "httpHeaderAuth"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process, shown = await asyncio.create_subprocess_exec(*command, start_new_session=True, **streams), b""
    os.close(theirs)
    for prompt, answer in ((b"name: ", b"Authorization\n"), (b"value: ", b"Bearer access-0\n"), (b"Stored", b"")):
        while prompt not in shown:
            shown += await asyncio.to_thread(os.read, ours, 4096)
        os.write(ours, answer) if answer else await process.wait()
    os.close(ours)
    vendor.is_expired = False
    assert b"access-0" not in shown and "works" in await operator.does("test", "Shop", "--url", vendor.url("/api"))


async def test_an_encrypted_export_of_n8n_is_imported_whole_or_not_at_all(operator, vendor):
    assert "Set N8N_ENCRYPTION_KEY" in await operator.is_refused("import", EXPORT)
    operator.setenv("N8N_ENCRYPTION_KEY", "another")
    assert "does not decrypt" in await operator.is_refused("import", EXPORT)
    rotated = [vendor.credential(), {"name": "New", "type": "any", "data": "k3y1d:AQID"}]
    assert "--decrypted" in await operator.is_refused("import", "-", given=rotated)
    assert await operator.listed() == []

    operator.setenv("N8N_ENCRYPTION_KEY", N8N_KEY)
    assert "2 new" in await operator.does("import", EXPORT)
    assert "2 replaced" in await operator.does("import", "-", given=b"[Log] n8n starts\r\n" + EXPORT.read_bytes())
    assert await operator.listed("id", "state") == [("aB3dE5fG7hI9jK1l", ""), ("mN2oP4qR6sT8uV0w", "connected")]
    workflow = vendor.workflow(kind="httpBearerAuth", path="/echo", trigger=node("manualTrigger"))
    workflow["nodes"][1]["credentials"]["httpBearerAuth"]["name"] = "Café API"
    (file := operator.home / "workflow.json").write_text(json.dumps(workflow))
    operator.setenv("N8N_ENCRYPTION_KEY", "")
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "kovan", "run", "--quiet", file, stdout=-1)
    assert json.loads((await process.communicate())[0]) == [{"json": {"reversed": "made-up-tökén"[::-1]}}]


async def test_connecting_by_the_local_callback_ignores_other_callers(operator, vendor):
    more = {"scope": "read write", "authQueryParameters": "access_type=offline&state=fixed"}
    await operator.does("import", "-", given=vendor.credential(connected=False, **more))
    assert await operator.listed("state") == [("not connected",)]
    process, link = await operator.connecting("--redirect-uri", "http://127.0.0.1:0/back")
    async with aiohttp.ClientSession() as browser:
        back = (await browser.get(link, allow_redirects=False)).headers["location"]
        assert (await browser.get(back.replace("state=", "state=other").replace("the-code", "other"))).status == 400
        assert (await browser.get(back)).status == 200
    assert await process.wait() == 0
    assert vendor.consent.items() >= {"scope": "read write", "access_type": "offline", "client_id": "me"}.items()
    vendor.is_expired = True
    await operator.does("test", "Vendor", "--url", vendor.url("/api"))
    assert vendor.refreshes == ["refresh-1"]


@pytest.mark.parametrize(("connected", "change"), [(True, {}), (False, {}), (False, {"scope": "read"})])
async def test_importing_again_does_not_undo_a_connection(operator, vendor, connected, change):
    exported = vendor.credential(connected=connected)
    await operator.does("import", "-", given=exported)
    process, link = await operator.connecting("--redirect-uri", "http://127.0.0.1:0/back")
    async with aiohttp.ClientSession() as browser:
        assert (await browser.get(link)).status == 200
    assert await process.wait() == 0
    await operator.does("import", "-", given=exported | {"data": exported["data"] | change})
    vendor.is_expired = True
    await operator.does("test", "Vendor", "--url", vendor.url("/api"))
    assert vendor.refreshes == ["refresh-1"]


async def test_a_files_credential_is_connected_by_a_pasted_address(operator, vendor):
    (file := operator.home / "credentials/vendor.json").parent.mkdir()
    file.write_text(
        text := json.dumps([first := vendor.credential(connected=False), first | {"id": 2, "name": "Twin"}])
    )
    process, link = await operator.connecting("--redirect-uri", "https://kovan.invalid/back")
    async with aiohttp.ClientSession() as browser:
        back = (await browser.get(link, allow_redirects=False)).headers["location"]
    _, said = await process.communicate(f"https://kovan.invalid/back?code=other\r\n {back} ".encode())
    assert process.returncode == 0 and b"not the answer" in said
    assert await operator.listed("name", "state") == [("Vendor", "connected"), ("Twin", "not connected")]
    await operator.does("test", "Vendor", "--url", vendor.url("/api"))
    assert file.read_text() == text and str(file) in await operator.is_refused("remove", "Vendor")


async def test_a_backup_and_a_move_keep_credentials_and_tokens_but_not_the_key(operator, vendor, tmp_path):
    test = "test", "Vendor", "--url", vendor.url("/api")
    await operator.does("import", "-", given=vendor.credential())
    await operator.does(*test)
    assert "the key is not in it" in (await operator.kovan("backup", tmp_path / "backup"))[1]
    operator.setenv("KOVAN_HOME", str(tmp_path / "backup"))
    for name, value in new_database().items():
        operator.setenv(name, value)
    assert (await operator.kovan("move-store"))[0] == 0
    said = await operator.is_refused("list")
    assert "unreadable" in said and "encryption-key is missing" in said

    operator.setenv("KOVAN_ENCRYPTION_KEY_FILE", str(operator.home / "encryption-key"))
    vendor.is_expired = True
    await operator.does(*test)
    assert vendor.refreshes == ["refresh-0", "refresh-1"]

    operator.setenv("KOVAN_ENCRYPTION_KEY_FILE", "")
    assert "--yes" in await operator.is_refused("reset")
    await operator.does("reset", "--yes")
    assert "1 new" in await operator.does("import", "-", given=vendor.credential())


async def test_a_running_server_gives_each_tenant_its_own_as_they_change(operator, tmp_path):
    (tmp_path / "kovan.toml").write_text("[tenants.acme]\n")
    operator.setenv("KOVAN_CONFIG", str(tmp_path / "kovan.toml"))
    guard = webhook("in", authentication="headerAuth", extra={"credentials": {"httpHeaderAuth": "Key"}})
    signing = {"action": "hmac", "value": "text", "type": "SHA256"}
    workflow = chain("in", guard, node("crypto", None, 2, {"credentials": {"crypto": "Signing"}}, **signing))
    async with serving(tmp_path, [workflow], start=False) as served:
        served.write(workflow | {"id": "theirs"}, "acme")
        await operator.does(
            "add", "Key", "--type", "httpHeaderAuth", "--tenant", "acme", given={"name": "k", "value": "v"}
        )
        await served.start()

        async def signature():
            status, body = await served.hook("acme/in", headers={"k": "v"})
            return status == 200 and body["data"]

        assert not await signature()
        seen = {False}
        for secret in ("one", "two"):
            add = "add", "Signing", "--type", "crypto", "--tenant", "acme", "--replace"
            await operator.does(*add, given={"hmacSecret": secret})

            async def new_signature():
                return (found := await signature()) not in seen and found

            seen.add(await eventually(new_signature))
        assert (await served.hook("in", headers={"k": "v"}))[0] == 500
