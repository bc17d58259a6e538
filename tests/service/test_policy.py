"""What is saved of an execution, how long it may run, and what its failure leaves in the log."""

import pytest

from kovan.settings.executions import execution_policy
from kovan.settings.variables import Variables
from kovan.stores import open_store
from tests.support.backends import address_in
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, eventually, serving


@pytest.mark.parametrize(
    ("variables", "chosen", "in_force"),
    [
        ({}, None, None),
        ({}, 9000, 3600),
        ({"EXECUTIONS_TIMEOUT": "60"}, None, 60),
        ({"EXECUTIONS_TIMEOUT": "60"}, 90, 90),
        ({"EXECUTIONS_TIMEOUT": "60"}, -1, None),
        ({"EXECUTIONS_TIMEOUT": "60", "EXECUTIONS_TIMEOUT_MAX": "30"}, None, 30),
        ({"EXECUTIONS_TIMEOUT_MAX": "7200"}, 9000, 7200),
        ({"EXECUTIONS_TIMEOUT_MAX": "30"}, None, None),
    ],
)
def test_a_workflows_timeout_overrides_the_default_up_to_the_maximum(variables, chosen, in_force):
    assert execution_policy(Variables(variables)).timeout_of({"executionTimeout": chosen}) == in_force


@pytest.mark.parametrize(("chosen", "in_force"), [(None, True), ("DEFAULT", True), (False, False)])
def test_a_workflow_overrides_the_saving_of_progress(chosen, in_force):
    policy = execution_policy(Variables({"EXECUTIONS_DATA_SAVE_ON_PROGRESS": "true"}))
    assert policy.saves_each_node({"saveExecutionProgress": chosen}) is in_force


async def test_the_variables_decide_unless_the_workflow_does(tmp_path, backend):
    fail, keep = (
        node("stopAndError", "stop", errorMessage="={{ $json.body.card }}"),
        {"saveDataSuccessExecution": "all"},
    )
    child = chain("child", node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough"), assign(a=7))
    workflows = [
        chain("plain", webhook("plain"), saveDataSuccessExecution="DEFAULT", executionTimeout=-1),
        chain(
            "kept", webhook("kept"), node("executeWorkflow", workflowId={"value": "child"}), executionTimeout=-1, **keep
        ),
        chain("fails", webhook("fails"), fail, executionTimeout=-1, **keep),
        chain("fails-kept", webhook("fails-kept"), fail, executionTimeout=-1, saveDataErrorExecution="all"),
        chain("slow", webhook("slow"), node("wait", amount=60), **keep),
    ]
    child["settings"]["executionTimeout"] = -1
    variables = {f"EXECUTIONS_DATA_SAVE_ON_{each}": "none" for each in ("SUCCESS", "ERROR")}
    async with serving(tmp_path, [*workflows, child], EXECUTIONS_TIMEOUT="0.3", **variables, **backend) as served:
        answers = {each["id"]: await served.hook(each["id"], {"card": "4111-secret"}) for each in workflows}
        records = {each: await served.reaches(each, *FINAL) for each in (*answers, "child")}
        assert answers["kept"] == (200, {"a": 7})
        assert {name for name, each in records.items() if each["data"]["resultData"]["runData"]} == {
            "kept",
            "fails-kept",
        }
        assert records["slow"]["status"] == "canceled" and "timed out" in records["slow"]["error"]

        async def without_files():
            async with open_store(served.home, address_in(backend)) as store:
                return not await store.files.families(2**62)

        assert (await served.request("POST", "/webhook/plain", data=bytes(100_000)))[0] == 200
        await eventually(without_files)

        async def logged():
            return [line for line in served.log.read_text().splitlines() if "execution_failed" in line]

        line, *_ = await eventually(logged)
        assert all(each in line for each in (f"execution={records['fails']['id']} ", '"fails"', 'node="stop"'))
        assert "4111" not in served.log.read_text()
