"""A package's `helpers.httpRequest` and `helpers.request`, on the tenant's one HTTP client. See `js/requests.js`."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

from kovan_engine.http.client import HttpClient
from kovan_engine.http.helpers import request_of
from kovan_engine.http.messages import ClientCertificate, Response, Upload
from kovan_engine.model.file_types import type_by_name


class Requests:
    """The requests of one job, by a client `for_packages`. `inspect` sees each response before the package does."""

    def __init__(self, client: HttpClient, inspect: Callable[[Response], None] | None = None) -> None:
        self._client = client
        self._inspect = inspect

    async def send(self, helper: str, options: dict[str, Any], body: Any, wants_bytes: bool) -> dict[str, Any]:
        """`body` is given apart from the options if JSON cannot hold it."""
        request = request_of(helper, options)
        if pem := options.get("clientCertificate"):
            certificate, key, authority = (pem[name].encode() for name in ("cert", "key", "ca"))
            request.certificate = ClientCertificate(certificate, key, str(pem["passphrase"]), authority)
        match body:
            case {"base64": str(content)}:
                request.body, request.body_kind = b64decode(content), "raw"
            case {"parts": dict(parts)}:
                request.body, request.body_kind = {name: _part(value) for name, value in parts.items()}, "multipart"
        response = await self._client.send(request)
        if self._inspect:
            self._inspect(response)
        return {
            "status": response.status,
            "reason": response.reason,
            "headers": response.headers,
            "url": response.url,
            "fileName": response.file_name,
            "body": b64encode(response.content).decode() if wants_bytes else response.text(),
        }


def _part(value: Any) -> Any:
    match value:
        case list():
            return list(map(_part, value))
        case {"upload": dict(facts)}:
            name = facts.get("name")
            return Upload(b64decode(facts["base64"]), name, facts.get("type") or type_by_name(name))
    return value
