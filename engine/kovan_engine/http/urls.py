"""URLs and query strings, spelled as n8n's libraries spell them."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from yarl import URL

from kovan_engine.errors import NodeError
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.text import to_text

_KEPT_IN_PATH = "!$%&'()*+,/:;=@[]|"
_KEPT_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"


def parse_url(text: str, query: str = "", *, what: str = "URL") -> URL:
    """Escape only what a browser would: yarl's own requoting undoes escapes that a signed URL depends on."""
    try:
        parts = urlsplit(text.strip())
        origin = URL(f"{parts.scheme}://{parts.netloc}")
        valid = origin.scheme in ("http", "https") and origin.raw_host and origin.port
    except ValueError:
        valid = False
    if not valid:
        raise NodeError(f"Invalid {what}", "Give a URL that starts with http:// or https:// and names a host.")
    path = _escaped(parts.path.replace("\\", "/"), _KEPT_IN_PATH) or "/"
    if "/." in path:
        path = urlsplit(urljoin("http://host/", f".{path}")).path
    query = "&".join(filter(None, (_escaped(parts.query, _KEPT_IN_QUERY), query)))
    return URL(f"{origin.scheme}://{origin.raw_authority}{path}{'?' if query else ''}{query}", encoded=True)


def query_string(fields: Mapping[str, Any], array_format: str = "indices") -> str:
    """Nested objects become `a[b]=1`, and lists follow `array_format`."""
    pairs = (pair for name, value in fields.items() for pair in _flattened(name, value, array_format))
    return "&".join(f"{_escaped(name)}={_escaped(value)}" for name, value in pairs)


def _flattened(name: str, value: Any, array_format: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}[{key}]", inner, array_format)
    elif isinstance(value, list) and not (value and array_format == "comma"):
        for index, inner in enumerate(value):
            suffix = {"indices": f"[{index}]", "brackets": "[]"}.get(array_format, "")
            yield from _flattened(name + suffix, inner, array_format)
    elif value is not UNDEFINED:
        yield name, "" if value is None else str(value) if isinstance(value, str) else to_text(value)


def _escaped(text: str, kept: str = "") -> str:
    return quote(text, safe=kept, errors="replace")
