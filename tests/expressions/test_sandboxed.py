"""What a node's expressions send to the sandbox, and what they cannot do there."""

import json
from dataclasses import replace

import pytest

from kovan.embedded import Embedded
from kovan.workflows import Engine
from kovan_engine.execution.loop import execute
from kovan_engine.model.run import Run
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, engine, node, shared_loop  # noqa: F401

pytestmark = shared_loop


class Watched:
    """The real requester, with a note of each task's input."""

    def __init__(self, requester):
        self.requester, self.inputs = requester, []

    async def run(self, request, host):
        self.inputs.append(json.loads(bytes(request.input)))
        return await self.requester.run(request, host)


def setting(*templates, **settings):
    values = [{"name": f"v{position}", "value": template} for position, template in enumerate(templates)]
    return node("Set", "set", 2, {"keepOnlySet": True, "values": {"string": values}}, **settings)


async def run(workflow, rows, services):
    started = Run.start(workflow, [{"json": row} for row in rows], node="Start")
    await execute(workflow, started, services)
    assert started.status == "success", started.error
    return [item["json"] for item in started.output]


async def test_plain_paths_need_no_sandbox():
    workflow = Workflow.parse(chain(setting("={{ $json.a.b }}", "=#{{ $('Start').item.json['a'].b }}")))
    assert await run(workflow, [{"a": {"b": 1}}], Services()) == [{"v0": 1, "v1": "#1"}]


async def test_a_node_run_is_one_task_that_gets_only_the_fields_it_reads(engine):  # noqa: F811
    workflow = Workflow.parse(chain(setting("={{ $json.a.b + 1 }}", "={{ $json.s?.trim() }}", "={{ $json.other }}")))
    rows = [{"a": {"b": 1, "big": "x"}, "s": " t", "other": 0}, {"a": 5}]
    await run(workflow, rows, engine.services)
    watched = Watched(engine.services.requester)
    results = await run(workflow, rows, replace(engine.services, requester=watched))
    assert watched.inputs == [[{"a": {"b": 1}, "s": " t"}, {"a": 5}]]
    assert results[0] == {"v0": 2, "v1": "t", "v2": 0}


async def test_the_content_of_files_stays_out_of_the_sandbox(engine):  # noqa: F811
    workflow = Workflow.parse(chain(setting("={{ $binary.data.fileName.length + 1 }}")))
    started = Run.start(workflow, [{"json": {}, "binary": {"data": {"fileName": "a", "data": "eA=="}}}], node="Start")
    watched = Watched(engine.services.requester)
    await execute(workflow, started, replace(engine.services, requester=watched))
    assert watched.inputs[-1] == [{"json": {}, "binary": {"data": {"fileName": "a"}}}]
    assert started.output[0]["json"] == {"v0": 2}


@pytest.mark.parametrize(
    "write",
    [
        "$json.l.push(9)",
        "$json.l['pu' + 'sh'](9)",
        "[].push.call($json.l, 9)",
        "Object.assign($json.l, [9])",
        "(({ l }) => { l[0]++ })($json)",
        "([$json.l[0]] = [9])",
        "$input.all().forEach(item => delete item.json.l)",
        "$('Start').item.json.l.pop()",
        "$node.Start.json.l.fill(9)",
        "$item(1).$json.l.shift()",
    ],
)
async def test_a_write_reaches_no_other_template_or_item(engine, write):  # noqa: F811
    read = "={{ [$json.l, $input.last().json.l, $('Start').item.json.l, $node.Start.json.l].join() }}"
    results = await run(Workflow.parse(chain(setting("={{ " + write + " }}", read))), [{"l": [1]}] * 2, engine.services)
    assert [result["v1"] for result in results] == ["1,1,1,1"] * 2


async def test_fields_that_n8n_refuses_can_be_read(engine):  # noqa: F811
    workflow = Workflow.parse(chain(setting("={{ $json.caller }}", "={{ $json.constructor + $json.prototype }}")))
    rows = [{"caller": "a", "constructor": "b", "prototype": "c"}]
    assert await run(workflow, rows, engine.services) == [{"v0": "a", "v1": "bc"}]


async def test_a_syntax_error_names_the_code(engine):  # noqa: F811
    failed = await engine.run(chain(setting("={{ 1 + 1 }}", "=a {{ {b:{c:1}} }}")), check=False)
    assert failed.error["message"] == "invalid syntax"
    assert "{b:{c:1" in failed.error["description"]


async def test_an_expression_that_garbles_the_results_fails_its_node(engine):  # noqa: F811
    failed = await engine.run(
        chain(setting("={{ void (Array.prototype.push = function () { this[0] = 7 }) }}")), check=False
    )
    assert "cannot be read" in failed.error["message"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("'a'.match($json.pattern)", "Unterminated group"),
        ("new RegExp('a', 'q')", "flags"),
        ("$evaluateExpression($json.template)", "Unterminated group"),
    ],
)
async def test_what_the_sandbox_cannot_compile_fails_the_item(engine, code, words):  # noqa: F811
    item = {"pattern": "(", "template": "{{ new RegExp($json.pattern) }}"}
    failed = await engine.run(chain(setting("={{ " + code + " }}")), [item], check=False)
    assert words in failed.error["message"]


async def test_a_number_that_wasm_cannot_hold_moves_to_node_or_fails_the_item(engine):  # noqa: F811
    workflow = chain(setting("={{ 2n ** 2000000n > 1n }}"))
    assert list((await engine.run(workflow)).output[0]["json"].values()) == [True]
    async with Engine(Embedded(environment={"KOVAN_JAVASCRIPT_RUNTIME": "wasm"})) as in_wasm:
        assert "too large" in (await in_wasm.run(workflow, check=False)).error["message"]
