"""Webhook workflows and requests whose answers are recorded from n8n, in `tests/service/webhook_answers.json`.

To record them again: `python -m tests.support.webhook_cases http://localhost:PORT`, against an n8n for tests.
"""

import asyncio
import base64
import gzip
import json
import re
import sys
from pathlib import Path

import aiohttp
import jwt
from yarl import URL

from tests.support.served_workflows import assign, chain, node, webhook

ANSWERS = Path(__file__).parent.parent / "service" / "webhook_answers.json"
JWT_SECRET = "a passphrase that is long enough for HS256"
CREDENTIALS = [
    {"name": "basic", "type": "httpBasicAuth", "data": {"user": "ada", "password": "p:ss"}},
    {"name": "header", "type": "httpHeaderAuth", "data": {"name": "X-Key", "value": "sesame"}},
    {"name": "jwt", "type": "jwtAuth", "data": {"keyType": "passphrase", "secret": JWT_SECRET, "algorithm": "HS256"}},
]
UNSTABLE_HEADERS = {"date", "etag", "vary", "connection", "keep-alive", "server", "content-length", "transfer-encoding"}
FILE_FACTS = "Object.entries($binary ?? {}).map(([k, f]) => [k, f.fileName, f.mimeType, f.fileExtension, f.fileSize])"
DESCRIBE = assign(item="={{ JSON.stringify($json) }}", files=f"={{{{ JSON.stringify({FILE_FACTS}.sort()) }}}}")
SPLIT = node("splitOut", fieldToSplitOut="body.list", options={})
ONE = assign(a=1)
FAIL = node("stopAndError", errorMessage="no")


