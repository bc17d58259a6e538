"""How long one tenant's 45 MB task holds up the other tenants of `kovan broker`.

    python -m bench.tenants.large_tasks

The figure is the most CPU time that the broker's loop spent during one of a series of requests to /healthz, so it
does not depend on what else the machine is doing. The runner is scripted, and answers with the same rows.
BROKER_PYTHON names the interpreter of another kovan to measure.
"""

import asyncio
import io
import os
import subprocess
import sys
from pathlib import Path

import aiohttp

from kovan_common import protocol
from tests.support.scripted_runner import ServedBroker
from tests.support.servers import free_port

TOKEN = "the-benchmark-token"
SHAPES = {
    "900,000 small rows": b",".join(b'{"id":%d,"name":"row %07d","g":7,"h":true}' % (n, n) for n in range(900_000)),
    "45 rows of 1 MB": b",".join([b'{"text":"%b"}' % (b"x" * 1_000_000)] * 45),
    "a lone surrogate": b",".join([b'{"text":"%b"}' % (b"x" * 90)] * 440_000) + b',{"text":"\\ud83d"}',
}


def loop_cpu_ms(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


async def longest_stall_ms(served, runner, pid, rows):
    async def post():
        body = io.BytesIO(b'{"language":"javascript","code":"return items","items":[%b]}' % rows)
        async with served.http.post(f"{served.url}/v1/tasks", data=body, headers=bearer) as response:
            assert response.status == 200 and len(await response.read()) > len(rows)

    async def echo():
        task = await runner.take_task()
        await runner.send(protocol.TaskDone(task.task_id, b'{"result":[%b]}' % rows))

    bearer, longest = {"Authorization": f"Bearer {TOKEN}"}, 0
    # A process of its own, so that the copying here does not make its requests rare.
    probe = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __spec__.name, served.url, str(pid), stdout=subprocess.PIPE
    )
    await probe.stdout.readline()
    await asyncio.gather(post(), echo())
    probe.terminate()
    return max(longest, *map(float, (await probe.communicate())[0].split()))


async def probe_forever(url, pid):
    async with aiohttp.ClientSession() as http:
        while True:
            before = loop_cpu_ms(pid)
            await (await http.get(f"{url}/healthz")).read()
            print(loop_cpu_ms(pid) - before, flush=True)
            await asyncio.sleep(0.001)


async def main():
    command = [sys.executable, "-P", "-m", "kovan", "broker", "--port", str(port := free_port())]
    command[0] = os.environ.get("BROKER_PYTHON", sys.executable)
    environment = os.environ | {"N8N_RUNNERS_AUTH_TOKEN": TOKEN}
    broker = await asyncio.create_subprocess_exec(*command, env=environment, stderr=subprocess.PIPE)
    try:
        await broker.stderr.readline()
        async with aiohttp.ClientSession() as http:
            served = ServedBroker(None, f"http://127.0.0.1:{port}", http)
            runner = await served.runner(TOKEN)
            for name, rows in SHAPES.items():
                print(f"{name:<20}{await longest_stall_ms(served, runner, broker.pid, rows):>8.0f} ms")
    finally:
        broker.terminate()
        await broker.wait()


if __name__ == "__main__":
    asyncio.run(probe_forever(*sys.argv[1:]) if sys.argv[1:] else main())
