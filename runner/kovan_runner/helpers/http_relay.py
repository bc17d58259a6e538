"""HTTP helper calls of a tenant that has a list of hosts.

The requester makes the request, and would follow any redirect and use any proxy. So it is sent a rebuilt request:
one canonical URL, known options only, redirects off. Each redirect comes back here, to be checked and sent anew.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Raw

from kovan_common import json_text
from kovan_common.network.addresses import host_allowed
from kovan_common.network.redirects import DEFAULT_REDIRECTS, MAX_REDIRECTS, next_hop
from kovan_common.protocol import Json
from kovan_runner.config import Tenant
from kovan_runner.helpers import egress
from kovan_runner.payloads import large

Answered = Callable[[bool, Json], None]

_LARGEST_OPTION = 1 << 18
_PAYLOADS = ("body", "form", "formData")  # these and `qs` stay encoded
_RELAYED = (
    "auth", "timeout", "json", "encoding", "arrayFormat", "skipSslCertificateValidation",
    "rejectUnauthorized", "useQuerystring", "qsStringifyOptions", "qs", *_PAYLOADS,
)  # fmt: skip
_REFUSED = ("proxy", "agentOptions", "allowedDomains", "useStream", "sendCredentialsOnCrossOriginRedirect")
_READ = (
    "url", "uri", "baseURL", "method", "headers", "maxRedirects",
    "disableFollowRedirect", "returnFullResponse", "ignoreHttpStatusErrors",
    "followRedirect", "followAllRedirects", "resolveWithFullResponse", "simple",
)  # fmt: skip
_Options = msgspec.defstruct("_Options", [(name, Raw, Raw()) for name in (*_RELAYED, *_REFUSED, *_READ)])
_URL_MARKS = "%/:@!$&'()*+,;=?[]|^"


class _Arguments(msgspec.Struct, array_like=True):
    first: Raw
    second: Raw = Raw(b"null")


class _Response(msgspec.Struct):
    statusCode: int
    headers: Raw
    statusMessage: Raw = Raw(b'""')
    body: Raw = Raw()


class _Refused(Exception):
    pass


class CheckedRequest:
    def __init__(self, tenant: Tenant, name: str, relay: Callable[[str, Json, Answered], None], answered: Answered):
        self._tenant = tenant
        self._name = name
        self._legacy = name == egress.LEGACY_REQUEST
        self._relay = relay
        self._answered = answered
        self._redirects = 0

    def start(self, params: Json) -> None:
        try:
            self._read_options(params)
            self._send()
        except (ValueError, TypeError, RecursionError):
            self._answered(False, egress.refusal(f"{self._name} needs an object of options with a `url`."))
        except _Refused as refused:
            self._answered(False, egress.refusal(str(refused)))

    def _read_options(self, params: Json) -> None:
        arguments: _Arguments = large.decode_part(params, _Arguments)
        url_first = self._legacy and bytes(memoryview(arguments.first)[:1]) == b'"'
        given = large.decode_part(arguments.second if url_first else arguments.first, _Options | None) or _Options()
        encoded = {name: raw for name, raw in msgspec.structs.asdict(given).items() if raw}
        if url_first:
            encoded.setdefault("uri", arguments.first)
        self._relayed: dict[str, Any] = {name: raw for name, raw in encoded.items() if name in _RELAYED}
        if any(len(raw) > _LARGEST_OPTION for name, raw in encoded.items() if name not in _PAYLOADS):
            raise _Refused(f"An option of {self._name} is over {_LARGEST_OPTION >> 10} KiB. Only its body may be.")
        options = {name: json_text.decode(raw) for name, raw in encoded.items() if name not in ("qs", *_PAYLOADS)}
        self._options = options
        self._headers = msgspec.convert(options.get("headers") or {}, dict[str, Any])
        self._method = msgspec.convert(options.get("method") or "GET", str).upper()
        self._refuse_detours()
        url = msgspec.convert(options.get("url") or (self._legacy and options.get("uri")), str)
        if (base := options.get("baseURL")) and not re.match(r"\s*[A-Za-z][\w+.-]*://", url):
            url = f"{str(base).rstrip('/')}/{url.lstrip('/')}"
        self._url = self._checked(url)

    def _refuse_detours(self) -> None:
        used = [f"The option `{name}`" for name in _REFUSED if self._options.get(name)]
        for name, value in self._headers.items():
            # axios also takes headers in groups, such as `common`.
            names = [name, *value] if isinstance(value, dict) else [name]
            used += [f"The header `{each}`" for each in names if each.strip().lower() in ("host", ":authority")]
        auth = self._options.get("auth")
        if self._legacy and isinstance(auth, dict) and auth.get("sendImmediately") is False:
            used.append("Digest authentication in helpers.request (use helpers.httpRequest)")
        if self._method == "CONNECT":
            used.append("The method CONNECT")
        if used:
            raise _Refused(f"{used[0]} cannot be used while {self._tenant.setting('http_hosts')} lists hosts.")

    def _checked(self, url: str) -> str:
        """The URL, written so that every parser finds in it the host that was checked."""
        try:
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").rstrip(".").encode("idna").decode().lower()
            host = f"[{host}]" if ":" in host else host
            port = parts.port if parts.port is not None else {"http": 80, "https": 443}[parts.scheme]
            if parts.scheme not in ("http", "https") or not re.fullmatch(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]", host):
                raise ValueError
            user = quote(parts.netloc.rpartition("@")[0], "%:")
            target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _URL_MARKS)
        except (ValueError, KeyError):
            raise _Refused("The URL is not a valid http or https address.") from None
        authority = host if parts.port is None else f"{host}:{port}"
        if not host_allowed(host, port, self._tenant.http_hosts):
            what = "A redirect to" if self._redirects else "A request to"
            setting = self._tenant.setting("http_hosts")
            raise _Refused(f"{what} {authority[:300]} is not allowed. Ask the operator to add the host to {setting}.")
        return f"{parts.scheme}://{user and user + '@'}{authority}{target}"

    def _send(self) -> None:
        request = self._relayed | {"url": self._url, "method": self._method, "headers": self._headers}
        if self._legacy:
            request |= {"followRedirect": False, "resolveWithFullResponse": True, "simple": False}
        else:
            # The requester answers a digest challenge only if 401 is an error to it.
            ignored = True if self._ignores(401) else {"ignore": True, "except": [401]}
            request |= {"disableFollowRedirect": True, "returnFullResponse": True, "ignoreHttpStatusErrors": ignored}
        self._relay(self._name, json_text.encode([request]), self._receive)

    def _receive(self, succeeded: bool, answer: Json) -> None:
        if not succeeded:
            self._answered(False, answer)
            return
        try:
            response: _Response = large.decode_part(answer, _Response)
            location = json_text.decode(response.headers, dict[str, Any]).get("location")
            if 300 <= response.statusCode < 400 and isinstance(location, str) and self._follows_redirects():
                self._redirect(response.statusCode, location)
            elif 200 <= response.statusCode < 300 or self._ignores(response.statusCode):
                self._answered(True, self._result(response))
            else:
                self._answered(False, self._status_error(response))
        except (ValueError, RecursionError):
            self._answered(False, egress.refusal(f"The answer to {self._name} could not be read."))
        except _Refused as refused:
            self._answered(False, egress.refusal(str(refused)))

    def _redirect(self, status: int, location: str) -> None:
        self._redirects += 1
        if self._redirects > self._max_redirects():
            self._answered(
                False, json_text.encode({"name": "Error", "message": "Maximum number of redirects exceeded"})
            )
            return
        hop = next_hop(self._url, self._method, self._headers, status, location)
        self._url, self._method, self._headers = self._checked(hop.url), hop.method, hop.headers
        dropped = ("qs", *(() if hop.keeps_body else _PAYLOADS), *(() if hop.keeps_credentials else ("auth",)))
        self._relayed = {name: raw for name, raw in self._relayed.items() if name not in dropped}
        self._send()

    def _max_redirects(self) -> int:
        most = self._options.get("maxRedirects")
        return min(most, MAX_REDIRECTS) if isinstance(most, int) else DEFAULT_REDIRECTS

    def _follows_redirects(self) -> bool:
        options = self._options
        if self._max_redirects() == 0:
            return False
        if not self._legacy:
            return options.get("disableFollowRedirect") is not True
        by_default = options.get("followRedirect") is not False and self._method in ("GET", "HEAD")
        return by_default or bool(options.get("followAllRedirects"))

    def _ignores(self, status: int) -> bool:
        if self._legacy:
            return self._options.get("simple") is False
        ignored = self._options.get("ignoreHttpStatusErrors")
        excepted = ignored.get("except") if isinstance(ignored, dict) else None
        return bool(ignored) and not (isinstance(excepted, list) and status in excepted)

    def _result(self, response: _Response) -> Json:
        if not self._options.get("resolveWithFullResponse" if self._legacy else "returnFullResponse"):
            return memoryview(response.body) or b"null"
        fields = msgspec.structs.asdict(response)
        return json_text.encode(
            {name: fields[name] for name in ("body", "headers", "statusCode", "statusMessage") if fields[name]}
        )

    def _status_error(self, response: _Response) -> bytes:
        status = response.statusCode
        message = f"Request failed with status code {status}"
        if self._legacy:
            body = bytes(memoryview(response.body)[:_LARGEST_OPTION]).decode(errors="replace")
            message = f"{status} - {body or chr(34) * 2}"
        code = "ERR_BAD_REQUEST" if status // 100 == 4 else "ERR_BAD_RESPONSE"
        return json_text.encode({"message": message, "name": "AxiosError", "code": code, "status": status})
