"""What the request helpers of a package's node put on the wire."""

import hashlib
import json
import re
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kovan.workflows import WorkflowFailed
from kovan_engine.model.credentials import Credentials
from tests.support.certificates import self_signed
from tests.support.engines import chain, shared_loop
from tests.support.loopback import LoopbackService
from tests.support.packages import package_node

pytestmark = shared_loop
both_helpers = pytest.mark.parametrize("helper", ["request", "httpRequest"])

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
SERVER, SERVER_KEY = self_signed()
_KEY = ec.generate_private_key(ec.SECP256R1())
CLIENT, CLIENT_KEY = self_signed(_KEY)
_LOCK = serialization.BestAvailableEncryption(b"open up")
LOCKED_KEY = _KEY.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, _LOCK).decode()


async def result_of(engine, call, given, credentials=()):
    """`call` is of one of `this.helpers`, and may use `given`."""
    code = f"const given = this.getInputData()[0].json; return this.helpers.{call}"
    run = await engine.run(chain(package_node("Script", "shop.script", 1, credentials, code=code)), [given])
    return run.output[0]["json"]["result"]


async def over_tls(engine, tmp_path, helper, agent_options):
    async def shown(request):
        return web.json_response({"shown": bool(request.get_extra_info("peercert"))})

    (tmp_path / "server.pem").write_text(SERVER + SERVER_KEY)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=CLIENT)
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode = ssl.CERT_OPTIONAL
    await (server := RawTestServer(shown)).start_server(ssl=context)
    async with server:
        given = {
            "url": str(server.make_url("/")),
            "ca": SERVER,
            "cert": CLIENT,
            "key": CLIENT_KEY,
            "locked": LOCKED_KEY,
        }
        return await result_of(
            engine, f"{helper}({{ url: given.url, json: true, agentOptions: {agent_options} }})", given
        )


@both_helpers
@pytest.mark.parametrize(
    ("agent_options", "shown"),
    [
        ("{ ca: given.ca }", False),
        ("{ rejectUnauthorized: false }", False),
        ("{ ca: given.ca, cert: given.cert, key: given.locked, passphrase: 'open up' }", True),
        ("{ ca: [Buffer.from(given.ca), given.cert], cert: Buffer.from(given.cert), key: [given.key] }", True),
        ("{ rejectUnauthorized: false, cert: given.cert.trim(), key: given.key.trim() }", True),
    ],
)
async def test_agent_options_choose_the_authority_and_the_certificate(engine, tmp_path, helper, agent_options, shown):
    assert await over_tls(engine, tmp_path, helper, agent_options) == {"shown": shown}


@pytest.mark.parametrize(
    ("agent_options", "complaint"),
    [
        ("{ keepAlive: true }", "not trusted"),
        ("{ ca: given.cert }", "not trusted"),
        ("{ ca: given.ca, cert: given.cert, key: given.locked, passphrase: 'wrong' }", "cannot be used"),
        ("{ pfx: Buffer.from('a') }", "not as pfx"),
    ],
)
async def test_agent_options_that_do_not_work_are_named(engine, tmp_path, agent_options, complaint):
    with pytest.raises(WorkflowFailed, match=complaint):
        await over_tls(engine, tmp_path, "request", agent_options)


@both_helpers
async def test_a_digest_challenge_is_answered_once_and_the_password_is_never_sent(engine, helper):
    schemes = []

    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    async def guarded(request):
        scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
        schemes.append(scheme)
        if said := dict(re.findall(r'(\w+)="?([^",]*)', rest)):
            secret, target = md5("me:shop:secret"), md5(request.method, request.raw_path)
            if said["response"] == md5(secret, "once", said["nc"], said["cnonce"], "auth", target):
                return web.json_response(await request.json())
        return web.Response(status=401, headers={"WWW-Authenticate": 'Digest realm="shop", nonce="once", qop="auth"'})

    async with LoopbackService(web.post("/", guarded)) as service:
        options = {"method": "POST", "url": service.url, "qs": {"q": "a b/é"}, "body": {"n": 1}, "json": True}
        auth = {"username": "me", "password": "secret", "sendImmediately": False}
        assert await result_of(engine, f"{helper}(given)", options | {"auth": auth}) == {"n": 1}
        with pytest.raises(WorkflowFailed, match="401"):
            await result_of(engine, f"{helper}(given)", options | {"auth": auth | {"password": "wrong"}})
    assert schemes == ["", "Digest"] * 2


@pytest.mark.parametrize(
    ("declared", "options", "sent"),
    [
        (FORM, {"body": {"a": 1, "b": 1}, "form": {"b": 2}}, [FORM, "a=1&b=2"]),
        (None, {"body": {"a": 1, "b": 1}, "form": {"b": 2}}, ["application/json", '{"a":1,"b":2}']),
        (FORM, {"body": "a=1", "form": {"b": 2}}, [FORM, "a=1"]),
        (None, {"body": [1], "form": {}}, ["application/json", "[1]"]),
        (MULTIPART, {"body": {"a": 1, "b": 1}, "formData": {"b": 2}}, [MULTIPART, {"a": "1", "b": "2"}]),
        (None, {"body": {"a": 1}, "formData": {"b": 2}}, [MULTIPART, {"b": "2"}]),
        ("application/json", {"body": {"a": 1}, "formData": {"b": 2}}, [MULTIPART, {"b": "2"}]),
    ],
)
async def test_a_form_together_with_a_body_is_sent_as_n8n_sends_it(engine, declared, options, sent):
    async def echo(request):
        body = dict(await request.post()) if request.content_type == MULTIPART else await request.text()
        return web.json_response({"sent": [request.content_type, body]})

    async with LoopbackService(web.post("/", echo)) as service:
        headers = {"Content-Type": declared} if declared else {}
        given = {"method": "POST", "uri": service.url, "headers": headers, "json": True, **options}
        assert await result_of(engine, "request(given)", given) == {"sent": sent}


@pytest.mark.parametrize(
    ("skips", "lifetime_s", "status", "is_refreshed"),
    [
        (True, 3600, 404, False),
        (True, 3600, 401, True),
        (True, 50, 404, True),
        (True, None, 404, True),
        (False, 3600, 404, True),
    ],
)
async def test_a_fresh_token_can_be_kept_when_the_status_of_expiry_has_another_meaning(
    engine, monkeypatch, skips, lifetime_s, status, is_refreshed
):
    issued, shown = [], []

    async def token(_):
        issued.append(f"token-{len(issued)}")
        return web.json_response({"access_token": issued[-1], "expires_in": lifetime_s})

    async def record(request):
        shown.append(request.headers["Authorization"])
        return web.Response(status=status)

    async with LoopbackService(web.post("/token", token), web.get("/", record)) as service:
        data = {"grantType": "clientCredentials", "accessTokenUrl": f"{service.url}/token", "clientId": "me"}
        stored = json.dumps({"name": "shopToken", "type": "shopToken", "data": data | {"clientSecret": "secret"}})
        monkeypatch.setattr(engine.services, "credentials", Credentials(None, {"KOVAN_CREDENTIALS": stored}))
        given = {"uri": service.url, "tokenExpiredStatusCode": [401, 404], "skipRefreshWhileTokenIsFresh": skips}
        with pytest.raises(WorkflowFailed, match=str(status)):
            await result_of(engine, "requestOAuth2('shopToken', { uri: given.uri }, given)", given, ["shopToken"])
    assert shown == ["Bearer token-0", "Bearer token-1"][: 1 + is_refreshed]
