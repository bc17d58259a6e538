"""Signing in, tenants, the list, and what workflows and other sites cannot do to the pages."""

import sqlite3
from contextlib import closing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from tests.support import served_workflows
from tests.support.engines import chain, code, node, shared_loop
from tests.support.served_workflows import webhook
from tests.support.serving import TOKEN
from tests.support.shown_workflows import named, with_markup
from tests.support.visitors import run_until, signed_in

pytestmark = shared_loop

MARKUP = "</title></pre></text></script>\"'><img src=x id=injected>{{7*7}}"
PAGE = b"<script>document.title = 'ran'</script>"
FILES = f"""const page = {PAGE.decode()!r};
const file = (text, name) => this.helpers.prepareBinaryData(Buffer.from(text), name, 'text/html');
const binary = {{ small: await file(page, 'größe.html'), large: await file(page.repeat(5000), 'large.html') }};
return [{{ json: {{}}, binary }}];"""
WAITS = chain(node("Wait", "wait", 1.1, {"amount": 1, "unit": "days"}))
ECHO = served_workflows.node("respondToWebhook", respondWith="text", responseBody="={{ $json.query.html }}")
WORKFLOWS = {
    "": [
        with_markup(MARKUP) | {"id": "markup"},
        named("waits", WAITS),
        named("fine", chain()),
        served_workflows.chain("echo", webhook("echo", "responseNode", "GET"), ECHO),
    ],
    "acme": [named("ours", chain()), named("borrows", chain(node("Pass", "noOp")))],
    "zeta": [named("theirs", WAITS), named("files", chain(code("Files", FILES)))],
}


async def status_of(served, execution_id):
    return (await served.api("GET", f"executions/{execution_id}"))[1]["status"]


async def form_key(visitor):
    return await visitor.page.locator("[name=key]").first.get_attribute("value")


async def test_signing_in_leads_to_the_page_that_was_asked_for(visitor, served):
    page, execution_id = visitor.page, await run_until(served, "fine")
    await visitor.sign_in(f"{execution_id}?node=0", "wrong")
    await expect(page.get_by_role("alert")).to_contain_text("no such token")
    await page.get_by_label("API token").fill(f" {TOKEN} ")
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(f"{served.url}/executions/{execution_id}?node=0")
    [cookie] = await page.context.cookies()
    assert (cookie["httpOnly"], cookie["path"], TOKEN in cookie["value"]) == (True, "/executions", False)
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("API token")).to_be_visible()


async def test_signing_in_leads_to_no_other_place(served):
    for wanted in ("//localhost/elsewhere", "../webhook/echo", "1\r\nx: y"):
        form = {"token": TOKEN, "next": wanted}
        async with served.http.post(f"{served.url}/executions/sign-in", data=form, allow_redirects=False) as response:
            assert response.headers["location"] == "./"


