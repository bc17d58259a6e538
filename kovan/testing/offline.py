"""The outside world as a test's workflow meets it: mocked HTTP and made-up credentials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from kovan.testing.mocks import Mock, MockReply, Sent
from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import Allowance, Authentication, Request, Response
from kovan_engine.model.credentials import Credential, Credentials

MADE_UP = "made-up-for-tests"
_SECRET_FIELDS = """user password token value apiKey accessToken apiToken key secret clientId clientSecret consumerKey
    consumerSecret accessKeyId secretAccessKey hmacSecret encryptionPassphrase"""
_TOKEN_FIELDS = ("access_token", "oauth_token", "oauth_token_secret")


class MockedHttp(HttpClient):
    """Requests are signed, encoded and redirected as always. Each hop is then answered here, and never sent."""

    def __init__(self, mocks: Sequence[Mock]) -> None:
        super().__init__()
        self._mocks = mocks
        self.uses = Counter[Mock]()
        self.sent: list[Sent] = []
        self.unmocked: list[Sent] = []

    async def send(
        self, request: Request, allowance: Allowance | None = None, authentication: Authentication | None = None
    ) -> Response:
        from kovan.testing.transport import MockedTransport  # it loads aiohttp, which many tests do not need

        return await MockedTransport(self._reply_to).send(request, allowance or self.allowance(), authentication)

    def _reply_to(self, sent: Sent) -> MockReply:
        self.sent.append(sent)
        if not (mock := next((each for each in self._mocks if each.fits(sent)), None)):
            self.unmocked.append(sent)  # the workflow may catch the error, and the test must still fail
            raise NodeError(f"No mock answers {sent}")
        self.uses[mock] += 1
        return mock.replies[min(self.uses[mock], len(mock.replies)) - 1]


class MadeUpCredentials(Credentials):
    """It reads no file and no variable. `given` has the fields that a test sets, by a credential's name or type."""

    def __init__(self, given: Mapping[str, dict[str, Any]]) -> None:
        super().__init__(None, {})
        self._fields_by_name = given

    def for_node(self, node: str, references: Mapping[str, Any], kind: str) -> Credential:
        reference = references.get(kind) or ""
        name = str(reference.get("name", "") if isinstance(reference, dict) else reference)
        data: dict[str, Any] = dict.fromkeys(_SECRET_FIELDS.split(), MADE_UP)
        data["name"] = "key" if kind == "httpQueryAuth" else "X-Api-Key"
        if "oauth" in kind.lower():
            data["oauthTokenData"] = {"token_type": "Bearer", **dict.fromkeys(_TOKEN_FIELDS, MADE_UP)}
        return Credential(kind, data | self._fields_by_name.get(kind, {}) | self._fields_by_name.get(name, {}), name)
