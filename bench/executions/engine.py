"""The engine's own costs: a short execution, a long loop, and the longest that it keeps the event loop.

python -m bench.executions.engine
"""

import asyncio
import gc
import time
from itertools import pairwise

import uvloop

from kovan.workflows import Engine, Hooks, Run, Workflow
from kovan_engine.execution.loop import execute
from tests.support.engines import chain, code, export, node

PASSES = 10_000
OVER = {"leftValue": "={{ $json.n }}", "rightValue": 3, "operator": {"type": "number", "operation": "gt"}}
IF = node("If", "if", 2.2, {"conditions": {"conditions": [OVER]}})
ASSIGN = {"assignments": {"assignments": [{"name": "n", "type": "number", "value": "={{ $json.n }}"}]}}
SET = node("Set", "set", 3.4, ASSIGN)


async def short_executions(engine):
    print(f"{'one execution of one item':<40}{'wall µs':>10}{'engine CPU µs':>16}")
    rows = {
        "trigger alone": chain(),
        "trigger, 10 No Ops": chain(*(node(f"N{number}", "noOp") for number in range(10))),
        "trigger, Set, If": chain(SET, IF),
        "trigger, Set, If, Code": chain(SET, IF, code("Code", "return items;")),
    }
    for name, exported in rows.items():
        workflow = Workflow.parse(exported)
        for count in (20, 1000):  # the first round warms up
            wall, cpu = time.perf_counter(), time.process_time()
            for _ in range(count):
                await execute(workflow, Run.start(workflow, [{"json": {"n": 5}}]), engine.services)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{name:<40}{wall * 1e6 / count:>10.0f}{cpu * 1e6 / count:>16.0f}")


class Laps(Hooks):
    """Notes the time at each tenth of the loop, and writes the state after every node as a store would."""

    def __init__(self):
        self.laps = []

    async def node_after(self, run, node, node_run):
        state = run.dump_state()
        if node.node.name == "Loop" and (len(run.run_data["Loop"]) - 1) % (PASSES // 10) == 0:
            self.laps.append((time.perf_counter(), time.process_time(), len(state)))


async def long_loop(engine):
    body = code("Body", "return [{ n: $('Start').item.json.n, first: $('Start').first().json.n }];")
    looped = export(
        [node("Loop", "splitInBatches", 3), body], [("Start", "Loop"), ("Loop", 1, "Body", 0), ("Body", "Loop")]
    )
    laps = Laps()
    run = await engine.run(looped, [{"n": n} for n in range(PASSES)], hooks=laps)
    assert run.output[-1]["json"] == {"n": PASSES - 1, "first": 0}
    print(
        f"\n{f'one pass of {PASSES:,}, Code reads a node':<40}{'wall µs':>10}{'engine CPU µs':>16}{'state bytes':>14}"
    )
    tenths = list(pairwise(laps.laps))
    for name, (before, after) in {
        "second tenth": tenths[1],
        "fifth tenth": tenths[4],
        "last tenth": tenths[-1],
    }.items():
        wall, cpu = ((after[part] - before[part]) * 1e7 / PASSES for part in (0, 1))
        print(f"{name:<40}{wall:>10.0f}{cpu:>16.0f}{after[2]:>14}")


async def longest_turn(engine):
    items = [{"n": n, "text": f"row {n}"} for n in range(300_000)]
    running = asyncio.create_task(engine.run(chain(SET, IF, code("Code", "return items;")), items))
    longest = 0
    while not running.done():
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    await running
    print(f"\nSet, If and Code on {len(items):,} items keep the event loop for at most {longest * 1000:.0f} ms")


async def main():
    async with Engine() as engine:
        for measure in (short_executions, long_loop, longest_turn):
            await measure(engine)


if __name__ == "__main__":
    gc.set_threshold(100_000)
    uvloop.run(main())
