"""Times Python tasks in their sandbox, with no runner or broker, to show that time and memory grow linearly.

python -m bench.tasks.python_sandbox
"""

import asyncio
import json
import statistics
import time
from contextlib import closing

import msgspec
import uvloop

from kovan_sandboxes.fork_server.client import ForkServer
from kovan_sandboxes.protocol import frames

CODE = {
    "runOnceForAllItems": "for item in _items:\n    item['json']['gross'] = item['json']['net'] * 1.2\nreturn _items",
    "runOnceForEachItem": "_item['json']['gross'] = _item['json']['net'] * 1.2\nreturn _item",
}
# name: items, the length of each one's text, and runs
SIZES = {
    "1 item": (1, 200, 100),
    "1,000 items": (1_000, 200, 20),
    "10,000 items": (10_000, 200, 5),
    "100,000 items": (100_000, 200, 3),
    "a 10 MB item": (1, 10_000_000, 3),
    "a 100 MB item": (1, 100_000_000, 3),
}


def packed_task(mode, count, length):
    rows = [
        {"id": n, "net": n / 7, "tags": ["a", "b"], "to": {"city": "Porto"}, "text": "x" * length} for n in range(count)
    ]
    items = [{"json": row, "pairedItem": {"item": n}} for n, row in enumerate(rows)]
    settings = json.dumps({"code": CODE[mode], "nodeMode": mode, "items": items}).encode()
    return frames.pack(frames.Task(memoryview(settings), frames.Policy()))


def receive(stream):
    (length,) = frames.LENGTH.unpack(stream.read(frames.LENGTH.size))
    return msgspec.msgpack.decode(stream.read(length), type=frames.FromSandbox)


async def run_once(server, task):
    """Milliseconds from the task to its result, milliseconds of CPU since the fork, and peak MiB."""
    with closing(await server.fork()) as child, child.socket.makefile("rb") as stream:
        child.socket.setblocking(True)
        receive(stream)
        started = time.perf_counter()
        child.socket.sendall(task)
        done = receive(stream)
        elapsed = time.perf_counter() - started
        await asyncio.sleep(0.002)  # the kernel adds up CPU time when the child next sleeps
        with open(f"/proc/{child.pid}/schedstat") as times:
            return elapsed * 1e3, int(times.read().split()[0]) / 1e6, done.peak_memory / (1 << 20)


async def main():
    print(f"{'':20}{'':16}{'reply ms':>10}{'CPU ms':>10}{'peak MiB':>10}")
    with closing(await ForkServer.start("python")) as server:
        for mode in CODE:
            for name, (count, length, runs) in SIZES.items():
                task = packed_task(mode, count, length)
                figures = [await run_once(server, task) for _ in range(runs)]
                medians = map(statistics.median, zip(*figures, strict=True))
                print(f"{mode:20}{name:16}" + "".join(f"{median:10.1f}" for median in medians), flush=True)


if __name__ == "__main__":
    uvloop.run(main())
