"""`kovan run --report`, opened from the disk in a real browser."""

import json
import subprocess
import sys

from playwright.async_api import expect

from kovan_engine.execution.loop import execute
from kovan_engine.hosting.pages.report import report_of
from kovan_engine.model.run import Reason, Run
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, code, shared_loop
from tests.support.shown_workflows import many_runs, orders, with_markup
from tests.support.visitors import Visitor

pytestmark = shared_loop


def kovan_run(folder, workflow, report="report.html"):
    (folder / "workflow.json").write_text(json.dumps(workflow))
    command = [sys.executable, "-m", "kovan", "run", "workflow.json", "--report", report]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


async def opened(browser, folder):
    visitor = Visitor(await browser.new_page())
    await visitor.page.goto((folder / "report.html").as_uri())
    return visitor


async def test_a_failed_run_gets_the_same_view_in_one_file(browser, tmp_path):
    assert kovan_run(tmp_path, orders()).returncode == 1
    visitor = await opened(browser, tmp_path)
    await expect(visitor.pane.locator("mark")).to_have_text("const vat = total * rates[country].vat;")
    await expect(visitor.port("Input")).to_contain_text("This report holds items 0 to 24")
    await visitor.choose("Send reminders")
    await expect(visitor.node("Send reminders")).to_have_attribute("aria-current", "true")
    await visitor.pane.get_by_role("link", name="Previous run").focus()
    for _ in range(2):
        await visitor.page.keyboard.press("Enter")
    await visitor.page.reload()
    await expect(visitor.pane).to_contain_text("Run 1 of 3")
    await expect(visitor.page.get_by_role("button")).to_have_count(0)
    assert ({url.partition("#")[0] for url in visitor.requested}, visitor.complaints) == (
        {(tmp_path / "report.html").as_uri()},
        [],
    )


async def test_it_holds_the_ends_of_a_long_loop(browser, tmp_path):
    assert kovan_run(tmp_path, many_runs(10_000)).returncode == 0
    assert (tmp_path / "report.html").stat().st_size < 250_000
    visitor = await opened(browser, tmp_path)
    await visitor.choose("Pass")
    for _ in range(5):
        await visitor.pane.get_by_role("link", name="Previous run").click()
    await expect(visitor.pane).to_contain_text("Run 5 of 5,000")


async def test_text_stays_text_and_files_can_be_saved(browser, tmp_path):
    markup = "</title></script>\"'><img src=x id=injected>"
    kovan_run(tmp_path, with_markup(markup))
    visitor = await opened(browser, tmp_path)
    await expect(visitor.page.get_by_role("heading", level=1)).to_have_text(markup)
    await expect(visitor.page.locator("#injected")).to_have_count(0)
    await visitor.choose(markup)
    assert (await visitor.download(visitor.pane.locator(".file a").first))[1] == b"hi"


async def test_a_hint_for_every_item_does_not_flood_the_page():
    workflow = Workflow.parse(chain())
    run = await execute(workflow, Run.start(workflow), Services())
    run.reasons = [Reason("hint", "Start", f"Item {number} was left out", 0) for number in range(1000)]
    run.node_runs[0][1]["hints"] = [{"kind": each.kind, "message": each.message} for each in run.reasons]
    html = (await report_of(workflow, run)).decode()
    # Each is both in the list and with its node.
    assert (html.count("was left out"), html.count("has 990 more")) == (20, 2)


async def test_a_bad_place_is_refused_before_anything_runs(tmp_path):
    workflow = chain(code("Log", "console.log('it ran'); return []"))
    for report in ("missing/report.html", "workflow.json", "."):
        ended = kovan_run(tmp_path, workflow, report)
        assert (ended.returncode, "The report" in ended.stderr, "it ran" in ended.stderr) == (2, True, False)
        assert json.loads((tmp_path / "workflow.json").read_text()) == workflow