def call(body=None, kind=None, method="POST", suffix="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"content-type": kind} if kind else {}
    return method, suffix, headers, body.encode() if isinstance(body, str) else body


def send_json(value):
    return call(json.dumps(value), "application/json")


def form(*parts):
    body = "".join(
        f'--b\r\nContent-Disposition: form-data; name="{name}"'
        + (f'; filename="{file[0]}"\r\nContent-Type: {file[1]}' if file else "")
        + f"\r\n\r\n{value}\r\n"
        for name, value, *file in parts
    )
    return call(body + "--b--\r\n", "multipart/form-data; boundary=b")


def uses(name):
    return {"credentials": {each["type"]: {"name": name} for each in CREDENTIALS if each["name"] == name}}


def basic(text):
    return call(authorization="Basic " + base64.b64encode(text.encode()).decode())


def bearer(key=JWT_SECRET, **claims):
    return call(authorization="Bearer " + jwt.encode({"sub": "ada"} | claims, key))


def headers_option(**values):
    return {"responseHeaders": {"entries": [{"name": k.replace("_", "-"), "value": v} for k, v in values.items()]}}


def status_option(code, **more):
    return {"responseCode": {"values": {"responseCode": code, **more}}}


def respond(how, *before, calls=None, **parameters):
    answer = node("respondToWebhook", **{"respondWith": how, "options": {}} | parameters)
    return [webhook("", "responseNode"), *before, answer], calls or [LIST]


LIST, EMPTY_LIST = send_json({"list": [{"a": 1}, {"a": "é"}]}), send_json({"list": []})
PICTURE = call(b"\x89PNG\r\n\x1a\n\x00\xff", "image/png", content_disposition='attachment; filename="a.png"')
# n8n takes files in no fixed order, so those of one field look alike, and DESCRIBE sorts them.
FORM = form(
    *[("a", "1"), ("a", "2"), ("b", "é"), ("f", "x,y", "t.csv", "text/csv"), ("g[]", "1", "1.txt", "text/plain")],
    *[("g[]", "2", "1.txt", "text/plain"), ("blank", "", "", "application/octet-stream")],
)
BODIES = [
    LIST,
    call(suffix="?a=1&a=2&b[c]=3&d=%C3%A9+x&e&f=%zz"),
    call("[1, 2.50, null]", "application/json; charset=utf-8"),
    call('\ufeff{"a": "\\ud83d"}', "application/json"),
    call('"text"', "application/json"),
    call("null", "application/json"),
    call("{broken", "application/json"),
    call("", "application/json"),
    call('{"a": 1}', "application/vnd.api+json", content_disposition='inline; filename="j"'),
    call(gzip.compress(b'{"a": 1}', mtime=0), "application/json", content_encoding="gzip"),
    call("a=1&a=2&b[c]=x+y&d=%C3%A9&e", "application/x-www-form-urlencoded"),
    call("héllo", "text/plain"),
    call("héllo".encode("latin-1"), "text/plain; charset=latin1"),
    call('<Root A="1"><Item>x  y</Item><Item b="2">z</Item><Empty/><p> q </p></Root>', "application/xml"),
    call("<a>", "text/xml"),
    call("a,b", "text/csv", content_disposition='attachment; filename="t.csv"'),
    PICTURE,
    FORM,
    form(("a", "1")),
    call(b'{"big": 12345678901234567890, "id": 9007199254740993, "f": 1.0, "t": "\xff"}', "application/json"),
]
PREFLIGHT = {"access_control_request_method": "POST", "access_control_request_headers": "x-a"}
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0"
CASES = {
    "bodies": ([webhook(""), DESCRIBE], BODIES),
    "bodies-v1": ([webhook("", version=1), DESCRIBE], [LIST, PICTURE, FORM, call()]),
    "binary-v1": (
        [webhook("", version=1, options={"binaryData": True, "binaryPropertyName": "f"}), DESCRIBE],
        [PICTURE],
    ),
    "raw": ([webhook("", options={"rawBody": True}), DESCRIBE], [LIST, PICTURE, call()]),
    "named-files": (
        [webhook("", options={"binaryPropertyName": "up"}), DESCRIBE],
        [form(("f", "1", "1.txt", "text/plain")), PICTURE],
    ),
    "methods": (
        [webhook("", method=["PUT", "DELETE"], multipleMethods=True), ONE],
        [call(method=each) for each in ("PUT", "DELETE", "GET", "OPTIONS")] + [call(method="PUT", suffix="/")],
    ),
    "head": ([webhook("", method="HEAD"), ONE], [call(method="HEAD"), call(), call(suffix="/other")]),
    "users/:id/x/:part": ([webhook("")], [call(suffix="?q=1"), call(suffix="/more")]),
    "received": ([webhook("", "onReceived")], [LIST]),
    "received-text": ([webhook("", "onReceived", options={"responseData": "<b>ok</b>"} | status_option(202))], [LIST]),
    "received-expression": (
        [
            webhook(
                "",
                "onReceived",
                options={"responseData": "={{ 1 + 1 }} ok"} | headers_option(x_sum="={{ 2 * 3 }}"),
            )
        ],
        [LIST],
    ),
    "received-empty": ([webhook("", "onReceived", options={"noResponseBody": True})], [LIST]),
    "received-v1": ([webhook("", "onReceived", version=1, responseCode=201)], [LIST]),
    "custom-code": ([webhook("", options=status_option("customCode", customCode=418)), ONE], [LIST]),
    "all": ([webhook("", responseData="allEntries"), SPLIT], [LIST, EMPTY_LIST]),
    "first": ([webhook(""), SPLIT], [LIST, EMPTY_LIST]),
    "property": (
        [webhook("", options={"responsePropertyName": "body.a", "responseContentType": "text/csv"})],
        [send_json({"a": "x,y"}), send_json({"a": {"b": 1}}), send_json({})],
    ),
    "file": ([webhook("", responseData="firstEntryBinary")], [PICTURE, LIST]),
    "no-data": ([webhook("", responseData="noData")], [LIST]),
    "headers": (
        [webhook("", options=headers_option(x_a="1", content_type="text/plain", content_security_policy="x")), ONE],
        [LIST],
    ),
    "failure": ([webhook(""), FAIL], [LIST]),
    "cors": (
        [webhook(""), ONE],
        [call(origin="https://a.test"), call(method="OPTIONS", origin="https://a.test", **PREFLIGHT)],
    ),
    "origins": (
        [webhook("", options={"allowedOrigins": "https://a.test,https://b.test"}), ONE],
        [call(origin="https://b.test"), call(origin="https://c.test")],
    ),
    "address-listed": ([webhook("", options={"ipWhitelist": "192.0.2.1, 127.0.0.0/8"}), ONE], [call()]),
    "address-unlisted": ([webhook("", options={"ipWhitelist": "192.0.2.1"})], [call(x_forwarded_for="192.0.2.1")]),
    "bots": (
        [webhook("", options={"ignoreBots": True}), ONE],
        [call(user_agent=each) for each in ("Mozilla/5.0 (compatible; Googlebot/2.1)", "curl/8.0", BROWSER)] + [call()],
    ),
    "only-if": (
        [webhook("", options={"onlyRunIf": "={{ $json.body.go }}"}), ONE],
        [send_json({"go": True}), send_json({"go": False})],
    ),
    "basic": (
        [webhook("", authentication="basicAuth", extra=uses("basic")), ONE],
        [basic("ada:p:ss"), basic("ada:no"), call(), call(authorization="Basic !")],
    ),
    "header": (
        [webhook("", authentication="headerAuth", extra=uses("header")), ONE],
        [call(x_key="sesame"), call(x_key="no"), call()],
    ),
    "jwt": (
        [webhook("", authentication="jwtAuth", extra=uses("jwt")), assign(a="={{ $json.jwtPayload.sub }}")],
        [bearer(aud="x"), bearer(JWT_SECRET + "x"), bearer(exp=1), call(), call(authorization="Bearer x")],
    ),
    "respond-first": respond("firstIncomingItem", SPLIT, calls=[LIST, EMPTY_LIST]),
    "respond-all": respond("allIncomingItems", SPLIT, options={"responseKey": "a.b", "responseCode": 201}),
    "respond-json": respond(
        "json",
        responseBody="={{ $json.body.a }}",
        calls=[send_json({"a": value}) for value in ({"b": 1}, '{"b": 2}', '"text"', "{bad", "", 0, 5)],
    ),
    "respond-text": respond(
        "text",
        responseBody="={{ $json.body.a }}",
        calls=[send_json({"a": value}) for value in ("<p>é</p>", {"b": 1}, 5, None)],
    ),
    "respond-typed": respond("text", responseBody="a", options=headers_option(Content_Type="text/csv", X_N="={{ 1 }}")),
    "respond-file": respond("binary", calls=[PICTURE, LIST]),
    "respond-redirect": respond("redirect", redirectURL="https://example.test/a"),
    "respond-nothing": respond("noData", options={"responseCode": 204}),
    "respond-jwt": respond("jwt", payload='={{ ({"sub": "ada", "iat": 5}) }}', extra=uses("jwt")),
    "respond-after-failure": respond("noData", FAIL),
    "respond-missing": ([webhook("", "responseNode"), ONE], [LIST]),
    "respond-missing-v1": ([webhook("", "responseNode", version=1), ONE], [LIST]),
    "respond-unused": ([webhook(""), node("respondToWebhook", options={})], [LIST]),
    "streaming": (
        [webhook("", "streaming"), SPLIT, node("respondToWebhook", version=1.5, respondWith="allIncomingItems")],
        [LIST],
    ),
    "streaming-failure": ([webhook("", "streaming"), FAIL], [LIST]),
}


def workflow_of(name):
    trigger, *rest = CASES[name][0]
    trigger = trigger | {"webhookId": f"id-{len(name)}", "parameters": trigger["parameters"] | {"path": name}}
    return chain(re.sub(r"\W", "-", name), trigger, *rest)


async def answers_to(http, base, name):
    """What the server at `base` answers to each request of a case, without what differs from run to run."""
    path = f"id-{len(name)}/users/7/x/a%20b" if ":" in name else name
    answers = []
    for method, suffix, headers, body in CASES[name][1]:
        url = URL(f"{base}/webhook/{path}{suffix}", encoded=True)
        automatic = ["Accept", "Accept-Encoding", "User-Agent", "Content-Type"]
        options = {"headers": headers, "data": body, "allow_redirects": False, "skip_auto_headers": automatic}
        async with http.request(method, url, **options) as response:
            text = (await response.read()).decode(errors="backslashreplace")
        text = re.sub(r'"timestamp":\d+', '"timestamp":0', text.replace(base.removeprefix("http://"), "HOST"))
        if '"code":' in text[:9]:  # the hint and the stack trace of an error are the server's own
            text = json.dumps({key: json.loads(text)[key] for key in ("code", "message")})
        kept = {key.lower(): value for key, value in response.headers.items() if key.lower() not in UNSTABLE_HEADERS}
        answers.append({"status": response.status, "headers": kept, "body": text})
    return answers


async def record(base):
    owner = {"email": "owner@example.com", "firstName": "Test", "lastName": "Owner", "password": "Peer-pass-1"}
    async with aiohttp.ClientSession() as editor, aiohttp.ClientSession() as http:

        async def post(path, body):
            async with editor.post(f"{base}/rest/{path}", json=body) as response:
                return (await response.json()).get("data")

        await post("owner/setup", owner)
        await post("login", {"emailOrLdapLoginId": owner["email"], "password": owner["password"]})
        ids = {each["name"]: (await post("credentials", each))["id"] for each in CREDENTIALS}
        answers = {}
        for name in CASES:
            workflow = workflow_of(name) | {"id": None}
            for reference in (each for step in workflow["nodes"] for each in step.get("credentials", {}).values()):
                reference["id"] = ids[reference["name"]]
            saved = await post("workflows", {key: value for key, value in workflow.items() if value is not None})
            await post(f"workflows/{saved['id']}/activate", {"versionId": saved["versionId"]})
            while name not in answers or "is not registered." in answers[name][0]["body"]:  # n8n takes a moment
                await asyncio.sleep(0.3)
                answers[name] = await answers_to(http, base, name)
            await post(f"workflows/{saved['id']}/deactivate", {})
    ANSWERS.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items()) + "\n}\n")


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1]))
