"""The base of a trigger that answers HTTP requests itself, as a form does. It knows no HTTP server and no store.

The node declares its `addresses`. For each request to one, the server checks the caller, reads the body within its
limits, and calls `serve` in the tenant's process. That gives a `Reply`, or an `Accepted` that starts an execution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kovan_engine.node import Call, Item, NodeType, Parameters
from kovan_engine.nodes.triggers.replies import Reply, Responder

Area = Literal["webhook", "form", "mcp"]  # the start of a URL's path, which the operator may rename


@dataclass(frozen=True, slots=True)
class Address:
    area: Area
    path: str
    methods: Sequence[str]
    starts: bool = True  # False if it only shows something, and so needs no room for an execution
    authentication: str = "none"  # one of the Webhook node's, with the credential that the node has for it
    options: Mapping[str, Any] = field(default_factory=dict)  # `ipWhitelist`, `ignoreBots` and `allowedOrigins` count
    # Set where MCP's older transport is spoken: the last segment of the path that takes its messages, or "" for this.
    mcp_messages: str | None = None


class OwnPage(Reply):
    """A page that is not sandboxed, so its policy must allow no script but kovan's. No execution can make one."""


class Upload(NamedTuple):
    file_name: str
    content_type: str | None
    content: bytes


@dataclass(slots=True, kw_only=True)
class Request:
    method: str
    headers: dict[str, str]  # by lower-case name
    query: dict[str, Any]
    params: dict[str, str]  # the values of the path's `:name` segments
    to_root: str  # a relative URL, which leads to the server's root under whatever name the caller knows it
    base_url: str
    target: str = ""  # the path and the query, as they were sent
    address: str = ""  # the caller's
    content: bytes = b""  # the body as it was sent, unless it is a multipart form
    body: Any = None  # a document as the Webhook node parses it, or the fields of a multipart form
    uploads: dict[str, list[Upload]] = field(default_factory=dict)
    waiting_path: str = ""  # from the root, to the forms of the execution that the request starts or resumes
    execution_id: str = ""  # of the one that it may start
    chat_token: str = ""  # admits to that execution's conversation

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class Accepted:
    """The request becomes an item of an execution. Its caller is answered only once that is stored."""

    item: Item | None  # with None, a waiting node passes its input on
    answer: Reply | Responder  # the reply, or how the execution is to give one
    # Turns the execution's reply into the caller's. It crosses processes, so it is a module's function or a `partial`.
    present: Callable[[Reply], Reply] | None = None


class HttpTrigger(NodeType):
    is_trigger = True
    listening: Parameters  # those that `addresses` needs: evaluated once, when the workflow goes live

    def addresses(self, listening: Mapping[str, Any], workflow_id: str) -> list[Address]:
        raise NotImplementedError

    async def serve(self, request: Request, call: Call) -> Reply | Accepted:
        """`call` evaluates parameters and stores files. A `NodeError` is answered with status 500."""
        raise NotImplementedError

    def refusal(self, headers: Mapping[str, str], reply: Reply) -> Reply:
        """What the caller gets when the server refuses a request with `reply`. It must be quick: all tenants wait."""
        return reply
