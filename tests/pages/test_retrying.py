"""Retries: with which version, how they are linked, and what becomes of a resume URL."""

import json

from playwright.async_api import expect

from tests.support.engines import chain, code, export, node, shared_loop
from tests.support.serving import eventually, output_of
from tests.support.shown_workflows import named
from tests.support.visitors import run_until

pytestmark = shared_loop

FIRST, BROKEN = code("First", "return { made: $execution.id }"), code("Last", "throw new Error('old')")
FIXED = code("Last", "return { made: $json.made, fixed: true }")
APPROVAL = chain(code("Link", "return { url: $execution.resumeUrl }"), node("Wait", "wait", 1.1, {"resume": "webhook"}))
WORKFLOWS = {"": [named("approval", APPROVAL)]}


async def publish(served, name, workflow, trigger="Start"):
    """Its trigger gets a new name with each edit, which shows when that edit is live."""
    workflow = json.loads(json.dumps(workflow).replace('"Start"', f'"{trigger}"'))
    served.write(named(name, workflow))

    async def start():
        status, started = await served.api("POST", "executions", json={"workflowId": name, "trigger": trigger})
        return status == 201 and started["id"]

    started = await eventually(start)
    await served.reaches(name, "success", "error")
    return started


async def test_the_page_asks_which_version_and_links_both_ways(visitor, served):
    page, failed = visitor.page, await publish(served, "fix", chain(FIRST, BROKEN))
    await visitor.sign_in(failed)
    await publish(served, "fix", chain(FIXED), "Edited")  # the nodes that ran are gone from this version
    await page.get_by_role("button", name="Retry from Last").click()
    await page.get_by_role("button", name="Retry with the original version").click()
    await expect(visitor.summary).to_contain_text("old [line 1]")
    await visitor.summary.get_by_role("link", name=f"#{failed}").click()
    await page.get_by_role("button", name="Retry with the current version").click()
    await expect(visitor.summary.locator(".heading .status")).to_have_text("Succeeded")
    await expect(visitor.summary).to_contain_text("with a newer version")
    retry = await served.reaches("fix", "success")
    assert output_of(retry, "Last") == [{"made": failed, "fixed": True}]
    await visitor.summary.get_by_role("link", name=f"#{failed}").click()
    await expect(visitor.summary.get_by_role("link", name=f"#{retry['id']}")).to_be_visible()
    await page.get_by_role("link", name="Executions").click()
    await expect(page.get_by_role("row").filter(has_text=f"fix #{failed}")).to_contain_text("retry succeeded")
    retries = (await served.api("GET", f"executions/{failed}"))[1]["retries"]
    assert [each["status"] for each in retries] == ["error", "success"]


async def test_the_page_says_when_the_fix_was_refused(visitor, served):
    await visitor.sign_in(await publish(served, "typo", chain(FIRST, BROKEN)))
    served.write(named("typo", chain(FIRST, node("Last", "noSuchType"))))

    async def is_refused():
        return (await served.api("GET", "workflows"))[1]["problems"]

    await eventually(is_refused)
    await visitor.page.get_by_role("button", name="Retry from Last").click()
    await expect(visitor.page.get_by_text("typo.json was refused")).to_contain_text("noSuchType")


async def test_the_api_and_the_command_take_the_current_version_if_it_fits(served):
    failed = await publish(served, "edit", chain(FIRST, BROKEN))
    joined = export([FIRST, node("Last", "merge", 3)], [("Start", "First"), ("First", 0, "Last", 1)])
    for trigger, unfit, objection in (("A", chain(FIRST), "no node 'Last'"), ("B", joined, "number of inputs")):
        await publish(served, "edit", unfit, trigger)
        status, refusal = await served.api("POST", f"executions/{failed}/retry", json={"loadWorkflow": True})
        assert status == 409 and objection in refusal["message"]
    await publish(served, "edit", chain(FIRST, FIXED), "C")
    assert (await served.command("executions", "retry", "--current", failed))[0] == 0
    retry = await served.reaches("edit", "success")
    assert (retry["retryOf"], output_of(retry, "Last")) == (failed, [{"made": failed, "fixed": True}])


async def test_the_link_of_a_canceled_wait_resumes_its_retry(served):
    canceled = await run_until(served, "approval", "waiting")
    [link] = output_of(await served.reaches("approval", "waiting"), "Link")
    for _ in range(2):
        await served.api("POST", f"executions/{canceled}/cancel")
        assert (await served.request("GET", link["url"]))[0] == 409
        canceled = (await served.api("POST", f"executions/{canceled}/retry"))[1]["id"]
        await served.reaches("approval", "waiting")
    assert (await served.request("GET", link["url"] + "0"))[0] == 401
    assert (await served.request("GET", link["url"]))[0] == 200
    assert (await served.reaches("approval", "success"))["id"] == canceled
