"""A vendor whose refresh tokens work only once, as many do. A second use of one is refused."""

import asyncio
import hashlib
from base64 import urlsafe_b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from tests.support.served_workflows import chain, node, webhook


class Vendor:
    def __init__(self):
        self.number = 0  # of the tokens that are valid
        self.is_expired = True
        self.refreshes, self.refused = [], 0
        self.gate = asyncio.Event()  # a refresh waits for it, and is dropped if `drops` is then set
        self.gate.set()
        self.drops = False
        self.consent = {}
        application = web.Application()
        application.add_routes([web.get("/api", self._api), web.post("/token", self._token)])
        application.add_routes([web.get("/consent", self._consent), web.get("/echo", self._echo)])
        self.server = TestServer(application)

    def url(self, path):
        return str(self.server.make_url(path))

    def credential(self, *, connected=True, **more):
        data = {"authUrl": self.url("/consent"), "accessTokenUrl": self.url("/token"), "clientId": "me"}
        data |= {"clientSecret": "client-secret"} | ({"oauthTokenData": self._tokens()} if connected else {})
        return {"id": "v1", "name": "Vendor", "type": "oAuth2Api", "data": data | more}

    def workflow(self, name="call", kind="oAuth2Api", path="/api", trigger=None):
        signed = {"authentication": "genericCredentialType", "genericAuthType": kind}
        named = {"credentials": {kind: {"id": "v1", "name": "Vendor"}}}
        return chain(
            name, trigger or webhook(name), node("httpRequest", None, 4.2, named, url=self.url(path), **signed)
        )

    def _tokens(self):
        return {"access_token": f"access-{self.number}", "refresh_token": f"refresh-{self.number}"}

    async def _api(self, request):
        if self.is_expired or request.headers["authorization"] != f"Bearer access-{self.number}":
            self.refused += 1
            return web.json_response({}, status=401)
        return web.json_response({"token": self.number})

    async def _echo(self, request):
        return web.json_response({"reversed": request.headers["authorization"].split()[-1][::-1]})

    async def _consent(self, request):
        self.consent = dict(request.query)
        back = URL(request.query["redirect_uri"]).with_query(code="the-code", state=request.query["state"], shop="s1")
        raise web.HTTPFound(back)

    async def _token(self, request):
        form = await request.post()
        if form["grant_type"] == "authorization_code":
            challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            expected = "the-code", self.consent["code_challenge"], self.consent["redirect_uri"]
            is_valid = (form["code"], challenge, form["redirect_uri"]) == expected
        elif form["grant_type"] == "refresh_token":
            self.refreshes.append(form["refresh_token"])
            drops = self.drops
            await self.gate.wait()
            is_valid = not drops and form["refresh_token"] == f"refresh-{self.number}"
        else:
            is_valid = True
        if not is_valid:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.number, self.is_expired = self.number + 1, False
        return web.json_response(self._tokens())


@pytest.fixture
async def vendor():
    vendor = Vendor()
    async with vendor.server:
        yield vendor
        vendor.gate.set()
