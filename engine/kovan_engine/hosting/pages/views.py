"""An execution's page and downloads. They grow with its items, so a process of its tenant makes them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from kovan_common import json_text
from kovan_engine.hosting.executing.control import NotFound
from kovan_engine.hosting.executing.node_storage import StoredFiles
from kovan_engine.hosting.pages.items import files_of
from kovan_engine.hosting.pages.links import ServedLinks
from kovan_engine.hosting.pages.notes import notes_of
from kovan_engine.hosting.pages.panes import pane_of
from kovan_engine.hosting.pages.record import Place, Port, Record
from kovan_engine.hosting.pages.stored import StoredRecords
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.records import Execution

T = TypeVar("T")
Index = Annotated[int, Meta(ge=0)]
Download = tuple[bytes, str]  # the content, and a name for it

_PORT = re.compile(r"(in|out)([0-9]{1,4})")


class Choice(Struct):
    """The query of an execution's page and of its downloads."""

    node: Index | None = None
    run: Annotated[int, Meta(ge=1)] | None = None
    port: str = ""
    item: Index = 0
    file: Index = 0


async def execution_page(tenant: Tenant, execution_id: int, query: dict[str, str], frame: dict[str, Any]) -> bytes:
    """`frame` has the values that every page needs."""
    from kovan_engine.hosting.pages.drawing import draw, execution_values

    record = await _records(tenant).open(tenant.control, execution_id)
    paged = {key: value for key, value in query.items() if _PORT.fullmatch(key)}
    starts = msgspec.convert(paged, dict[str, Index], strict=False)
    notes = notes_of(record)
    pane = await pane_of(record, _place(record, read_query(query, Choice)), notes, starts)
    values = await execution_values(record, ServedLinks(record.workflow, execution_id, starts), notes, [pane])
    values |= await _other_tries(tenant, record.execution)
    return draw("execution.html", policy=None, execution=record.execution, **frame, **values)


async def _other_tries(tenant: Tenant, execution: Execution) -> dict[str, Any]:
    executions = tenant.core.store.executions
    earlier = await executions.get(execution.retry_of) if execution.retry_of else None
    return {
        "retries": (await executions.later_tries([execution.id]))[execution.id],
        "has_changed": await tenant.control.workflow_has_changed(execution),
        "is_other_version": earlier and earlier[0].version != execution.version,
    }


async def items(tenant: Tenant, execution_id: int, query: dict[str, str]) -> Download:
    record, choice = await _records(tenant).open(tenant.control, execution_id), read_query(query, Choice)
    content = json_text.encode(await _port(record, choice))
    return content, f"{execution_id} {_place(record, choice).node} {choice.port}.json"


async def file(tenant: Tenant, execution_id: int, query: dict[str, str]) -> Download:
    record, choice = await _records(tenant).open(tenant.control, execution_id), read_query(query, Choice)
    try:
        item = json_text.decode(json_text.encode((await _port(record, choice))[choice.item]))
        name, descriptor = files_of(item)[choice.file]
    except IndexError:
        raise NotFound("That item has no such file.") from None
    files = StoredFiles(tenant.core.store.files, tenant.name, record.execution.family or execution_id)
    return record.redaction.file(await files.read(descriptor)), str(descriptor.get("fileName") or name)


async def as_test(tenant: Tenant, execution_id: int, _: dict[str, str]) -> Download:
    from kovan_engine.hosting.recorded_tests import recorded_test

    return await recorded_test(tenant.core.store, tenant.core.catalog, tenant.control, execution_id)


def read_query(query: Mapping[str, str], shape: type[T]) -> T:
    """The query as `shape`. Forms send empty fields and other sites add their own, so both kinds are ignored."""
    known = {field.encode_name for field in msgspec.structs.fields(shape)}  # type: ignore[arg-type]
    given = {key: value for key, value in query.items() if value and key in known}
    return msgspec.convert(given, shape, strict=False)


@cache
def _records(tenant: Tenant) -> StoredRecords:
    return StoredRecords(tenant.core.store, tenant.core.catalog)


def _place(record: Record, choice: Choice) -> Place:
    if choice.node is None:
        return record.opening_place()
    if choice.node >= len(record.workflow.nodes):
        raise NotFound("The workflow has no such node.")
    name = list(record.workflow.nodes)[choice.node]
    if choice.run is None:
        return record.run_to_show(name)
    if choice.run > max(record.run_count(name), 1):
        raise NotFound(f"Node {name!r} has no run {choice.run}.")
    return Place(name, choice.run - 1)


async def _port(record: Record, choice: Choice) -> Port:
    place, named = _place(record, choice), _PORT.fullmatch(choice.port)
    if named and record.run_count(place.node):
        ports = await (record.outputs(place) if named[1] == "out" else record.inputs(await record.node_run(place)))
        if int(named[2]) < len(ports):
            return ports[int(named[2])] or ()
    raise NotFound(f"Node {place.node!r} has no such input or output.")
