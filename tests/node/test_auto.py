"""Tasks that move from wasm to Node, with a real runner that takes them from n8n's protocol."""

import contextlib

import psutil
import pytest
import pytest_asyncio

from tests.support.engines import shared_loop
from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess, until

pytestmark = shared_loop

ON_NODE = "typeof Blob === 'function'"
WHERE = f"return [{{ json: {{ node: {ON_NODE}, n: $input.all().length }} }}];"
UNTIL_ON_NODE = f"while (!({ON_NODE}));"
REQUEST = "await helpers.httpRequest({ url: 'http://example.test/' });"
CHOOSY = """const onNode = typeof Blob === 'function';
exports.throwsText = () => { if (!onNode) throw 'no loader'; };
exports.throwsError = () => { if (!onNode) throw new Error('unsupported platform'); };
exports.hangs = () => new Promise((resolve) => onNode && resolve());
exports.check = (value) => { if (!value) throw new Error('bad input'); };"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def n8n(tmp_path_factory):
    async def answer(name, params):
        return "success", params[0] if name == "helpers.binaryToString" else "answered"

    folder = tmp_path_factory.mktemp("libraries")
    (folder / "node_modules").mkdir()
    (folder / "node_modules" / "choosy.js").write_text(CHOOSY)
    settings = {"KOVAN_MEMORY_MIB": 128, "KOVAN_LIBRARIES": folder, "NODE_FUNCTION_ALLOW_EXTERNAL": "choosy"}
    async with N8nBroker() as broker, RunnerProcess(broker, **settings) as broker.runner:
        broker.answer_call = answer
        yield broker


async def run(n8n, code, items=({"json": {}},), **settings):
    task = await n8n.submit("javascript", code, list(items), **settings)
    return await task, [call for call in task.calls if call[0] != "data"]


def node_processes(runner):
    found = []
    for sandbox in runner.sandboxes():
        with contextlib.suppress(psutil.Error):
            found += [sandbox] if "KOVAN_BUNDLES" in sandbox.environ() and sandbox.children() else []
    return found


async def test_ordinary_code_stays_in_wasm_and_starts_no_node(n8n):
    assert (await n8n.run("javascript", WHERE)).json == {"node": False, "n": 1}
    assert not node_processes(n8n.runner)


async def test_the_first_use_of_a_library_does_not_make_a_task_long(n8n):
    code = f"(1234.5).toLocaleString('de'); require('crypto').generateKeyPairSync('ed25519'); {WHERE}"
    assert not (await n8n.run("javascript", code)).json["node"]
    assert not node_processes(n8n.runner)


@pytest.mark.parametrize(
    "code",
    [
        "require('fs').writeFileSync('a', 'b');",
        "try { require('os').cpus(); } catch {}",
        "await import('node:vm');",
        "new WritableStream();",
        "require('zlib').brotliCompressSync('a');",
        "new RegExp('(a)'.repeat(300));",
    ],
)
async def test_code_that_needs_node_moves_even_if_it_catches_the_error(n8n, code):
    outcome, calls = await run(n8n, f"console.log('once'); {code} {WHERE}")
    assert outcome.json == {"node": True, "n": 1}
    assert calls == [("logNodeOutput", ["'once'"])]


async def test_a_long_task_moves_with_its_input_and_logs_once(n8n):
    items = [{"json": {"text": "x" * 1000}}] * 1000
    outcome, calls = await run(n8n, f"console.log({ON_NODE}); {UNTIL_ON_NODE} {WHERE}", items)
    assert outcome.json == {"node": True, "n": 1000}
    assert len(calls) == 1
    assert 'kovan_moves_to_node_total{reason="long",tenant="default"}' in (await n8n.runner.get("/metrics"))[1]


async def test_lines_that_were_already_sent_are_not_repeated(n8n):
    _, calls = await run(n8n, f"for (let i = 0; i < 150; i++) console.log(i); require('fs'); console.log(150); {WHERE}")
    assert [params for _, params in calls] == [[str(number)] for number in range(151)]


async def test_long_code_is_remembered_for_large_input_only(n8n):
    code = f"if ($input.all().length > 1) {UNTIL_ON_NODE} {WHERE}"
    assert (await n8n.run("javascript", code, [{"json": {"text": "x" * 100}}] * 200)).json["node"]
    assert not (await n8n.run("javascript", code)).json["node"]


@pytest.mark.parametrize("need", ["require('fs');", "new Blob([]);"])
async def test_what_is_plainly_needed_after_a_request_moves_the_task_before_it(n8n, need):
    outcome, calls = await run(n8n, f"{REQUEST} {need} {WHERE}")
    assert outcome.json["node"]
    assert [name for name, _ in calls] == ["helpers.httpRequest"]


async def test_the_codes_own_class_is_not_taken_for_nodes(n8n):
    assert not (await n8n.run("javascript", f"class Request {{}} {REQUEST} new Request(); {WHERE}")).json["node"]


@pytest.mark.parametrize("way", ["throwsText", "throwsError", "hangs"])
async def test_a_package_that_fails_only_in_wasm_gets_a_second_try(n8n, way):
    outcome, calls = await run(n8n, f"console.log('once'); await require('choosy').{way}(); {WHERE}")
    assert outcome.json["node"]
    assert calls == [("logNodeOutput", ["'once'"])]


async def test_a_package_that_rejects_its_input_leaves_the_code_in_wasm(n8n):
    code = f"require('choosy').check($json.good); {WHERE}"
    assert "bad input" in (await n8n.run("javascript", code, [{"json": {}}])).message
    assert not (await n8n.run("javascript", code, [{"json": {"good": True}}])).json["node"]


async def test_a_package_that_fails_after_a_request_gets_no_second_try(n8n):
    outcome, calls = await run(n8n, f"{REQUEST} require('choosy').throwsError(); {WHERE}")
    assert "unsupported platform" in outcome.message
    assert len(calls) == 1


async def test_a_long_buffer_goes_to_a_helper_and_back_on_node(n8n):
    code = """require('fs');
        const bytes = Buffer.from(Array.from({ length: 5000 }, (_, index) => index));
        const back = await helpers.binaryToString(bytes, undefined, 'é', bytes.subarray(1));
        const other = await helpers.binaryToString({ type: 'Buffer', data: [...bytes, 257, -1] });
        return [{ json: { same: back.equals(bytes), end: [...other.subarray(-2)] } }];"""
    outcome, calls = await run(n8n, code)
    assert outcome.json == {"same": True, "end": [1, 255]}
    data = [index % 256 for index in range(5000)]
    assert calls[0][1] == [{"type": "Buffer", "data": data}, None, "é", {"type": "Buffer", "data": data[1:]}]


async def test_after_an_effect_a_task_stays_and_its_next_run_is_on_node(n8n):
    code = f"{REQUEST} require('f' + 's'); {WHERE}"
    outcome, calls = await run(n8n, code)
    assert "Its next run will use Node" in outcome.message
    assert len(calls) == 1
    outcome, calls = await run(n8n, code)
    assert (outcome.json["node"], len(calls)) == (True, 1)


async def test_a_long_task_stays_after_an_effect(n8n):
    code = f"{REQUEST} let sum = 0; for (let i = 0; i < 5e6; i++) sum += i % 7; {WHERE}"
    outcome, calls = await run(n8n, code)
    assert (outcome.json["node"], len(calls)) == (False, 1)


async def test_static_data_is_written_once(n8n):
    code = "const d = $getWorkflowStaticData('global'); d.n = (d.n ?? 0) + 1; require('fs'); return [{ json: d }];"
    assert (await n8n.run("javascript", code)).json == {"n": 1}


async def test_a_module_that_is_not_allowed_is_refused_without_node(n8n):
    assert "NODE_FUNCTION_ALLOW_EXTERNAL" in (await n8n.run("javascript", "require('axios')")).message


async def test_a_killed_spare_costs_no_task_and_leaves_no_process(n8n):
    await n8n.run("javascript", f"require('fs'); {WHERE}")
    spare, *_ = await until(lambda: node_processes(n8n.runner))
    (companion,) = await until(spare.children)
    spare.kill()
    await until(lambda: not companion.is_running())
    assert (await n8n.run("javascript", f"require('fs'); {WHERE}")).json["node"]


async def test_a_task_on_node_outlasts_a_signal_to_the_runners_group(n8n):
    code = f"require('fs'); console.log(1); await new Promise((resolve) => setTimeout(resolve, 500)); {WHERE}"
    task = await n8n.submit("javascript", code)
    await until(lambda: any(name == "logNodeOutput" for name, _ in task.calls))
    for process in node_processes(n8n.runner):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert (await task).json["node"]


async def test_the_deadline_holds_across_the_move():
    async with N8nBroker() as n8n, RunnerProcess(n8n, N8N_RUNNERS_TASK_TIMEOUT=3):
        # The two waits add up to more than the limit, and neither does alone.
        code = f"await new Promise((resolve) => setTimeout(resolve, 2000)); require('f' + 's'); {WHERE}"
        assert "timed out after 3 seconds" in (await n8n.run("javascript", code)).message


async def test_long_code_finishes_in_wasm_when_node_cannot_start(tmp_path):
    (node := tmp_path / "node").write_text("#!/bin/sh\n")
    node.chmod(0o755)
    async with N8nBroker() as n8n, RunnerProcess(n8n, KOVAN_NODE=node):
        for _ in range(2):
            outcome = await n8n.run("javascript", f"let sum = 0; for (let i = 0; i < 5e6; i++) sum += i % 7; {WHERE}")
            assert outcome.json["node"] is False
        assert "KOVAN_NODE must name the binary" in (await n8n.run("javascript", "require('fs')")).message


async def test_restricted_python_makes_wasm_the_default_and_errors_name_the_setting():
    async with N8nBroker() as n8n, RunnerProcess(n8n, KOVAN_PYTHON_DIALECT="restricted"):
        for code in ("require('fs')", "new RegExp('(a)'.repeat(300))"):
            assert "KOVAN_JAVASCRIPT_RUNTIME" in (await n8n.run("javascript", code)).message
