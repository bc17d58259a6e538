"""A task that passes a limit fails alone, and one within them has room."""

import pytest

from kovan_sandboxes.protocol.frames import Policy
from tests.support.guest import evaluate, run

SMALL = Policy(memory_mib=64, output_mib=1)


@pytest.mark.parametrize(
    "code",
    [
        "const rows = []; for (;;) rows.push({ n: rows.length });",
        "let text = 'x'; for (;;) (text += text + 'y').at(-1), text.trim();",
        "try { new ArrayBuffer(1e8); } catch { return []; }",
    ],
)
def test_running_out_of_memory_cannot_be_caught(code):
    assert run(code, policy=SMALL, continueOnFail=True).limit == "memory"
    assert evaluate("return 1") == 1


def test_most_of_the_limit_can_be_used_at_once():
    assert evaluate("return new Uint8Array(60 << 20).fill(1).length >> 20", policy=SMALL) == 60


def test_freed_memory_and_cycles_are_used_again():
    code = """
        for (let size = 1; size <= 40; size++) new Uint8Array(size << 20);
        for (let i = 0; i < 5e5; i++) { const ring = { pad: 'x'.repeat(200) }; ring.self = ring; }
        return 'done';
    """
    assert evaluate(code, policy=SMALL) == "done"


@pytest.mark.parametrize("code", ["return 'x'.repeat(2 << 20)", "console.log('x'.repeat(2 << 20)); return []"])
def test_output_past_its_limit_is_not_sent(code):
    outcome = run(code, policy=SMALL)
    assert (outcome.limit, outcome.logs) == ("output", [])


@pytest.mark.parametrize(
    "code",
    [
        "const f = () => 1 + f(); f()",
        "function f() { [1].map(f); } f()",
        "({ get a() { return this.a; } }).a",
        "async function f() { await f(); } await f()",
        "function f() { [2, 1].sort(f); } f()",
        "JSON.parse('['.repeat(1e6))",
        "let a = []; for (let i = 0; i < 1e5; i++) a = [a]; a.flat(Infinity)",
    ],
)
def test_deep_recursion_is_a_range_error(code):
    assert evaluate(f"try {{ {code} }} catch (error) {{ return error.name }}") == "RangeError"


def test_recursion_that_only_wasmtime_notices_fails_the_task_alone():
    assert run("eval('('.repeat(1e6))").error["description"] == "RangeError"
    assert evaluate("return 1") == 1


def test_a_promise_that_nothing_can_settle_fails_at_once():
    assert "nothing can settle" in run("await new Promise(() => {})").error["message"]


def test_a_large_item_crosses_whole():
    text = "é😀\n" * 2_000_000
    assert evaluate("return $json.text + 'end'", [{"text": text}]) == text + "end"
