"""Whatever a sandbox sends harms its own task at most."""

import asyncio
import json
import random
import signal
import sys

import msgspec
import pytest

from kovan_runner.brokers.liveness import Timeouts
from kovan_runner.payloads import untrusted
from kovan_runner.runner import Timings
from kovan_sandboxes.protocol import frames
from tests.support.runner_fakes import FakeServer, config_for, running
from tests.support.runner_process import until

SMALL_OUTPUT = frames.Policy(output_mib=1)
QUICK = Timings(housekeeping_s=0.02, worker_idle_s=60, timeouts=Timeouts())


def framed(body):
    return frames.LENGTH.pack(len(body)) + body


def done(data):
    return frames.pack(frames.Done(data))


def call(name, params, number=1):
    return frames.pack(frames.Call(number, name, params))


HOSTILE = {
    "not msgpack": (framed(b"\xc1\xc1"), "malformed frame"),
    "empty": (framed(b""), "malformed frame"),
    "unknown frame": (framed(msgspec.msgpack.encode(["Cancel", "t0"])), "malformed frame"),
    "a frame of the runner's": (frames.pack(frames.Answer(1, True, b"1")), "malformed frame"),
    "nested msgpack": (framed(b"\x94\xa4Done\xc4\x02{}\x00" + b"\x91" * 500_000 + b"\x00"), "malformed frame"),
    "ready again": (frames.pack(frames.Ready()), "out of turn"),
    "announces 4 GiB": (frames.LENGTH.pack(0xFFFFFFFF), "output limit"),
    "over the limit": (done(b'{"result":"' + b"x" * 2_000_000 + b'"}'), "output limit"),
    "not JSON": (done(b'{"result":[NaN]}'), "malformed JSON"),
    "not an object": (done(b"[]"), "wrong kind"),
    "not UTF-8": (done(b'{"result":"\xff"}'), "not UTF-8"),
    "an encoded surrogate": (done(b'{"result":"\xed\xa0\xbd"}'), "not UTF-8"),
    "nested JSON": (done(b'{"result":' + b"[" * 400_000 + b"]" * 400_000 + b"}"), "nested too deeply"),
    "forges a task id": (done(b'{"result":["forged"]},"taskId":"t0"'), "malformed JSON"),
    "forges one in an error": (frames.pack(frames.Failed(b'{},"taskId":"t0"')), "malformed JSON"),
    "forges one in a call": (call("logNodeOutput", b'[],"taskId":"t0"'), "malformed JSON"),
    "forges one in a data request": (frames.pack(frames.DataRequest(1, b'{},"taskId":"t0"')), "data request"),
    "asks for data of no shape": (frames.pack(frames.DataRequest(1, b'{"input":null}')), "data request"),
    "floods calls": (call("logNodeOutput", b"[]", 0) * 20_000, "limit of 500 log lines"),
    "floods the log": (call("logNodeOutput", b'["' + b"x" * 400_000 + b'"]', 0) * 3, "output limit"),
}


@pytest.mark.parametrize(("data", "named"), HOSTILE.values(), ids=HOSTILE)
async def test_a_hostile_frame_fails_only_its_own_task(n8n, data, named):
    server = FakeServer()
    async with running(config_for({"acme": n8n}, policy=SMALL_OUTPUT, calls=500), server) as runner:
        bystander = await n8n.submit("python", "")
        innocent = await server.next_started()
        task = await n8n.submit("python", "")
        hostile = await server.next_started()
        hostile.write(data)
        assert named in (await task).message
        await hostile.killed()
        innocent.done(b'{"result":["own"]}')
        assert (await bystander).result == ["own"]
        assert (n8n.stray, n8n.grant_requests) == ([], 1)
        assert runner.statistics().tenants[0].buffered_bytes == 0


@pytest.mark.parametrize(("tail", "named"), [(b'"}', None), (b'\xff"}', "not UTF-8"), (b'"},"taskId":"x"', "JSON")])
async def test_a_very_large_result_is_checked_too(n8n, tail, named):
    server, size = FakeServer(), untrusted.INLINE_SIZE
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit("javascript", "")
        sandbox = await server.next_started()
        sandbox.done(b'{"result":"' + b"x" * size + tail)
        outcome = await task
    assert named in outcome.message if named else len(outcome.result) == size


async def test_a_very_large_call_is_relayed_but_not_a_very_large_name(n8n):
    server, text = FakeServer(), "x" * untrusted.INLINE_SIZE
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit("python", "")
        sandbox = await server.next_started()
        sandbox.write(call("helpers.binaryToString", json.dumps([text]).encode(), 70_000))
        assert (await sandbox.receive()).number == 70_000
        sandbox.write(call(text, b"[]"))
        assert "oversized" in (await task).message
    assert task.calls == [("helpers.binaryToString", [text])]


@pytest.mark.parametrize("name", ["helpers.getSSHClient", "kovan.view", "constructor"])
async def test_a_call_that_n8n_does_not_offer_is_not_relayed(n8n, name):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit("python", "")
        sandbox = await server.next_started()
        sandbox.write(call(name, b"[]", 7))
        answer = await sandbox.receive()
    assert (answer.number, answer.succeeded, task.calls) == (7, False, [])


