"""The messages between a broker and a runner, and their two encodings.

n8n speaks JSON, one message to a text frame. kovan's own parts speak msgpack, a list of messages to a binary frame.
Parts that can be large or hold user text stay encoded JSON in both, and are never decoded here.
"""

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, get_args

import msgspec
from msgspec import Raw

from kovan_common import json_text

SUBPROTOCOL = "kovan.msgpack.v1"
AUTH_PATH = "/runners/auth"
SOCKET_PATH = "/runners/_ws"
NEVER_EXPIRES = -1
LOG_CALL = "logNodeOutput"
VIEW_CALL = "kovan.view"
EFFECT_CALL = "kovan.effect"  # from the runner itself: the task is about to act outside the execution

if TYPE_CHECKING:
    Json = bytes | bytearray | memoryview
else:
    Json = memoryview  # decoding then gives a view of the frame, and no copy


class ProtocolError(Exception):
    """A frame is not a message of this protocol. The text holds nothing of the frame's values."""


class Usage(msgspec.Struct, frozen=True):
    """What a task cost its runner. n8n's runners report none of it."""

    duration_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_bytes: int = 0
    runtime: str = ""  # where it ended: wasm, node or cpython


class ScriptLimits(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A caller's own limits. One that is above its tenant's has no effect."""

    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    memory_mib: Annotated[int, msgspec.Meta(ge=16, le=1 << 30)] | None = None
    output_mib: Annotated[int, msgspec.Meta(ge=1, le=1 << 30)] | None = None
    scratch_mib: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)] | None = None
    tool_calls: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)] | None = None


class ScriptTerms(msgspec.Struct, array_like=True, frozen=True):
    """What a broker and a runner must know of a script. `scripts.py` has the rest."""

    limits: ScriptLimits = ScriptLimits()
    subtenant: str | None = None
    has_files: bool = False
    session: str | None = None  # a `TaskCancel` with this id ends it while it is idle
    resumes: bool = False
    idle_s: float = 0


class Message(msgspec.Struct, array_like=True, gc=False):
    pass


class Info(Message, tag="runner:info"):
    name: str
    types: list[str]
    tenants: list[str] | None = None  # the only tenants that this runner serves
    runs_scripts: bool = False
    wants_backlog: bool = False


class TaskOffer(Message, tag="runner:taskoffer"):
    offer_id: str
    task_type: str
    valid_for: int = NEVER_EXPIRES  # milliseconds
    tenant: str | None = None  # the only tenant that may claim it


class TaskAccepted(Message, tag="runner:taskaccepted"):
    task_id: str


class TaskRejected(Message, tag="runner:taskrejected"):
    task_id: str
    reason: str = ""


class TaskDeferred(Message, tag="runner:taskdeferred"):
    task_id: str


class DataRequest(Message, tag="runner:taskdatarequest"):
    task_id: str
    request_id: str
    request_params: Json


class NodeTypesRequest(Message, tag="runner:nodetypesrequest"):
    task_id: str
    request_id: str
    request_params: Json = b"[]"


class Rpc(Message, tag="runner:rpc"):
    task_id: str
    call_id: str  # empty if the runner wants no answer, which only kovan's broker understands
    name: str
    params: Json


class TaskDone(Message, tag="runner:taskdone"):
    task_id: str
    data: Json
    usage: Usage | None = None
    limit: str | None = None  # set if a limit ended the task, and continue-on-fail made an error item of that


class TaskError(Message, tag="runner:taskerror"):
    task_id: str
    error: Json = b"{}"
    usage: Usage | None = None
    limit: str | None = None  # time, memory or output, if a limit ended the task


class InfoRequest(Message, tag="broker:inforequest"):
    pass


class Registered(Message, tag="broker:runnerregistered"):
    pass


class Claim(Message, tag="broker:taskofferaccept"):
    offer_id: str
    task_id: str
    tenant: str | None = None


class TaskSettings(Message, tag="broker:tasksettings"):
    task_id: str
    settings: Json
    facts: Json | None = None
    input: Json | None = None
    script: ScriptTerms | None = None
    resident: str | None = None  # the packages, if the task is a resident (`residents.py`)


class TaskCancel(Message, tag="broker:taskcancel"):
    task_id: str
    reason: str = ""


class DataResponse(Message, tag="broker:taskdataresponse"):
    task_id: str
    request_id: str
    data: Json


class NodeTypes(Message, tag="broker:nodetypes"):
    task_id: str
    request_id: str
    node_types: Json = b"[]"


class RpcResponse(Message, tag="broker:rpcresponse"):
    task_id: str
    call_id: str
    status: Literal["success", "error"]
    data: Json = b"null"


class Drain(Message, tag="broker:drain"):
    pass


class Backlog(Message, tag="broker:backlog"):
    """Only for a runner that asks, and only when it changes."""

    waiting: dict[str, int]  # the tasks that no runner has taken yet, for each of the runner's tenants that has any


Question = DataRequest | NodeTypesRequest | Rpc
FromRunner = Info | TaskOffer | TaskAccepted | TaskRejected | TaskDeferred | Question | TaskDone | TaskError
FromBroker = (
    InfoRequest
    | Registered
    | Claim
    | TaskSettings
    | TaskCancel
    | DataResponse
    | NodeTypes
    | RpcResponse
    | Drain
    | Backlog
)

_MSGPACK_ONLY = frozenset(
    {"tenant", "tenants", "usage", "limit", "facts", "input", "script", "runs_scripts", "resident", "wants_backlog"}
)

Incoming = TypeVar("Incoming")


class JsonCodec(Generic[Incoming]):
    """n8n's encoding. Its frames are UTF-8 bytes, to be sent as text frames."""

    text = True

    def __init__(self, incoming: Any) -> None:
        self._kinds = {_json_twin(kind): kind for kind in get_args(incoming)}
        self._shape = reduce(or_, self._kinds)

    def encode(self, messages: Sequence[Message]) -> list[bytes]:
        return [json_text.encode(_to_twin(message)) for message in messages]

    def decode(self, frame: Json | str) -> list[Incoming]:
        try:
            twin = json_text.decode(frame.encode() if isinstance(frame, str) else frame, self._shape)
        except (ValueError, RecursionError) as error:
            raise ProtocolError(f"the frame is not a JSON message ({type(error).__name__})") from error
        values = [memoryview(value) if type(value) is Raw else value for value in msgspec.structs.astuple(twin)]
        return [self._kinds[type(twin)](*values)]


class MsgpackCodec(Generic[Incoming]):
    """kovan's encoding. Messages that are sent together share one binary frame."""

    text = False

    def __init__(self, incoming: Any) -> None:
        self._encoder = msgspec.msgpack.Encoder()
        self._decoder: msgspec.msgpack.Decoder[list[Incoming]] = msgspec.msgpack.Decoder(list[incoming])

    def encode(self, messages: Sequence[Message]) -> list[bytes]:
        return [self._encoder.encode(messages)] if messages else []

    def decode(self, frame: Json | str) -> list[Incoming]:
        if isinstance(frame, str):
            raise ProtocolError("a text frame came where msgpack was agreed")
        try:
            return self._decoder.decode(frame)
        except (ValueError, RecursionError) as error:
            raise ProtocolError(f"the frame is not a list of msgpack messages ({type(error).__name__})") from error


Codec = JsonCodec[Incoming] | MsgpackCodec[Incoming]


@cache
def runner_codec(subprotocol: str | None) -> "Codec[FromBroker]":
    """The codec of a runner's end, given the subprotocol that the WebSocket handshake agreed."""
    return MsgpackCodec(FromBroker) if subprotocol == SUBPROTOCOL else JsonCodec(FromBroker)


@cache
def broker_codec(subprotocol: str | None) -> "Codec[FromRunner]":
    """The codec of the broker's end."""
    return MsgpackCodec(FromRunner) if subprotocol == SUBPROTOCOL else JsonCodec(FromRunner)


@cache
def _json_twin(kind: type[Message]) -> type[msgspec.Struct]:
    """The same message as n8n spells it: a camel-cased object, with JSON parts in line."""
    fields: list[Any] = [
        (field.name, Raw if field.type is memoryview else field.type, *(() if field.required else (field.default,)))
        for field in msgspec.structs.fields(kind)
        if field.name not in _MSGPACK_ONLY
    ]
    return msgspec.defstruct(kind.__name__, fields, tag=kind.__struct_config__.tag, rename="camel", gc=False)


def _to_twin(message: Message) -> msgspec.Struct:
    twin = _json_twin(type(message))
    values = msgspec.structs.astuple(message)[: len(twin.__struct_fields__)]
    return twin(*[Raw(value) if isinstance(value, bytes | bytearray | memoryview) else value for value in values])
