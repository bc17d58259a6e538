"""Nothing of one task is left for the next."""

import subprocess
import sys
import time

from tests.support.guest import evaluate, run


def test_globals_prototypes_and_libraries_are_fresh_for_each_task():
    run("""
        marker = 1; Array.prototype.marker = 1; JSON.parse = null; DateTime.marker = 1; helpers.marker = 1;
        /(secret)/.test('secret'); return [];
    """)
    seen = "[typeof marker, [].marker, typeof JSON.parse, DateTime.marker, helpers.marker, RegExp.$1 === 'secret']"
    assert evaluate(f"return {seen}") == ["undefined", None, "function", None, None, False]


def test_random_numbers_and_the_clock_are_not_the_snapshots():
    before = time.time()
    draws = [evaluate("return [Math.random(), Date.now()]") for _ in range(3)]
    assert len({number for number, _ in draws}) == 3
    assert all(before - 1 <= moment / 1000 <= time.time() + 1 for _, moment in draws)


def test_memory_that_a_task_adds_starts_empty():
    run("new Uint8Array(20e6).fill(7); new Uint8Array(1e5).fill(7); return []")
    assert evaluate("return [1e5, 20e6].map(size => new Uint8Array(size).indexOf(7))") == [-1, -1]


_SCRIBBLE = """
import os
from contextlib import closing
from kovan_sandboxes.protocol.startup import Options
from kovan_sandboxes.javascript import worker
from kovan_sandboxes.javascript.image import Image
from kovan_sandboxes.javascript.instance import Instance

worker.prepare(Options("javascript"))
image = Image()
original = os.pread(image.descriptor, image.memory_size, 0)
slot = worker._guest.slots[0]
if child := os.fork():  # as a worker is made
    raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

# A few pages, which are copied back; the same again; others; and all, which are dropped.
for start, step in [(0, 999_983), (0, 999_983), (50_000, 999_983), (0, 1)]:
    with closing(Instance(worker._guest, "run")):
        slot.grow(slot.size + (4 << 20))
        slot.bytes[start : slot.size : step] = b"x" * len(range(start, slot.size, step))
    assert slot.size == image.memory_size
    assert bytes(slot.bytes[start : slot.size : step]) == original[start::step]
slot.grow(slot.size + (4 << 20))
assert b"x" not in bytes(slot.bytes[image.memory_size : slot.size])
"""


def test_every_byte_of_memory_is_restored_whatever_an_instance_wrote():
    evaluate("return 1")  # which builds the guest
    finished = subprocess.run([sys.executable, "-c", _SCRIBBLE], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_libraries_have_not_replaced_built_ins():
    sources = evaluate("return [Object.assign, Function.prototype.toString, [].includes].map(f => f.fileName ?? null)")
    assert sources == [None] * 3


def test_the_guests_own_functions_are_out_of_reach():
    assert evaluate("return [typeof native, typeof process, typeof exports]") == ["undefined"] * 3
