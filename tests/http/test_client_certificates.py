import json
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kovan_engine.model.credentials import Credentials
from tests.support.certificates import self_signed
from tests.support.engines import chain, node, shared_loop

SERVER, SERVER_KEY = self_signed()
KEY = ec.generate_private_key(ec.SECP256R1())
CLIENT = self_signed(KEY)[0]
LOCKED = serialization.BestAvailableEncryption(b"open up")
LOCKED_KEY = KEY.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, LOCKED).decode()
DATA = {"ca": SERVER, "cert": CLIENT.replace("\n", " "), "key": LOCKED_KEY, "passphrase": "open up"}


async def shown_certificate(request):
    if "to" in request.query:
        raise web.HTTPFound(request.query["to"])
    return web.json_response({"shown": bool(request.get_extra_info("peercert"))})


async def call(engine, tmp_path, data, *, redirected=False, **options):
    (tmp_path / "server.pem").write_text(SERVER + SERVER_KEY)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=CLIENT)
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode = ssl.CERT_OPTIONAL
    first, second = RawTestServer(shown_certificate), RawTestServer(shown_certificate)
    for server in (first, second):
        await server.start_server(ssl=context)
    stored = json.dumps({"name": "Mine", "type": "httpSslAuth", "data": data})
    engine.services.credentials = Credentials(None, {"KOVAN_CREDENTIALS": stored})
    url = first.make_url("/").with_query({"to": str(second.make_url("/"))} if redirected else {})
    parameters = {"url": str(url), "provideSslCertificates": True, "options": options}
    async with first, second:
        request = node("Call", "httpRequest", 4.2, parameters, credentials={"httpSslAuth": {"name": "Mine"}})
        return await engine.run(chain(request), check=False)


@shared_loop
async def test_a_client_certificate_is_shown_to_its_origin_alone(engine, tmp_path):
    assert (await call(engine, tmp_path, DATA)).output[0]["json"] == {"shown": True}
    elsewhere = await call(engine, tmp_path, DATA, redirected=True, allowUnauthorizedCerts=True)
    assert elsewhere.output[0]["json"] == {"shown": False}


@shared_loop
@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [({"passphrase": ""}, "cannot be used"), ({"key": "text"}, "key of the credential"), ({"ca": ""}, "not trusted")],
)
async def test_a_certificate_that_does_not_work_is_named(engine, tmp_path, wrong, complaint):
    assert complaint in (await call(engine, tmp_path, DATA | wrong)).error["message"]
