"""The runner page, in a real browser."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from kovan import AsyncClient
from kovan_common.tasks import errors, results
from kovan_runner.monitoring.page import drawing, plots
from kovan_runner.monitoring.page.history import Sample, quantile
from kovan_runner.payloads.item_shapes import is_items
from kovan_runner.statistics import SECONDS, Histogram, LimitHit, Statistics, TenantStatistics
from tests.support.browsers import chromium
from tests.support.runner_process import RunnerProcess, until, write_tenants
from tests.support.scripts import broker_and_runner
from tests.support.serving import eventually

TOKEN = "the page's tökən"


@pytest.fixture
async def browser():
    async with chromium() as started:
        yield started


async def test_the_page_needs_its_token(n8n):
    async with RunnerProcess(n8n, "python", KOVAN_PAGE_TOKEN="right") as runner:
        for header in ("", "Bearer wrong", "Bearer ", "Basic !", "Basic cmlnaHQ="):
            status, text = await runner.get("/", headers={"Authorization": header})
            assert (status, "default" in text) == (401, False)
        assert (await runner.get("/", headers={"Authorization": "Bearer right"}))[0] == 200


async def test_the_page_shows_the_runner_and_no_users_data(browser, n8n, other_n8n, tmp_path):
    tables = {"acme": "slots = 1\nweight = 2", "globex": "timeout_s = 0.2"}
    config = write_tenants(tmp_path / "kovan.toml", {"acme": n8n, "globex": other_n8n}, tables)
    async with RunnerProcess(None, "--config", config, KOVAN_PAGE_TOKEN=TOKEN) as runner:
        await other_n8n.run("javascript", "while ('private code');", [{"json": {"a": "private item"}}])
        await n8n.run("javascript", "return [{json: 1}]")
        await n8n.run("javascript", "return 'an answer for a model'", additionalProperties={"query": "?"})
        await n8n.run("python", "return 'an answer for a model'", query="?")
        waits = await n8n.submit("javascript", "console.log(1); await new Promise((end) => setTimeout(end, 50000))")
        await until(lambda: waits.calls)
        await n8n.submit("python", "return []")
        await other_n8n.stop()
        await runner.event("connection_failed")

        page = await browser.new_page(http_credentials={"username": "operator", "password": TOKEN})
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        await page.goto(url := await runner.url() + "/")

        def rows(region):
            return page.get_by_role("region", name=region).locator("tbody tr")

        await expect(rows("Tenants").first.get_by_role("cell")).to_contain_text(
            ["connected", "2", "1 of 1", "1 or more"]
        )
        await expect(page.get_by_role("banner")).to_contain_text("Not connected: globex")
        for outcome, count in (("Succeeded", "2"), ("not valid items", "1"), ("at a limit", "1")):
            await expect(rows("How tasks ended").filter(has_text=outcome).get_by_role("cell").last).to_have_text(count)
        await expect(rows("Tenants").last).to_contain_text("not connected")
        await expect(rows("Recent limit hits").get_by_role("cell")).to_contain_text(
            ["ago", "globex", "javascript", "time"]
        )
        await expect(rows("Confinement")).to_contain_text(["passed", "passed"])
        await expect(rows("Connections").last).to_contain_text("cannot be reached")
        await expect(page.get_by_role("img")).to_have_count(2)
        html = await page.content()
        assert not any(word in html for word in ("private", n8n.token, TOKEN))
        assert (set(requested), complaints) == ({url}, [])

        backgrounds = set()
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("link", name="Stop refreshing")).to_be_visible()


async def test_tasks_that_wait_in_kovans_broker_are_counted():
    with broker_and_runner(()) as broker:
        async with (
            RunnerProcess(broker, "python", KOVAN_PAGE_TOKEN="right", N8N_RUNNERS_MAX_CONCURRENCY=1) as runner,
            AsyncClient(broker.url, broker.token) as client,
        ):

            async def shows(path, text):
                return text in (await runner.get(path, headers={"Authorization": "Bearer right"}))[1]

            await runner.event("connected")
            async with asyncio.TaskGroup() as group:
                code = "import time; time.sleep(100)"
                calls = [group.create_task(client.run(code, language="python")) for _ in range(17)]
                await eventually(lambda: shows("/", "16 in the broker"))
                for call in calls:
                    call.cancel()
            await eventually(lambda: shows("/metrics", 'kovan_tasks_waiting_in_broker{tenant="default"} 0.0'))


@pytest.mark.parametrize("per_item", [False, True])
def test_the_runner_and_the_requester_agree_on_what_items_are(per_item):
    entries = [
        {},
        {"a": "\ud83d"},
        {"json": {"a": 1}},
        {"json": {}, "b": 1},
        {"binary": {}},
        {"index": 1, "a": 1},
        1,
        [],
    ]
    entries += [{"json": value} for value in (None, 0, 0.5, "", "a", [], False)] + [{"json": {}, "binary": None}]
    for result in [None, "text", *entries, *([first, second] for first in entries for second in entries)]:
        done = json.dumps({"result": result, "customData": {}}).encode()
        try:
            (results.each_item if per_item else results.all_items)(json.loads(done)["result"], "javascript")
        except errors.InvalidResult:
            assert not is_items(done, per_item=per_item), result
        else:
            assert is_items(done, per_item=per_item), result


def test_a_tenants_name_stays_text():
    name = "<script>alert(1)</script>"
    tenant = TenantStatistics(name, 1, 1, 0, 0, 0, 0, True, {})
    statistics = Statistics(True, False, 1, 2, 1, [tenant], [], [], [LimitHit(0, name, "python", "time")])
    html = drawing.draw(statistics, [], live=False)
    assert (html.count("&lt;script&gt;"), html.count("<script")) == (2, 0)


def test_quantiles_fall_in_the_bucket_of_the_true_value():
    histogram = Histogram(SECONDS)
    assert quantile(histogram.counts, 0.5) is None
    for value in [0.002] * 90 + [0.3] * 10:
        histogram.add(value)
    assert 0.001 < quantile(histogram.counts, 0.5) <= 0.0025
    assert 0.25 < quantile(histogram.counts, 0.95) <= 0.5


def test_a_plot_has_a_gap_where_no_task_ended():
    samples = [Sample(5, 0.001, 0.1, 1), Sample(10, 0.01, 0.1, 1), Sample(15, None, None, 0), Sample(20, 0.1, 0.1, 2)]
    assert plots.latency_plot(samples).paths["median"] == "M330.0 120.0h0L366.7 60.0h0M440.0 0.0h0"
