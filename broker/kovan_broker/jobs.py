"""A job: code and items from an application, run as a lone Code node. `POST /v1/tasks` and the client share it."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from kovan_broker import encoded_items
from kovan_broker.encoded_items import MAX_ITEMS, EncodedItem, TooManyItems
from kovan_broker.lone_node import MODE, LoneNode
from kovan_common import json_text
from kovan_common.protocol import Usage
from kovan_common.tasks import results
from kovan_common.tasks.errors import InvalidResult, InvalidTask, LimitExceeded, TaskError
from kovan_common.tasks.requester import Language, Requester, TaskRequest, read_answer

TASKS_PATH = "/v1/tasks"
MAX_DECODED_VALUES = 5_000_000

_Reader = Callable[[dict[str, Any], Any], Awaitable[Sequence[Any]]]  # from a task's settings and result to its items
_Tasks = list[tuple[dict[str, Any], bytes]]  # the settings and the items of each


class Job(msgspec.Struct, forbid_unknown_fields=True):
    language: Language
    code: str
    # Factories, because msgspec cannot put a `Raw` default in the OpenAPI document.
    items: Raw = msgspec.field(default_factory=lambda: Raw(b"[{}]"))
    per_item: bool = False
    continue_on_fail: bool = False
    variables: Raw = msgspec.field(default_factory=lambda: Raw(b"{}"))
    timezone: str | None = None


class Outcome(msgspec.Struct):
    items: list[Any]
    logs: list[str]
    usage: Usage


class _Answer(msgspec.Struct):
    result: Raw = Raw(b"null")


async def _at_once(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


async def run_job(
    requester: Requester,
    body: json_text.Bytes,
    max_output_bytes: float = math.inf,
    offload: Callable[..., Awaitable[Any]] = _at_once,
) -> bytes:
    """Run the `Job` in `body`, and give its `Outcome` as JSON. Raises a `TaskError` with logs and usage.

    `offload(work, text, *more)` does all the work that grows with the number of items.
    """
    (job, tasks), room = await offload(_prepare, body), max_output_bytes

    async def read(settings: dict[str, Any], answer: json_text.Bytes) -> Sequence[Any]:
        nonlocal room
        listed, room = await offload(_list_result, answer, job.language, settings, room)
        # Without its brackets, a list's text can stand for all its items in a longer list.
        return [Raw(memoryview(listed)[1:-1])] if len(listed) > 2 else []

    return json_text.encode(await _run(requester, job, tasks, read, decode=False))


async def run_own_job(requester: Requester, fields: dict[str, Any], rows: list[Any]) -> Outcome:
    """`run_job` for a caller in this process. Its rows are encoded once, and its result is decoded once."""
    job = _read_job(encode_job(fields))

    async def read(settings: dict[str, Any], result: Any) -> Sequence[Any]:
        if isinstance(result, list) and len(result) > MAX_ITEMS:
            raise _too_many_returned()
        return results.items_of(job.language, settings, result)

    items = encoded_items.of_rows(rows) or _read_items(Raw(encode_job(rows)))
    # The caller may change its rows as soon as this awaits, so all tasks are encoded before that.
    return await _run(requester, job, _tasks_of(job, items), read, decode=True)


def encode_job(part: Any) -> bytes:
    try:
        return json_text.encode(part)
    except (TypeError, RecursionError) as problem:
        raise InvalidTask(f"The items cannot be written as JSON: {problem}") from None


def _prepare(body: json_text.Bytes) -> tuple[Job, _Tasks]:
    job = _read_job(body)
    tasks = _tasks_of(job, _read_items(job.items))
    job.items, job.variables = Raw(), job.variables.copy()  # a `Raw` is a view that keeps the whole body alive
    return job, tasks


def _tasks_of(job: Job, items: list[Any]) -> _Tasks:
    settings = results.code_settings(job.code, MODE, per_item=job.per_item, continue_on_fail=job.continue_on_fail)
    return [(own, encode_job(part)) for own, part in results.tasks_of(job.language, settings, items)]


async def _run(requester: Requester, job: Job, tasks: _Tasks, read: _Reader, *, decode: bool) -> Outcome:
    node, usage = LoneNode([part for _, part in tasks], job.variables, job.timezone), Usage()
    output: list[Any] = []
    try:
        for own, part in tasks:
            request = TaskRequest(job.language, own, part, node.facts(), decode, is_job=True)
            done = await requester.run(request, node)
            usage = _sum(usage, done.usage)
            output += await read(own, done.result)
    except TaskError as failure:
        failure.logs, failure.usage = node.logs(), _sum(usage, failure.usage)
        raise
    return Outcome(output, node.logs(), usage)


def failure_reply(failure: TaskError) -> bytes:
    error = {**failure.error, "kind": failure.kind}
    return json_text.encode({"error": error, "logs": failure.logs, "usage": failure.usage})


def _list_result(
    answer: json_text.Bytes, language: Language, settings: dict[str, Any], room: float
) -> tuple[bytes, float]:
    """The items of a runner's answer as a JSON list, and the room for output that is left."""
    text = read_answer(answer, _Answer).result
    if len(text) > room:
        remedy = "Send fewer items at a time, or ask the operator to raise `output_mib`."
        raise LimitExceeded("The items that the code returned pass the output limit", remedy, limit="output")
    return json_text.encode(_read_result(language, settings, text)), room - len(text)


