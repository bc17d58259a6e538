"""What a tenant's process does for `conversations.py`: all that depends on a run's state, or on a visitor's message."""

from typing import NamedTuple

import msgspec

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.node_storage import StoredFiles
from kovan_engine.hosting.processes.tenant import Tenant
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import restore_run
from kovan_engine.hosting.web.calls import store_resume
from kovan_engine.hosting.web.refusals import Refused
from kovan_engine.model.files import FileStore
from kovan_engine.model.items import Item
from kovan_engine.nodes.triggers.conversation import FROM_VISITOR, Turn, turn_of
from kovan_engine.nodes.triggers.replies import ResumeCall


class Answer(NamedTuple):
    """To a turn. With neither a message nor a verdict, it says that the turn has been delivered."""

    turn: str
    message: bytes | None = None
    approves: bool | None = None


class _File(msgspec.Struct):
    name: str
    type: str
    data: str  # base64, or a `data:` URL


class _Message(msgspec.Struct, rename="camel"):
    session_id: str
    chat_input: str
    files: list[_File] = []


async def find_turn(_: Tenant, execution: Execution, state: bytes) -> Turn | None:
    return turn_of(restore_run(execution, state))


async def answer_turn(tenant: Tenant, execution_id: int, answer: Answer) -> bool:
    """False if the execution does not wait for such an answer. Raises `NodeError` if the message is malformed."""
    found = await tenant.core.store.executions.get(execution_id)
    turn = turn_of(restore_run(*found)) if found and found[0].status == "waiting" else None
    if not (found and turn and turn.name == answer.turn and _fits(answer, turn)):
        return False
    item: Item | None = None
    if answer.message is not None:
        files = StoredFiles(tenant.core.store.files, tenant.name, found[0].family or execution_id)
        item = await _item_of(answer.message, files)
    elif answer.approves is not None:
        item = {"json": {"approved": answer.approves}, FROM_VISITOR: "button"}
    deployed, node = await tenant.core.catalog.version(found[0].version), str(found[0].last_node)
    try:
        await store_resume(tenant, deployed, execution_id, node, ResumeCall(item, None), may_come_early=False)
    except Refused:
        return False
    return True


def _fits(answer: Answer, turn: Turn) -> bool:
    if answer.message is not None:
        return turn.takes_text
    if answer.approves is not None:
        return any(button.approves == answer.approves for button in turn.buttons)
    return not turn.awaits_answer


async def _item_of(sent: bytes, files: FileStore) -> Item:
    try:
        message: _Message = json_text.decode(sent, _Message)
    except (ValueError, RecursionError) as error:
        raise NodeError(f"The message must be JSON with `sessionId` and `chatInput`: {error}") from None
    binary = {}
    for number, file in enumerate(message.files):
        content = await FileStore().read({"data": file.data.rpartition("base64,")[2]})
        binary[f"data_{number}"] = await files.write(content, file.name, file.type or None)
    fields = {"sessionId": message.session_id, "action": "sendMessage", "chatInput": message.chat_input}
    return {"json": fields, FROM_VISITOR: "message", **({"binary": binary} if binary else {})}
