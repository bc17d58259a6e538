"""A broker that is wrong, mute or out of order."""

import asyncio
import io
import json
import random

import pytest
from aiohttp import WSMsgType
from websockets.frames import Opcode
from websockets.protocol import Protocol, Side

from kovan_common import protocol
from kovan_runner.brokers.client import Backoff
from kovan_runner.brokers.liveness import Liveness, Timeouts
from kovan_runner.brokers.websocket import Fragmenter
from kovan_runner.payloads import large
from kovan_runner.runner import Runner, RunnerFailed, Timings
from kovan_sandboxes.fork_server.client import ForkServerError
from kovan_sandboxes.protocol import frames
from tests.support.runner_fakes import FakeServer, config_for, running
from tests.support.runner_process import until

KINDS = "inforequest runnerregistered taskofferaccept tasksettings taskcancel taskdataresponse rpcresponse nodetypes x"
ODD_VALUES = (None, 1, -1.5, "", "\ud83d", [], {}, [[[]]], {"code": 1}, "x" * 70_000)


def random_message(draw):
    settings = {
        "code": draw.choice(["return []", "return $json"]),
        "nodeMode": draw.choice(["runOnceForAllItems", "runOnceForEachItem", "runCode"]),
        "continueOnFail": draw.random() < 0.5,
    }
    message = {
        "type": f"broker:{draw.choice(KINDS.split() + ['taskofferaccept', 'tasksettings'] * 2)}",
        "taskId": f"x{draw.randrange(4)}",
        "offerId": f"{draw.randrange(3)}-{draw.randrange(9)}",
        "requestId": draw.choice(["first", "1"]),
        "callId": draw.choice(["first", "1"]),
        "status": "success",
        "settings": settings,
        "data": {},
    }
    if draw.random() < 0.3:
        damaged = draw.choice([message, settings])
        damaged[draw.choice(list(damaged))] = draw.choice(ODD_VALUES)
    text = json.dumps(message).encode()
    return text[: draw.randrange(len(text))] if draw.random() < 0.1 else text


@pytest.mark.parametrize("seed", range(6))
async def test_malformed_and_out_of_order_messages_leak_nothing(n8n, seed):
    draw, server = random.Random(seed), FakeServer()
    async with running(config_for({"acme": n8n}), server) as runner:
        await until(lambda: runner.ready)
        (connection,) = n8n.connections
        for _ in range(400):
            await connection.send_frame(random_message(draw), draw.choice([WSMsgType.TEXT, WSMsgType.BINARY]))
            if draw.random() < 0.1:
                await asyncio.sleep(0.001)
                if started := [sandbox for sandbox in server.sandboxes if hasattr(sandbox, "task")]:
                    started[-1].send(draw.choice([frames.Done(b"{}"), frames.LimitPassed("memory")]))
        for number in range(4):
            await n8n.send(connection, "taskcancel", taskId=f"x{number}")
        await connection.ping()
        await n8n.pongs.get()
        (tenant,) = runner.statistics().tenants
        assert (tenant.running, tenant.waiting, tenant.buffered_bytes, tenant.connected) == (0, 0, 0, True)
        assert sum(tally.outcomes.total() for tally in tenant.tallies.values()) > 5
    assert n8n.grant_requests == 1


IMPATIENT = Timings(housekeeping_s=0.01, timeouts=Timeouts(ping_s=0.02, answer_s=0.1), backoff=Backoff(first_s=0.01))


@pytest.mark.parametrize(("withheld", "named"), [("sends_settings", "settings"), ("sends_data", "fewer items")])
async def test_an_unanswered_message_fails_only_its_own_task(n8n, withheld, named):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server, IMPATIENT) as runner:
        bystander = await n8n.submit("python", "")
        innocent = await server.next_started()
        setattr(n8n, withheld, False)
        assert named in (await n8n.run("javascript", "return $input.all()")).message
        await until(lambda: n8n.offers["javascript"].qsize() == 10)
        await until(lambda: runner.ready)
        innocent.done()
        assert (await bystander).result == []
    assert n8n.grant_requests == 1


async def test_a_channel_that_answers_only_pings_is_replaced_once_its_tasks_have_ended(n8n):
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server, IMPATIENT):
        bystander = await n8n.submit("python", "")
        innocent = await server.next_started()
        n8n.sends_settings = False
        await asyncio.gather(*[await n8n.submit("python", "") for _ in range(3)])
        innocent.done()
        assert (await bystander).result == []
        await until(lambda: n8n.grant_requests == 2)


async def test_a_silenced_channel_is_not_ready_and_loses_no_task(n8n):
    server, timings = FakeServer(), IMPATIENT._replace(timeouts=IMPATIENT.timeouts._replace(silent_s=0.3))
    async with running(config_for({"acme": n8n}), server, timings) as runner:
        task = await n8n.submit("python", "")
        sandbox = await server.next_started()
        n8n.reading.clear()
        await until(lambda: not runner.ready)
        n8n.reading.set()
        await until(lambda: runner.ready)
        sandbox.done()
        assert (await task).result == []
    assert n8n.grant_requests == 1


