"""`kovan runner` as an operator starts it: a process with variables, a log and a health port."""

import asyncio
import contextlib
import json
import os
import sys

import aiohttp
import psutil

from kovan_sandboxes.confinement.scratch.grant import FILE_PROXY_NAME

_KEPT = ("PATH", "HOME", "XDG_CACHE_HOME")


async def until(condition, timeout_s=60):
    """Wait for something that gives no signal, and return what `condition` then gives."""
    async with asyncio.timeout(timeout_s):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def write_tenants(path, brokers, tables=None, head=""):
    """A kovan.toml with a tenant for each broker. `tables` has more lines for some of them."""
    tenants = [
        f'[tenants.{name}]\nbroker = "{broker.url}"\ntoken = "{broker.token}"\n{(tables or {}).get(name, "")}\n'
        for name, broker in brokers.items()
    ]
    path.write_text("\n".join([head, *tenants]))
    return path


class RunnerProcess:
    def __init__(self, broker=None, *arguments, **variables):
        self._arguments = [str(argument) for argument in arguments]
        self._environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self._environment |= {"N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT": "0", "KOVAN_HEALTH_HOST": "127.0.0.1"}
        if broker:
            self._environment |= {"N8N_RUNNERS_TASK_BROKER_URI": broker.url, "N8N_RUNNERS_AUTH_TOKEN": broker.token}
        self._environment |= {name: str(value) for name, value in variables.items()}
        self.lines = []

    async def __aenter__(self):
        command = [sys.executable, "-m", "kovan", "runner", *self._arguments]
        self.process = await asyncio.create_subprocess_exec(
            *command, env=self._environment, stderr=asyncio.subprocess.PIPE, limit=1 << 24
        )
        self._reading = asyncio.create_task(self._read_log())
        return self

    async def __aexit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.exit_status()
        assert not self.events("internal_error"), self.lines[1:]

    def events(self, name):
        return [entry for line in self.lines if line.startswith("{") and (entry := json.loads(line))["event"] == name]

    async def event(self, name, count=1):
        return (await until(lambda: self.events(name)[count - 1 :]))[0]

    async def exit_status(self):
        async with asyncio.timeout(30):
            await self._reading
            return await self.process.wait()

    async def url(self):
        return f"http://127.0.0.1:{(await self.event('listening'))['port']}"

    async def get(self, path, **options):
        async with aiohttp.request("GET", await self.url() + path, **options) as response:
            return response.status, await response.text()

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def sandboxes(self):
        """The children of the fork servers."""
        found = []
        for server in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child for child in server.children() if child.name() != FILE_PROXY_NAME]
        return [sandbox for sandbox in found if is_alive(sandbox)]

    async def _read_log(self):
        async for line in self.process.stderr:
            self.lines.append(line.decode())
