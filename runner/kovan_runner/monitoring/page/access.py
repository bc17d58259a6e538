"""The runner page. It shows counts and the names of tenants, and nothing of any task's code or data."""

import asyncio
import base64
import hmac
from http import HTTPStatus
from time import monotonic

from websockets.http11 import Request, Response

from kovan_runner.http_messages import respond
from kovan_runner.monitoring.page.history import STEP_S, History, Sample
from kovan_runner.runner import Runner
from kovan_runner.statistics import Statistics


class Page:
    def __init__(self, runner: Runner, token: str) -> None:
        self._runner = runner
        self._token = token.encode()
        self._history = History()
        self._sampled_at = 0.0
        runner.on_tend.append(self._sample)

    def _sample(self) -> None:
        if monotonic() - self._sampled_at >= STEP_S - 0.5:
            self._sampled_at = monotonic()
            self._history.add(self._runner.statistics())

    async def show(self, request: Request) -> Response:
        if not hmac.compare_digest(_token_in(request), self._token):
            hint = b"Sign in with any name, and KOVAN_PAGE_TOKEN as the password.\n"
            return respond(
                HTTPStatus.UNAUTHORIZED, hint, WWW_Authenticate='Basic realm="kovan runner", charset="UTF-8"'
            )
        live = request.path.endswith("?live")
        return await asyncio.to_thread(_render, self._runner.statistics(), list(self._history.samples), live)


def _render(statistics: Statistics, samples: list[Sample], live: bool) -> Response:
    from kovan_runner.monitoring.page import drawing

    html = drawing.draw(statistics, samples, live=live)
    headers = {"Content_Security_Policy": drawing.SECURITY_POLICY, "Referrer_Policy": "no-referrer"}
    return respond(HTTPStatus.OK, html.encode(errors="replace"), "text/html; charset=utf-8", **headers)


def _token_in(request: Request) -> bytes:
    scheme, _, value = "".join(request.headers.get_all("Authorization")[:1]).partition(" ")
    if scheme.lower() == "bearer":
        return value.encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
