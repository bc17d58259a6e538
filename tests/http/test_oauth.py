import asyncio
import hmac
from base64 import b64encode
from urllib.parse import quote, unquote
from urllib.request import parse_http_list, parse_keqv_list

import anyio
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from kovan_engine.errors import NodeError
from kovan_engine.http import oauth2
from kovan_engine.http.client import HttpClient
from kovan_engine.model.credentials import Credential, Credentials
from tests.http.test_credentials import request
from tests.support.certificates import self_signed
from tests.support.engines import shared_loop

BASIC = "Basic bWU6czNjcjN0"
FIRST = {"access_token": "first", "refresh_token": "refresh-1", "team": "T"}
REFRESH = {"grant_type": "refresh_token", "refresh_token": "refresh-1"}
IN_BODY = {"client_id": "me", "client_secret": "s3cr3t"}


class TokenServer:
    def __init__(self):
        self.seen, self.status, self.answer = [], 200, {"access_token": "second"}
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()
        self.credentials = Credentials(None, {})

    async def token(self, request):
        self.seen.append((request.headers.get("authorization"), dict(await request.post())))
        self.asked.set()
        await self.may_answer.wait()
        return web.json_response(self.answer, status=self.status)

    async def token_data(self, refused=None, *, secret_in_body=False, **data):
        data = {"accessTokenUrl": self.url, "clientId": "me", "clientSecret": "s3cr3t", "oauthTokenData": FIRST} | data
        client, credential = HttpClient(), Credential("oAuth2Api", data, "Shop")
        try:
            return await oauth2.token_data(client, self.credentials, credential, refused, secret_in_body=secret_in_body)
        finally:
            await client.close()


async def token_server(serve):
    server = TokenServer()
    server.url = f"{await serve(token=server.token)}/token"
    return server


@shared_loop
@pytest.mark.parametrize(
    ("data", "sent"),
    [
        ({}, (BASIC, REFRESH)),
        ({"authentication": "body"}, (None, REFRESH | IN_BODY)),
        ({"secret_in_body": True}, (BASIC, REFRESH | IN_BODY)),
        ({"grantType": "pkce", "clientSecret": ""}, (None, REFRESH | {"client_id": "me"})),
        ({"resourceUrl": "https://api"}, (BASIC, REFRESH | {"resource": "https://api"})),
        (
            {"grantType": "clientCredentials", "scope": " a  b", "additionalBodyProperties": '{"audience": "x"}'},
            (BASIC, {"grant_type": "client_credentials", "scope": "a b", "audience": "x"}),
        ),
    ],
)
async def test_a_refused_token_is_renewed_once_for_all(serve, data, sent):
    server = await token_server(serve)
    assert await server.token_data(**data) == FIRST
    tokens = await asyncio.gather(*(server.token_data("first", **data) for _ in range(5)))
    assert [*tokens, await server.token_data("first", **data)] == [FIRST | {"access_token": "second"}] * 6
    assert server.seen == [sent]


@shared_loop
async def test_a_refused_refresh_fails_all_who_wait_and_quotes_no_secret(serve):
    server = await token_server(serve)
    server.status, server.answer = 400, {"error": "invalid_grant", "error_description": "refresh-1 is revoked"}
    errors = await asyncio.gather(*(server.token_data("first") for _ in range(5)), return_exceptions=True)
    assert {error.message for error in errors} == {'The credential "Shop" needs to be reconnected.'}
    assert "**hidden** is revoked" in errors[0].description
    assert len(server.seen) == 1


@shared_loop
async def test_a_refresh_is_kept_though_its_caller_is_cancelled(serve):
    server = await token_server(serve)
    server.may_answer.clear()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.token_data, "first")
        await server.asked.wait()
        tasks.cancel_scope.cancel()
        server.may_answer.set()
    assert (await server.token_data())["access_token"] == "second"


@shared_loop
async def test_a_token_that_has_run_out_is_renewed_before_it_is_sent(serve):
    server = await token_server(serve)
    server.answer = {"access_token": "second", "refresh_token": "refresh-2", "expires_in": 1e-6}
    await server.token_data("first")
    server.answer = {"access_token": "third", "expires_in": 3600}
    assert [(await server.token_data())["access_token"] for _ in range(2)] == ["third"] * 2
    assert [form["refresh_token"] for _, form in server.seen] == ["refresh-1", "refresh-2"]


@shared_loop
async def test_a_credential_with_no_token_says_how_to_connect_it(serve):
    with pytest.raises(NodeError, match="not connected") as caught:
        await (await token_server(serve)).token_data(oauthTokenData=None)
    assert "kovan credentials connect" in caught.value.description


@shared_loop
async def test_a_client_with_a_certificate_signs_an_assertion(serve):
    server, key = await token_server(serve), rsa.generate_private_key(65537, 2048)
    certificate, private = self_signed(key)
    pasted = {"certificate": certificate.replace("\n", " "), "privateKey": private.replace("\n", "\\n")}
    await server.token_data("first", clientCredentialType="certificate", **pasted)
    [(header, form)] = server.seen
    assert jwt.decode(form["client_assertion"], key.public_key(), ["RS256"], audience=server.url)["sub"] == "me"
    assert header is None and "client_secret" not in form


@shared_loop
@pytest.mark.parametrize("digest", ["sha1", "sha256", "sha512"])
async def test_oauth1_signs_the_query_and_the_form(engine, origin, digest):
    data = {"consumerKey": "me", "consumerSecret": "a&b", "signatureMethod": f"HMAC-{digest.upper()}"}
    data["oauthTokenData"] = {"oauth_token": "token", "oauth_token_secret": "c"}
    sent = {"method": "POST", "sendQuery": True, "specifyQuery": "json", "jsonQuery": '{"q": "é +"}', "sendBody": True}
    sent |= {"contentType": "form-urlencoded", "specifyBody": "string", "body": "text=a%20b"}
    run = await request(engine, f"{origin}/echo?page=2", "oAuth1Api", data, **sent)
    header = run.output[0]["json"]["headers"]["authorization"].removeprefix("OAuth ")
    fields = parse_keqv_list(parse_http_list(header)) | {"page": "2", "q": quote("é +"), "text": "a%20b"}
    signature = unquote(fields.pop("oauth_signature"))
    parts = "POST", f"{origin}/echo", "&".join(map("=".join, sorted(fields.items())))
    base = "&".join(quote(part, safe="") for part in parts)
    assert signature == b64encode(hmac.digest(b"a%26b&c", base.encode(), digest)).decode()
