"""Agents under `kovan serve`: their memories, their steps after a kill, Data Table as their tool, and their pages.

`packages/remembering` stands in for n8n's AI package and LangChain. `make interop-ai` runs the real ones.
"""

import asyncio
import html
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
import pytest_asyncio

from kovan.workflows import Engine, Workflow, WorkflowRefused
from kovan_engine.hosting.storage.schema import DATABASE_FILE
from tests.support.engines import shared_loop
from tests.support.packages import SOURCES, attach, install, package_node
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import eventually, output_of, serving
from tests.support.shop import KEY
from tests.support.tables import by_name, create
from tests.support.visitors import signed_in

pytestmark = shared_loop

ORDERS = package_node("Orders", "shop.ordersTool", credentials=["shopApi"], order="={{ $fromAI('order') }}")
CELLS = {"mappingMode": "defineBelow", "value": {"note": "={{ $fromAI('note') }}", "by": "={{ $json.body.by }}"}}
NOTE = node("dataTableTool", "Note", dataTableId=by_name("notes"), columns=CELLS)
# The number of stored node runs at which each is stopped: its trigger and the model's call, and then the tool's.
STOPPED_AT = {"before-tool": 2, "after-tool": 3}


def ai(name, kind, version=1, **parameters):
    return package_node(name, "", version, **parameters) | {"type": f"@n8n/n8n-nodes-langchain.{kind}"}


def talk(name):
    memory = ai("Memory", "memoryBufferWindow", 1.3, session="={{ $json.body.session }}")
    return attach(chain(name, webhook(name), ai("Talk", "talk")), "Talk", ai_memory=[memory])


def agent(name, shop, version=3, mode="lastNode", text="Well?"):
    root = package_node("Agent", "helper.agent", version, text=text)
    model = package_node("Model", "helper.model", credentials=["modelApi"], url=f"{shop.url}/model")
    workflow = chain(name, webhook(name, mode), root, assign("Reply", output="={{ $json.output }}"))
    return attach(workflow, "Agent", ai_languageModel=[model], ai_tool=[ORDERS, NOTE])


def calling(tool, **arguments):
    return {"calls": [{"tool": tool, "input": arguments}]}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = install(tmp_path_factory.mktemp("packages"), "n8n-nodes-helper", "n8n-nodes-shop")
    shutil.copytree(SOURCES / "remembering", folder / "node_modules", dirs_exist_ok=True)
    return str(folder)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(_running_shop, packages, tmp_path_factory):
    workflows = [
        *map(talk, ("talk", "other")),
        chain("vectors", webhook("vectors"), ai("Vectors", "vectorStoreInMemory")),
        chain("pool", webhook("pool"), ai("Pool", "pool")),
        chain("table", webhook("table"), create("Create", "notes", {"note": "string", "by": "string"})),
        *(agent(f"version-{version}", _running_shop, version) for version in (1, 3)),
        agent("shown", _running_shop, 1, text="=<b>{{ $json.headers.authorization }}"),
        *(agent(name, _running_shop, mode="onReceived") for name in (*STOPPED_AT, "in-tool")),
    ]
    settings = {"KOVAN_INTEGRATIONS": packages, "KOVAN_CREDENTIALS": json.dumps(_running_shop.credentials())}
    async with serving(tmp_path_factory.mktemp("served"), workflows, **settings) as server:
        yield server


async def read_by(served, path="talk", **body):
    status, answer = await served.hook(path, body)
    assert status == 200, answer
    return answer["read"]


async def test_a_turn_reads_only_its_window_of_its_own_conversation(served):
    for text in "abc":
        await read_by(served, session="window", say=text)
    assert await read_by(served, session="window", say="d") == ["b", "b!", "c", "c!"]
    assert len(await read_by(served, session="window")) == 8
    assert await read_by(served, session="another") == await read_by(served, "other", session="window") == []


async def test_turns_at_once_all_stay_whole(served):
    await asyncio.gather(*(read_by(served, session="busy", say=text) for text in "abcdef"))
    read = await read_by(served, session="busy")
    assert sorted(zip(read[::2], read[1::2], strict=True)) == [(text, f"{text}!") for text in "abcdef"]


async def test_an_edit_keeps_the_turn_that_came_meanwhile(served):
    await read_by(served, session="edited", say="a")
    meanwhile = {"url": f"http://127.0.0.1:{served.port}/webhook/talk", "body": {"session": "edited", "say": "b"}}
    await read_by(served, session="edited", dropLast=1, meanwhile=meanwhile)
    assert await read_by(served, session="edited") == ["a", "b", "b!"]


async def test_a_vector_store_gives_back_exact_numbers_until_it_is_cleared(served):
    await served.hook("vectors", {"add": [[0.5, 2]], "clear": True})
    assert (await served.hook("vectors", {"add": [[0.1, 3]]}))[1] == {"vectors": [[0.5, 2], [0.1, 3]]}
    batches = [[7, 8], [9, 10]]
    assert (await served.hook("vectors", {"add": batches, "clear": True}))[1] == {"vectors": batches}


async def test_models_with_the_same_time_limit_share_their_connections(served):
    first, other, again = [(await served.hook("pool", {"timeout": timeout}))[1] for timeout in (1000, 2000, 1000)]
    assert first == again != other


