"""Replies on their way from a worker to the server where the caller waits.

Each server reads a list of its own. Pub/sub would lose what is sent during a reconnection, and Redis closes a
subscriber's connection over one large file.
"""

from collections.abc import Mapping

import msgspec
from redis.asyncio import Redis

from kovan_common import json_text
from kovan_engine.hosting.queue.connection import BLOCK_S, Outbox
from kovan_engine.nodes.triggers.replies import Reply, refusal

KEPT_S = 60  # for a server that is gone
TRIES = 12
# A larger body gets an entry of its own, since Redis limits the size of one.
SHARED_BYTES = 64 * 1024
LARGEST_MIB = 500


class Letter(msgspec.Struct, array_like=True):
    execution_id: int
    heading: bytes  # JSON, which unlike msgpack can carry any of a user's strings
    body: bytes

    def open(self) -> tuple[str, Reply]:
        """The node whose caller it is for, and the reply."""
        node, *rest = json_text.decode(self.heading)
        return node, Reply(self.body, *rest)


_decode = msgspec.msgpack.Decoder(list[Letter]).decode


class Replies:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self._redis = redis
        self._prefix = f"{prefix}:kovan.replies:"
        self._outbox: Outbox[Letter] = Outbox("Sending replies through Redis", self._send, TRIES)

    def send(self, server: str, execution_id: int, node: str, reply: Reply) -> None:
        if len(reply.body) > LARGEST_MIB * 2**20:
            reply = refusal(500, f"The reply is larger than {LARGEST_MIB} MiB, which is the limit in queue mode.")
        heading = json_text.encode([node, reply.kind, reply.status, reply.headers])
        self._outbox.put(server, Letter(execution_id, heading, reply.body))

    async def receive(self, server: str) -> list[Letter]:
        """Gives none after a short wait."""
        found = await self._redis.execute_command("BLPOP", self._prefix + server, BLOCK_S)  # type: ignore[no-untyped-call]
        return _decode(found[1]) if found else []

    async def flush(self) -> None:
        await self._outbox.flush()

    async def _send(self, by_server: Mapping[str, list[Letter]]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for server, letters in by_server.items():
            large = any(len(letter.body) > SHARED_BYTES for letter in letters)
            entries = [[letter] for letter in letters] if large else [letters]
            pipeline.rpush(self._prefix + server, *map(msgspec.msgpack.encode, entries))
            pipeline.expire(self._prefix + server, KEPT_S)
        await pipeline.execute()
