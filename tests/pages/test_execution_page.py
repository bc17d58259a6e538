"""One execution, in a real browser."""

import json
import re

from playwright.async_api import expect

from tests.support.engines import chain, code, export, node, shared_loop
from tests.support.shown_workflows import many_items, many_runs, named, orders, rows
from tests.support.visitors import Visitor

pytestmark = shared_loop

APPROVAL = export(
    [
        node("Side", "noOp", position=[200, -160]),
        node("Approve", "wait", 1.1, {"resume": "webhook"}, position=[200, 0]),
        code("Link", "return [{url: $execution.resumeUrl}]", position=[200, -320]),
        node("Join", "merge", 3, position=[400, 0]),
    ],
    [("Start", "Link"), ("Start", "Side"), ("Start", "Approve"), ("Approve", "Join"), ("Side", 0, "Join", 1)],
)
ONE_SIDED = export(
    [code("Nothing", "return []"), node("Join", "merge", 3)],
    [("Start", "Nothing"), ("Start", "Join"), ("Nothing", 0, "Join", 1)],
)
PYTHON = {"language": "pythonNative", "pythonCode": "a = 1\r\nprint('before')\r\nb = a / 0\r\nreturn []"}
CHECKED = {"mode": "raw", "jsonOutput": "={{ $json.id == 60 ? 'broken' : '{}' }}"}
CALL = node("Call", "executeWorkflow", 1.2, {"workflowId": {"value": "child"}, "mode": "each"})
EACH = {"mode": "runOnceForEachItem"}
THROWS = EACH | {"jsCode": "if ($json.id === 2345) throw 'no such user';\nreturn $json;"}
DIVIDES = "def share(row):\n    return 1 / (row['id'] - 137)\nreturn {'share': share(_item['json'])}"
# Its second pass brings nothing to the join's second input.
LOOPED_JOIN = export(
    [
        code("Pass", "return $runIndex < 2 ? { pass: $runIndex } : []"),
        code("Once", "return $runIndex ? [] : $input.all()"),
        node("Join", "merge", 3),
    ],
    [("Start", "Pass"), ("Pass", "Join"), ("Pass", "Once"), ("Once", 0, "Join", 1), ("Join", "Pass")],
)
WORKFLOWS = {
    "": [
        orders(),
        many_items(100_000),
        many_runs(10_000),
        named("approval", APPROVAL),
        named("one-sided", ONE_SIDED),
        named("python", chain(node("Divide", "code", 2, PYTHON))),
        named("bad item", chain(rows(100), node("Parse", "set", 3.4, CHECKED))),
        named("throws", chain(rows(3000), node("Check", "code", 2, THROWS))),
        named("divides", chain(rows(200), node("Check", "code", 2, PYTHON | EACH | {"pythonCode": DIVIDES}))),
        named(
            "goes on",
            chain(
                rows(3000), node("Check", "code", 2, THROWS, onError="continueRegularOutput"), rows(1) | {"name": "End"}
            ),
        ),
        named("looped join", LOOPED_JOIN),
        named("sleeper", chain(node("Sleep", "wait", 1.1, {"amount": 60, "unit": "seconds"}))),
        named("parent", chain(rows(2), CALL)),
        named("child", chain(node("Pass", "noOp"))),
        named("forgetful", chain(rows(2), saveDataSuccessExecution="none")),
        named("huge item", chain(code("One", "return [{list: Array(200000).fill('text'), more: 'x'.repeat(1e6)}]"))),
    ]
}


