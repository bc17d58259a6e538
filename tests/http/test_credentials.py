import json
import re
from base64 import b64encode
from html import escape
from urllib.parse import quote, quote_plus

import pytest
from aiohttp import web

from kovan_common import json_text
from kovan_engine.errors import NodeError, WorkflowRefused
from kovan_engine.http.messages import Request
from kovan_engine.http.redaction import Redactor
from kovan_engine.model.credentials import Credentials
from tests.http.mock import send
from tests.support.engines import chain, code, node, shared_loop

SECRET = "s3cr3t"
KINDS = {
    "httpBasicAuth": ({"user": "me", "password": SECRET}, "Basic bWU6czNjcjN0"),
    "httpBearerAuth": ({"token": SECRET}, f"Bearer {SECRET}"),
    "httpHeaderAuth": ({"name": "X-One", "value": SECRET}, SECRET),
    "httpQueryAuth": ({"name": "key", "value": SECRET}, f"key={SECRET}"),
    "httpCustomAuth": ({"json": json.dumps({"headers": {"x-two": SECRET}})}, SECRET),
    "httpTemplatedCustomAuth": (
        {
            "template": json.dumps({"headers": {"x-one": "Key {{ key }}", "x-two": "{{team}}"}}),
            "placeholderDefs": json.dumps([{"name": "team", "optional": True}]),
            "placeholderValues": json.dumps({"key": SECRET}),
        },
        f"Key {SECRET}",
    ),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


async def request(engine, url, kind, data, *, before=(), on_error=None, **parameters):
    stored = json.dumps({"name": "Shop", "type": kind, "data": data})
    engine.services.credentials = Credentials(None, {"KOVAN_CREDENTIALS": stored})
    parameters |= {"url": url, "authentication": "genericCredentialType", "genericAuthType": kind}
    call = node("Call", "httpRequest", 4.5, parameters, credentials={kind: {"name": "Shop"}}, onError=on_error)
    return await engine.run(chain(*before, call), check=False)


@shared_loop
@every_kind
async def test_a_credential_reaches_its_server(engine, origin, kind):
    data, sent = KINDS[kind]
    assert sent in json.dumps((await request(engine, f"{origin}/echo", kind, data)).output)


@shared_loop
@every_kind
async def test_a_credential_does_not_follow_a_redirect_to_another_origin(engine, serve, origin, kind):
    data, sent = KINDS[kind]
    run = await request(engine, f"{origin}/redirect/307?to={await serve()}/echo", kind, data)
    assert run.output[0]["json"]["url"] == "/echo"
    assert sent not in json.dumps(run.output)


@shared_loop
async def test_a_credential_follows_a_redirect_within_its_origin(engine, origin):
    run = await request(engine, f"{origin}/redirect/302?to=/echo", "httpBearerAuth", {"token": SECRET})
    assert run.output[0]["json"]["headers"]["authorization"] == f"Bearer {SECRET}"


@shared_loop
async def test_a_credential_does_not_go_to_a_next_page_elsewhere(engine, serve, origin):
    paging = {"paginationMode": "responseContainsNextURL", "nextURL": f"{await serve()}/echo"}
    options = {"pagination": {"pagination": paging | {"limitPagesFetched": True, "maxRequests": 1}}}
    run = await request(engine, f"{origin}/pages", "httpBearerAuth", {"token": SECRET}, options=options)
    assert "authorization" not in run.output[0]["json"]["headers"]


@shared_loop
@every_kind
@pytest.mark.parametrize("path", ["/body/page?status=500", "/redirect/302", "/slow"])
async def test_the_record_of_a_failure_holds_no_credential(engine, origin, kind, path):
    data, sent = KINDS[kind]
    run = await request(engine, origin + path, kind, data, options={"timeout": 300 if path == "/slow" else 9000})
    record = json_text.encode(run.record()).decode()
    assert run.status == "error"
    assert SECRET not in record
    assert sent not in record


@shared_loop
@every_kind
@pytest.mark.parametrize(
    "way", [{}, {"on_error": "continueRegularOutput"}, {"options": {"response": {"response": {"neverError": True}}}}]
)
async def test_a_credential_that_the_server_quotes_in_a_failure_is_hidden(engine, serve, kind, way):
    async def lost(request):
        return web.json_response({"error": f"Cannot GET {request.raw_path}", **request.headers}, status=404)

    data, sent = KINDS[kind]
    run = await request(engine, f"{await serve(lost=lost)}/lost", kind, data, **way)
    record = json_text.encode(run.record()).decode()
    assert "Cannot GET /lost" in record
    assert "**hidden**" in record
    assert sent.split()[-1] not in record


@shared_loop
async def test_a_credential_in_a_broken_link_to_the_next_page_is_hidden(engine, origin):
    paging = {"paginationMode": "responseContainsNextURL", "nextURL": "={{ $response.body.url }}"}
    options = {"pagination": {"pagination": paging}}
    run = await request(engine, f"{origin}/echo", "httpQueryAuth", KINDS["httpQueryAuth"][0], options=options)
    assert run.error["message"] == "Invalid URL: '/echo?key=**hidden**'"


@pytest.mark.parametrize(
    "spell",
    [
        *(str, quote, quote_plus, escape, json.dumps),
        lambda text: quote(quote(text, safe="")),
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: quote(b64encode(text.encode())),
        *(lambda text, lead=lead: b64encode(f"{lead}{text}.".encode()).decode() for lead in ("a", "ab", "abc")),
    ],
)
def test_a_secret_is_hidden_in_any_spelling(spell):
    secret = 'k3y/+= "ü"&~?>end'
    error = NodeError(f"Not {spell(secret)}!")
    Redactor([secret]).error(error)
    assert re.fullmatch(r"Not .{0,4}\*\*hidden\*\*.{0,5}!", error.message)


@shared_loop
async def test_a_typed_key_follows_a_redirect_only_within_its_origin(serve, origin):
    headers = {"accept": "text/csv", "x-one": "key", "authorization": "key", "cookie": "key"}
    for target, expected in ((origin, headers), (await serve(), {"accept": "text/csv"})):
        response = await send(Request(url=f"{origin}/redirect/302?to={target}/echo", headers=headers))
        assert response.json()["headers"] == expected


@shared_loop
async def test_a_typed_key_goes_to_a_next_page_only_within_its_origin(engine, serve, origin):
    typed = {"sendHeaders": True, "specifyHeaders": "json", "jsonHeaders": '{"X-One": "key", "Accept": "text/csv"}'}
    typed |= {"sendQuery": True, "specifyQuery": "json", "jsonQuery": '{"k": "key"}', "url": f"{origin}/pages"}
    within = ("/echo?page=2&k=key", {"x-one": "key", "accept": "text/csv"})
    for target, expected in ((origin, within), (await serve(), ("/echo?page=2", {"accept": "text/csv"}))):
        paging = {"paginationMode": "responseContainsNextURL", "nextURL": f"{target}/echo?page=2"}
        options = {"pagination": {"pagination": paging | {"limitPagesFetched": True, "maxRequests": 1}}}
        [item] = (await engine.run(chain(node("Call", "httpRequest", 4.5, typed | {"options": options})))).output
        assert (item["json"]["url"], item["json"]["headers"]) == expected


@shared_loop
async def test_a_credential_is_kept_to_its_allowed_domains(engine, origin):
    data = {"token": SECRET, "allowedHttpRequestDomains": "domains", "allowedDomains": "*.example.com"}
    run = await request(engine, f"{origin}/echo", "httpBearerAuth", data)
    assert "may not be sent to 127.0.0.1" in run.error["message"]


@shared_loop
async def test_an_expression_in_a_credential_is_evaluated_for_each_item(engine, origin):
    async def sent(token):
        two = [code("Two", "return [{ token: 'a' }, { token: 'b' }];")]
        run = await request(engine, f"{origin}/echo", "httpBearerAuth", {"token": token}, before=two)
        return run.error["message"] if run.error else [item["json"]["headers"]["authorization"] for item in run.output]

    assert await sent("={{ $json.token.toUpperCase() }}") == ["Bearer A", "Bearer B"]
    assert await sent("=plain") == ["Bearer =plain"] * 2
    assert await sent(f"={{{{ {SECRET} ( }}}}") == "The expression in the token of the credential 'Shop' failed"


@shared_loop
async def test_digest_auth_answers_the_challenge(engine, serve):
    async def guarded(request):
        if answer := request.headers.get("authorization"):
            return web.json_response({"answer": answer})
        return web.Response(status=401, headers={"WWW-Authenticate": 'Digest realm="r", nonce="n", qop="auth"'})

    url = f"{await serve(guarded=guarded)}/guarded"
    run = await request(engine, url, "httpDigestAuth", {"user": "me", "password": SECRET})
    assert run.output[0]["json"]["answer"].startswith('Digest username="me"')


@shared_loop
async def test_one_oauth2_token_serves_all_items_and_is_renewed_when_refused(engine, serve):
    grants, valid = [], ["Bearer t1"]

    async def token(request):
        grants.append((request.headers["authorization"], dict(await request.post())))
        return web.json_response({"access_token": f"t{len(grants)}", "expires_in": 3600})

    async def api(request):
        return web.json_response({}, status=200 if request.headers["authorization"] in valid else 401)

    origin = await serve(token=token, api=api)
    data = {"grantType": "clientCredentials", "accessTokenUrl": f"{origin}/token", "scope": "read"}
    data |= {"clientId": "me", "clientSecret": SECRET}
    five = [code("Five", "return [{}, {}, {}, {}, {}];")]
    for accepted in ("Bearer t1", "Bearer t2"):
        valid[:] = [accepted]
        assert len((await request(engine, f"{origin}/api", "oAuth2Api", data, before=five)).output) == 5
    assert grants == [("Basic bWU6czNjcjN0", {"grant_type": "client_credentials", "scope": "read"})] * 2


@shared_loop
async def test_a_vendors_credential_type_is_refused_before_the_run(engine):
    parameters = {"url": "http://127.0.0.1/", "authentication": "predefinedCredentialType", "nodeCredentialType": "x"}
    with pytest.raises(WorkflowRefused, match="credential type 'x'"):
        await engine.run(chain(node("Call", "httpRequest", 4.2, parameters)))
