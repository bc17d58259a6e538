"""What the runner and a sandbox say to each other: msgpack frames, each behind its length.

User text crosses only inside JSON bytes, because msgpack cannot hold a lone surrogate.
Whatever a sandbox sends is untrusted.
"""

import struct
from typing import Literal

import msgspec

LENGTH = struct.Struct("<I")
FOLLOWING = 0
# A `Call` of this name holds log lines for the runner to send if it ends the task. Any later log line withdraws them.
LOG_DEPOSIT = "kovan.logDeposit"
# What a `Call` may name after `helpers.`
HELPERS = (
    "httpRequest",
    "request",
    "prepareBinaryData",
    "setBinaryDataBuffer",
    "assertBinaryData",
    "getBinaryDataBuffer",
    "binaryToString",
)
# A task may make these twice, so it can still move from wasm to Node after them. Its log lines are dealt with apart.
CALLS_WITHOUT_EFFECT = frozenset(
    {"logNodeOutput", "kovan.view", "helpers.assertBinaryData", "helpers.getBinaryDataBuffer", "helpers.binaryToString"}
)

SCRATCH_FILES = 10_000  # the most files, folders and links in a scratch folder
LONGEST_BYTECODE = 1 << 19

JavaScriptRuntime = Literal["auto", "wasm", "node"]
Limit = Literal["time", "memory", "output", "scratch"]


class Frame(msgspec.Struct, array_like=True, tag=True, forbid_unknown_fields=True):
    pass


class Policy(msgspec.Struct, array_like=True, frozen=True):
    """What one tenant's code may use. In a list of modules, `*` allows all."""

    memory_mib: int = 1024
    output_mib: int = 256
    timezone: str = "America/New_York"  # Luxon's zone, when the workflow names none
    process_timezone: str = "UTC"  # of JavaScript's `Date` and Python's local time
    node_builtins: tuple[str, ...] = ("*",)
    node_packages: tuple[str, ...] = ("moment",)
    python_stdlib: tuple[str, ...] = ("*",)
    python_packages: tuple[str, ...] = ()
    python_dialect: Literal["full", "restricted"] = "full"
    javascript_runtime: JavaScriptRuntime | None = "wasm"  # None only until the settings have chosen a default
    listed_hosts: tuple[str, ...] = ()  # the tenant's `network`, which only the runner enforces
    scratch_mib: int = 256  # 0: nothing can be written


class Fetched(msgspec.Struct, array_like=True):
    """n8n's answer to the data request that the runner made ahead of need."""

    params: bytes
    data: memoryview


class Supplied(msgspec.Struct, array_like=True):
    """What kovan's own requesters send with a task. They answer every other query themselves."""

    facts: memoryview
    input: memoryview


class Task(Frame):
    settings: memoryview  # as in n8n's protocol
    policy: Policy
    fetched: Fetched | None = None
    supplied: Supplied | None = None
    # In place of `fetched`, when the task starts while n8n is still answering: the request's parameters.
    # The data follows as the `Answer` numbered `FOLLOWING`. `Channel` hides the difference.
    fetching: bytes | None = None
    is_script: bool = False  # then `settings` is a `kovan_common.scripts.Step`
    bytecode: bytes | None = None  # what an earlier task of the tenant sent for this Python code
    wants_bytecode: bool = False


class Answer(Frame):
    """The answer to the `DataRequest` or `Call` with this number."""

    number: int
    succeeded: bool
    body: memoryview


class ExpectScript(Frame):
    """Comes before a Python script, with pipes for its standard output and error.

    A spare may get it long before, so that it can prepare. Its task may then turn out to be no script.
    """


class Ready(Frame):
    """The process is confined and waits for its first task."""

    companion: int = 0  # the process that sends this, if it speaks for another (confinement/program.py)


class Bytecode(Frame):
    """A Python task that `wants_bytecode` always sends this before its code runs (python/bytecode.py)."""

    packed: bytes


class DataRequest(Frame):
    number: int
    params: bytes


class Call(Frame):
    """An RPC to the requester. Number 0 wants no answer."""

    number: int
    name: str
    params: memoryview


class Done(Frame):
    data: memoryview  # {result, customData?, staticData?}
    peak_memory: int = 0  # bytes


class Failed(Frame):
    error: bytes  # {message, description?, ...}
    peak_memory: int = 0


class LimitPassed(Frame):
    """The runner words this error, because it knows the setting's name."""

    limit: Limit


class Preparing(Frame):
    """Under `auto`: the worker has begun, or ended, work that it does only once, such as compiling a package."""

    spent_s: float | None  # CPU time, or None at the beginning


class NeedsNode(Frame):
    """Under `auto`: the code has asked for something that wasm lacks."""

    has_stopped: bool  # False after an effect: the code then gets an error, and only its later tasks start on Node


class PackageFailed(Frame):
    """Under `auto`: an error from a package has reached the top of the code. It may be for want of Node."""


class ResidentEnded(Frame):
    """From a resident's companion: Node has hung or died."""

    cause: Literal["hang", "memory", "crash"]
    job: int | None  # the one whose code ran last
    last_words: str = ""


ToSandbox = Task | Answer | ExpectScript
FromSandbox = (
    Ready
    | Bytecode
    | DataRequest
    | Call
    | Done
    | Failed
    | LimitPassed
    | NeedsNode
    | PackageFailed
    | Preparing
    | ResidentEnded
)

_encoder = msgspec.msgpack.Encoder()


def pack(frame: Frame) -> bytearray:
    packed = bytearray(LENGTH.size)
    _encoder.encode_into(frame, packed, LENGTH.size)
    LENGTH.pack_into(packed, 0, len(packed) - LENGTH.size)
    return packed
