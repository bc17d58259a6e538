"""A task's settings, under the names of n8n's protocol. Parts that hold user data stay encoded, or empty if absent."""

import msgspec
from msgspec import Raw


class Chunk(msgspec.Struct):
    startIndex: int
    count: int


class Settings(msgspec.Struct):
    code: str
    nodeMode: str
    workflowMode: str = "manual"
    continueOnFail: bool = False
    chunk: Chunk | None = None
    additionalProperties: Raw = Raw()
    items: Raw = Raw()
    query: Raw = Raw()
    stoppedClock: float | None = None  # kovan's own: the time that a workflow's test has set, in milliseconds
