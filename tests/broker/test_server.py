import asyncio
import json
from dataclasses import replace

import aiohttp
import pytest

from kovan_broker.config import BrokerConfig, Tenant
from kovan_broker.matching import Timeouts
from kovan_common import protocol
from kovan_common.auth import Grants
from kovan_common.tasks import errors
from kovan_common.tasks.requester import TaskRequest
from tests.support.scripted_runner import served_broker, until

CONFIG = BrokerConfig({"a": Tenant(token="a-app", runner_token="a-runner"), "b": Tenant(token="b-app")}, "shared")


class Host:
    def __init__(self):
        self.calls = []

    async def data(self, params):
        return b'{"asked":%s}' % params

    async def call(self, name, params):
        self.calls.append(name)
        if name == "fails":
            raise errors.CallFailed("no such thing", code=7)
        if name == "breaks":
            raise OSError("the disk is full")
        return params


@pytest.fixture
async def served():
    async with served_broker(CONFIG) as served:
        yield served


def start(served, tenant="a", host=None):
    request = TaskRequest("javascript", {"code": "", "nodeMode": "runCode"})
    return asyncio.create_task(served.broker.requester(tenant).run(request, host or Host()))


async def refusal(attempt):
    with pytest.raises(aiohttp.ClientResponseError) as failure:
        await attempt
    return failure.value.status


async def readiness(served):
    async with served.http.get(f"{served.url}/healthz/readiness") as response:
        return response.status


@pytest.mark.parametrize("kovan", [True, False])
async def test_a_task_asks_calls_and_ends(served, kovan):
    runner, running = await served.runner("a-runner", kovan=kovan), start(served)
    task = await runner.take_task()
    await runner.send(protocol.DataRequest(task.task_id, "q", b"1"), protocol.Rpc(task.task_id, "c", "fails", b"[]"))
    assert (await runner.expect(protocol.DataResponse)).data == b'{"asked":1}'
    answer = await runner.expect(protocol.RpcResponse)
    assert (answer.status, json.loads(bytes(answer.data))) == ("error", {"message": "no such thing", "code": 7})
    await runner.send(protocol.TaskDone(task.task_id, rb'{"result":["\ud83d"],"staticData":{"global":{}}}'))
    done = await running
    assert (done.result, done.static_data, done.custom_data) == (["\ud83d"], {"global": {}}, None)


async def test_answers_are_made_no_faster_than_the_runner_reads_them(served):
    class Generous(Host):
        async def data(self, params):
            self.calls.append(params)
            return b'"%s"' % (b"x" * 4_000_000)

    runner, running = await served.runner("shared"), start(served, host=(host := Generous()))
    task = await runner.take_task()
    await runner.send(*(protocol.DataRequest(task.task_id, str(number), b"1") for number in range(30)))
    await until(lambda: host.calls)
    assert len(host.calls) < 20
    assert len({(await runner.expect(protocol.DataResponse)).request_id for _ in range(30)}) == 30
    await runner.finish(task, [])
    await running


async def test_calls_in_the_results_frame_reach_the_host_first(served):
    runner, running = await served.runner("shared"), start(served, host=(host := Host()))
    task = await runner.take_task()
    calls = [protocol.Rpc(task.task_id, "", name, b"[]") for name in ("first", "second")]
    await runner.send(*calls, protocol.TaskError(task.task_id, b'{"lineNumber": 3}'))
    with pytest.raises(errors.CodeFailed, match="Unknown error") as failure:
        await running
    assert (host.calls, failure.value.line) == (["first", "second"], 3)


@pytest.mark.parametrize(
    "data", [b"7", b'{"staticData":[]}', b'{"result":"\xff"}', b'{"result":' + b"[" * 99_999], ids=range(4)
)
async def test_an_unreadable_result_fails_only_its_task(served, data):
    runner, running = await served.runner("shared"), start(served)
    await runner.send(protocol.TaskDone((await runner.take_task()).task_id, data))
    with pytest.raises(errors.InvalidResult):
        await running
    running = start(served)
    await runner.finish(await runner.take_task(), 1)
    assert (await running).result == 1


async def test_a_hosts_own_failure_goes_to_the_requester_and_cancels_the_task(served):
    runner, running = await served.runner("shared"), start(served)
    await runner.send(protocol.Rpc((await runner.take_task()).task_id, "c", "breaks", b"[]"))
    with pytest.raises(OSError, match="disk is full"):
        await running
    await runner.expect(protocol.TaskCancel)


async def test_cancelling_the_caller_cancels_the_task(served):
    runner, running = await served.runner("shared"), start(served)
    task = await runner.take_task()
    running.cancel()
    assert (await runner.expect(protocol.TaskCancel)).task_id == task.task_id


