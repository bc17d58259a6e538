"""Forms as a person meets them, in Chromium: with JavaScript switched off unless a test says otherwise."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.backends import BACKENDS
from tests.support.browsers import chromium
from tests.support.form_cases import (
    CASES,
    CREDENTIAL,
    EVERY_FIELD,
    FAIL,
    LOCKED,
    check_against_n8n,
    ending,
    field,
    form_workflow,
    page,
    respond,
    trigger,
    wait,
)
from tests.support.served_workflows import assign, node
from tests.support.serving import output_of, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

TYPED = '"><img src=x onerror=alert(1)><b>{{ 1 + 1 }}</b> &amp; C:\\new'
SCRIPTED = """<b id="x">bold</b><script>document.title = "ran"</script><img src="/executions" onerror="alert(1)">
<a href="javascript:alert(1)">link</a><form action="/executions"><input name="password"></form>"""
PDF = {"name": "cv.pdf", "mimeType": "application/pdf", "buffer": b"%PDF" * 30_000}  # too large to stay in its item
CHECKED = [
    field("Name", requiredField=True),
    field("Story", "textarea"),
    field("Email", "email"),
    field("Toppings", "checkbox", "a", "b", "c", limitSelection="range", minSelections=2, maxSelections=3),
    field("CV", "file", acceptFileTypes="pdf"),
    field("Secret", "password"),
]
DEFAULTS = [
    field("Name", defaultValue="Ann"),
    field("City", defaultValue="Oslo"),
    field("Day", "date", defaultValue="2030-01-31T00:00:00"),
    field("Size", "dropdown", "S", "M", defaultValue="M"),
    field("Extras", "checkbox", "a", "b", "c", defaultValue="a, c"),
    EVERY_FIELD[10],
]
PAGES = [
    trigger(field("Name"), options={"buttonLabel": "Next"}),
    page("Upload", field("CV", "file"), field("City"), options={"formDescription": "=Hello, <i>{{ $json.Name }}</i>"}),
    ending(respondWith="returnBinary", inputDataFieldName="CV", completionTitle="={{ $('Start').item.json.Name }}"),
]
SHOWN = "=<style>h1 { color: rgb(0, 128, 0) }</style><h1>{{ $json.Name }}</h1>"
CSS = ":root { --color-submit-btn-bg: rgb(1, 2, 3) } </style><h2>out</h2>"
NODES = {
    "every": [trigger(*EVERY_FIELD, field("CV", "file"))],
    "checked": [trigger(*CHECKED)],
    "defaults": [trigger(*DEFAULTS)],
    "pages": PAGES,
    "marked-up": [
        trigger(
            field("Name"), {"fieldType": "html", "html": SCRIPTED}, formDescription=SCRIPTED, options={"customCss": CSS}
        ),
        ending(respondWith="showText", responseText=SHOWN + SCRIPTED),
    ],
    "slow": [trigger(), node("wait", resume="webhook"), ending(completionTitle="Done")],
    "locked": [
        trigger(authentication="basicAuth", extra=LOCKED),
        wait(field("Verdict"), incomingAuthentication="basicAuth", extra=LOCKED),
        ending(respondWith="redirect", redirectUrl="={{ $execution.resumeFormUrl.split('/form-')[0] }}/healthz"),
    ],
    "responds": [
        trigger(version=2.1, path="responds", responseMode="responseNode"),
        respond("text", responseBody=SHOWN),
    ],
    "fails": [trigger(responseMode="lastNode"), assign(a=1), FAIL],
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as started:
        yield started


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    workflows = [form_workflow(name, *nodes) for name, nodes in NODES.items()]
    async with serving(
        tmp_path_factory.mktemp("served"), workflows, KOVAN_CREDENTIALS=json.dumps([CREDENTIAL])
    ) as running:
        yield running


@asynccontextmanager
async def opened(browser, served, path, *, script=False, **settings):
    """On a small phone."""
    phone = {"width": 320, "height": 640}
    async with await browser.new_context(java_script_enabled=script, viewport=phone, **settings) as context:
        tab = await context.new_page()
        await tab.goto(f"{served.url}/form/{path}")
        yield tab


async def send(tab, **texts):
    for label, text in texts.items():
        await tab.get_by_label(label).fill(text)
    await tab.locator("#submit-btn").click()


async def has_heading(tab, text):
    await expect(tab.get_by_role("heading", level=1)).to_have_text(text)


async def test_every_kind_of_field_has_a_label_fits_a_phone_and_reaches_the_item(browser, served):
    typed = {
        "Text": TYPED,
        "Textarea": "a\nb",
        "Number": "1.5",
        "Email": "a@b.co",
        "Password": "p",
        "Date": "2030-01-31",
    }
    async with opened(browser, served, "every") as tab:
        assert await tab.evaluate("document.documentElement.scrollWidth") == 320
        for label, text in typed.items():
            await tab.get_by_label(label, exact=True).fill(text)
        await tab.get_by_label("One").select_option("b")
        await tab.get_by_role("group", name="Many").get_by_label("c").check()
        await tab.get_by_role("group", name="Radio").get_by_role("radio", name="b").check()
        await tab.get_by_label("CV").set_input_files(PDF)
        await send(tab)
        await has_heading(tab, "Form submitted")
    [item] = output_of(await served.reaches("every", "success"), "Start")
    del item["submittedAt"]
    assert item == typed | {
        "Textarea": "a\r\nb",
        "Number": 1.5,
        "One": "b",
        "Many": ["c"],
        "Boxes": [],
        "Radio": "b",
        "source": "web",
        "note": "<b>Hi</b>",
        "CV": [{"filename": "cv.pdf", "mimetype": "application/pdf", "size": 120_000}],
        "formMode": "production",
    }


async def test_the_server_shows_each_problem_by_its_field_and_keeps_what_was_typed(browser, served):
    story = f"\n</textarea>{TYPED}"
    async with opened(browser, served, "checked") as tab:
        await tab.get_by_label("b", exact=True).check()
        await tab.get_by_label("CV").set_input_files(PDF | {"name": "cv.exe"})
        await send(tab, Name="  ", Story=story, Email="ann@nowhere", Secret="hush")
        await expect(tab.get_by_role("alert").get_by_role("link")).to_have_count(4)
        await expect(tab.get_by_role("alert")).to_be_focused()
        await expect(tab.get_by_label("Name")).to_have_accessible_description("This field is required.")
        await expect(tab.get_by_label("Email")).to_have_accessible_description(re.compile("Enter an email address"))
        await expect(tab.get_by_label("CV")).to_have_accessible_description(re.compile("cv.exe is not of an accepted"))
        await expect(tab.get_by_role("group")).to_have_accessible_description(re.compile("Choose from 2 to 3"))
        await expect(tab.get_by_label("Story")).to_have_value(story)
        await expect(tab.get_by_label("b", exact=True)).to_be_checked()
        assert "hush" not in await tab.content()
        assert await served.executions(workflowId="checked") == []
        await tab.get_by_label("c", exact=True).check()
        await send(tab, Name="Ann", Email="ann@example.com")
        await has_heading(tab, "Form submitted")
    assert output_of(await served.reaches("checked", "success"), "Start")[0]["Toppings"] == ["b", "c"]


async def test_defaults_and_the_query_fill_a_form_in(browser, served):
    async with opened(browser, served, 'defaults?City="><b>Rome&source=mail') as tab:
        await send(tab)
        await has_heading(tab, "Form submitted")
    [item] = output_of(await served.reaches("defaults", "success"), "Start")
    assert list(item.values())[:6] == ["Ann", '"><b>Rome', "2030-01-31", "M", ["a", "c"], "mail"]
    assert item["formQueryParameters"] == {"City": '"><b>Rome', "source": "mail"}


async def through_pages_with_a_kill(browser, served):
    async with opened(browser, served, "pages?City=Oslo") as tab:
        await send(tab, Name=TYPED)
        await expect(tab.locator(".message i")).to_have_text(TYPED)
        await expect(tab.get_by_role("button", name="Next")).to_be_visible()
        await tab.get_by_label("CV").set_input_files(PDF)
        await served.restart()
        async with tab.expect_download() as started:
            await send(tab)
        download = await started.value
        assert (download.suggested_filename, (await download.path()).read_bytes()) == ("cv.pdf", PDF["buffer"])
        await has_heading(tab, TYPED)
    assert output_of(await served.reaches("pages", "success"), "End")[0]["City"] == "Oslo"


async def test_a_form_goes_on_when_its_server_is_killed_between_two_pages(browser, served):
    await through_pages_with_a_kill(browser, served)


async def test_in_queue_mode_a_workers_replies_arrive_and_a_form_outlives_a_kill(browser, tmp_path):
    cases = ("last-node-fails", "respond-redirect", "page-then-wait", "wait-responds")
    workflows = [form_workflow("pages", *PAGES), *(form_workflow(name, *CASES[name][0]) for name in cases)]
    async with serving(tmp_path, workflows, **BACKENDS["queue"]()) as queued:
        await asyncio.gather(*(check_against_n8n(queued, name) for name in cases))
        await through_pages_with_a_kill(browser, queued)


async def test_an_authors_markup_is_shown_but_cannot_act(browser, served):
    async with opened(browser, served, "marked-up", script=True) as tab:
        await expect(tab.locator("b")).to_have_text(["bold", "bold"])
        await expect(tab.locator("#submit-btn")).to_have_css("background-color", "rgb(1, 2, 3)")
        await expect(tab.locator("main script, [onerror], main [href], main [src], h2, form form")).to_have_count(0)
        assert await tab.evaluate("origin") == "null"
        # Should markup ever get past the sanitiser, the policy still keeps it from running.
        await tab.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
        assert await tab.evaluate("typeof ran") == "undefined"
        await send(tab, Name=TYPED)
        await has_heading(tab, TYPED)
        await expect(tab.locator("h1")).to_have_css("color", "rgb(0, 128, 0)")
        await expect(tab.locator("script, [onerror], form, input")).to_have_count(0)
        assert (await tab.title(), await tab.evaluate("origin")) == ("Sign up", "null")


@pytest.mark.parametrize("script", [False, True])
async def test_a_slow_workflow_shows_that_it_works_and_then_goes_on_by_itself(browser, served, script):
    async with opened(browser, served, "slow", script=script) as tab:
        # Only the "one moment" page makes these requests.
        async with tab.expect_request(re.compile("n8n-execution-status" if script else "patient")) as asked:
            await tab.locator("#submit-btn").click(no_wait_after=True)
        execution, signature = re.search(r"form-waiting/(\d+).*signature=(\w+)", (await asked.value).url).groups()
        assert (await served.request("GET", f"/webhook-waiting/{execution}?signature={signature}"))[0] == 200
        await has_heading(tab, "Done")


async def test_a_password_is_asked_for_and_the_ending_redirects(browser, served):
    async with opened(browser, served, "locked", http_credentials={"username": "ada", "password": "p:ss"}) as tab:
        await send(tab, Name="Ann")
        await has_heading(tab, "Approve")
        await send(tab, Verdict="yes")
        await expect(tab).to_have_url(re.compile("/healthz$"))
    assert output_of(await served.reaches("locked", "success"), "End")[0]["Verdict"] == "yes"


@pytest.mark.parametrize(("path", "heading"), [("responds", TYPED), ("fails", "Something went wrong")])
async def test_the_executions_reply_becomes_a_page(browser, served, path, heading):
    async with opened(browser, served, path) as tab:
        await send(tab, Name=TYPED)
        await has_heading(tab, heading)
