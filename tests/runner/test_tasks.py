"""Tasks on a real runner with real sandboxes: results, limits, cancelling and crashes."""

import asyncio
import time

import pytest

from kovan_sandboxes.protocol import frames
from tests.support.runner_process import RunnerProcess, is_alive, until

LANGUAGES = ("javascript", "python")
ECHO = {"javascript": "return $input.all()", "python": "return _items"}
LOOP = {"javascript": "console.log(1); while (true);", "python": "print(1)\nwhile True: pass"}
HOG = {
    "javascript": "const all = []; while (true) all.push(new Array(1e5).fill(0));",
    "python": "hog = []\nwhile True: hog.append(b'x' * 1_000_000)",
}
THREE_ITEMS = [{"json": {"n": n}} for n in range(3)]


async def busy_sandbox(runner):
    return (await until(lambda: [each for each in runner.sandboxes() if sum(each.cpu_times()[:2]) > 0.15]))[0]


async def test_both_languages_run_over_one_connection(n8n):
    async with RunnerProcess(n8n):
        for language in LANGUAGES:
            assert (await n8n.run(language, ECHO[language])).json == {"n": 1}
        assert len(n8n.connections) == 1
        assert n8n.info["types"] == list(LANGUAGES)


async def test_a_free_slot_has_one_standing_offer(n8n):
    async with RunnerProcess(n8n) as runner:
        for _ in range(12):
            await n8n.run("python", "return []")
        await runner.event("connected")
        await until(lambda: n8n.offers["python"].qsize() == 5)
        assert n8n.offers["javascript"].qsize() == 10


async def test_a_lone_surrogate_and_large_items_arrive_whole(n8n):
    async with RunnerProcess(n8n):
        for language in LANGUAGES:
            for text in ("\ud83d", "\\\ud83d" * 30_000, 'ç"' * 4_000_000):
                assert (await n8n.run(language, ECHO[language], [{"json": {"text": text}}])).json == {"text": text}


async def test_only_the_offending_task_ends_at_its_deadline(n8n):
    async with RunnerProcess(n8n, N8N_RUNNERS_TASK_TIMEOUT=3):
        runaway = "return /^(a+)+$/.test('a'.repeat(60) + '!')"
        started = time.monotonic()
        loops = [await n8n.submit(*task) for task in (*LOOP.items(), ("javascript", runaway))]
        assert (await n8n.run("javascript", ECHO["javascript"])).json == {"n": 1}
        for loop in loops:
            message = (await loop).message
            assert "timed out after 3 seconds" in message
            assert "N8N_RUNNERS_TASK_TIMEOUT" in message
        assert time.monotonic() - started >= 3


async def test_a_task_over_its_memory_or_output_fails_alone(n8n):
    flood = {"javascript": "return [{ json: { a: 'x'.repeat(2e6) } }]", "python": "return [{'a': 'x' * 2_000_000}]"}
    async with RunnerProcess(n8n, KOVAN_MEMORY_MIB=64, KOVAN_OUTPUT_MIB=1):
        for language in LANGUAGES:
            message = (await n8n.run(language, HOG[language])).message
            assert "64 MiB" in message
            assert "KOVAN_MEMORY_MIB" in message
            message = (await n8n.run(language, flood[language])).message
            assert "1 MiB" in message
            assert "KOVAN_OUTPUT_MIB" in message
            assert (await n8n.run(language, ECHO[language])).json == {"n": 1}


@pytest.mark.parametrize("language", LANGUAGES)
async def test_continue_on_fail_turns_a_limit_into_items(n8n, language):
    async with RunnerProcess(n8n, language, N8N_RUNNERS_TASK_TIMEOUT=0.2):
        whole = await n8n.run(language, LOOP[language], THREE_ITEMS, continueOnFail=True)
        each = await n8n.run(language, LOOP[language], THREE_ITEMS, continueOnFail=True, nodeMode="runOnceForEachItem")
    (item,) = whole.result
    assert "N8N_RUNNERS_TASK_TIMEOUT" in item["json"]["error"]
    assert each.result == [item | {"pairedItem": {"item": index}} for index in range(3)]


