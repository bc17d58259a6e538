"""The pages of servers that run nothing themselves, and share a store."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest_asyncio
from playwright.async_api import expect

from tests.support import served_workflows
from tests.support.backends import new_queue
from tests.support.engines import chain, code, node, shared_loop
from tests.support.served_workflows import webhook
from tests.support.serving import eventually, serving
from tests.support.shown_workflows import named
from tests.support.visitors import Visitor

pytestmark = shared_loop

FILE = "return [{ json: {}, binary: { data: await helpers.prepareBinaryData(Buffer.alloc(99999, 'k'), 'k.txt') } }];"
EACH_YEAR = {"interval": [{"field": "cronExpression", "expression": "0 0 1 1 *"}]}
PICKY = served_workflows.node("code", jsCode="if ($json.body.bad) throw new Error('bad'); return items;")
TAGS = served_workflows.node("code", jsCode="$execution.customData.set('shop', $json.body.shop); return items;")
WORKFLOWS = [
    served_workflows.chain("tagged", webhook("tagged"), TAGS),
    named("slow", chain(code("File", FILE), node("Sleep", "wait", 1.1, {"amount": 60}))),
    served_workflows.chain("orders", webhook("orders", "lastNode"), PICKY),
    served_workflows.chain("silent", webhook("silent", "responseNode")),
    served_workflows.chain("yearly", served_workflows.node("scheduleTrigger", rule=EACH_YEAR)),
    named("draft", chain()) | {"active": False},
    named("unknown", chain(node("Odd", "noSuchType"))),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    async with serving(tmp_path_factory.mktemp("queued"), WORKFLOWS, GENERIC_TIMEZONE="UTC", **new_queue()) as server:
        yield server


async def test_a_workers_execution_is_followed_canceled_and_retried(visitor, served):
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


async def test_the_page_of_workflows_says_what_is_live_and_how_it_fares(visitor, served):
    for bad in (False, True, False):
        await served.hook("orders", {"bad": bad})

    async def next_tick():
        listed = (await served.api("GET", "workflows"))[1]["data"]
        return next(each["triggers"][0]["nextTick"] for each in listed if each["id"] == "yearly")

    tick = datetime.fromisoformat(await eventually(next_tick))
    assert tick == datetime(tick.year, 1, 1, tzinfo=UTC)
    page = visitor.page
    await visitor.sign_in()
    await expect(page.locator("#alerts p")).to_contain_text(["refused: unknown.json", "trigger: silent", "back: draft"])
    await page.get_by_role("link", name="1 file refused").click()
    await expect(page.get_by_role("region", name="Refused files")).to_contain_text("noSuchType")

    def row(name):
        return page.get_by_role("row").filter(has_text=f"{name}.json")

    await expect(row("orders").get_by_role("cell")).to_contain_text(
        ["Live", f"POST {served.url}/webhook/orders", "2 of 3 succeeded · median"]
    )
    await expect(row("silent").get_by_role("cell")).to_contain_text(["Trigger fails", "No Respond to Webhook node"])
    await expect(row("draft").get_by_role("cell")).to_contain_text(["Held back", 'set "active": true'])
    assert datetime.fromisoformat(await row("yearly").locator("time").get_attribute("datetime")) == tick
    await row("orders").get_by_role("link", name="orders").click()
    await expect(page.get_by_role("rowheader")).to_contain_text(["orders"] * 3)


async def test_an_execution_is_found_by_a_word_its_time_or_its_id(browser, served):
    for order, shop in (("ORD-7", "<b>north"), ("ORD-8", "south")):
        await served.hook("tagged", {"order": order, "shop": shop}, headers={"x-api-key": "ORD-9-secret"})
    [found] = await served.executions(q="ord-7")
    assert found["customData"] == {"shop": "<b>north"} and await served.executions(q="ORD-9-secret") == []
    at = {"startedAfter": found["startedAt"], "startedBefore": found["startedAt"]}
    assert await served.executions(q="north", **at) == [found]
    status, refusal = await served.api("GET", "executions?startedAfter=01/02/2026")
    assert status == 400 and "2026-01-31T09:30" in refusal["message"]
    _, listed = await served.command("executions", "list", "-q", "shop=south", "--started-after", "2020-01-01")
    assert "shop=south" in listed and "north" not in listed

    async with await browser.new_context(timezone_id="Asia/Tokyo") as context:
        page = await context.new_page()
        await Visitor(page, served).sign_in()

        async def search(label, text):
            await page.get_by_label(label, exact=True).fill(text)
            async with page.expect_navigation():
                await page.get_by_role("button", name="Search").click()

        await search("Search", "ORD-7")
        await expect(page.get_by_role("rowheader")).to_have_text([f"tagged #{found['id']} shop=<b>north"])
        started = datetime.fromisoformat(found["startedAt"]).astimezone(ZoneInfo("Asia/Tokyo"))
        for minutes, rows in ((0, 1), (1, 0)):
            await search("Started after", local := f"{started + timedelta(minutes=minutes):%Y-%m-%dT%H:%M}")
            await expect(page.get_by_role("rowheader")).to_have_count(rows)
            await expect(page.get_by_label("Started after")).to_have_value(local)
        await search("Search", found["id"])
        await expect(page.get_by_role("link", name=f"Go to execution #{found['id']}")).to_be_visible()
        await search("Search", f"#{found['id']}")
        assert page.url == f"{served.url}/executions/{found['id']}"


async def test_signing_out_at_one_server_ends_the_session_at_all(visitor, served, tmp_path):
    async with serving(tmp_path, WORKFLOWS, worker_count=0, **served.environment) as other:
        await visitor.sign_in()
        cookie = await visitor.cookie()
        assert (await other.request("GET", "/executions/", headers=cookie))[0] == 200
        await visitor.page.get_by_role("button", name="Sign out").click()
        await expect(visitor.page.get_by_label("API token")).to_be_visible()
        for server in (served, other):
            assert (await server.request("GET", "/executions/", headers=cookie))[0] == 403
