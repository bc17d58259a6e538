"""What the engine adds to user code, and what n8n's cases cannot show."""

import asyncio

import pytest

from kovan.embedded import Embedded
from kovan.workflows import Engine, WorkflowFailed
from tests.support.engines import chain, code, engine, node, shared_loop  # noqa: F401

pytestmark = shared_loop


async def test_logs_and_the_failing_line_are_kept_in_the_node_run(engine):  # noqa: F811
    run = await engine.run(chain(code("Code", "console.log('n', {a: 1});\nnull.x;")), check=False)
    [node_run] = run.run_data["Code"]
    assert (node_run["logs"], node_run["error"]["lineNumber"]) == (["'n' {\"a\":1}"], 2)


async def test_a_code_node_run_names_its_runtime(engine):  # noqa: F811
    moved = code("Moved", "require('fs').readdirSync('.'); return items;")
    run = await engine.run(chain(code("Plain", "return items;"), moved, code("Fails", "null.x;")), check=False)
    assert [run.run_data[name][0]["runtime"] for name in ("Plain", "Moved", "Fails")] == ["wasm", "node", "wasm"]


async def test_logs_are_bounded_and_keep_both_their_ends(engine):  # noqa: F811
    source = "console.log('x'.repeat(50000)); for (let i = 0; i < 1500; i++) console.log(i); return items;"
    logs = (await engine.run(chain(code("Code", source)))).run_data["Code"][0]["logs"]
    assert (len(logs), logs[999:1002], logs[-1]) == (1201, ["998", "… (301 lines left out)", "1300"], "1499")
    assert len(logs[0]) < 10_100


async def test_a_python_traceback_is_kept_in_the_node_run(engine):  # noqa: F811
    parameters = {"language": "pythonNative", "pythonCode": "def rate(row):\n    return row['rate']\nrate({})"}
    run = await engine.run(chain(node("Code", "code", 2, parameters)), check=False)
    assert "line 2, in rate\n    return row['rate']" in run.run_data["Code"][0]["error"]["description"]


async def test_a_file_round_trips_byte_for_byte(engine):  # noqa: F811
    make = """const png = [137, 80, 78, 71, 13, 10, 26, 10, 0, 0, 0, 13, ...Buffer.from('IHDR'), ...Array(256).keys()];
        return [{ json: { png }, binary: { data: await helpers.prepareBinaryData(Buffer.from(png)) } }];"""
    read = """const content = await helpers.getBinaryDataBuffer(0, 'data');
        return [{ same: content.equals(Buffer.from($json.png)), ...$binary.data }];"""
    run = await engine.run(chain(code("Make", make), code("Read", read)))
    facts = {"mimeType": "image/png", "fileType": "image", "fileExtension": "png", "fileSize": "272 B", "bytes": 272}
    assert run.output[0]["json"] == {"same": True, **facts}


async def test_a_file_round_trips_through_python(engine):  # noqa: F811
    def python(name, source):
        return node(name, "code", 2, {"language": "pythonNative", "pythonCode": source})

    make = "return [{'json': {}, 'binary': {'data': await helpers.prepareBinaryData(bytes(range(256)))}}]"
    read = "return [{'same': await helpers.getBinaryDataBuffer(0, 'data') == bytes(range(256))}]"
    run = await engine.run(chain(python("Make", make), python("Read", read)))
    assert run.output[0]["json"] == {"same": True}


async def test_a_template_cannot_fill_the_memory(engine):  # noqa: F811
    rows = {"assignments": [{"name": "copy", "type": "string", "value": "=" + "{{ $json.text }}" * 600}]}
    with pytest.raises(WorkflowFailed, match="template would give over"):
        await engine.run(chain(node("Set", "set", 3.4, {"assignments": rows})), [{"text": "x" * 2**20}])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("getBinaryDataBuffer(0, 'scan')", r"'scan'.*\[item 0\]"),
        ("getBinaryDataBuffer(7, 'data')", "no input item 7"),
        ("getBinaryDataBuffer(0, {id: 'elsewhere', data: ''})", "another store"),
        ("prepareBinaryData(5)", "wrong kind"),
    ],
)
async def test_a_misused_helper_names_the_cause(engine, call, words):  # noqa: F811
    with pytest.raises(WorkflowFailed, match=words):
        await engine.run(chain(code("Code", f"await helpers.{call}; return items;")))


async def test_a_wrong_binary_field_is_reported_with_its_item_and_line(engine):  # noqa: F811
    with pytest.raises(WorkflowFailed, match=r"binary field 'scan' of item 0 \[line 2\]"):
        await engine.run(chain(code("Code", "const index = 0;\nawait helpers.getBinaryDataBuffer(index, 'scan');")))


async def test_per_item_code_covers_every_chunk(engine):  # noqa: F811
    parameters = {"mode": "runOnceForEachItem", "jsCode": "return { n: $('Start').item.json.n + $itemIndex };"}
    run = await engine.run(chain(node("Code", "code", 2, parameters)), [{"n": n} for n in range(2500)])
    assert run.output == [{"json": {"n": 2 * n}, "pairedItem": {"item": n}} for n in range(2500)]


@pytest.mark.parametrize(("runtime", "first_line"), [("wasm", ""), ("node", "require('fs').readdirSync('.');")])
async def test_per_item_code_names_the_item_that_failed(engine, runtime, first_line):  # noqa: F811
    parameters = {"mode": "runOnceForEachItem", "jsCode": f"{first_line}\nreturn {{ n: $json.a.n }};"}
    rows = [{"a": {"n": 1}}, {"a": {"n": 2}}, {"b": 3}]
    run = await engine.run(chain(node("Code", "code", 2, parameters)), rows, check=False)
    assert (run.run_data["Code"][0]["runtime"], run.error["context"]) == (runtime, {"itemIndex": 2})


async def test_a_syntax_error_is_no_items_fault(engine):  # noqa: F811
    run = await engine.run(chain(node("Code", "code", 2, {"mode": "runOnceForEachItem", "jsCode": "(("})), check=False)
    assert run.error["description"] == "SyntaxError" and "context" not in run.error


async def test_a_runaway_regular_expression_stalls_no_other_execution():
    rule = {"conditions": {"string": [{"value1": "a" * 64 + "!", "operation": "regex", "value2": "^(a+)+$"}]}}
    async with Engine(Embedded(["javascript"], {"N8N_RUNNERS_TASK_TIMEOUT": "2"})) as own:
        await own.run(chain(code("Warm", "return items;")))
        runaway = asyncio.create_task(own.run(chain(node("If", "if", 1, rule))))
        await asyncio.sleep(0.1)
        await own.run(chain(code("Other", "return items;")))
        assert not runaway.done()
        with pytest.raises(WorkflowFailed, match="regular expression"):
            await runaway
