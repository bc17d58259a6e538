"""A form's fields, as n8n's editor saves them or as JSON defines them."""

import mimetypes
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from kovan_engine import node as kit
from kovan_engine.model.values.literals import parse_json, parse_object_literal
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Filled, NodeError, Parameter
from kovan_engine.node.parameters import resolve

MAX_FIELDS = 1000
_TYPED = ("text", "textarea", "number", "email", "password", "date")
_CHOSEN = ("dropdown", "checkbox", "radio")
_KINDS = (*_TYPED, *_CHOSEN, "file", "html", "hiddenField")
# A field keeps the settings of the types that it once had, and n8n ignores them.
_SETTINGS = [
    Parameter("fieldType", "text"),
    Parameter("fieldName", since=2.4),
    *kit.only("fieldName", "fieldValue", when={"fieldType": "hiddenField"}),
    *kit.only("html", "elementName", when={"fieldType": "html"}),
    *kit.only(Parameter("multipleFiles", True), "acceptFileTypes", when={"fieldType": "file"}),
    Parameter("multiselect", when={"fieldType": "dropdown"}, before=2.3),
    Parameter("defaultValue", when={"fieldType": ("text", "textarea", "number", "email", "date", *_CHOSEN)}),
    Parameter("limitSelection", when={"fieldType": "checkbox"}),
    Parameter("numberOfSelections", 1, when={"limitSelection": "exact"}),
    *kit.only("minSelections", Parameter("maxSelections", 1), when={"limitSelection": "range"}),
]
_JSON_KEYS = {"fieldLabel", "placeholder", "fieldOptions", "requiredField", "formatDate", *(s.name for s in _SETTINGS)}


class Field(Struct, omit_defaults=True):
    kind: str
    name: str  # its key in the item, and in a query that fills it in
    label: str = ""
    required: bool = False
    placeholder: str = ""
    default: str = ""  # for `html`, the markup
    choices: list[str] = []
    multiple: bool = False  # several choices, or several files
    least: int = 0  # of its choices, where 0 is no limit
    most: int = 0
    file_types: list[str] = []  # as in HTML's `accept`
    date_format: str = ""

    @property
    def is_ticked(self) -> bool:
        """Whether its choices are boxes or radio buttons, which n8n's page posts as one JSON list."""
        return self.kind in ("checkbox", "radio") or (self.kind == "dropdown" and self.multiple)


def with_filled_html(form_fields: Any) -> dict[str, Any]:
    """The `formFields` parameter, ready to compile: in an HTML field, `{{ }}` counts without a leading `=`."""
    rows = kit.entries(form_fields, "values")
    for row in rows:
        if isinstance(row.get("html"), str):
            row["html"] = Filled(row["html"].removeprefix("="))
    return {"values": rows}


def fields_from_editor(form_fields: Any, version: float) -> list[Field]:
    rows = [resolve(_SETTINGS, row, version)[0] for row in kit.entries(form_fields, "values")]
    for row in rows:
        row.pop("formatDate", None)  # the editor no longer has it
        if row["fieldType"] == "hiddenField":
            row.pop("fieldLabel", None)
    return fields_from_rows(rows, version)


def json_from_parts(texts: Sequence[str], values: Sequence[str]) -> str:
    """A template's literal `texts`, with the `values` of its expressions between them.

    A value between quotes may be an answer. One that would end its string, and so could add fields, is escaped.
    """
    parts, is_quoted = [texts[0]], False
    for before, value, after in zip(texts, values, texts[1:], strict=False):
        is_quoted ^= re.sub(r"\\.", "", before).count('"') % 2 == 1
        breaks_out = is_quoted and parse_json(f'"{value}"') is UNDEFINED
        parts += stringify(value)[1:-1] if breaks_out else value, after
    return "".join(parts)