def _read_result(language: Language, settings: dict[str, Any], text: Raw) -> Sequence[Any]:
    try:
        if (items := encoded_items.of_result(text)) is not None:
            return items
        if sum(map(bytes(text).count, b",[{")) > MAX_DECODED_VALUES:
            raise InvalidResult("The result is very large, and not plain items", "Return a list of {json: {...}}.")
        result = json_text.decode(text)
    except TooManyItems:
        raise _too_many_returned() from None
    except (ValueError, RecursionError):
        raise InvalidResult("The task's result holds a number or a depth that JSON readers refuse") from None
    return results.items_of(language, settings, result)


def _too_many_returned() -> LimitExceeded:
    problem = f"The code returned more than {MAX_ITEMS:,} items"
    return LimitExceeded(problem, "Return fewer, or put many rows in one item.", limit="output")


def _read_job(body: json_text.Bytes) -> Job:
    try:
        text = bytes(body).removeprefix(b"\xef\xbb\xbf")
        text.decode()  # `Raw` would let bad UTF-8 through, on which n8n's runners drop their connection
        job: Job = json_text.decode(text, Job)
        if not encoded_items.is_object(job.variables):
            raise InvalidTask("`variables` is not an object", 'Send, for example, {"rate": 1.2}.')
        job.timezone = job.timezone and _time_zone(job.timezone)
        return job
    except RecursionError:
        raise InvalidTask("The task is nested too deeply", "Send flatter data.") from None
    except ValueError as problem:
        remedy = (
            f"Send a JSON object in UTF-8, with `language`, `code` and any of {', '.join(Job.__struct_fields__[2:])}."
        )
        raise InvalidTask(f"The task is malformed: {problem}", remedy) from None


def _read_items(text: Raw) -> list[EncodedItem]:
    try:
        items = encoded_items.of_input(text)
    except TooManyItems:
        raise InvalidTask(f"The task has more than {MAX_ITEMS:,} items", "Send them as several tasks.") from None
    if items is None:
        raise InvalidTask("`items` is not a list of objects", 'Send, for example, [{"id": 1}, {"id": 2}].')
    for index, item in enumerate(items):
        item.pairedItem = Raw(b'{"item":%d}' % index)
    return items


def _time_zone(name: str) -> str:
    from kovan_common.zone_names import known_zone

    if known := known_zone(name):
        return known
    raise InvalidTask(f"`timezone` is {name[:80]!r}, which is not a time zone", "Name one such as Europe/Berlin.")


def _sum(first: Usage, second: Usage) -> Usage:
    peak = max(first.peak_memory_bytes, second.peak_memory_bytes)
    return Usage(
        first.duration_s + second.duration_s, first.cpu_s + second.cpu_s, peak, second.runtime or first.runtime
    )
