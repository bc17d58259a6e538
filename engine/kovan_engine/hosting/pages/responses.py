"""Pages, redirects and downloads as HTTP."""

import asyncio
from typing import Any
from urllib.parse import quote

from aiohttp import web

_PRIVATE = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}
NAME_CHARACTERS = 200


def list_url(request: web.Request) -> str:
    """`/executions/`, relative to the request, so that it holds behind a proxy that adds a prefix."""
    return "../" * (request.rel_url.raw_path.count("/") - 2) or "./"


async def page(request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
    from kovan_engine.hosting.pages import drawing

    body = await asyncio.to_thread(drawing.draw, template, home=list_url(request), policy=None, **values)
    return drawn_page(body, status)


def drawn_page(body: bytes, status: int = 200) -> web.Response:
    from kovan_engine.hosting.pages import drawing

    policy = f"{drawing.POLICY}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
    headers = _PRIVATE | {"content-security-policy": policy}
    return web.Response(body=body, status=status, headers=headers, content_type="text/html", charset="utf-8")


def redirect(location: str, cookie: str | None = None) -> web.Response:
    return web.Response(status=303, headers={"location": location} | ({"set-cookie": cookie} if cookie else {}))


def download(content: bytes, name: str) -> web.Response:
    """Whatever type a workflow claims for it, a browser saves it, and would run it in a sandbox if it did not."""
    headers = _PRIVATE | {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name[-NAME_CHARACTERS:], '', errors='replace')}",
        "content-security-policy": "sandbox; default-src 'none'",
    }
    return web.Response(body=content, headers=headers, content_type="application/octet-stream")
