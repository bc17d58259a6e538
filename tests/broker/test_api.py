"""The HTTP API's own behaviour, with a scripted runner. test_client.py runs real code through it."""

import asyncio
import json

import psutil
import pytest

from kovan.client import AsyncClient
from kovan_broker.config import BrokerConfig, Tenant
from kovan_broker.queues import Share
from kovan_common import protocol
from kovan_common.tasks import errors
from tests.support.scripted_runner import served_broker, until
from tests.support.servers import free_port

SMALL = Tenant(Share(max_waiting=1, max_waiting_bytes=100_000), "a-app", max_output_bytes=1000)
CONFIG = BrokerConfig({"a": SMALL, "b": Tenant(token="b-app", runner_token="b-runner")}, "shared")
TASK = {"language": "javascript", "code": "return items"}


@pytest.fixture
async def served():
    async with served_broker(CONFIG) as served:
        yield served


def post(served, body, token="a-app"):
    async def exchange():
        data = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {token}"}
        async with served.http.post(f"{served.url}/v1/tasks", data=data, headers=headers) as response:
            return response.status, await response.json()

    return asyncio.create_task(exchange())


async def test_the_token_decides_the_tenant(served):
    runner, posted = await served.runner("shared"), post(served, TASK, "b-app")
    await runner.send(protocol.TaskOffer("o", "javascript"))
    claim = await runner.expect(protocol.Claim)
    await runner.finish(claim, {"n": 1})
    assert claim.tenant == "b"
    assert (await posted)[1]["items"] == [{"json": {"n": 1}}]


@pytest.mark.parametrize("token", ["", "wrong", "shared", "b-runner"])
async def test_any_other_token_is_refused(served, token):
    status, reply = await post(served, TASK, token)
    assert (status, reply["error"]["kind"]) == (401, "unauthorized")


@pytest.mark.parametrize(("method", "path", "token"), [("POST", "/v1/tasks", "a-app"), ("GET", "/metrics", "shared")])
async def test_guesses_get_429_and_a_right_token_from_the_same_address_passes(served, method, path, token):
    async def attempt(token):
        async with served.http.request(method, served.url + path, headers={"Authorization": f"Bearer {token}"}) as r:
            return r.status, "Retry-After" in r.headers

    answers = await asyncio.gather(*(attempt(f"guess-{n}") for n in range(12)))
    assert set(answers) == {(401, False), (429, True)}
    assert (await attempt(token))[0] == (400 if method == "POST" else 200)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b'{"language": "python", "code": "", "items": [{"a": "\xff"}]}', "utf-8"),
        (b'{"language": "python", "code": "", "items": ' + b"[" * 50_000, "too deeply"),
        ({"code": ""}, "language"),
        (TASK | {"language": "ruby"}, "ruby"),
        (TASK | {"tenant": "b"}, "tenant"),
        (TASK | {"items": [1]}, "list of objects"),
        (TASK | {"items": {"a": 1}}, "list of objects"),
        (TASK | {"variables": []}, "variables"),
        (TASK | {"timezone": "Mars/Olympus"}, "Mars/Olympus"),
    ],
    ids=range(10),
)
async def test_a_malformed_task_is_refused_by_its_cause(served, body, cause):
    status, reply = await post(served, body)
    assert (status, reply["error"]["kind"]) == (400, "invalid_task")
    assert cause in reply["error"]["message"]


@pytest.mark.parametrize("items", [[{"a": 1}], [{"json": {"a": 1}, "pairedItem": 9}]])
async def test_items_may_be_plain_or_wrapped_and_the_body_may_start_with_a_bom(served, items):
    runner, posted = (
        await served.runner("shared"),
        post(served, json.dumps(TASK | {"items": items}).encode("utf-8-sig")),
    )
    task = await runner.take_task()
    assert json.loads(bytes(task.input)) == [{"json": {"a": 1}, "pairedItem": {"item": 0}}]
    await runner.finish(task, [])
    assert (await posted)[0] == 200


async def test_a_large_body_is_refused_whether_or_not_its_length_is_declared(served):
    async def stream():
        for _ in range(3):
            yield b" " * 50_000

    assert (await post(served, b" " * 150_000))[0] == 413
    assert (await post(served, stream()))[0] == 413


async def test_overload_is_refused_at_once_and_spares_other_tenants(served):
    _busy, waiting = await served.runner("shared"), post(served, TASK)
    await until(lambda: served.broker.matcher.queues.tenants["a"].waiting)
    status, reply = await post(served, TASK)
    assert (status, reply["error"]["kind"]) == (429, "overloaded")
    dedicated, other = await served.runner("b-runner"), post(served, TASK, "b-app")
    await dedicated.finish(await dedicated.take_task(), [])
    assert (await other)[0] == 200
    waiting.cancel()


