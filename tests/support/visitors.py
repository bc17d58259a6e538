"""Someone who uses the execution pages."""

from pathlib import Path

from tests.support.serving import FINAL, TOKEN, eventually


async def run_until(served, workflow_id, *statuses, **given):
    """Start an execution, and give its id once it has one of the statuses, or else has ended."""
    status, started = await served.api("POST", "executions", json={"workflowId": workflow_id, **given})
    assert status == 201, started

    async def is_there():
        return (await served.api("GET", f"executions/{started['id']}"))[1]["status"] in (statuses or FINAL)

    await eventually(is_there, 100)
    return started["id"]


async def signed_in(served):
    """The headers of a browser that has signed in."""
    async with served.http.post(
        f"{served.url}/executions/sign-in", data={"token": TOKEN}, allow_redirects=False
    ) as got:
        return {"cookie": got.headers["set-cookie"].partition(";")[0]}


class Visitor:
    def __init__(self, page, served=None):
        self.page, self.served = page, served
        self.complaints, self.requested = [], []
        self.pane = page.locator(".pane:visible")
        self.summary = page.locator("#summary")
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and self.complaints.append(said.text))
        page.on("request", lambda request: self.requested.append(request.url))

    async def sign_in(self, path="", token=TOKEN):
        await self.page.goto(f"{self.served.url}/executions/{path}")
        await self.page.get_by_label("API token").fill(token)
        async with self.page.expect_navigation():
            await self.page.keyboard.press("Enter")

    async def cookie(self):
        """The headers with which another client could use this session."""
        [cookie] = await self.page.context.cookies()
        return {"cookie": f"{cookie['name']}={cookie['value']}"}

    async def open(self, workflow_id, *statuses, **given):
        execution_id = await run_until(self.served, workflow_id, *statuses, **given)
        await self.sign_in(execution_id)
        return execution_id

    def node(self, name):
        return self.page.get_by_role("region", name="Workflow", exact=True).get_by_role("link", name=f"{name}:")

    async def choose(self, name):
        await self.node(name).click()
        await self.pane.get_by_role("heading", name=name, exact=True).wait_for()

    def port(self, title):
        return self.pane.get_by_role("group", name=title, exact=True)

    async def download(self, link):
        async with self.page.expect_download() as began:
            await link.click()
        saved = await began.value
        return saved.suggested_filename, Path(await saved.path()).read_bytes()
