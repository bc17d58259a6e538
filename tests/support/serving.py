"""A real `kovan serve`, and in queue mode real workers, each in a process group of its own."""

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

from tests.support.servers import free_port

TOKEN = "the-operator-token"
FINAL = ("success", "error", "canceled", "crashed")
# Importing aiohttp parses the certificate of every public authority: a tenth of a start. No test needs one.
_NO_AUTHORITIES = {"SSL_CERT_FILE": os.devnull}


@cache
def _empty_store():
    """Migrating takes a second, so it is done once."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "kovan.sqlite")
    command = [sys.executable, "-m", "kovan_engine.hosting.storage.migrations"]
    subprocess.run(command, input=f"sqlite:///{path}".encode(), check=True)
    return folder, path


def migrated_home(home):
    home.mkdir(parents=True, exist_ok=True)
    shutil.copy(_empty_store()[1], home)
    return home


async def eventually(check, timeout_s=60):
    """Wait until the coroutine function gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.02
    while True:
        is_late = time.monotonic() > deadline  # asked first, since a slow check may tell of a time long past
        if found := await check():
            return found
        assert not is_late, "it never happened"
        await asyncio.sleep(pause_s)
        pause_s = min(1.1 * pause_s, 0.1)  # each check costs a server CPU time


class Process:
    """A command that says on its first line on which port it listens."""

    def __init__(self, log):
        self.log = log
        self.port = 0
        self.process = None

    async def run(self, environment, *arguments):
        with self.log.open("a") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "kovan", *arguments),
                env=environment,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        line = await self.process.stdout.readline()
        assert line, self.log.read_text()
        self.port = int(line.rpartition(b":")[2])

    def signal(self, number):
        """It goes to the process, its runner and every sandbox."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    async def kill(self):
        if self.process:
            self.signal(signal.SIGKILL)
            await self.process.wait()


class Served(Process):
    """In queue mode it starts and is killed with `worker_count` workers."""

    def __init__(self, root, http, environment, worker_count=1):
        super().__init__(root / "log")
        self.folder, self.home = root / "workflows", migrated_home(root / "home")
        self.folder.mkdir(exist_ok=True)
        self.http = http
        own = {"KOVAN_HOME": str(self.home), "KOVAN_API_TOKEN": TOKEN}
        self.environment = os.environ | _NO_AUTHORITIES | own | environment
        self.token = TOKEN
        self.workers = []
        self.worker_count = worker_count

    @property
    def queued(self):
        return self.environment.get("EXECUTIONS_MODE") == "queue"

    @property
    def url(self):
        return f"http://localhost:{self.port}"

    def write(self, workflow, subfolder=""):
        path = self.folder / subfolder / f"{workflow['name']}.json"
        path.parent.mkdir(exist_ok=True)
        (draft := self.folder.with_name("draft")).write_text(json.dumps(workflow))
        return draft.replace(path)  # in one step, or a running server might read half of it

    async def start(self):
        self.port = self.port or free_port()  # workers start at the same time and must know it, and a restart keeps it
        workers = [self.add_worker() for _ in range(self.worker_count if self.queued else 0)]
        await asyncio.gather(self.run(self.environment, "serve", self.folder, "--port", str(self.port)), *workers)

    async def add_worker(self, **environment):
        own = {"WEBHOOK_URL": self.url, "QUEUE_HEALTH_CHECK_ACTIVE": "true", "QUEUE_HEALTH_CHECK_PORT": "0"}
        own["KOVAN_HOME"] = str(self.home / "none")  # it shares no file with the server
        self.workers.append(worker := Process(self.log))
        await worker.run(self.environment | own | environment, "worker")
        await self.readiness(worker, 200)
        return worker

    async def readiness(self, process, status):
        async def has_it():
            return (await self.request("GET", f"http://127.0.0.1:{process.port}/healthz/readiness"))[0] == status

        await eventually(has_it, 60)

    async def kill(self):
        workers, self.workers = self.workers, []
        await asyncio.gather(super().kill(), *(worker.kill() for worker in workers))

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

    async def all_records(self, **query):
        async for execution in self.all_executions(**query):
            yield (await self.api("GET", f"executions/{execution['id']}?includeData=true"))[1]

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
async def serving(root, workflows=(), worker_count=1, start=True, **environment):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        served = Served(root, http, environment, worker_count)
        for workflow in workflows:
            served.write(workflow)
        try:
            if start:
                await served.start()
            yield served
        finally:
            await served.kill()


def output_of(record, node):
    """The JSON of the items on the first output of the node's last run."""
    return [item["json"] for item in record["data"]["resultData"]["runData"][node][-1]["data"]["main"][0]]