async def test_continue_on_fail_keeps_to_the_chunk_and_spares_run_code(n8n):
    async with RunnerProcess(n8n, "javascript", N8N_RUNNERS_TASK_TIMEOUT=0.2):
        chunk = {"nodeMode": "runOnceForEachItem", "chunk": {"startIndex": 1000, "count": 3}}
        each = await n8n.run("javascript", "while (true);", THREE_ITEMS, continueOnFail=True, **chunk)
        sort = await n8n.run("javascript", "while (true);", continueOnFail=True, nodeMode="runCode")
    assert [item["pairedItem"]["item"] for item in each.result] == [1000, 1001, 1002]
    assert "timed out" in sort.message


@pytest.mark.parametrize("language", LANGUAGES)
async def test_cancelling_kills_the_sandbox_and_frees_the_slot(n8n, language):
    async with RunnerProcess(n8n, language, N8N_RUNNERS_MAX_CONCURRENCY=1) as runner:
        task = await n8n.submit(language, LOOP[language])
        sandbox = await busy_sandbox(runner)
        await n8n.cancel(task)
        await until(lambda: not is_alive(sandbox))
        assert (await n8n.run(language, ECHO[language])).json == {"n": 1}
        assert n8n.stray == []


@pytest.mark.parametrize("language", LANGUAGES)
async def test_a_sandbox_crash_fails_one_task(n8n, language):
    async with RunnerProcess(n8n, language) as runner:
        task = await n8n.submit(language, LOOP[language])
        (await busy_sandbox(runner)).kill()
        assert "ended unexpectedly" in (await task).message
        assert (await n8n.run(language, ECHO[language])).json == {"n": 1}


async def test_killed_spares_and_fork_servers_are_replaced(n8n):
    async with RunnerProcess(n8n) as runner:
        await n8n.run("javascript", "return []")
        family = runner.family()
        for member in family:
            if member.ppid() == runner.process.pid:
                member.kill()
        await until(lambda: not any(map(is_alive, family)))
        # A spare that was forked after `family` was listed dies a moment after its server.
        await until(lambda: len(runner.events("confined")) == 2 * len(LANGUAGES))
        for language in LANGUAGES:
            assert (await n8n.run(language, ECHO[language])).json == {"n": 1}


async def test_claims_are_answered_while_every_other_slot_computes(n8n):
    async with RunnerProcess(n8n, "javascript", N8N_RUNNERS_MAX_CONCURRENCY=5) as runner:
        loops = [await n8n.submit("javascript", LOOP["javascript"]) for _ in range(4)]
        await until(lambda: all(loop.calls for loop in loops))
        await n8n.connections[0].ping()
        await n8n.pongs.get()
        assert (await (await n8n.submit("javascript", ECHO["javascript"]))).json == {"n": 1}
        assert not any(loop.outcome.done() for loop in loops)
        assert (await runner.get("/healthz/readiness"))[0] == 200


async def test_tasks_that_wait_do_not_hold_up_each_other(n8n):
    arrived, all_there = [], asyncio.Event()

    async def answer_together(name, params):
        arrived.append(name)
        if len(arrived) == 8:
            all_there.set()
        await all_there.wait()
        return "success", {"ok": True}

    n8n.answer_call = answer_together
    code = "return [{ json: await helpers.httpRequest({ url: 'http://example.test/' }) }]"
    async with RunnerProcess(n8n, "javascript"):
        outcomes = await asyncio.gather(*(n8n.run("javascript", code) for _ in range(8)))
    assert [outcome.json for outcome in outcomes] == [{"ok": True}] * 8


