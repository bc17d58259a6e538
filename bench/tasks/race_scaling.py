"""Time and peak memory of `kovan runner` as the input grows, over n8n's protocol. It needs no n8n.

    python -m bench.tasks.race_scaling [-k TEXT]

Each task adds a field to every item and returns them all. Each row has a new runner, and runs twice: once while
the memory of the runner and its sandboxes (PSS) is sampled, once for the time. Peak memory is what the task adds
to the runner at rest. With linear growth, the last two columns stay level.
"""

import argparse
import asyncio
import threading

import orjson

from bench.peer.plain_broker import plain_broker
from bench.peer.processes import KOVAN
from bench.peer.workloads import make_items

CODE = {
    ("javascript", False): "for (const item of items) item.json.gross = item.json.amount * 1.2; return items;",
    ("javascript", True): "item.json.gross = item.json.amount * 1.2; return item;",
    ("python", False): "for item in _items:\n    item['json']['gross'] = item['json']['amount'] * 1.2\nreturn _items",
    ("python", True): "_item['json']['gross'] = _item['json']['amount'] * 1.2\nreturn _item",
}
INPUTS = {
    "1,000 items": lambda: make_items(1000),
    "10,000 items": lambda: make_items(10_000),
    "100,000 items": lambda: make_items(100_000),
    "a 100 MB item": lambda: [{"json": {"amount": 1, "text": "0123456789" * 10_000_000}, "pairedItem": {"item": 0}}],
}


def highest_memory(processes, stop):
    peak = processes.memory_mib()
    while not stop.wait(0.002):
        peak = max(peak, processes.memory_mib())
    return peak


async def measure(workload, items):
    async with plain_broker() as broker:
        broker.launch(*KOVAN, "runner", workload["language"])
        await broker.first_result(workload["language"])
        node_run, stop = broker.prepare(workload, items), threading.Event()
        at_rest = broker.processes.memory_mib()
        sampling = asyncio.get_running_loop().run_in_executor(None, highest_memory, broker.processes, stop)
        try:
            await node_run()
        finally:
            stop.set()
        peak = await sampling
        seconds, decode = await node_run()
    if [item["json"]["gross"] for item in decode()] != [item["json"]["amount"] * 1.2 for item in items]:
        raise RuntimeError("the task returned the wrong items")
    return 1000 * seconds, peak - at_rest


async def main(options):
    inputs = {size: make() for size, make in INPUTS.items()}
    print(f"{'':<42}{'ms':>10}{'peak MiB':>10}{'ms/MiB in':>11}{'MiB/MiB in':>12}")
    for (language, per_item), code in CODE.items():
        for size, items in inputs.items():
            name = f"{language}, {'per item' if per_item else 'all items'}: {size}"
            if options.k in name:
                ms, mib = await measure({"language": language, "per_item": per_item, "code": code}, items)
                mib_in = len(orjson.dumps(items)) / 2**20
                print(f"{name:<42}{ms:>10.1f}{mib:>10.1f}{ms / mib_in:>11.1f}{mib / mib_in:>12.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", metavar="TEXT", help="only rows whose name holds this text")
    asyncio.run(main(parser.parse_args()))
