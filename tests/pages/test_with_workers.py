"""The pages of a server that runs nothing itself."""

from playwright.async_api import expect

from tests.support.backends import new_queue
from tests.support.engines import chain, code, node, shared_loop
from tests.support.serving import serving
from tests.support.shown_workflows import named
from tests.support.visitors import Visitor

pytestmark = shared_loop

FILE = "return [{ json: {}, binary: { data: await helpers.prepareBinaryData(Buffer.alloc(99999, 'k'), 'k.txt') } }];"


async def test_a_workers_execution_is_followed_canceled_and_retried(browser, tmp_path):
    workflow = named("slow", chain(code("File", FILE), node("Sleep", "wait", 1.1, {"amount": 60})))
    async with serving(tmp_path, [workflow], **new_queue()) as served, await browser.new_context() as context:
        visitor = Visitor(await context.new_page(), served)
        first = await visitor.open("slow", "running")
        await expect(visitor.node("Sleep")).to_have_accessible_name("Sleep: Running, step 3")
        await visitor.page.get_by_role("button", name="Cancel").click()
        await visitor.page.get_by_role("button", name="Retry from Sleep").click()
        await expect(visitor.summary.get_by_role("link", name=f"#{first}")).to_be_visible()
        await expect(visitor.node("Sleep")).to_have_accessible_name("Sleep: Running, step 3")
        await visitor.choose("File")
        assert await visitor.download(visitor.pane.get_by_role("link", name="k.txt")) == ("k.txt", b"k" * 99999)
        await visitor.page.goto(f"{served.url}/executions/?status=canceled&workflowId=slow")
        await expect(visitor.page.locator("tbody tr")).to_have_count(1)
        assert visitor.complaints == []
