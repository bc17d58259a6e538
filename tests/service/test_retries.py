"""A retry does not repeat what another retry does, or did."""

import asyncio

import pytest

from kovan_engine.hosting.storage.executions import RetryRefused
from kovan_engine.hosting.storage.records import Execution, NodeRun, Progress, Submission
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import serving


async def test_the_api_and_the_command_refuse_a_second_retry_unless_it_is_forced(tmp_path, backend, outside):
    check = node(
        "code", jsCode="if ($execution.id === $('first').first().json.id) throw new Error('no'); return items;"
    )
    first = node("code", "first", jsCode="return { id: $execution.id };")
    workflow = chain("pay", webhook("pay"), first, check, outside.request("pay", "held"))
    async with serving(tmp_path, [workflow], **backend) as served:
        await served.hook("pay")
        failed = (await served.reaches("pay", "error"))["id"]
        answers = await asyncio.gather(*(served.api("POST", f"executions/{failed}/retry") for _ in range(5)))
        assert sorted(status for status, _ in answers) == [201, 409, 409, 409, 409]
        outside.gate.set()
        retry = await served.reaches("pay", "success")
        status, said = await served.command("executions", "retry", failed)
        assert status == 1 and f"Execution {retry['id']} is a retry of the same work, and has succeeded" in said
        assert outside.calls == {"held": 1}
        assert (await served.executions(status="error"))[0]["retries"] == [{"id": retry["id"], "status": "success"}]

        assert (await served.api("POST", f"executions/{failed}/retry", json={"force": True}))[0] == 201
        await served.reaches("pay", "success")
        assert (await served.command("executions", "retry", "--force", failed))[0] == 0
        await served.reaches("pay", "success")
        assert outside.calls == {"held": 3}


async def retry(store, execution_id, of, nodes_done=0, force=False):
    execution = Execution(execution_id, "default", "w", "v", "retry", "new", 1, retry_of=of)
    await store.executions.add_retry(Submission(execution, progress(nodes_done)), force=force)


def progress(nodes_done):
    return Progress(b"{}", 0, [NodeRun(position, "a", b"[]", b"{}", b"[]") for position in range(nodes_done)])


async def end(store, execution_id, status, nodes_done=0):
    execution, _ = await store.executions.claim(execution_id, 100)
    execution.status, execution.finished_at = status, 2
    await store.executions.save(execution, progress(nodes_done))


async def test_a_retry_is_checked_against_the_whole_chain(store):
    await retry(store, 2, of=1)
    await end(store, 2, "error")
    await retry(store, 3, of=1)
    await end(store, 3, "error", nodes_done=1)
    with pytest.raises(RetryRefused, match=r"Execution 3 .* got further"):
        await retry(store, 4, of=2)
    await retry(store, 4, of=3, nodes_done=1)
    with pytest.raises(RetryRefused, match=r"Execution 4 .* has not finished"):
        await retry(store, 5, of=3, nodes_done=1)
    await end(store, 4, "success")
    for earlier in (1, 2, 3):
        with pytest.raises(RetryRefused, match=r"Execution 4 .* has succeeded"):
            await retry(store, 5, of=earlier, nodes_done=1)
    assert await store.executions.get(5) is None


@pytest.mark.parametrize(("force", "started"), [(False, 1), (True, 8)])
async def test_retries_at_once(store, force, started):
    outcomes = await asyncio.gather(*(retry(store, n, 1, force=force) for n in range(2, 10)), return_exceptions=True)
    assert outcomes.count(None) == len(await store.executions.ready(0, 100)) == started
