"""The server that `cases.jsonl` was recorded against. To record again: `python -m tests.http.mock`."""

import asyncio
import base64
import gzip
import re

from aiohttp import web

from kovan_engine.http.client import HttpClient

RECORDED_PORT = 18099
SHOWN_HEADERS = ("accept", "content-type", "authorization", "cookie", "x-one", "x-two", "x-page")
BODIES = {
    "object": (b'{"a": 1, "b": [true, null]}', "application/json"),
    "objects": (b'[{"a": 1}, null, {"a": 2}]', "application/json; charset=utf-8"),
    "numbers": (b"[3, 4]", "application/json"),
    "nothing": (b"", "application/json"),
    "blank": (b"", "text/plain"),
    "broken": (b"{oops", "application/json"),
    "bom": (b'\xef\xbb\xbf{"a": 1}', "application/json"),
    "disguised": (b'{"a": 1}', "text/plain"),
    "problem": (b'{"a": 1}', "application/problem+json"),
    "page": ("<p>Grüße</p>".encode(), "text/html"),
    "latin": ("Grüße".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
    "logo.png": (b"\x89PNG\r\n\x1a\n" + bytes(20), "image/png"),
    "report": (b"%PDF-1.4", "application/pdf"),
    "bytes": (b"\x00\x01\x02", "application/octet-stream"),
}


async def echo(request):
    def steady(text):
        boundary = re.search("boundary=(.+)", request.headers.get("content-type", ""))
        return text.replace(boundary[1], "B") if boundary else text

    headers = {
        name: steady(", ".join(request.headers.getall(name))) for name in SHOWN_HEADERS if name in request.headers
    }
    body = steady((await request.read()).decode("latin-1"))
    # The order of a part's headers means nothing.
    body = re.sub(r"(Content-Type: .*\r\n)(Content-Disposition: .*\r\n)", r"\2\1", body)
    return web.json_response({"method": request.method, "url": request.raw_path, "headers": headers, "body": body})


async def fixed(request):
    body, content_type = BODIES[request.match_info["name"]]
    headers = [("Content-Type", content_type), ("Date", "Tue, 05 Mar 2024 10:00:00 GMT"), ("Server", "mock")]
    headers.append(("Connection", "close"))  # otherwise it depends on what the client asks for
    if "attachment" in request.query:
        headers.append(("Content-Disposition", 'attachment; filename="March 1.pdf"'))
    if "repeats" in request.query:
        headers += [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-One", "1"), ("X-One", "2")]
    if "gzip" in request.query:
        body = gzip.compress(body, mtime=0)
        headers.append(("Content-Encoding", "gzip"))
    return web.Response(body=body, headers=headers, status=int(request.query.get("status", 200)))


async def redirect(request):
    headers = {"Location": request.query.get("to", request.raw_path)}
    return web.Response(status=int(request.match_info["status"]), headers=headers)


async def pages(request):
    sent = await request.json() if request.can_read_body else {}
    page = int(request.query.get("page") or request.headers.get("x-page") or sent.get("page") or 0)
    rows = [{"page": page, "row": row, "size": request.query.get("size")} for row in range(2 if page < 3 else 0)]
    if "wrapped" in request.query:
        following = str(request.url.update_query(page=page + 1)) if page < 2 else None
        return web.json_response({"rows": rows, "next": following, "cursor": page + 1})
    return web.json_response(rows, status=404 if not rows and "strict" in request.query else 200)


async def raw(request):
    """Answers with the body `b` (in base64), the headers `h`, and `many` cookies."""
    headers = [line.split(": ", 1) for line in request.query.getall("h", [])]
    headers += [("Set-Cookie", f"c{number}=1") for number in range(int(request.query.get("many", 0)))]
    return web.Response(body=base64.urlsafe_b64decode(request.query.get("b", "")), headers=headers)


async def slow(_):
    await asyncio.sleep(1)
    return web.json_response({})


def application():
    app = web.Application(client_max_size=1 << 26)
    app.router.add_route("*", "/echo{rest:.*}", echo)
    app.router.add_route("*", "/body/{name}", fixed)
    app.router.add_route("*", "/redirect/{status}", redirect)
    app.router.add_route("*", "/pages", pages)
    app.router.add_get("/raw", raw)
    app.router.add_get("/slow", slow)
    return app


async def send(request, rules=None, **options):
    client = HttpClient(rules, **options)
    try:
        return await client.send(request)
    finally:
        await client.close()


if __name__ == "__main__":
    web.run_app(application(), host="127.0.0.1", port=RECORDED_PORT)
