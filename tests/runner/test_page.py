"""The runner page, in a real browser."""

import pytest
from playwright.async_api import expect

from kovan_runner.monitoring.page import drawing, plots
from kovan_runner.monitoring.page.history import Sample, quantile
from kovan_runner.statistics import SECONDS, Histogram, LimitHit, Statistics, TenantStatistics
from tests.support.browsers import chromium
from tests.support.runner_process import RunnerProcess, until, write_tenants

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

        await expect(rows("Tenants").first.get_by_role("cell")).to_contain_text(["connected", "2", "1 of 1", "1"])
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