async def test_the_pages_work_behind_a_proxy_that_adds_a_prefix(visitor, served):
    async def forward(request):
        if not request.path.startswith("/under/"):
            return web.Response(status=404)
        url, body = served.url + request.raw_path.removeprefix("/under"), await request.read()
        options = {"headers": request.headers, "data": body or None, "allow_redirects": False}
        async with served.http.request(request.method, url, **options) as response:
            return web.Response(status=response.status, headers=response.headers, body=await response.read())

    page, execution_id = visitor.page, await run_until(served, "waits", "waiting")
    async with RawTestServer(forward) as proxy:
        await page.goto(str(proxy.make_url("/under/")))
        await page.get_by_label("API token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name=f"waits #{execution_id}").click()
        await page.get_by_role("button", name="Cancel").click()
        await expect(visitor.summary.locator(".status")).to_have_text("Canceled")


async def test_an_open_page_and_its_session_outlive_a_restart(visitor, served):
    execution_id = await visitor.open("waits", "waiting")
    await served.kill()
    await expect(visitor.page.get_by_role("status")).to_contain_text("The server does not answer")
    await served.start()
    await served.api("POST", f"executions/{execution_id}/cancel")
    await expect(visitor.summary.locator(".status")).to_have_text("Canceled")
    await expect(visitor.page.get_by_role("status")).to_be_empty()


async def test_a_session_that_is_altered_or_over_opens_nothing(served):
    over = (await signed_in(served))["cookie"]
    with closing(sqlite3.connect(served.home / "kovan.sqlite", timeout=30)) as store, store:
        session_id = over.partition("=")[2].partition(".")[0]
        assert store.execute("UPDATE page_sessions SET expires_at = 1 WHERE id = ?", [session_id]).rowcount == 1
    assert (await served.request("GET", "/executions/", headers={"cookie": over}))[0] == 403
    good = (await signed_in(served))["cookie"]
    mixed = f"{good.partition('.')[0]}.{over.partition('.')[2]}"
    execution_id = await run_until(served, "fine")
    for path in ("", execution_id, f"{execution_id}/items?port=out0"):
        cookies = (good, "", over, mixed, "kovan_session=x.y")
        found = [await served.request("GET", f"/executions/{path}", headers={"cookie": each}) for each in cookies]
        assert found[0][0] == 200 and all(status in (403, 429) and b"Sign in" in page for status, page in found[1:])


async def test_signing_in_as_another_tenant_ends_the_session_of_the_other_tab(visitor, served):
    await run_until(served, "theirs", "waiting", tenant="zeta")
    second = await visitor.page.context.new_page()
    await second.goto(f"{served.url}/executions/")
    await visitor.sign_in(token="acme-token")
    old = await visitor.cookie()
    await second.get_by_label("API token").fill("zeta-token")
    await second.keyboard.press("Enter")
    await expect(second.get_by_role("rowheader").first).to_contain_text("theirs")
    await expect(visitor.page.get_by_text("Tenant acme")).to_have_count(0)
    assert (await served.request("GET", "/executions/", headers=old))[0] == 403


async def test_a_tenant_sees_and_changes_only_its_own(visitor, served):
    await run_until(served, "ours", tenant="acme")
    foreign = await run_until(served, "theirs", "waiting", tenant="zeta")
    await visitor.sign_in(token="acme-token")
    await expect(visitor.page.get_by_role("rowheader")).to_contain_text(["ours"])
    client, base = visitor.page.request, f"{served.url}/executions"
    for query in ("", "?tenant=zeta", "workflows", f"?q={foreign}&tenant=zeta", "?startedAfter=2020-01-01"):
        text = await (await client.get(f"{base}/{query}")).text()
        assert "theirs" not in text and "Go to execution" not in text
    for path in ("", "/items?node=0&port=out0", "/file?node=0&port=out0"):
        assert (await client.get(f"{base}/{foreign}{path}")).status == 404
    for action in ("cancel", "retry", "delete"):
        assert (await client.post(f"{base}/{foreign}/{action}", form={"key": await form_key(visitor)})).status == 404
    assert await status_of(served, foreign) == "waiting"


async def test_the_list_filters_pages_and_updates(visitor, served):
    ids = [await run_until(served, "fine") for _ in range(3)]
    await run_until(served, "waits", "waiting")
    page, listed = visitor.page, visitor.page.get_by_role("rowheader")
    await visitor.sign_in("?limit=2&workflowId=fine")
    await expect(listed).to_have_text([f"fine #{ids[2]}", f"fine #{ids[1]}"])
    await page.get_by_role("link", name="Older").click()
    await expect(listed.first).to_have_text(f"fine #{ids[0]}")
    await page.get_by_label("Status").select_option("Waiting")
    await page.get_by_role("button", name="Search").click()
    await expect(page.get_by_text("No execution matches")).to_be_visible()
    await page.get_by_role("combobox", name="Workflow").select_option("All")
    await page.get_by_label("Tenant").select_option("default")
    await page.get_by_role("button", name="Search").click()
    await expect(listed.first).to_contain_text("waits")
    await expect(listed.first).to_have_text(f"waits #{await run_until(served, 'waits', 'waiting')}")


async def test_a_webhooks_page_can_neither_read_nor_cancel(visitor, served):
    execution_id = await visitor.open("waits", "waiting")
    # Even with the form's key, which it has no way to learn.
    form = f"""<form method=post action=/executions/{execution_id}/cancel>
        <input name=key value={await form_key(visitor)}><button>Send</button></form>"""
    await visitor.page.goto(f"{served.url}/webhook/echo?html={form}")
    read = "id => fetch(`/executions/${id}`, {credentials: 'include'}).then(r => r.text(), () => 'refused')"
    assert await visitor.page.evaluate(read, execution_id) == "refused"
    async with visitor.page.expect_response("**/cancel") as answer:
        await visitor.page.get_by_role("button").click()
    assert ((await answer.value).status, await status_of(served, execution_id)) == (403, "waiting")


async def test_a_form_needs_its_key_and_its_origin(visitor, served):
    execution_id = await visitor.open("waits", "waiting")
    url, key = f"{served.url}/executions/{execution_id}/cancel", await form_key(visitor)
    for given, headers in (
        ("", {}),
        (key, {"sec-fetch-site": "same-site"}),
        (key, {"origin": "null"}),
        (key, {"origin": "http://localhost:1"}),
    ):
        assert (await visitor.page.request.post(url, form={"key": given}, headers=headers)).status == 403
    assert await status_of(served, execution_id) == "waiting"
    statuses = [
        (await visitor.page.request.post(url, form={"key": key}, headers={"origin": served.url})).status for _ in "12"
    ]
    assert statuses == [200, 409]


async def test_files_are_saved_and_never_shown(visitor, served):
    await visitor.open("files", tenant="zeta")
    for name, content in (("größe.html", PAGE), ("large.html", PAGE * 5000)):
        link = visitor.pane.get_by_role("link", name=name)
        assert await visitor.download(link) == (name, content)
        headers = (await visitor.page.request.get(await link.evaluate("link => link.href"))).headers
        assert headers["content-type"] == "application/octet-stream"
        assert headers["content-disposition"].startswith("attachment")
        assert headers["content-security-policy"].startswith("sandbox;")


async def test_a_file_of_another_tenant_cannot_be_had_by_its_id(visitor, served):
    theirs = await run_until(served, "files", tenant="zeta")
    record = (await served.api("GET", f"executions/{theirs}?includeData=true"))[1]
    [item] = record["data"]["resultData"]["runData"]["Files"][0]["data"]["main"][0]
    ours = await run_until(served, "borrows", tenant="acme", items=[item])
    await visitor.sign_in(ours, "acme-token")
    url = await visitor.port("Output").get_by_role("link", name="large.html").evaluate("link => link.href")
    assert (await visitor.page.request.get(url)).status == 404


async def test_users_text_stays_text(visitor):
    await visitor.open("markup")
    page = visitor.page
    await expect(visitor.pane.locator(".message")).to_contain_text(MARKUP)
    await expect(visitor.port("Input")).to_contain_text('"half": "\\ud83d"')
    await expect(page.locator("#injected")).to_have_count(0)
    await visitor.choose(MARKUP)
    await expect(visitor.port("Output").get_by_role("columnheader").last).to_have_text(MARKUP)
    await expect(page.locator("#injected")).to_have_count(0)
    await page.get_by_role("link", name="Executions").click()
    await expect(page.get_by_role("row").nth(1)).to_contain_text(MARKUP)
    await expect(page.locator("#injected")).to_have_count(0)
    await page.get_by_role("link", name="Workflows", exact=True).click()
    await expect(page.get_by_role("region", name="Workflows")).to_contain_text(MARKUP)
    await expect(page.locator("#injected")).to_have_count(0)


async def test_the_policy_stops_any_other_script(visitor):
    await visitor.sign_in()
    add = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}))"
    async with visitor.page.expect_console_message():
        await visitor.page.evaluate(add)
    assert await visitor.page.evaluate("window.ran") is None
    visitor.complaints.pop()


@pytest.mark.parametrize(
    "paths, status",
    [
        (("?status=odd", "?cursor=x", "?startedAfter=soon", "{}?node=-1", "{}?node=0&run=0", "{}?out0=x"), 400),
        (("9" * 19, "0", "{}?node=9", "{}?node=0&run=2", "{}/items?port=out7", "{}/file?port=out0&item=5"), 404),
        (("?utm=1", "{}?out0=999999999", "{}?node=&run=", f"?q={'9' * 19}&startedBefore=0001-01-01", "?q=%00"), 200),
    ],
)
async def test_odd_addresses_get_a_page(visitor, served, paths, status):
    execution_id = await visitor.open("fine")
    for path in paths:
        response = await visitor.page.request.get(f"{served.url}/executions/{path.format(execution_id)}")
        assert (path, response.status, "Sign out" in await response.text()) == (path, status, True)
