"""The fields of a query or a form, and the names of uploads. The results are n8n's, except where n8n loses data."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

from kovan_engine.hosting.web.refusals import refused
from kovan_engine.model.values.text import charset_codec

MAX_FIELDS = 100_000
_BRACKETED = re.compile(r"([^\[]+)((?:\[[^\[\]]*\]){1,5})(\[.*)?")  # as in n8n, deeper brackets stay part of a key
# Senders escape neither `;` nor `\` inside the quotes, and some not even `"`. So a quote ends a value only before `;`.
_PARAMETER = re.compile(r'(?:^|;)\s*+([\w*-]++)\s*+=\s*+(?:"(.*?)(?:"\s*+(?=;|$)|$)|([^;]*))')


def form_fields(text: str, codec: str = "utf-8") -> dict[str, Any]:
    """Of URL-encoded text. `codec` is for escapes that are not UTF-8."""
    if text.count("&") >= MAX_FIELDS:
        raise refused(413, f"The form has more than {MAX_FIELDS} fields. Send it as JSON.")
    pairs = (field.partition("=") for field in text.split("&") if field)
    return grouped((_unescaped(name, codec), _unescaped(value, codec)) for name, _, value in pairs)


def query_fields(text: str) -> dict[str, Any]:
    """Brackets nest: `a[b]=1` is an object, and `a[]=1` or `a[0]=1` a list."""
    query: dict[str, Any] = {}
    for name, value in form_fields(text).items():
        if found := _BRACKETED.fullmatch(name):
            name, keys = found[1], [*found[2][1:-1].split("]["), *filter(None, [found[3]])]
            if not keys[-1]:
                keys, value = keys[:-1], _as_list(value)
            for key in reversed(keys):
                value = {key or "0": value}
        _merge(query, name, value)
    return {name: _with_lists(value) for name, value in query.items()}


def grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A name that comes once has its value, and one that is repeated has a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in lists.items()}


def names_in(disposition: str) -> tuple[str, str | None]:
    """The field's and the file's name in a Content-Disposition header."""
    given = {
        key.lower(): quoted.replace('\\"', '"') or bare.strip() for key, quoted, bare in _PARAMETER.findall(disposition)
    }
    file_name = given.get("filename")
    if extended := re.fullmatch(r"([^']*)'[^']*'(.+)", given.get("filename*", "")):  # RFC 8187
        file_name = unquote(extended[2], charset_codec(extended[1]) or "utf-8")
    elif file_name:
        # Browsers write a quote as %22, and a character that the form's charset lacks as an HTML reference.
        file_name = re.sub(r"&#(\d{4});", lambda code: chr(int(code[1])), file_name.replace("%22", '"'))
    # Some senders give the file's whole path on their own machine.
    return given.get("name", ""), file_name and re.split(r"[\\/]", file_name)[-1]


def _unescaped(text: str, codec: str) -> str:
    """Escapes that spell no text stay as they were sent."""
    if "%" in text:
        for each in ("utf-8", codec):
            with suppress(UnicodeError):
                return unquote_plus(text, each, "strict")
    return text.replace("+", " ")


def _merge(target: dict[str, Any], key: str, value: Any) -> None:
    if key not in target:
        target[key] = value
    elif isinstance(target[key], dict) and isinstance(value, dict):
        for inner_key, inner in value.items():
            _merge(target[key], inner_key, inner)
    else:
        target[key] = [*_as_list(target[key]), *_as_list(value)]


def _with_lists(value: Any) -> Any:
    """Numbers make a list only if they count from 0 with no gap. Others, such as ids, would be lost in one."""
    if isinstance(value, list):
        return [_with_lists(each) for each in value]
    if not isinstance(value, dict):
        return value
    if all(str(index) in value for index in range(len(value))):
        return [_with_lists(value[str(index)]) for index in range(len(value))]
    return {key: _with_lists(inner) for key, inner in value.items()}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
