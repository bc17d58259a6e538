"""The two credential types in which the operator writes out the headers, query and body to add, as JSON."""

import re
from typing import Any

from kovan_common.network.redirects import is_public_header
from kovan_engine.errors import NodeError
from kovan_engine.http.messages import Authentication
from kovan_engine.http.redaction import texts_in
from kovan_engine.model.credentials import Credential
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import to_text

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}", re.ASCII)


def custom(credential: Credential, origin: str) -> Authentication:
    headers, query, body = _parts(credential, "json")
    private = [value for name, value in headers.items() if not is_public_header(name)]
    return Authentication(origin, headers, query, body, secrets=tuple(texts_in([private, query, body])))


def templated(credential: Credential, origin: str) -> Authentication:
    """Its secrets are kept apart, and fill `{{name}}`s. An entry with a blank, optional one is left out."""
    values, definitions = _json(credential, "placeholderValues"), _json(credential, "placeholderDefs")
    if not isinstance(values, dict):
        raise NodeError(f"The placeholderValues of the credential {credential.name!r} are not a JSON object")
    values = {name: value for name, value in values.items() if value not in (None, "")}
    defined = [each for each in definitions if isinstance(each, dict)] if isinstance(definitions, list) else []
    blank = {to_text(each.get("name")) for each in defined if each.get("optional") is True} - values.keys()

    def value_of(found: re.Match[str]) -> str:
        if isinstance(value := values.get(found[1], {}), dict | list):
            raise NodeError(f"The credential {credential.name!r} has no text for {found[0]} in its placeholderValues")
        return to_text(value)

    def is_kept(entry: Any) -> bool:
        return not isinstance(entry, str) or blank.isdisjoint(_PLACEHOLDER.findall(entry))

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: filled(entry) for name, entry in part.items() if is_kept(entry)}
        if isinstance(part, list):
            return [filled(entry) for entry in part if is_kept(entry)]
        return _PLACEHOLDER.sub(value_of, part) if isinstance(part, str) else part

    headers, query, body = map(filled, _parts(credential, "template"))
    return Authentication(origin, headers, query, body, secrets=tuple(texts_in(values)))


def _parts(credential: Credential, field: str) -> list[dict[str, Any]]:
    parts = _json(credential, field)
    if not isinstance(parts, dict) or not all(isinstance(part, dict) for part in parts.values()):
        raise NodeError(f"The credential {credential.name!r} is not JSON of the form {{headers, qs, body}}")
    return [parts.get(name, {}) for name in ("headers", "qs", "body")]


def _json(credential: Credential, field: str) -> Any:
    given = credential.data.get(field) or {}
    return parse_json(given, exact=True) if isinstance(given, str) else given
