"""The process trees that a benchmark starts. Short-lived members may end while they are being read."""

import asyncio
import os
import shlex
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

PEER = Path(__file__).resolve().parent
KOVAN = shlex.split(os.environ["KOVAN"]) if "KOVAN" in os.environ else [sys.executable, "-m", "kovan"]
TOKEN = "race-token-0123456789"


class Processes:
    """Whatever was started through it is killed when its `with` block ends."""

    def __init__(self):
        self._roots = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self._family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for root in self._roots:
            root.wait()

    def start(self, *command, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        self._roots.append(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL))

    def memory_mib(self):
        """Proportional set size, in which a shared page counts once."""
        total = 0
        for member in self._family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                total += member.memory_full_info().pss
        return total / 2**20

    def _family(self):
        members = []
        for root in self._roots:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(root.pid)
                members += [process, *process.children(recursive=True)]
        return members


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def runner_variables(broker_port):
    """What any runner, kovan's or n8n's, needs to attach to a broker on this port."""
    return {
        "N8N_RUNNERS_TASK_BROKER_URI": f"http://127.0.0.1:{broker_port}",
        "N8N_RUNNERS_AUTH_TOKEN": TOKEN,
        "N8N_RUNNERS_MAX_CONCURRENCY": "64",  # well above every workload's concurrency, so nobody waits for an offer
        "N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT": "0",
        "N8N_RUNNERS_LAUNCHER_LOG_LEVEL": "error",
        "N8N_RUNNERS_EXTERNAL_ALLOW": "numpy,pandas,dateutil",
        "NODE_FUNCTION_ALLOW_BUILTIN": "crypto",
        "GENERIC_TIMEZONE": "UTC",
        "TZ": "UTC",
    }


async def patiently(request):
    """Repeat a request until a starting server answers it with JSON and status 200."""
    async with asyncio.timeout(300):
        while True:
            try:
                async with request() as response:
                    response.raise_for_status()
                    return await response.json()
            except aiohttp.ClientError:
                await asyncio.sleep(0.1)