def fields_from_json(text: str, version: float) -> list[Field]:
    if (rows := parse_json(text)) is UNDEFINED:
        if (wrapped := parse_object_literal(f"{{rows: {text}\n}}")) is UNDEFINED:
            raise NodeError("The form's fields are not valid JSON", f"They begin: {text[:200]}")
        rows = wrapped["rows"]
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise NodeError("The form's fields must be a list of objects", 'Write them as [{"fieldLabel": "Name"}].')
    for index, row in enumerate(rows):
        if unknown := row.keys() - _JSON_KEYS:
            raise NodeError(f"Field {index} has the key {min(unknown)!r}", f"Use: {', '.join(sorted(_JSON_KEYS))}.")
        if row.get("fieldType", "text") not in _KINDS:
            raise NodeError(f"Field {index} has the type {row['fieldType']!r}", f"Use one of: {', '.join(_KINDS)}.")
        given = row.get("fieldOptions", [])
        listed = given.get("values") if isinstance(given, dict) else given
        if not (isinstance(listed, list) and all(isinstance(each, dict) and "option" in each for each in listed)):
            raise NodeError(f"Field {index} has malformed fieldOptions", 'Write them as [{"option": "Red"}].')
        row["fieldOptions"] = {"values": listed}
    fields = fields_from_rows(rows, version)
    for field in fields:  # n8n escapes these labels, and later nodes know them that way
        field.name = field.name.replace("<", "&lt;").replace(">", "&gt;")
    return fields


def text_of(value: Any) -> str:
    return "" if kit.is_nullish(value) else kit.to_text(value)


def fields_from_rows(rows: list[dict[str, Any]], version: float) -> list[Field]:
    if len(rows) > MAX_FIELDS:
        raise NodeError(f"The form has more than {MAX_FIELDS} fields", "Spread them over several pages.")
    return [_field(row, version) for row in rows]


def _field(row: dict[str, Any], version: float) -> Field:
    kind, label, name = (text_of(row.get(key)) for key in ("fieldType", "fieldLabel", "fieldName"))
    if kind == "html":
        return Field(kind, text_of(row.get("elementName")), default=text_of(row.get("html")))
    field = Field(kind, name or label if version >= 2.4 else label or name, label or name)
    field.default = text_of(row.get("defaultValue")) or text_of(row.get("fieldValue"))
    field.required = kind != "hiddenField" and kit.truthy(row.get("requiredField"))
    field.placeholder = text_of(row.get("placeholder"))
    if kind in _CHOSEN:
        field.choices = [text_of(each.get("option")) for each in kit.entries(row.get("fieldOptions"), "values")]
        field.multiple = kind == "checkbox" or (kind == "dropdown" and kit.truthy(row.get("multiselect")))
        if row.get("limitSelection") == "exact":
            field.least = field.most = _count(row.get("numberOfSelections"))
        elif row.get("limitSelection") == "range":
            field.least, field.most = _count(row.get("minSelections")), _count(row.get("maxSelections"))
    elif kind == "file":
        field.multiple = kit.truthy(row.get("multipleFiles"))
        field.file_types = _file_types(text_of(row.get("acceptFileTypes")))
    elif kind == "date":
        field.date_format = text_of(row.get("formatDate"))
    return field


def _count(value: Any) -> int:
    number = kit.to_number(value)
    return int(min(number, 2**31)) if number > 0 else 0


def _file_types(text: str) -> list[str]:
    """Authors write `.pdf`, `pdf`, `*.pdf` or `application/pdf`. Anything else, such as `any`, allows every file."""
    types = []
    for word in re.findall(r"[^\s,;|]+", text.lower()):
        if re.fullmatch(r"\w+/(\*|[\w.+-]+)", word):
            types.append(word)
        elif found := re.fullmatch(r"\*?(\.\w[\w.]*)", word):
            types.append(found[1])
        elif word.isalnum() and mimetypes.guess_type(f"a.{word}")[0]:
            types.append(f".{word}")
        else:
            return []
    return types
