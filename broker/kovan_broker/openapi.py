"""The OpenAPI document of the HTTP API. Its schemas are made from the types that read and write the messages."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from kovan_broker import jobs
from kovan_broker import script_messages as messages
from kovan_common.protocol import Usage

PATH = "/v1/openapi.json"

_REFUSALS = {
    "400": "The request is malformed",
    "401": "The token belongs to no tenant",
    "413": "The request is too large",
    "429": "The tenant's queue, buffer or number of sessions is full. Nothing ran",
}
_OF_TASKS = {"502": "The runner went away while the code ran", "503": "No runner can run it. Nothing ran"}
_ID = [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]


class Refusal(msgspec.Struct):
    """`error` has `kind` and `message`, and often a remedy as `description`."""

    error: dict[str, Any]
    usage: Usage


@cache
def document() -> bytes:
    shapes: list[Any] = [messages.Script, messages.Reply, messages.Event, messages.NewSession, messages.OpenedSession]
    shapes += [messages.ToolAnswer, jobs.Job, jobs.Outcome, Refusal]
    references, schemas = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(shapes, references, strict=True))

    def content(description: str, shape: Any) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema_of[shape]}}}

    def operation(name: str, summary: str, body: Any, replies: dict[str, Any], **refusals: str) -> dict[str, Any]:
        responses = replies | {status: content(why, Refusal) for status, why in (_REFUSALS | refusals).items()}
        request = {"requestBody": {**content(summary, body), "required": True}} if body else {}
        return {"operationId": name, "summary": summary, **request, "responses": responses}

    ran = content("Its value. With `stream`, an event on each line, and the last may be an error", messages.Reply)
    ran["content"][messages.EVENTS_TYPE] = {"schema": schema_of[messages.Event]}
    of_script = {"200": ran, "422": content("It failed or passed a limit", messages.Reply)}
    lost, unknown = {"410": "The session has ended", **_OF_TASKS}, {"404": "No script waits for it"}
    opened, done = {"201": content("It is open", messages.OpenedSession)}, {"204": {"description": "Done"}}
    of_job = {"200": content("Its items", jobs.Outcome), "422": content("The code failed", Refusal)}
    paths = {
        messages.SCRIPTS_PATH: {"post": operation("execute", "Run a script", messages.Script, of_script, **lost)},
        f"{messages.TOOL_CALLS_PATH}/{{id}}": {
            "parameters": _ID,
            "post": operation("answerToolCall", "Answer a tool call, once", messages.ToolAnswer, done, **unknown),
        },
        messages.SESSIONS_PATH: {"post": operation("openSession", "Open a session", messages.NewSession, opened)},
        f"{messages.SESSIONS_PATH}/{{id}}": {
            "parameters": _ID,
            "delete": operation("closeSession", "Close a session", None, done),
        },
        jobs.TASKS_PATH: {"post": operation("run", "Run code as a Code node would", jobs.Job, of_job, **_OF_TASKS)},
    }
    about = 'In inputs, tool calls and values, bytes are written as `{"$bytes": base64}`.'
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "kovan", "version": version("kovan"), "description": about},
            "security": [{"token": []}],
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }
    )
