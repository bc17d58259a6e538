"""A trigger's cursor moves only together with its execution, and only for the server that leads."""

import pytest

from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.jobs import new_job
from kovan_engine.hosting.storage.triggers import NotLeader, TriggerKey
from kovan_engine.workflow import Workflow
from tests.support.served_workflows import chain, node


async def test_a_commit_is_whole_and_needs_the_lease_and_the_cursor_that_it_read(store):
    deployed = Deployed.of("default", "w", Workflow.parse(chain("w", node("manualTrigger"))))
    await store.workflows.publish([deployed.stored])
    triggers, key = store.triggers, TriggerKey("default", "w", "manualTrigger")

    async def commit(execution_id, holder, old, new):
        job = new_job(execution_id, deployed, key.node, [{"json": {}}], "trigger")
        return await triggers.commit(key, holder, old, new, [job.submission()])

    assert await triggers.take_lease("first", 100, ended_before=0)
    assert not await triggers.take_lease("second", 200, ended_before=100)
    assert await commit(1, "first", b"", b"1") and await commit(1, "first", b"", b"1")
    assert not await commit(2, "first", b"", b"2")
    assert await triggers.take_lease("second", 200, ended_before=101)
    for new in (b"1", b"3"):
        with pytest.raises(NotLeader):
            await commit(3, "first", b"1", new)
    assert await triggers.static_data(key) == b"1"
    assert await triggers.statuses(key, [1, 2, 3]) == {1: ("new", None)}
    assert await triggers.statuses(key._replace(tenant="other"), [1]) == {}
