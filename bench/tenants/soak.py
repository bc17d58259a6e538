"""Mixed tasks of two tenants, while sandboxes are killed at random and a broker is restarted.

    python -m bench.tenants.soak [TASKS]

Target: each of 100,000 tasks ends exactly once with its own result, and the runner's memory, processes and
descriptors stay flat. The exit status is 1 if a task ended twice, never, or wrongly.
"""

import asyncio
import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, write_tenants

ROUNDS = 10
CLIENTS = 8
KILL_EVERY_S = 0.1
EACH = {"nodeMode": "runOnceForEachItem"}
# Weight, language, code, settings, and the start of the error if one is due.
MIX = [
    (5500, "javascript", "return $input.all()", {}, None),
    (1500, "javascript", "return $input.item", EACH, None),
    (500, "javascript", "console.log(1); await helpers.binaryToString(); return items", {}, None),
    (500, "javascript", "throw new Error('meant')", {}, "meant"),
    (20, "javascript", "items[0].json.pad = 'x'.repeat(3e5); return items", {}, None),
    (1, "javascript", "while (true);", {}, "Task execution timed out"),
    (1200, "python", "return _items", {}, None),
    (200, "python", "raise ValueError('meant')", {}, "meant"),
    (5, "python", "return b'x' * 2**31", {}, "The task was stopped at its memory limit"),
]
CHAOS = {"The task's sandbox ended unexpectedly.": "sandbox killed", "The runner disconnected": "broker restarted"}


async def client(broker, numbers, draw, outcomes):
    for number in numbers:
        ((_, language, code, settings, error),) = draw.choices(MIX, [entry[0] for entry in MIX])
        try:
            async with asyncio.timeout(30):
                outcome = await broker.run(language, code, [{"json": {"n": number}}], **settings)
        except TimeoutError:
            outcomes["NEVER ENDED"] += 1
            continue
        if outcome.error is None:
            outcomes["result" if not error and outcome.json["n"] == number else "WRONG RESULT"] += 1
        elif error and outcome.message.startswith(error):
            outcomes["its own error"] += 1
        else:
            outcomes[CHAOS.get(outcome.message, f"WRONG ERROR: {outcome.message}")] += 1


async def kill_sandboxes(runner, draw):
    while True:
        await asyncio.sleep(KILL_EVERY_S)
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            draw.choice(runner.sandboxes()).kill()


async def restart(broker):
    await asyncio.sleep(0.2)
    await broker.stop()
    await broker.start()


async def soak(total, runner, brokers):
    draw, outcomes, own = random.Random(1), Counter(), psutil.Process(runner.process.pid)
    started = time.perf_counter()
    print(f"{'tasks':>8}{'seconds':>10}{'runner MiB':>12}{'processes':>12}{'descriptors':>13}")
    for round_number in range(ROUNDS):
        numbers = iter(range(round_number * total // ROUNDS, (round_number + 1) * total // ROUNDS))
        killer = asyncio.create_task(kill_sandboxes(runner, draw))
        clients = [client(brokers[each % 2], numbers, draw, outcomes) for each in range(CLIENTS)]
        await asyncio.gather(restart(brokers[round_number % 2]), *clients)
        killer.cancel()
        await asyncio.sleep(0.3)
        figures = f"{own.memory_info().rss / 2**20:>12.1f}{len(runner.family()):>12}{own.num_fds():>13}"
        print(f"{outcomes.total():>8}{time.perf_counter() - started:>10.1f}{figures}", flush=True)
    endings = ("runner:taskdone", "runner:taskerror")
    outcomes["ENDED TWICE"] = sum(message["type"] in endings for broker in brokers for message in broker.stray)
    return +outcomes


async def main(total):
    with tempfile.TemporaryDirectory() as folder:
        async with N8nBroker() as first, N8nBroker() as second:
            brokers = {"first": first, "second": second}
            config = write_tenants(Path(folder, "kovan.toml"), brokers, head="[limits]\ntimeout_s = 1")
            async with RunnerProcess(None, "--config", config) as runner:
                outcomes = await soak(total, runner, [first, second])
    for name, count in outcomes.most_common():
        print(f"{count:>8}  {name}")
    return any(name[0].isupper() for name in outcomes)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000)))
