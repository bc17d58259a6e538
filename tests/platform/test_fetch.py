"""`fetch`, AbortController and the global `crypto`, through a real engine and a server of the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kovan_common import json_text
from tests.support.engines import chain, code, engine, shared_loop  # noqa: F401
from tests.support.guest import evaluate, run


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        seen = [self.command, self.headers["Content-Type"], self.headers["Authorization"], body]
        content = bytes(range(256)) if self.path == "/bytes" else json.dumps(seen).encode()
        self.send_response({"/missing": 404, "/away": 302}.get(self.path, 200))
        self.send_header("Location", f"http://localhost:{self.server.server_port}/landed")
        self.send_header("Set-Cookie", "a=1")
        self.send_header("Set-Cookie", "b=2")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

    do_GET = do_POST = do_PUT = answer


@pytest.fixture(scope="module")
def fetched(engine):  # noqa: F811
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    async def result(path, options, reading):
        call = f"await fetch('http://127.0.0.1:{server.server_port}{path}', {options})"
        finished = await engine.run(chain(code("Code", f"const r = {call}; return [{{ value: {reading} }}]")))
        return json_text.decode(json_text.encode(list(finished.output)))[0]["json"]["value"]

    with server:
        yield result
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ("{ headers: { Authorization: 'x' } }", ["GET", None, "x", ""]),
        ("{ method: 'post', body: 'é' }", ["POST", "text/plain;charset=UTF-8", None, "é"]),
        (
            "{ method: 'PUT', headers: [['Content-Type', 'application/json']], body: Buffer.from('{\"a\": 1}') }",
            ["PUT", "application/json", None, '{"a": 1}'],
        ),
        (
            "{ method: 'POST', body: new URLSearchParams({ a: 'b c' }) }",
            ["POST", "application/x-www-form-urlencoded;charset=UTF-8", None, "a=b+c"],
        ),
    ],
)
@shared_loop
async def test_the_server_gets_the_request(fetched, options, seen):
    assert await fetched("/", options, "await r.json()") == seen


@shared_loop
async def test_an_error_status_is_a_response(fetched):
    reading = "[r.ok, r.status, r.statusText, r.headers.getSetCookie(), r.redirected]"
    assert await fetched("/missing", "{}", reading) == [False, 404, "Not Found", ["a=1", "b=2"], False]


@shared_loop
async def test_bytes_arrive_unchanged(fetched):
    assert await fetched("/bytes", "{}", "[...new Uint8Array(await r.arrayBuffer())]") == list(range(256))


@shared_loop
async def test_a_redirect_to_another_origin_drops_the_body_and_the_credentials(fetched):
    options = "{ method: 'POST', body: 'x', headers: { authorization: 'secret' } }"
    reading = "[r.redirected, new URL(r.url).pathname, await r.json()]"
    assert await fetched("/away", options, reading) == [True, "/landed", ["GET", None, None, ""]]
    assert await fetched("/away", "{ redirect: 'manual' }", "r.status") == 302


def answer(name, params):
    return {"statusCode": 200, "headers": {}, "body": {"type": "Buffer", "data": [104, 105]}}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("await fetch('http://a.test', { method: 'POST', body: new Uint8Array([255]) })", "not UTF-8 text"),
        ("(await fetch('http://a.test')).body", "Response.body"),
        ("(await fetch('http://a.test')).blob()", "Response.blob"),
        ("await fetch(new Request('http://a.test'))", "Request"),
    ],
)
def test_what_fetch_lacks_fails_by_name(source, words):
    message = run(source, rpc=answer).error["message"]
    assert words in message and "is not available in kovan" in message


def test_a_failed_request_gives_its_cause():
    def refuse(name, params):
        raise OSError("the host is not allowed")

    error = run("await fetch('http://a.test')", rpc=refuse).error
    assert (error["message"], error["description"]) == ("fetch failed", "the host is not allowed")


def test_a_signal_aborts_a_request_before_or_after_it_is_sent():
    source = """
        const controller = new AbortController();
        const attempt = () => fetch('http://a.test', { signal: controller.signal }).catch((error) => error.name);
        const first = attempt();
        controller.abort();
        return [await first, await attempt()];
    """
    outcome = run(source, rpc=answer)
    assert (outcome.result, len(outcome.calls)) == (["AbortError", "AbortError"], 1)


def test_a_signal_times_out_and_others_follow_it():
    source = """
        const signal = AbortSignal.any([new AbortController().signal, AbortSignal.timeout(1)]);
        return require('timers/promises').setTimeout(1e6, 0, { signal }).catch(({ name, cause }) => [name, cause.name]);
    """
    assert evaluate(source) == ["AbortError", "TimeoutError"]


def test_the_global_crypto_is_the_web_one():
    assert evaluate("return [crypto === require('crypto').webcrypto, crypto.randomUUID().length]") == [True, 36]
