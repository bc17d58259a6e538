"""Print random cases, without their `expect`, for a live n8n to record.

python -m tests.generators graph 2000 300 > tests/cases/random-graphs.jsonl
"""

import argparse
import asyncio
import json
from itertools import count
from random import Random

from kovan.workflows import Engine, Hooks
from tests.generators.random_graphs import random_graph
from tests.generators.random_nodes import GENERATORS

KINDS = {"graph": random_graph, **GENERATORS}
MOST_NODE_RUNS = 40
MOST_ITEMS = 120


class Budget(Hooks):
    async def node_after(self, run, node, node_run):
        items = sum(len(items) for _, each in run.node_runs for items in each.get("data", {}).get("main", ()))
        if len(run.node_runs) > MOST_NODE_RUNS or items > MOST_ITEMS:
            raise OverflowError


async def is_worth_recording(engine, workflow):
    """A graph may hold an endless cycle, or end at once. A trial run tells."""
    try:
        return len((await engine.run(workflow, hooks=Budget(), check=False)).node_runs) >= 4
    except OverflowError:
        return False


async def main(kind, first_seed, wanted):
    async with Engine() as engine:
        for seed in count(first_seed):
            workflow = KINDS[kind](Random(seed))
            if kind != "graph" or await is_worth_recording(engine, workflow):
                print(json.dumps({"name": f"random/{kind} {seed}", "workflow": workflow}, separators=(",", ":")))
                if (wanted := wanted - 1) == 0:
                    return


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=KINDS)
parser.add_argument("first_seed", type=int)
parser.add_argument("wanted", type=int)
asyncio.run(main(**vars(parser.parse_args())))