async def test_thousands_of_calls_and_log_lines_keep_their_order(n8n):
    async def echo(name, params):
        return "success", params[0]

    n8n.answer_call = echo
    code = """
        for (let i = 0; i < 2000; i++) console.log(i);
        const answers = await Promise.all(Array.from({ length: 1500 }, (_, i) => helpers.assertBinaryData(i)));
        return [{ json: { answers } }];"""
    async with RunnerProcess(n8n, "javascript"):
        task = await n8n.submit("javascript", code)
        assert (await task).json == {"answers": list(range(1500))}
    assert [params for name, params in task.calls if name == "logNodeOutput"] == [[str(i)] for i in range(2000)]


async def test_input_over_the_buffer_limit_fails_its_task_and_keeps_the_connection(n8n):
    async with RunnerProcess(n8n, KOVAN_BUFFER_MIB=1):
        for language in LANGUAGES:
            outcome = await n8n.run(language, ECHO[language], [{"json": {"text": "x" * 3_000_000}}])
            assert "KOVAN_BUFFER_MIB" in outcome.message
            assert (await n8n.run(language, ECHO[language])).json == {"n": 1}
    assert n8n.grant_requests == 1


async def test_code_may_wait_or_end_before_it_reads_the_data_that_was_asked_for(n8n):
    waits = (
        "await new Promise((resolve) => setTimeout(resolve, 20)); await helpers.binaryToString(); return $input.all()"
    )
    async with RunnerProcess(n8n, "javascript"):
        for _ in range(20):
            assert (await n8n.run("javascript", "return [] // not $input", THREE_ITEMS * 3000)).result == []
        assert (await n8n.run("javascript", waits)).json == {"n": 1}


async def test_a_hundred_thousand_items_arrive_whole(n8n):
    items = [{"json": {"n": n}} for n in range(100_000)]
    async with RunnerProcess(n8n):
        for language, code in (("javascript", "return item"), ("python", "return _item")):
            result = (await n8n.run(language, code, items, nodeMode="runOnceForEachItem")).result
            assert [item["json"]["n"] for item in result] == list(range(100_000))


async def test_python_that_forges_its_last_frame_does_not_run_on(n8n):
    forged = bytes(frames.pack(frames.Done(b'{"result":[]}')))
    code = f"""
import contextlib, os, stat
for descriptor in range(3, 64):
    with contextlib.suppress(OSError):
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            os.write(descriptor, {forged!r})
while True: pass"""
    async with RunnerProcess(n8n, "python") as runner:
        await runner.event("connected")
        spares = await until(lambda: len(found := runner.sandboxes()) == 2 and found)
        assert (await n8n.run("python", code)).result == []
        await until(lambda: not all(map(is_alive, spares)))


async def test_the_largest_task_ends_near_the_runners_memory_limit(n8n):
    small = "import time\nheld = b'x' * 40_000_000\nprint(1)\ntime.sleep(60)"
    slow_hog = "import time\nhog = []\nwhile True:\n    hog.append(b'x' * 5_000_000)\n    time.sleep(0.002)"
    async with RunnerProcess(n8n, "python", KOVAN_RUNNER_MEMORY_MIB=300) as runner:
        bystander = await n8n.submit("python", small)
        await until(lambda: any(each.memory_info().rss > 40e6 for each in runner.sandboxes()))
        message = (await n8n.run("python", slow_hog)).message
        assert "300 MiB" in message
        assert "KOVAN_RUNNER_MEMORY_MIB" in message
        assert (await n8n.run("python", "return _items")).json == {"n": 1}
        assert not bystander.outcome.done()


async def test_a_wrong_binary_field_in_python_is_named_with_its_item_and_line(n8n):
    async def as_n8n_fails(name, params):
        return "error", {}

    n8n.answer_call = as_n8n_fails
    async with RunnerProcess(n8n, "python"):
        outcome = await n8n.run("python", "index = 0\nawait helpers.getBinaryDataBuffer(index, 'scan')")
    assert "'scan' of item 0" in outcome.message
    assert outcome.error["lineNumber"] == 2
