"""Agents with their models and tools."""

import json

import pytest

from kovan.workflows import WorkflowFailed
from tests.support.engines import chain, shared_loop
from tests.support.packages import attach, package_node

pytestmark = shared_loop
every_version = pytest.mark.parametrize("version", [1, 3])

DOUBLE = package_node("Double", "helper.double")
ORDERS = package_node("Orders", "shop.ordersTool", credentials=["shopApi"], order="={{ $fromAI('order') }}")


def agent(shop, version, *tools):
    root = package_node("Agent", "helper.agent", version, text="={{ $json.question }}")
    model = package_node("Model", "helper.model", url=f"{shop.url}/model")
    return attach(chain(root), "Agent", ai_languageModel=[model], ai_tool=tools)


def calling(tool, **arguments):
    return {"calls": [{"tool": tool, "input": arguments}]}


async def answer_of(engine, workflow):
    run = await engine.run(workflow, [{"question": "Well?"}])
    return json.loads(run.output[0]["json"]["output"])


@every_version
async def test_each_step_is_recorded(engine, shop, version):
    shop.turns += [calling("Double", number=2), calling("Double", number=4)]
    run = await engine.run(agent(shop, version, DOUBLE), [{"question": "Well?"}])
    assert shop.prompts[-1]["messages"] == ["Well?", '[{"doubled":4}]', '[{"doubled":8}]']
    record = run.record()["data"]["resultData"]["runData"]
    assert {name: len(runs) for name, runs in record.items()} == {"Start": 1, "Agent": 1, "Model": 3, "Double": 2}
    assert record["Double"][1]["data"]["ai_tool"][0][0]["json"] == {"doubled": 8}
    assert record["Model"][2]["data"]["ai_languageModel"][0][0]["json"]["tokenUsage"]["totalTokens"] == 4


@every_version
async def test_a_node_of_another_package_serves_as_a_tool(engine, shop, version):
    shop.turns.append(calling("Orders", order="12"))
    assert await answer_of(engine, agent(shop, version, ORDERS)) == [{"order": "12", "detail": "short"}]
    assert shop.prompts[0]["tools"] == [{"name": "Orders", "description": "Looks up an order"}]


@every_version
async def test_a_models_arguments_are_never_evaluated(engine, shop, version):
    shop.turns.append(calling("Orders", order="={{ 6 * 7 }}"))
    await answer_of(engine, agent(shop, version, ORDERS))
    assert shop.orders == ["={{ 6 * 7 }}"]


async def test_an_agent_cannot_call_a_node_that_is_not_its_tool(engine, shop):
    shop.turns.append(calling("Start"))
    with pytest.raises(WorkflowFailed, match="'Start' is not a tool of this node"):
        await answer_of(engine, agent(shop, 3, DOUBLE))


async def test_an_agent_needs_its_model(engine):
    with pytest.raises(WorkflowFailed, match="A Model sub-node must be connected"):
        await engine.run(chain(package_node("Agent", "helper.agent", text="Hello")))
