"""Items that nodes pass on are stored and loaded once, and read back exactly as they were."""

import random

import pytest
from msgspec.structs import replace

from kovan_common import json_text
from kovan_engine.hosting.storage.records import Execution
from kovan_engine.hosting.storage.runs import RunWriter, load_run, outputs_at, restore_run
from kovan_engine.model.items import paired_to_position
from kovan_engine.model.run import FORMAT, Run, Suspension
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import output_of, serving

EXECUTION = Execution(1, "default", "w", "v", "webhook", "running", 1, last_node="n")
ODD_PAIRS = [None, 3, [{"item": 1}, {"item": 2}], {"item": True}, {"input": 1}, {"item": -1}, {"input": 1, "item": 0}]


def rows_of(draw, count):
    return [
        {"json": {"id": index, "text": f"\ud83d{draw.random()}" * 4, "tags": [1.0, 2**70]}} for index in range(count)
    ]


def passed_on(draw, items):
    """The outputs of some node that was given these items."""
    paired = paired_to_position(items, draw.choice([0, 0, 1]))
    return draw.choice(
        [
            [items],
            [paired],
            [paired[::2], None, paired[1::2], []],
            [draw.sample(paired, len(paired)) + rows_of(draw, 2) + paired[:5]],
            [[{**item, "pairedItem": {"item": at, "sourceOverwrite": {"a": 1}}} for at, item in enumerate(items, 7)]],
            [[{**item, "pairedItem": draw.choice(ODD_PAIRS)} for item in items]],
            [[dict(reversed(item.items())) if draw.random() < 0.2 else item for item in paired]],
            [[{"json": item["json"]} | draw.choice([{}, {"binary": {"f": {"data": "AA"}}}]) for item in items]],
            json_text.decode(json_text.encode([items])),
            [rows_of(draw, 30)],
        ]
    )


async def stored(store, steps):
    """Record a run whose nodes give these outputs, the last of them while it waits. It is written now and then."""
    run, execution = Run(format=FORMAT, id="1", mode="webhook"), replace(EXECUTION)
    writer, written = RunWriter(run), 0
    for number, outputs in enumerate(steps, 1):
        if number < len(steps):
            run.add("n", {"data": {"main": outputs}})
        else:
            run.suspension = Suspension("wait", node_run={"data": {"main": outputs}})
        if number % 7 == 0 or run.suspension:
            await store.executions.save(execution, writer.progress(written))
            written = len(run.node_runs)
    return run, await store.executions.get(1)


@pytest.mark.parametrize("seed", range(2))
async def test_whatever_nodes_do_with_items_they_are_read_back_byte_for_byte(store, seed):
    draw = random.Random(seed)
    steps = [[rows_of(draw, 40)]]
    for _ in range(100):
        steps.append(passed_on(draw, draw.choice(steps[-3:])[0]))
    run, found = await stored(store, steps)
    record = json_text.encode(run.record())
    assert json_text.encode(restore_run(*found, await store.executions.node_runs(1)).record()) == record
    assert (await load_run(store.executions, *found)).record() == run.record()
    for position, outputs in enumerate(steps[:-1]):
        assert await outputs_at(store.executions, 1, position) == json_text.encode(outputs)


async def test_items_that_are_paired_anew_filtered_and_batched_are_stored_and_loaded_once(store):
    steps = [[items := rows_of(random.Random(0), 2000)]]
    for number in range(30):
        items = paired_to_position(items)
        steps.append([items := items[50:], []] if number % 2 else [items])
    steps += [[[], paired_to_position(items)[start : start + 100]] for start in range(0, len(items), 100)]
    _, (execution, state) = await stored(store, [*steps, [items]])
    assert execution.node_run_bytes + len(state) < 1.05 * len(json_text.encode(steps[0]))
    loaded = await load_run(store.executions, execution, state)
    outputs = [items for _, node_run in loaded.node_runs for items in node_run["data"]["main"]]
    assert len({id(item["json"]) for items in outputs for item in items}) == 2000


async def test_a_long_chain_fits_a_small_quota_and_goes_on_after_a_wait_and_a_retry(tmp_path):
    fails_once = node("code", jsCode="if ($execution.id == '1') throw Error('no'); return $('0').all();")
    first = (webhook("long", "responseNode"), node("splitOut", fieldToSplitOut="body.rows"))
    link = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}")
    passing = (node("noOp", str(number)) for number in range(30))
    workflow = chain("long", *first, *passing, link, node("wait", resume="webhook"), fails_once)
    rows = [{"id": number, "text": "x" * 100} for number in range(3000)]
    async with serving(tmp_path, [workflow], KOVAN_STORED_MIB="4") as served:
        _, url = await served.hook("long", {"rows": rows})
        waiting = await served.reaches("long", "waiting")
        assert output_of(waiting, "29") == output_of(waiting, "wait") == rows
        await served.request("GET", url.decode())
        assert (await served.api("POST", f"executions/{(await served.reaches('long', 'error'))['id']}/retry"))[0] == 201
        retried = await served.reaches("long", "success", "error")
        assert output_of(retried, "29") == output_of(retried, "code") == rows
