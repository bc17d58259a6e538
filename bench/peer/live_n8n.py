"""A real n8n, driven through the REST API that its editor uses."""

import asyncio
import base64
import contextlib
import json
import tempfile

import aiohttp

from bench.peer.processes import PEER, TOKEN, Processes, free_port, patiently
from bench.peer.verdicts import NoRecord

OWNER = {"email": "owner@example.com", "firstName": "Test", "lastName": "Owner", "password": "Peer-pass-1"}


class LiveN8n:
    def __init__(self, url, http):
        self.url, self.http = url, http

    async def call(self, method, path, body=None):
        async with self.http.request(method, f"{self.url}/rest{path}", json=body) as response:
            if not response.ok:
                raise NoRecord(f"n8n refused it: {(await response.text())[:300]}")
            return (await response.json()).get("data")

    async def activate(self, workflow):
        saved = await self.call("POST", "/workflows", workflow | {"active": False})
        await self.call("POST", f"/workflows/{saved['id']}/activate", {"versionId": saved["versionId"]})

    async def execute(self, workflow):
        """Run a workflow from its manual trigger, and return the execution's record."""
        saved = await self.call("POST", "/workflows", {"name": "case", "settings": {}, "active": False, **workflow})
        trigger = next(node["name"] for node in workflow["nodes"] if node["type"].endswith(".manualTrigger"))
        run = {"triggerToStartFrom": {"name": trigger}, "workflowData": saved}  # older releases need the second
        started = await self.call("POST", f"/workflows/{saved['id']}/run", run)
        path = f"/executions/{started['executionId']}"
        for _ in range(3000):
            execution = await self.call("GET", path)
            # n8n 1.123 can give the last status before the data.
            if execution["status"] not in ("new", "running", "waiting") and execution["data"] != "[]":
                data = unflatten(execution["data"])
                await self._download_files(data["resultData"]["runData"])
                return {"status": execution["status"], "data": data}
            await asyncio.sleep(0.04)
        await self.call("POST", f"{path}/stop")
        raise NoRecord("the execution did not end")

    async def _download_files(self, run_data):
        """n8n keeps most files on its disk. Put the content of each in its `data`, as base64."""
        outputs = [each for runs in run_data.values() for run in runs for each in run.get("data", {}).get("main") or ()]
        files = [file for output in outputs for item in output or () for file in (item.get("binary") or {}).values()]
        for file in files:
            if isinstance(file, dict) and file.get("id"):
                query = {"id": file["id"], "action": "download"}
                async with self.http.get(f"{self.url}/rest/binary-data", params=query) as response:
                    if not response.ok:
                        raise NoRecord(f"n8n did not give the file {file['id']}: {response.status}")
                    file["data"] = base64.b64encode(await response.read()).decode()


@contextlib.asynccontextmanager
async def signed_in(url):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        n8n = LiveN8n(url, http)
        settings = await patiently(lambda: http.get(f"{url}/rest/settings"))
        if settings["data"]["userManagement"]["showSetupOnFirstLoad"]:
            await patiently(lambda: http.post(f"{url}/rest/owner/setup", json=OWNER))
        else:
            await n8n.call("POST", "/login", {"emailOrLdapLoginId": OWNER["email"], "password": OWNER["password"]})
        yield n8n


@contextlib.asynccontextmanager
async def new_n8n():
    """Start one on free ports, with no runner. Gives it, its processes and its broker's port."""
    port, broker_port = free_port(), free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Processes() as processes:
        ports = {"N8N_PORT": port, "N8N_RUNNERS_BROKER_PORT": broker_port}
        processes.start(PEER / "n8n", N8N_USER_FOLDER=folder, N8N_RUNNERS_AUTH_TOKEN=TOKEN, **ports)
        async with signed_in(f"http://127.0.0.1:{port}") as n8n:
            await patiently(lambda: n8n.http.get(f"{n8n.url}/healthz/readiness"))
            yield n8n, processes, broker_port


def unflatten(text):
    """n8n stores execution data as one array in which every string is an index into that array."""
    table = json.loads(text)
    # In place, because an error can hold objects that refer to each other.
    for entry in table:
        if isinstance(entry, dict | list):
            for key, value in list(entry.items() if isinstance(entry, dict) else enumerate(entry)):
                entry[key] = table[int(value)] if isinstance(value, str) else value
    return table[0]