async def test_the_drawing_has_positions_order_statuses_and_counts(visitor):
    await visitor.open("orders")
    for name, label in {
        "Paid?": "Succeeded, step 3",
        "In batches": "Succeeded, step 5, 4 runs",
        "Write invoice": "Failed, step 13",
        "Collect": "Not run",
    }.items():
        await expect(visitor.node(name)).to_have_accessible_name(f"{name}: {label}")
    above, below, right = [
        await visitor.node(name).locator(".box").bounding_box() for name in ("Mark ready", "In batches", "Merge")
    ]
    assert above["x"] == below["x"]
    assert round((right["x"] - above["x"]) / (below["y"] - above["y"]), 2) == round(380 / 180, 2)
    counts = [int(text.split()[0]) for text in await visitor.page.locator(".count").all_text_contents()]
    assert sorted(counts) == [1, 48, 48, 48, 48, 192, 192, 240, 240]
    lanes = visitor.page.get_by_role("region", name="Timeline").get_by_role("link")
    await expect(lanes).to_contain_text(["Start", "Read", "Paid?", "Mark", "×4", "×3", "Merge", "Write invoice"])
    assert all(url.startswith(f"{visitor.served.url}/executions/") for url in visitor.requested)


async def test_it_opens_at_the_failing_line_with_input_and_logs(visitor):
    await visitor.open("orders")
    await expect(visitor.pane.locator("mark")).to_have_text("const vat = total * rates[country].vat;")
    await expect(visitor.pane.locator(".logs")).to_contain_text("Invoice 1003: 94 EUR, CH")
    await expect(visitor.port("Input")).to_contain_text("240 items from Merge")
    await visitor.choose("Paid?")
    await expect(visitor.port("Output: false").get_by_role("row").nth(1)).to_contain_text("1005")
    await visitor.page.go_back()
    await expect(visitor.pane.locator("mark")).to_be_visible()


async def test_a_python_failure_has_its_line_too(visitor):
    await visitor.open("python")
    await expect(visitor.pane.locator("mark")).to_have_text("b = a / 0")
    await expect(visitor.pane.locator(".logs")).to_contain_text("before")


async def test_a_code_node_says_where_it_ran(visitor):
    await visitor.open("orders")
    for name in ("Write invoice", "Read orders"):  # the first has failed
        await visitor.choose(name)
        await expect(visitor.pane.locator("header")).to_contain_text(re.compile(f"{name}.*on (wasm|Node)", re.DOTALL))


async def test_the_item_that_failed_is_in_sight(visitor):
    await visitor.open("bad item")
    await visitor.port("Input").scroll_into_view_if_needed()
    await expect(visitor.pane.locator("tr.failed")).to_contain_text("user60@example.com")
    await expect(visitor.pane.locator("tr.failed")).to_be_in_viewport()


async def test_per_item_javascript_names_its_item_and_any_other_is_one_step_away(visitor):
    await visitor.open("throws")
    await expect(visitor.summary.get_by_text(re.compile("At item 2,345.*user2345@", re.DOTALL))).to_be_in_viewport()
    await expect(visitor.pane.locator("tr.failed")).to_contain_text("user2345@example.com")
    await visitor.port("Input").get_by_label("Go to item").fill("2990")
    await visitor.page.keyboard.press("Enter")
    await expect(visitor.port("Input").get_by_role("row").nth(1)).to_contain_text("user2990@example.com")


async def test_python_shows_its_traceback_and_its_item(visitor):
    await visitor.open("divides")
    traceback = r"Traceback.*\n +line 3\n.*\n +line 2, in share\n +return 1 / .*\nZeroDivisionError"
    assert re.search(traceback, await visitor.pane.locator(".message.error").inner_text())
    await expect(visitor.pane.locator("tr.failed")).to_contain_text("user137@example.com")


async def test_a_success_shows_the_item_that_a_node_went_past(visitor):
    execution_id = await visitor.open("goes on")
    await expect(visitor.summary).to_contain_text("Check failed on 1 item")
    await expect(visitor.node("Check")).to_have_accessible_name("Check: Went on after errors, step 3")
    await expect(visitor.pane).to_contain_text(re.compile("Item 2,345: .no such user"))
    await expect(visitor.pane.locator("tr.failed")).to_contain_text(["user2345@", "no such user"])
    await visitor.page.get_by_role("link", name="Executions").click()
    await expect(visitor.page.get_by_role("row").filter(has_text=f"#{execution_id}")).to_contain_text("with errors")


