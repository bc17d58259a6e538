"""The parameters of every version of Set, in one shape.

Each entry of `fields` has a `name`, a `value` and a `type`. That is a type of version 3.3, or one that only this
module gives out: `untyped`; `any`, `truth` and `numeric` for versions 1 and 2; `json` for the text of an object;
and `merge` for raw mode's text, whose keys are the names.
"""

from typing import Any

from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.node import Fields, Filled, Unsupported, entries, is_template

_SAMPLE_JSON = '{"my_field_1": "value", "my_field_2": 1}'
_ASSIGNMENT_TYPES = ("string", "number", "boolean", "array", "object", "binary")
_VALUE_DEFAULTS = {"stringValue": "", "numberValue": "", "booleanValue": "true", "arrayValue": "", "objectValue": "={}"}


def translate(parameters: Fields, version: float) -> Fields:
    options = parameters.get("options") or {}
    common = {"dotNotation": options.get("dotNotation", True)}
    if version < 3:
        return common | {"fields": _oldest_fields(parameters, version), "keepOnlySet": parameters.get("keepOnlySet")}
    return common | {
        "fields": _fields(parameters, version),
        "includeOtherFields": version < 3.3 or parameters.get("includeOtherFields"),
        **{name: parameters.get(name, "") for name in ("includeFields", "excludeFields")},
        **{name: options.get(name) for name in ("includeBinary", "stripBinary", "ignoreConversionErrors")},
        "include": parameters.get("include", "all"),
        "duplicateCount": parameters.get("duplicateCount", 0) if parameters.get("duplicateItem") else 0,
    }


def invalid_constants(fields: list[Fields], version: float) -> list[str]:
    """Fixed values that n8n checks before an execution starts, and that do not fit their type."""
    found = []
    for field in fields:
        kind = "object" if field["type"] == "merge" else field["type"]
        is_checked = field["type"] == "merge" or 3 <= version < 3.3
        if is_checked and not is_template(field["value"]) and not isinstance(field["value"], Filled):
            try:
                convert(field["value"], kind)
            except ConversionError:
                found.append(f"a valid {kind} in {field['name'] or 'jsonOutput'}")
    return found


def _oldest_fields(parameters: Fields, version: float) -> list[Fields]:
    groups = [("boolean", "truth", False), ("number", "numeric" if version == 2 else "any", 0), ("string", "any", "")]
    return [
        {"name": row["name"], "value": row["value"], "type": kind, "group": group}
        for group, kind, default in groups
        for row in entries(parameters.get("values"), group, name="propertyName", value=default)
    ]


def _fields(parameters: Fields, version: float) -> list[Fields]:
    if parameters.get("mode") == "raw":
        return [{"name": "", "type": "merge", "value": _json_text(parameters.get("jsonOutput", _SAMPLE_JSON))}]
    if version < 3.3:
        return [_typed_field(row) for row in entries(parameters.get("fields"), "values", name="", type="stringValue")]
    if is_template(parameters.get("assignments")):
        raise Unsupported("An expression for all of 'assignments' is not supported. Use the mode 'raw'.")
    rows = entries(parameters.get("assignments"), "assignments", name="", type="string", value=None)
    return [{"name": row["name"], "type": _assignment_type(row["type"]), "value": row["value"]} for row in rows]


def _assignment_type(name: Any) -> str:
    if name in _ASSIGNMENT_TYPES:
        return str(name)
    # The editor writes these when it cannot tell a type, and n8n then converts nothing.
    if name in ("any", "null", "undefined", ""):
        return "untyped"
    raise Unsupported(f"The field type {name!r} is not supported. Use one of: {', '.join(_ASSIGNMENT_TYPES)}.")


def _typed_field(row: Fields) -> Fields:
    if row["type"] not in _VALUE_DEFAULTS:
        raise Unsupported(f"The field type {row['type']!r} is not supported. Use one of: {', '.join(_VALUE_DEFAULTS)}.")
    kind, value = row["type"].removesuffix("Value"), row.get(row["type"], _VALUE_DEFAULTS[row["type"]])
    if kind == "object" and is_template(value):
        # The text is parsed as JSON. `result` is the expression's own value, read only to see whether it is null.
        return {"name": row["name"], "type": "json", "value": _json_text(value), "result": value}
    return {"name": row["name"], "type": kind, "value": value}


def _json_text(value: Any) -> Any:
    return Filled(value.lstrip("="), objects_as_json=True) if is_template(value) else value