async def test_only_a_runner_token_earns_a_grant_and_guessing_is_slowed(served, caplog):
    assert await refusal(served.grant(7)) == 400
    assert await refusal(served.grant("a-app")) == 403
    assert "N8N_RUNNERS_AUTH_TOKEN" in caplog.text and "a-app" not in caplog.text
    assert 429 in await asyncio.gather(*(refusal(served.grant("wrong")) for _ in range(12)))


async def test_a_grant_works_once_and_a_token_is_no_grant(served):
    grant = await served.grant("shared")
    assert await refusal(served.dial(grant, "")) == 400
    assert await refusal(served.dial("")) == 401
    assert await refusal(served.dial("shared")) == 403
    await served.dial(grant)
    assert await refusal(served.dial(grant)) == 403


def test_a_grant_expires():
    grants = Grants(30)
    assert grants.spend(grants.issue("holder", now=0), now=29) == "holder"
    assert grants.spend(grants.issue("holder", now=0), now=30) is None


async def test_n8ns_runner_may_not_attach_for_two_tenants(served):
    assert await refusal(served.runner("shared", kovan=False)) == 403


async def test_a_dedicated_runner_gets_only_its_tenants_tasks(served):
    runner, other, own = await served.runner("a-runner"), start(served, "b"), start(served, "a")
    await runner.finish(await runner.take_task(), "a")
    assert (await own).result == "a"
    other.cancel()


async def test_a_closing_old_socket_does_not_drop_the_new_one(served):
    old, lost = await served.runner("shared", "same"), start(served)
    await old.send(protocol.Rpc((await old.take_task()).task_id, "c", "echo", b"[]"))
    await old.expect(protocol.RpcResponse)
    new = await served.runner("shared", "same")
    assert await old.expect_close() == 1000
    with pytest.raises(errors.RunnerLost):
        await lost
    running = start(served)
    await new.finish(await new.take_task(), 1)
    assert (await running).result == 1


async def test_one_tenants_runner_cannot_displace_another_by_its_id(served):
    shared, _ = await served.runner("shared", "same"), await served.runner("a-runner", "same")
    running = start(served, "b")
    await shared.finish(await shared.take_task(), 1)
    assert (await running).result == 1


async def test_unknown_frames_are_dropped_from_n8ns_runner_and_close_ours(served):
    theirs, ours = await served.runner("a-runner", kovan=False), await served.runner("shared")
    await theirs.connection.send_str('{"type": "runner:novelty"}')
    await ours.connection.send_bytes(b"\xc1")
    assert await ours.expect_close() == 1002
    running = start(served)
    await theirs.finish(await theirs.take_task(), 1)
    assert (await running).result == 1


async def test_a_channel_without_messages_turns_readiness_red_and_is_replaced():
    async with served_broker(replace(CONFIG, timeouts=Timeouts(accept_s=0.5, silence_s=1))) as served:
        assert await readiness(served) == 503
        mute = await served.runner("shared")
        assert await readiness(served) == 200
        running = start(served)
        await mute.send(protocol.TaskOffer("o", "javascript"))
        for kind in (protocol.Claim, protocol.TaskSettings, protocol.TaskCancel):
            await mute.expect(kind)
        assert await readiness(served) == 503
        assert await mute.expect_close() == 1002
        fresh = await served.runner("shared")
        await fresh.finish(await fresh.take_task(), 1)
        assert (await running).result == 1


async def test_a_runner_that_answers_no_ping_is_dropped():
    async with served_broker(replace(CONFIG, heartbeat_s=0.5)) as served:
        runner = await served.runner("shared")
        await until(lambda: not served.broker.ready)
        await runner.connection.close()


async def test_a_stopping_broker_drains_waits_and_then_closes(served):
    runner, running = await served.runner("a-runner", kovan=False), start(served)
    task = await runner.take_task()
    closing = asyncio.create_task(served.broker.close(grace_s=30))
    await runner.expect(protocol.Drain)
    await runner.finish(task, 1)
    assert (await running).result == 1
    assert await runner.expect_close() == 1001
    await closing


async def test_a_changed_token_retires_its_runner_without_failing_its_task(served):
    runner, running = await served.runner("shared"), start(served)
    task, grant = await runner.take_task(), await served.grant("shared")
    served.service.configure(replace(CONFIG, runner_token="new"))
    assert await refusal(served.dial(grant)) == 403
    await runner.finish(task, 1)
    assert (await running).result == 1
    assert await runner.expect_close() == 1001
