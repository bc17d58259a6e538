"""With a list of hosts, the requester sees only rebuilt requests, and each redirect is checked."""

import json

import pytest

from kovan_runner.config import Tenant
from kovan_runner.helpers.http_relay import CheckedRequest
from tests.support.runner_process import RunnerProcess

TENANT = Tenant(http_hosts=("api.example.test", "*.cdn.test", "ported.test:8443", "[::1]"))


def page(status=200, body="ok", **headers):
    return {"body": body, "headers": headers, "statusCode": status, "statusMessage": "-"}


def request(*params, name="helpers.httpRequest", responses=()):
    """Give the requests that were relayed, whether the call succeeded, and its answer."""
    relayed, answers, responses = [], [], list(responses)

    def relay(relayed_name, encoded, answered):
        assert relayed_name == name
        relayed.append(json.loads(encoded)[0])
        answered(True, json.dumps(responses.pop(0) if responses else page()).encode())

    def answered(succeeded, body):
        answers.append((succeeded, json.loads(bytes(body))))

    CheckedRequest(TENANT, name, relay, answered).start(json.dumps(params).encode())
    ((succeeded, answer),) = answers
    return relayed, succeeded, answer


@pytest.mark.parametrize(
    ("options", "url"),
    [
        ({"url": " HTTPS://API.Example.test./a b?q=ç#part"}, "https://api.example.test/a%20b?q=%C3%A7"),
        ({"url": "/v1", "baseURL": "http://a.b.cdn.test/api/"}, "http://a.b.cdn.test/api/v1"),
        ({"url": "http://api.example.test", "baseURL": "http://other.test"}, "http://api.example.test/"),
        ({"url": "//other.test/x", "baseURL": "http://api.example.test"}, "http://api.example.test/other.test/x"),
        ({"url": "http://other.test\\@api.example.test/"}, "http://other.test%5C@api.example.test/"),
        ({"url": "https://ported.test:8443/"}, "https://ported.test:8443/"),
        ({"url": "http://[::1]:81/"}, "http://[::1]:81/"),
    ],
)
def test_one_canonical_url_is_relayed_with_redirects_off(options, url):
    (relayed,), succeeded, answer = request(options | {"socketPath": "/run/x", "uri": "http://other.test"})
    assert relayed["url"] == url
    assert relayed["disableFollowRedirect"] is True
    assert not relayed.keys() & {"baseURL", "uri", "socketPath"}
    assert (succeeded, answer) == (True, "ok")


@pytest.mark.parametrize(
    "url",
    [
        "http://other.test/",
        "http://api.example.test.other.test/",
        "http://api.example.test@other.test/",
        "http://other.test#@api.example.test/",
        "http://other.test\\.cdn.test/",
        "http://other.test%2f.cdn.test/",
        "http://other.test／.cdn.test/",
        "http://cdn.test/",
        "http://evilcdn.test/",
        "https://ported.test/",
        "file://api.example.test:80/etc/hosts",
        "api.example.test",
        "http://api.example.test:99999/",
        "",
        None,
        {"href": "http://api.example.test"},
    ],
)
def test_other_addresses_are_never_relayed(url):
    relayed, succeeded, answer = request({"url": url})
    assert (relayed, succeeded, answer["name"]) == ([], False, "NotAllowedError")


@pytest.mark.parametrize(
    "detour",
    [
        {"proxy": {"host": "other.test", "port": 1}},
        {"agentOptions": {"socketPath": "/run/x"}},
        {"headers": {"HOST": "other.test"}},
        {"headers": {"common": {"host": "other.test"}}},
        {"method": "connect"},
    ],
)
def test_a_detour_is_refused_by_name(detour):
    relayed, succeeded, answer = request({"url": "http://api.example.test"} | detour)
    assert (relayed, succeeded) == ([], False)
    assert "limits.http_hosts" in answer["message"]


def test_a_redirect_to_another_host_is_not_followed():
    responses = [page(302, location="/next"), page(302, location="//other.test/")]
    relayed, succeeded, answer = request({"url": "http://api.example.test/"}, responses=responses)
    assert [each["url"] for each in relayed] == ["http://api.example.test/", "http://api.example.test/next"]
    assert not succeeded
    assert "A redirect to other.test is not allowed" in answer["message"]


@pytest.mark.parametrize(
    ("status", "method", "keeps_body"), [(302, "GET", False), (303, "GET", False), (307, "POST", True)]
)
def test_a_redirect_changes_the_request_as_http_clients_do(status, method, keeps_body):
    options = {"url": "http://api.example.test", "method": "post", "body": {"a": "\ud83d"}, "qs": {"q": 1}}
    options["headers"] = {"Content-Type": "application/json", "Cookie": "c", "Accept": "*/*"}
    (first, second), _, _ = request(options, responses=[page(status, location="http://a.cdn.test/")])
    assert (first["body"], first["qs"]) == ({"a": "\ud83d"}, {"q": 1})
    assert (second["method"], "body" in second, "qs" in second) == (method, keeps_body, False)
    assert list(second["headers"]) == ["Content-Type"] * keeps_body + ["Accept"]


@pytest.mark.parametrize(("location", "kept"), [("/next", True), ("http://a.cdn.test/", False)])
def test_credentials_follow_a_redirect_only_within_their_origin(location, kept):
    headers = {"Authorization": "a", "X-Api-Key": "k", "common": {"Private-Token": "t"}}
    options = {"url": "http://api.example.test", "headers": headers, "auth": {"username": "u", "password": "p"}}
    (_, second), _, _ = request(options, responses=[page(302, location=location)])
    assert (second["headers"], "auth" in second) == (headers if kept else {}, kept)


def test_endless_redirects_end():
    relayed, succeeded, _ = request({"url": "http://api.example.test"}, responses=[page(302, location="/")] * 99)
    assert (len(relayed), succeeded) == (22, False)


def test_the_caller_gets_the_form_of_answer_that_it_asked_for():
    url, missing = {"url": "http://api.example.test"}, [page(404, {"why": "gone"})]
    assert request(url | {"returnFullResponse": True})[2] == page()
    assert request(url | {"ignoreHttpStatusErrors": True}, responses=missing)[1:] == (True, {"why": "gone"})
    assert request(url, responses=missing)[2]["message"] == "Request failed with status code 404"
    assert request(url | {"disableFollowRedirect": True}, responses=[page(302, location="/")])[2]["status"] == 302


def test_the_old_request_helper_is_checked_too():
    name = "helpers.request"
    (relayed,), _, answer = request("http://api.example.test", {"followAllRedirects": True}, name=name)
    assert (relayed["followRedirect"], "followAllRedirects" in relayed, answer) == (False, False, "ok")
    assert request("http://api.example.test", {"uri": "http://other.test"}, name=name)[0] == []
    assert request({"uri": "http://api.example.test"}, name=name, responses=[page(500)])[2]["message"] == '500 - "ok"'


async def test_user_code_can_catch_a_refusal(n8n):
    async def answer(name, params):
        return "success", page(body={"url": params[0]["url"]})

    n8n.answer_call = answer
    code = """
        const allowed = await helpers.httpRequest({ url: 'http://api.example.test' });
        const refused = await helpers.httpRequest({ url: 'http://other.test' }).catch((error) => error.message);
        return [{ json: { allowed, refused } }];"""
    async with RunnerProcess(n8n, "javascript", KOVAN_HTTP_HOSTS="api.example.test"):
        result = (await n8n.run("javascript", code)).json
    assert result["allowed"] == {"url": "http://api.example.test/"}
    assert "KOVAN_HTTP_HOSTS" in result["refused"]