async def test_a_silent_connection_is_renewed_but_not_under_a_task(n8n):
    timings = Timings(housekeeping_s=0.01, timeouts=Timeouts(idle_s=1.5), backoff=Backoff(first_s=0.01))
    server = FakeServer()
    async with running(config_for({"acme": n8n}), server, timings):
        task = await n8n.submit("python", "")
        await asyncio.sleep(2)
        (await server.next_started()).done()
        assert (await task).result == []
        await until(lambda: n8n.connections and n8n.connections != [task.connection])


async def test_a_runner_whose_check_fails_takes_no_task(n8n):
    async def refuse(language, preload):
        raise ForkServerError("Confinement does not hold")

    with pytest.raises(RunnerFailed, match="Confinement does not hold"):
        await Runner(config_for({"acme": n8n}), refuse).run()
    assert n8n.grant_requests == 0


async def test_while_no_sandbox_can_be_made_tasks_fail_with_the_reason_and_readiness_is_red(n8n):
    async def refuse():
        raise ForkServerError("The fork server could not fork")

    server = FakeServer()
    async with running(config_for({"acme": n8n}), server) as runner:
        await until(lambda: runner.ready)
        server.fork = refuse
        tasks = [await n8n.submit("python", "") for _ in range(3)]  # one more than there are spares
        assert "could not fork" in (await tasks[-1]).message
        assert not runner.ready
        del server.fork
        await n8n.submit("python", "")
        await until(lambda: runner.ready)


def test_a_busy_broker_is_soon_silent_but_is_given_time():
    liveness = Liveness(Timeouts(), now=0)
    assert [now for now in range(7) if liveness.ping_due(now=now)] == [2, 4, 6]
    assert (liveness.silent(now=5), liveness.silent(now=7), liveness.dead(now=60)) == (False, True, False)
    liveness.receive_bytes(now=61)
    liveness.receive_pong()
    assert liveness.overdue_before < 0  # the pong speaks only for the first ping
    assert not liveness.silent(now=62)
    assert liveness.ping_due(now=62)
    liveness.receive_pong()
    assert liveness.overdue_before == 57
    assert liveness.dead(now=200)


@pytest.mark.parametrize("seed", range(10))
def test_fragmenting_keeps_every_message_however_the_stream_is_cut(seed):
    draw, broker, runner, fragmenter = random.Random(seed), Protocol(Side.SERVER), Protocol(Side.CLIENT), Fragmenter()
    sent = [draw.randbytes(draw.choice([0, 1, 125, 126, 65_535, 65_536, 65_537, 200_000])) for _ in range(12)]
    for message in sent:
        cut = draw.choice([0, len(message) // 2, len(message)])
        broker.send_binary(message[:cut], fin=cut == len(message))
        broker.send_ping(b"between")
        if cut < len(message):
            broker.send_continuation(message[cut:], fin=True)
    for frame in broker.data_to_send():
        stream = io.BytesIO(frame + b"\x8a\x00")  # and a pong, so that a read can span two frames
        while data := stream.read(draw.choice([1, 1, 3, 30_000])):
            runner.receive_data(fragmenter.feed(data))
    received = [b""]
    for frame in (each for each in runner.events_received() if each.opcode in (Opcode.BINARY, Opcode.CONT)):
        assert len(frame.data) <= large.SIZE
        received[-1] += frame.data
        received += [b""] * frame.fin
    assert received[:-1] == sent


def test_back_off_is_capped_and_jittered():
    delays = [Backoff().delay(failures) for failures in range(2000)]
    assert delays[0] <= Backoff().first_s
    assert Backoff().longest_s / 2 <= min(delays[10:]) < max(delays) <= Backoff().longest_s


@pytest.mark.parametrize("order", [("type", "taskId", "requestId", "data"), ("type", "taskId", "data", "requestId")])
def test_a_large_message_is_read_in_any_order_of_its_fields(order):
    fields = {"type": "broker:taskdataresponse", "taskId": "t", "requestId": "r", "data": {"a": "x" * 70_000}}
    frame = json.dumps({name: fields[name] for name in order}, separators=(",", ":")).encode()
    (message,) = large.decode_messages(protocol.runner_codec(None), frame)
    assert (message.task_id, message.request_id, json.loads(bytes(message.data))) == ("t", "r", fields["data"])


def test_settings_that_follow_large_items_are_not_missed():
    settings = {"code": "c", "nodeMode": "m", "items": ["\ud83d" * 70_000], "continueOnFail": True}
    assert large.read_settings(json.dumps(settings, separators=(",", ":")).encode()).continueOnFail