async def test_each_run_of_a_join_has_only_its_own_reasons(visitor):
    await visitor.open("looped join")
    await visitor.choose("Join")
    await expect(visitor.pane.locator(".note")).to_contain_text(["It ran with input 2 empty"])
    await expect(visitor.pane).not_to_contain_text("each of its inputs")
    await visitor.pane.get_by_role("link", name="First run").click()
    await expect(visitor.pane.locator(".note")).to_have_text(["It ran because items had come to each of its inputs."])


async def test_a_join_says_why_it_ran(visitor):
    await visitor.open("one-sided")
    await expect(visitor.pane).to_contain_text("It ran with input 2 empty: nothing came from 'Nothing'")
    await expect(visitor.page.get_by_role("region", name="Reasons")).to_contain_text("so the branch ended here")
    lefts = [(await visitor.node(name).locator(".box").bounding_box())["x"] for name in ("Start", "Nothing", "Join")]
    assert lefts == sorted(set(lefts)), "nodes with no positions of their own are set in columns"


async def test_it_says_what_waits_and_follows_the_execution_to_its_end(visitor, served):
    await visitor.open("approval", "waiting")
    reasons = visitor.page.get_by_role("region", name="Reasons").get_by_role("listitem")
    await expect(reasons).to_contain_text(["until its resume URL is called", "waits for input 1, from 'Approve'"])
    await visitor.choose("Link")
    await visitor.pane.locator("summary").click()
    url = json.loads(await visitor.port("Output").locator("pre").inner_text())["url"]
    assert (await served.request("GET", url))[0] == 200
    await expect(visitor.node("Join")).to_have_accessible_name("Join: Succeeded, step 5")
    await expect(visitor.summary.locator(".status")).to_have_text("Succeeded")
    await expect(visitor.pane.locator("summary")).to_be_focused()
    await expect(visitor.pane.locator(".code")).to_be_visible()
    await visitor.choose("Join")
    await expect(visitor.pane).to_contain_text("It ran because items had come to each of its inputs.")


async def test_a_tree_is_canceled_and_deleted_behind_more(visitor, served):
    execution_id = await visitor.open("sleeper", "running")
    await visitor.summary.get_by_text("More", exact=True).click()
    await visitor.page.get_by_role("button", name="Cancel the tree").click()
    await expect(visitor.summary.locator(".status")).to_have_text("Canceled")
    await visitor.summary.get_by_text("More", exact=True).click()
    await visitor.page.get_by_role("button", name="Delete the tree").click()
    await expect(visitor.page).to_have_url(f"{served.url}/executions/")
    assert (await served.api("GET", f"executions/{execution_id}"))[0] == 404


async def test_cancel_and_then_retry(visitor):
    first = await visitor.open("sleeper", "running")
    await expect(visitor.node("Sleep")).to_have_accessible_name("Sleep: Running, step 2")
    await visitor.page.get_by_role("button", name="Cancel").click()
    await expect(visitor.node("Sleep")).to_have_accessible_name("Sleep: Canceled, step 2")
    await visitor.page.get_by_role("button", name="Retry from Sleep").click()
    await expect(visitor.summary.get_by_role("link", name=f"#{first}")).to_be_visible()
    await expect(visitor.node("Sleep")).to_have_accessible_name("Sleep: Running, step 2")

    await visitor.summary.get_by_role("link", name=f"#{first}").click()
    await visitor.page.get_by_role("button", name="Retry from Sleep").click()
    await expect(visitor.page.get_by_text("has not finished")).to_be_visible()
    await visitor.page.get_by_role("button", name="Retry anyway").click()
    await expect(visitor.summary.get_by_role("link", name=f"#{first}")).to_be_visible()


