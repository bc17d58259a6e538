"""Replies on their way from a worker to the server where the caller waits.

Each server reads a list of its own. Pub/sub would lose what is sent during a reconnection, and Redis closes a
subscriber's connection over one large file.
"""

from collections.abc import Mapping

import msgspec
from anyio.abc import TaskGroup
from redis.asyncio import Redis

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_engine.hosting.queue.connection import BLOCK_S, Outbox
from kovan_engine.nodes.triggers.replies import Reply, refusal

KEPT_S = 60  # for a server that is gone
TRIES = 12
# A larger body gets an entry of its own, since Redis limits the size of one.
SHARED_BYTES = 64 * 1024
LARGEST_MIB = 500


class ReplyMessage(msgspec.Struct, array_like=True):
    execution_id: int
    head: bytes  # JSON, which unlike msgpack can carry any of a user's strings
    body: bytes

    def unpack(self) -> tuple[str, Reply]:
        """The node whose caller it is for, and the reply."""
        node, *rest = json_text.decode(self.head)
        return node, Reply(self.body, *rest)


_decode = msgspec.msgpack.Decoder(list[ReplyMessage]).decode


class Replies:
    def __init__(self, redis: Redis, prefix: str, tasks: TaskGroup) -> None:
        self._redis = redis
        self._prefix = f"{prefix}:kovan.replies:"
        self.outbox: Outbox[ReplyMessage] = Outbox("Sending replies through Redis", self._send, tasks, TRIES)

    def send(self, server: str, execution_id: int, node: str, reply: Reply) -> None:
        if len(reply.body) > LARGEST_MIB * MIB:
            reply = refusal(500, f"The reply is larger than {LARGEST_MIB} MiB, which is the limit in queue mode.")
        head = json_text.encode([node, reply.kind, reply.status, reply.headers])
        self.outbox.put(server, ReplyMessage(execution_id, head, reply.body))

    async def receive(self, server: str) -> list[ReplyMessage]:
        """Gives none after a short wait."""
        found = await self._redis.execute_command("BLPOP", self._prefix + server, BLOCK_S)  # type: ignore[no-untyped-call]
        return _decode(found[1]) if found else []

    async def _send(self, by_server: Mapping[str, list[ReplyMessage]]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for server, messages in by_server.items():
            large = any(len(message.body) > SHARED_BYTES for message in messages)
            entries = [[message] for message in messages] if large else [messages]
            pipeline.rpush(self._prefix + server, *map(msgspec.msgpack.encode, entries))
            pipeline.expire(self._prefix + server, KEPT_S)
        await pipeline.execute()
