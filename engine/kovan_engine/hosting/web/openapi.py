"""The OpenAPI document, derived from the API's own table and types."""

from importlib.metadata import version
from typing import Any

import msgspec

from kovan_engine.hosting.web.api import OPERATIONS, PREFIX, Nothing, Operation, Problem


def document() -> dict[str, Any]:
    shapes = list(dict.fromkeys([Problem, *(shape for each in OPERATIONS for shape in (each.takes, each.gives))]))
    _, schemas = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        paths.setdefault(PREFIX + operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "kovan", "version": version("kovan")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(operation: Operation, schemas: dict[str, Any]) -> dict[str, Any]:
    parameters = []
    if "{id}" in operation.path:
        parameters.append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
    if operation.method != "POST":
        fields = schemas[operation.takes.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    described: dict[str, Any] = {
        "operationId": operation.perform.__name__,
        "summary": operation.perform.__doc__,
        "parameters": parameters,
        "responses": {
            str(operation.status): {"description": "Done"} | _content(operation.gives),
            "default": {"description": "Refused: 400, 401, 404, 409, 413, 429 or 503"} | _content(Problem),
        },
    }
    if operation.method == "POST" and operation.takes is not Nothing:
        described["requestBody"] = {"required": bool(schemas[operation.takes.__name__].get("required"))} | _content(
            operation.takes
        )
    return described


def _content(shape: type) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}}
