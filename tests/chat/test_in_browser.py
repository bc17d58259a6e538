"""The hosted chat as a person meets it, in Chromium on the screen of a small phone."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.browsers import chromium
from tests.support.chat_cases import (
    APPROVAL,
    ASK,
    CONVERSING,
    ECHO,
    FAIL,
    LOCKED,
    chat_workflow,
    remembering,
    say,
    talker,
    trigger,
)
from tests.support.served_workflows import assign

pytestmark = pytest.mark.asyncio(loop_scope="module")

TYPED = '"><img src=x onerror=alert(1)></script><i>{{ 1 + 1 }}</i> &amp; ' + "long" * 40
MARKDOWN = (
    "**bold** `a<b` [good](https://a.example/x) [bad](javascript:alert(1)) ![](https://a.example/p)\n```js\n1\n```"
)
CSS = ":root { --chat--header--color: rgb(1, 2, 3) } </style><h2>out</h2>"


def workflows(shop):
    signing_in = {"authentication": "basicAuth", "initialMessages": f"Hello\n{TYPED.replace('{', '')}"}
    texts = {"title": "<i>Shop</i>", "customCss": CSS, "allowedOrigins": "https://a.example"}
    listing = assign("List", output="={{ $json.chatInput }}: {{ $json.files.map(file => file.fileName) }}")
    asking = say("Name", 1.3, "Name?", **ASK), say("Sure", 1.3, "={{ $json.chatInput }}?", **APPROVAL)
    return [
        chat_workflow("locked", trigger(1.1, LOCKED, signing_in, **texts), ECHO),
        chat_workflow("files", trigger(allowFileUploads=True, showWelcomeScreen=True, getStarted="Go"), listing),
        chat_workflow("failing", trigger(), FAIL),
        remembering("slow", trigger(responseMode="streaming", loadPreviousSession="memory"), talker(shop)),
        chat_workflow("asks", CONVERSING, *asking, say("End", 1.3, "=Approved: {{ $json.data.approved }}")),
    ]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with chromium() as browser:
        password = {"username": "ann", "password": "open sesame"}
        page = await browser.new_page(viewport={"width": 320, "height": 568}, http_credentials=password)
        errors = []
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


async def send(page, text):
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


def messages(page):
    return page.get_by_role("log").locator(".chat-message-markdown")


async def test_what_anybody_wrote_stays_text_and_fits_the_screen(served, page):
    await page.goto(f"{served.url}/webhook/locked/chat")
    await send(page, TYPED)
    await expect(messages(page)).to_have_text(["Hello", TYPED.replace("{", ""), TYPED, f"You said {TYPED}"])
    await expect(page.get_by_role("heading")).to_have_text(["<i>Shop</i>"])
    await expect(page.get_by_role("heading")).to_have_css("color", "rgb(1, 2, 3)")
    await send(page, MARKDOWN)
    await expect(messages(page).last.locator("strong, code, pre")).to_have_text(["bold", "a<b", "1"])
    links = await page.get_by_role("link").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://a.example/x", "https://a.example/p"]
    assert await page.locator("img, i").count() == 0
    assert await page.locator("html, main").evaluate_all("all => all.every(each => each.scrollWidth <= 320)")


async def test_an_answer_grows_as_it_is_said_and_is_there_after_a_reload(served, page, gate):
    await page.goto(f"{served.url}/webhook/slow/chat")
    await send(page, "Hi")
    await expect(messages(page).last).to_have_text("You")
    gate.set()
    await expect(page.get_by_role("status")).to_be_empty()
    await page.reload()
    await expect(messages(page)).to_have_text(["Hi there! How can I help?", "Hi", "You said: Hi"])
    await page.get_by_role("button", name="New conversation").click()
    await expect(messages(page)).to_have_count(1)


async def test_files_go_with_a_message(served, page):
    await page.goto(f"{served.url}/webhook/files/chat")
    await page.get_by_role("button", name="Go").click()
    await page.get_by_label("Attach files").set_input_files(
        {"name": "cv.txt", "mimeType": "text/plain", "buffer": b"me"}
    )
    await send(page, "Read")
    await expect(messages(page).last).to_have_text("Read: cv.txt")


async def test_a_failure_is_announced_without_its_cause_and_keeps_what_was_typed(served, page):
    await page.goto(f"{served.url}/webhook/failing/chat")
    await send(page, "Hi")
    await expect(page.get_by_role("alert")).to_have_text("Something went wrong. Try again.")
    await expect(page.get_by_role("textbox")).to_have_value("Hi")


async def test_a_conversation_goes_on_after_a_kill(served, page):
    await page.goto(f"{served.url}/webhook/asks/chat")
    await send(page, "Hi")
    await expect(messages(page).last).to_have_text("Name?")
    await served.kill()
    await expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    await served.start()
    await send(page, "Ann")
    await page.get_by_role("button", name="Approve", exact=True).click()
    await expect(messages(page)).to_contain_text(["Hi", "Name?", "Ann", "Ann?", "Approve", "Approved: true"])
    await expect(messages(page)).to_have_count(7)
