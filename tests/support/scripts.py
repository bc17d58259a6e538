"""A real broker and runner for tests of scripts, and ways to see what a script leaves behind."""

import contextlib
import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

import httpx
import psutil

TOKEN = "scripts-test-token-0123456789abcdef"
ENVIRONMENT = {"KOVAN_JAVASCRIPT_RUNTIME": "auto", "N8N_RUNNERS_EXTERNAL_ALLOW": "numpy,pandas,matplotlib"}
WHERE = "import os\n[os.getpid(), os.getcwd()]"


class Served(NamedTuple):
    url: str
    token: str
    runner: subprocess.Popen | None


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_runner(url, tls=True):
    with httpx.Client(verify=tls, trust_env=False, timeout=90) as http:
        wait_until(lambda: http.get(f"{url}/healthz/readiness").status_code == 200)


def wait_until_gone(pid, folder):
    wait_until(lambda: not psutil.pid_exists(pid) and not (os.path.isdir(folder) and os.listdir(folder)))


@contextlib.contextmanager
def started(*arguments, variables, **options):
    command = [sys.executable, "-m", "kovan", *arguments]
    with subprocess.Popen(command, env=os.environ | variables, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def listening_url(process):
    return next(entry for line in process.stderr if (entry := json.loads(line))["event"] == "listening")["url"]


@contextlib.contextmanager
def broker_and_runner(languages=("javascript", "python"), **variables):
    variables = (
        ENVIRONMENT | {"N8N_RUNNERS_AUTH_TOKEN": TOKEN, "N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT": "0"} | variables
    )
    with started("broker", "--port", "0", variables=variables, stderr=subprocess.PIPE) as broker:
        url = listening_url(broker)
        if not languages:
            yield Served(url, TOKEN, None)
            return
        with started("runner", *languages, variables=variables | {"N8N_RUNNERS_TASK_BROKER_URI": url}) as runner:
            wait_for_runner(url)
            yield Served(url, TOKEN, runner)