async def test_a_task_that_no_runner_can_serve_is_refused_with_the_reason(served):
    served.broker.matcher.runners_due_at = 0
    _other_tenants = await served.runner("b-runner")
    async with AsyncClient(served.url, "a-app") as client:
        with pytest.raises(errors.NoRunner, match="No python runner is connected for tenant 'a'"):
            await client.run("return []", language="python")


async def test_a_client_that_goes_away_cancels_its_task(served):
    runner = await served.runner("shared")
    async with AsyncClient(served.url, "a-app") as client:
        running = asyncio.create_task(client.run("while (true);"))
        task = await runner.take_task()
        running.cancel()
        assert (await runner.expect(protocol.TaskCancel)).task_id == task.task_id


async def test_the_output_limit_covers_all_chunks_together(served):
    runner, posted = await served.runner("shared"), post(served, TASK | {"per_item": True, "items": [{}] * 2500})
    for _ in range(2):
        await runner.finish(await runner.take_task(), [{"json": {"text": "x" * 600}}])
    status, reply = await posted
    assert (status, reply["error"]["kind"], reply["error"]["limit"]) == (422, "limit_exceeded", "output")


async def test_code_cannot_choose_its_errors_kind(served):
    runner = await served.runner("shared")
    async with AsyncClient(served.url, "a-app") as client:
        running = asyncio.create_task(client.run(""))
        await runner.send(protocol.TaskError((await runner.take_task()).task_id, b'{"kind": "overloaded"}'))
        with pytest.raises(errors.CodeFailed):
            await running


async def test_n8ns_runner_gets_the_chunk_that_it_asks_for(served):
    runner = await served.runner("b-runner", kovan=False)
    posted = post(served, TASK | {"items": [{"n": 0}, {"n": 1}]}, "b-app")
    task = await runner.take_task()
    wanted = {"dataOfNodes": [], "input": {"include": True, "chunk": {"startIndex": 1, "count": 1}}}
    await runner.send(protocol.DataRequest(task.task_id, "q", json.dumps(wanted).encode()))
    data = json.loads(bytes((await runner.expect(protocol.DataResponse)).data))
    assert data["inputData"] == {"main": [[{"json": {"n": 1}, "pairedItem": {"item": 1}}]]}
    posted.cancel()


async def test_metrics_count_by_tenant_and_are_hidden_from_tenants(served):
    runner, posted = await served.runner("shared"), post(served, TASK)
    task = await runner.take_task()
    await runner.send(protocol.TaskError(task.task_id, b"{}", protocol.Usage(1, 0.5, 1000), "memory"))
    assert (await posted)[1]["usage"] == {"duration_s": 1, "cpu_s": 0.5, "peak_memory_bytes": 1000, "runtime": ""}
    async with served.http.get(f"{served.url}/metrics", headers={"Authorization": "Bearer a-app"}) as response:
        assert response.status == 401
    async with served.http.get(f"{served.url}/metrics", headers={"Authorization": "Bearer shared"}) as response:
        lines = (await response.text()).splitlines()
    assert 'kovan_broker_tasks_total{language="javascript",outcome="limit_exceeded",tenant="a"} 1.0' in lines
    assert 'kovan_broker_limit_hits_total{language="javascript",limit="memory",tenant="a"} 1.0' in lines
    assert 'kovan_broker_task_cpu_seconds_total{language="javascript",tenant="a"} 0.5' in lines


async def test_a_broker_that_is_not_there_is_a_typed_error():
    async with AsyncClient(f"http://127.0.0.1:{free_port()}", "a-app") as client:
        with pytest.raises(errors.BrokerUnavailable, match="cannot be reached"):
            await client.run("")


async def test_a_large_task_is_read_in_a_worker_process_that_may_die(served):
    def command_of(process):
        return process.as_dict(["cmdline"])["cmdline"] or []  # an earlier test may have left a zombie

    def workers():
        return [each for each in psutil.Process().children() if "kovan_broker.offload" in command_of(each)]

    async def echoed(rows):
        posted, task = post(served, TASK | {"items": rows}, "b-app"), await runner.take_task()
        await runner.finish(task, rows)
        return await posted

    runner, rows = await served.runner("shared"), [{"n": n, "text": "\ud83d"} for n in range(20_000)]
    assert (await echoed(rows[:10]))[0] == 200 and not workers()
    assert (await echoed(rows))[1]["items"] == [{"json": row} for row in rows]
    status, refusal = await post(served, TASK | {"items": [*rows, 1]}, "b-app")
    assert status == 400 and refusal["error"]["message"] == "`items` is not a list of objects"
    assert "for example" in refusal["error"]["description"]
    [worker] = workers()
    worker.kill()
    await until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    assert (await echoed(rows))[0] == 200