async def test_runs_without_a_store_share_no_conversation(packages, monkeypatch, tmp_path):
    monkeypatch.setenv("KOVAN_HOME", str(tmp_path))
    monkeypatch.setenv("KOVAN_INTEGRATIONS", packages)
    async with Engine() as engine:
        for _ in range(2):
            run = await engine.run(talk("talk"), [{"body": {"session": "same", "say": "a"}}])
            assert run.output[0]["json"] == {"read": []}


@pytest.mark.parametrize("version", [1, 3])
async def test_data_table_is_a_tool_that_takes_arguments_as_data(served, shop, version):
    await served.hook("table")
    shop.turns.append(calling("Note", note="={{ 6 * 7 }}"))
    [row] = json.loads((await served.hook(f"version-{version}", {"by": "Ada"}))[1]["output"])
    assert (row["note"], row["by"]) == ("={{ 6 * 7 }}", "Ada")


async def test_a_tool_that_asks_a_person_is_refused_by_name():
    with pytest.raises(WorkflowRefused, match="slackHitlTool has a person approve"):
        Workflow.parse(chain("asks", node("slackHitlTool")))


async def test_the_page_and_the_record_show_an_agents_steps(served, shop):
    shop.turns += [calling("Orders", order="12")]
    await served.hook("shown", headers={"authorization": "the-callers-secret"})
    record = await served.reaches("shown", "success")
    assert record["data"]["resultData"]["runData"]["Orders"][0]["inputOverride"]["ai_tool"][0][0]["json"]["order"]
    cookie = await signed_in(served)
    page = (await served.request("GET", f"/executions/{record['id']}?node=1", headers=cookie))[1].decode()
    steps = page.partition('<ol class="steps"')[2].partition("</ol>")[0]
    told = " ".join(html.unescape(re.sub("<[^>]*>", " ", steps)).split())
    # This version's tool is recorded before the model's call that asked for it.
    assert re.search(r'1 Model 1 tokens in, 1 out .* 2 Orders Tool .* In {"order":"12"} Out .* 3 Model 2 tokens', told)
    assert "3 tokens in, 2 out" in page and "Agent: Succeeded, step 2" in page
    assert page.count('class="attachment') == 3 and page.count('class="attachment used') == 2
    assert not re.search(f"the-callers-secret|{KEY}", page + json.dumps(record)) and "<b>" not in page
    step = (await served.request("GET", f"/executions/{record['id']}?node=3&run=2", headers=cookie))[1].decode()
    assert "Step 3 of 3 in" in step


def sql(served, query):
    with closing(sqlite3.connect(served.home / DATABASE_FILE, timeout=30)) as database, database:
        return database.execute(query).fetchall()


def hold_between_steps(served, name, node_runs):
    """A step begins by storing a mark. While that write fails, the execution stays just before the step."""
    sql(
        served,
        f"""CREATE TRIGGER "{name}" BEFORE UPDATE ON executions WHEN NEW.workflow_id = '{name}'
        AND NEW.effect_node IS NOT NULL AND (SELECT count(*) FROM node_runs WHERE execution_id = NEW.id) >= {node_runs}
        BEGIN SELECT abs(-9223372036854775808); END""",
    )


async def test_a_kill_repeats_no_step_and_forgets_nothing(served, shop):
    await read_by(served, session="lasting", say="a")
    await served.hook("vectors", {"add": [[1, 2]], "clear": True})
    for name, node_runs in STOPPED_AT.items():
        hold_between_steps(served, name, node_runs)
        shop.turns.append(calling("Orders", order=name))
        await served.hook(name)

        async def is_held(name=name, node_runs=node_runs):
            own = f"SELECT 1 FROM node_runs JOIN executions ON id = execution_id WHERE workflow_id = '{name}'"
            return len(sql(served, own)) == node_runs

        await eventually(is_held)
    shop.open.clear()
    shop.turns.append(calling("Orders", order="in-tool"))
    await served.hook("in-tool")

    async def is_in_tool():
        return "in-tool" in shop.orders

    await eventually(is_in_tool)
    await served.kill()
    assert (len(shop.prompts), shop.orders) == (3, ["after-tool", "in-tool"])
    shop.open.set()
    for name in STOPPED_AT:
        sql(served, f'DROP TRIGGER "{name}"')
    await served.start()

    for name in STOPPED_AT:
        record = await served.reaches(name, "success")
        assert json.loads(output_of(record, "Reply")[0]["output"])[0]["order"] == name
        assert len(record["data"]["resultData"]["runData"]["Model"]) == 2
    crashed = await served.reaches("in-tool", "crashed")
    assert (len(shop.prompts), shop.orders) == (5, ["after-tool", "in-tool", "before-tool"])
    # Only a person's retry runs the tool that was cut off, and the model's call before it is not paid again.
    await served.api("POST", f"executions/{crashed['id']}/retry")
    await served.reaches("in-tool", "success")
    assert (len(shop.prompts), shop.orders[3:]) == (6, ["in-tool"])

    assert await read_by(served, session="lasting") == ["a", "a!"]
    assert (await served.hook("vectors", {}))[1] == {"vectors": [[1, 2]]}