async def test_parents_and_children_link_to_each_other(visitor):
    parent = await visitor.open("parent")
    children = visitor.pane.locator(".children a")
    await expect(children).to_have_count(2)
    await children.last.click()
    await expect(visitor.port("Output")).to_contain_text("user1@example.com")
    await visitor.summary.get_by_role("link", name=f"#{parent}").click()
    await expect(visitor.page.get_by_role("heading", level=1)).to_contain_text("parent")


async def test_the_runs_of_a_loop_can_be_walked_by_keyboard(visitor):
    await visitor.open("orders")
    keyboard = visitor.page.keyboard
    for _ in range(20):
        await keyboard.press("Tab")
        if await visitor.node("Send reminders").evaluate("node => node === document.activeElement"):
            break
    await keyboard.press("Enter")
    await expect(visitor.pane.get_by_label("Run", exact=True)).to_have_value("3")
    await expect(visitor.node("Send reminders")).to_be_focused()
    await visitor.pane.get_by_role("link", name="Previous run").focus()
    for run, first_order in (("2", "1085"), ("1", "1005")):
        await keyboard.press("Enter")
        await expect(visitor.pane.get_by_label("Run", exact=True)).to_have_value(run)
        await expect(visitor.port("Input").get_by_role("row").nth(1)).to_contain_text(first_order)


async def test_it_works_without_scripts(browser, served):
    visitor = Visitor(await browser.new_page(java_script_enabled=False), served)
    await visitor.open("orders")
    await visitor.choose("Read orders")
    await visitor.port("Output").get_by_role("link", name="Next items").click()
    await expect(visitor.port("Output")).to_contain_text("Items 25 to 49")


async def test_it_fits_a_phone_in_light_and_dark(visitor):
    await visitor.page.set_viewport_size({"width": 360, "height": 740})
    await visitor.open("orders")
    await expect(visitor.node("Write invoice")).to_be_in_viewport()
    backgrounds = set()
    for scheme in ("light", "dark"):
        await visitor.page.emulate_media(color_scheme=scheme)
        backgrounds.add(await visitor.page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    await visitor.choose("In batches")
    for path in (None, "workflows", ""):
        if path is not None:
            await visitor.page.goto(f"{visitor.served.url}/executions/{path}")
        assert await visitor.page.evaluate("document.documentElement.scrollWidth") == 360
    for text in ("default", "Cannot read properties of undefined"):
        await expect(visitor.page.locator("tbody tr").first.get_by_text(text)).to_be_in_viewport(ratio=1)


async def test_a_hundred_thousand_items_make_a_small_page(visitor):
    await visitor.open("100000 items")
    assert len(await visitor.page.content()) < 100_000
    await visitor.port("Output").get_by_role("link", name="Last items").click()
    await expect(visitor.port("Output").get_by_role("row").last).to_contain_text("user99999@example.com")
    _, content = await visitor.download(visitor.port("Output").get_by_role("link", name="Download"))
    assert [item["json"]["id"] for item in json.loads(content)] == list(range(100_000))


async def test_ten_thousand_node_runs_make_a_small_page(visitor):
    await visitor.open("10000 runs")
    assert len(await visitor.page.content()) < 100_000
    await visitor.choose("Pass")
    await visitor.pane.get_by_label("Run", exact=True).fill("4321")
    await visitor.page.keyboard.press("Enter")
    await expect(visitor.port("Output")).to_contain_text("user4320@example.com")
    await expect(visitor.pane).to_contain_text("Step 8,644 of 10,003")


async def test_a_huge_item_is_cut_and_says_so(visitor):
    await visitor.open("huge item")
    await expect(visitor.port("Output")).to_contain_text("The rest of this item is left out")
    assert len(await visitor.page.content()) < 100_000


async def test_an_execution_that_kept_no_data_says_so(visitor):
    await visitor.open("forgetful")
    await expect(visitor.summary).to_contain_text("No node runs are stored")