@pytest.mark.parametrize("language", ["python", "javascript"])
async def test_a_sandbox_says_nothing_after_its_result(n8n, language):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit(language, "")
        sandbox = await server.next_started()
        sandbox.write(done(b'{"result":[1]}') + call("helpers.httpRequest", b"[{}]") + done(b'{"result":[2]}'))
        assert (await task).result == [1]
        await sandbox.killed()
        following = await n8n.submit(language, "")
        (await server.next_started()).done(b'{"result":[3]}')
        assert (await following).result == [3]
    assert n8n.stray == []


async def test_an_idle_worker_that_speaks_is_killed(n8n):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit("javascript", "")
        (worker := await server.next_started()).done()
        await task
        worker.write(call("logNodeOutput", b"[]", 0))
        await worker.killed()
    assert n8n.stray == []


async def test_an_idle_worker_that_goes_on_computing_is_killed(n8n):
    server = FakeServer(
        [sys.executable, "-Sc", "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)\nwhile 1: pass"]
    )
    async with running(config_for({"acme": n8n}), server, QUICK):
        task = await n8n.submit("javascript", "")
        (worker := await server.next_started()).done()
        await task
        await until(lambda: worker.process.send_signal(signal.SIGCONT) or worker.process.poll())


async def test_a_worker_serves_one_tenant_and_ends_when_that_is_idle(n8n, other_n8n):
    server = FakeServer()
    config = config_for({"acme": n8n, "globex": other_n8n})
    async with running(config, server, QUICK._replace(worker_idle_s=3)) as runner:
        task = await n8n.submit("javascript", "1")
        (worker := await server.next_started()).done()
        await task
        task = await other_n8n.submit("javascript", "2")
        (other_worker := await server.next_started()).done()
        await task
        task = await n8n.submit("javascript", "3")
        assert json.loads(bytes((await worker.receive()).settings))["code"] == "3"
        worker.done()
        await task
        assert other_worker is not worker
        await worker.killed()
        await other_worker.killed()
        assert runner.ready
        assert all(server.spares for server in runner.statistics().servers)  # the next task waits for no fork


async def test_the_idle_worker_of_a_removed_tenant_ends(n8n, other_n8n):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server, QUICK._replace(worker_idle_s=0.05)) as runner:
        task = await n8n.submit("javascript", "", nodeMode="runCode")
        (worker := await server.next_started()).done()
        await task
        runner.reconfigure(config_for({"globex": other_n8n}))
        await worker.killed()


async def test_answers_that_a_sandbox_never_reads_are_bounded(n8n):
    async def answer(name, params):
        return "success", "x" * 50_000

    n8n.answer_call, server = answer, FakeServer()
    async with running(config_for({"acme": n8n}, buffer_mib=1), server) as runner:
        task = await n8n.submit("python", "")
        # 15 MB of answers: the kernel's socket buffer takes up to 4 MiB before the runner has to keep any.
        (await server.next_started()).write(call("helpers.binaryToString", b"[]") * 300)
        assert "limits.buffer_mib" in (await task).message
        assert runner.statistics().tenants[0].buffered_bytes == 0


async def test_a_sandbox_cannot_have_its_requester_build_many_copies_of_the_data_at_once(n8n):
    asking = frames.DataRequest(1, b'{"dataOfNodes":"all","env":false,"prevNode":false,"input":{"include":true}}')
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server):
        task = await n8n.submit("python", "")
        (await server.next_started()).write(frames.pack(asking) * 2)
        assert "before its last was answered" in (await task).message


async def test_large_results_take_turns_in_a_tenants_buffer_and_not_in_anothers(n8n, other_n8n):
    server, result = FakeServer(), done(b'{"result":"' + b"x" * 900_000 + b'"}')
    async with running(config_for({"acme": n8n, "globex": other_n8n}, buffer_mib=1), server) as runner:
        tasks, sandboxes = [], []
        for broker in (n8n, n8n, other_n8n):
            tasks.append(await broker.submit("python", ""))
            sandboxes.append(await server.next_started())
        sandboxes[0].write(result[:100])
        await until(lambda: runner.statistics().tenants[0].buffered_bytes)
        sandboxes[1].write(result)
        sandboxes[2].write(result)
        await tasks[2]
        assert not tasks[1].outcome.done()
        assert runner.statistics().tenants[0].buffered_bytes < 1 << 20
        sandboxes[0].write(result[100:])
        assert [len(outcome.result) for outcome in await asyncio.gather(*tasks)] == [900_000] * 3


def test_the_json_check_agrees_with_a_strict_parser():
    def accepted(text):
        try:
            json.loads(text.decode(), parse_constant=lambda name: int(name))
        except ValueError:
            return False
        return text.startswith(b"{")

    sample = '{"a":[1,-2.5e+3,0,true,null,"x\\n\\\\ud\\ud83d\\uDE00\\ud83d","ç😀"],"b":{"":1e999}}'.encode()
    pieces = [bytes([byte]) for byte in b'\0\t\n "\\/,:.+-0159eEudD[]{}\x7f\x80\xc3\xed\xff'] + [b"", b"\\ud", b"NaN"]
    draw = random.Random(1)
    for _ in range(30_000):
        text = bytearray(sample)
        for _ in range(draw.randint(1, 2)):
            at = draw.randrange(len(text))
            text[at : at + draw.randint(0, 1)] = draw.choice(pieces)
        assert (untrusted.fault_in(bytes(text), b"{") is None) == accepted(bytes(text)), text


def test_a_character_may_straddle_the_slices_of_the_utf8_check():
    for padding in range(4):
        assert untrusted.fault_in(b'{"a":"' + b"x" * padding + "😀".encode() * 50_000 + b'"}', b"{") is None
