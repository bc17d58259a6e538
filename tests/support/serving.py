"""A real `kovan serve`, in a process group of its own."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

import aiohttp

TOKEN = "operator-token"
FINAL = ("success", "error", "canceled", "crashed")


@cache
def _empty_store():
    """Migrating takes a second, so it is done once."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "kovan.sqlite")
    command = [sys.executable, "-m", "kovan_engine.storage.migrations"]
    subprocess.run(command, input=f"sqlite:///{path}".encode(), check=True)
    return folder, path


def migrated_home(home):
    home.mkdir(parents=True, exist_ok=True)
    shutil.copy(_empty_store()[1], home)
    return home


async def eventually(check, timeout_s=30):
    """Wait until the coroutine function gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (found := await check()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)
    return found


class Served:
    def __init__(self, root, http, environment):
        self.folder, self.home, self.log = root / "workflows", migrated_home(root / "home"), root / "log"
        self.folder.mkdir(exist_ok=True)
        self.http = http
        self.environment = {**os.environ, "KOVAN_HOME": str(self.home), "KOVAN_API_TOKEN": TOKEN, **environment}
        self.token = TOKEN
        self.port = 0
        self.process = None

    @property
    def url(self):
        return f"http://localhost:{self.port}"

    def write(self, workflow, subfolder=""):
        path = self.folder / subfolder / f"{workflow['name']}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(workflow))
        return path

    async def start(self):
        with self.log.open("a") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "kovan", "serve", self.folder, "--port", str(self.port)),
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        line = await self.process.stdout.readline()
        assert line, self.log.read_text()
        self.port = int(line.rpartition(b":")[2])

    async def kill(self):
        """The server, its runner and every sandbox."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()

    async def restart(self):
        await self.kill()
        await self.start()

    async def request(self, method, path, **options):
        """The status, and the body: parsed if it is JSON."""
        async with self.http.request(method, path if "://" in path else self.url + path, **options) as response:
            body = await response.read()
            return response.status, json.loads(body) if body and "json" in response.content_type else body

    async def hook(self, path, body=None, **options):
        return await self.request("POST", f"/webhook/{path}", json=body, **options)

    async def api(self, method, path, token=None, **options):
        token = token or self.token
        return await self.request(method, f"/api/v1/{path}", headers={"authorization": f"Bearer {token}"}, **options)

    async def executions(self, **query):
        return (await self.api("GET", "executions", params={"limit": 1000} | query))[1]["data"]

    async def all_executions(self, **query):
        while page := await self.executions(**query):
            for execution in page:
                yield execution
            query["cursor"] = page[-1]["id"]

    async def reaches(self, workflow_id, *statuses):
        """The whole record of the workflow's newest execution, once it has one of the statuses."""

        async def newest():
            return [
                each for each in await self.executions(workflowId=workflow_id, limit=1) if each["status"] in statuses
            ]

        [found] = await eventually(newest)
        return (await self.api("GET", f"executions/{found['id']}?includeData=true"))[1]

    async def command(self, *arguments):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "kovan", *arguments), env=self.environment, stdout=-1, stderr=-1
        )
        output, errors = await process.communicate()
        return process.returncode, output.decode() + errors.decode()


@asynccontextmanager
async def serving(root, workflows=(), **environment):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        served = Served(root, http, environment)
        for workflow in workflows:
            served.write(workflow)
        try:
            await served.start()
            yield served
        finally:
            await served.kill()


def output_of(record, node):
    """The JSON of the items on the first output of the node's last run."""
    return [item["json"] for item in record["data"]["resultData"]["runData"][node][-1]["data"]["main"][0]]
