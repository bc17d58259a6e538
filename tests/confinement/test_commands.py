"""The promises that need the whole path: `kovan runner` and `kovan run` as users start them."""

import json
import subprocess
import sys

from tests.support.hosts import NO_SECCOMP, PRELUDE
from tests.support.runner_broker import N8nBroker
from tests.support.runner_process import RunnerProcess

_SMALL_THREADS = """
import os, threading, time
threading.stack_size(max(32768, os.sysconf("SC_THREAD_STACK_MIN")))
for _ in range(800):
    threading.Thread(target=time.sleep, args=[20]).start()
time.sleep(20)
"""


def kovan(*arguments, host="", **variables):
    command = [sys.executable, "-c", f"{PRELUDE}{host}\nfrom kovan.cli import main\nraise SystemExit(main())"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, env=variables, timeout=60)


def export(path, *steps):
    steps = [("manualTrigger", 1, {}), *steps]
    nodes = [
        {"name": f"N{n}", "type": f"n8n-nodes-base.{kind}", "typeVersion": version, "parameters": parameters}
        for n, (kind, version, parameters) in enumerate(steps)
    ]
    links = {f"N{n - 1}": {"main": [[{"node": f"N{n}", "type": "main", "index": 0}]]} for n in range(1, len(steps))}
    path.write_text(json.dumps({"nodes": nodes, "connections": links}))
    return str(path)


async def test_threads_are_no_way_round_the_memory_limit():
    async with N8nBroker() as n8n, RunnerProcess(n8n, "python", KOVAN_MEMORY_MIB=64):
        assert "KOVAN_MEMORY_MIB" in (await n8n.run("python", _SMALL_THREADS)).message


async def test_without_seccomp_the_runner_takes_no_task():
    async with N8nBroker() as n8n:
        variables = {"N8N_RUNNERS_TASK_BROKER_URI": n8n.url, "N8N_RUNNERS_AUTH_TOKEN": n8n.token}
        ran = kovan("runner", host=NO_SECCOMP, N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT="0", **variables)
    assert ran.returncode != 0
    assert "this host has no seccomp filters" in ran.stderr


def test_without_seccomp_run_takes_javascript_and_refuses_python(tmp_path):
    javascript = export(tmp_path / "a.json", ("code", 2, {"jsCode": "return [{n: 42}]"}))
    python = export(tmp_path / "b.json", ("code", 2, {"language": "pythonNative", "pythonCode": "return [{'n': 42}]"}))
    assert "42" in kovan("run", javascript, host=NO_SECCOMP).stdout
    refused = kovan("run", python, host=NO_SECCOMP)
    assert refused.returncode != 0
    assert "this host has no seccomp filters" in refused.stderr


def test_tasks_run_where_proc_hides_other_processes(tmp_path):
    python = export(tmp_path / "a.json", ("code", 2, {"language": "pythonNative", "pythonCode": "return [{'n': 42}]"}))
    script = 'mount -t proc -o hidepid=ptraceable proc /proc && exec "$@"'
    host = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script, "sh"]
    ran = subprocess.run([*host, sys.executable, "-m", "kovan", "run", python], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)[0]["json"] == {"n": 42}


def test_item_data_is_never_evaluated(tmp_path):
    text = '={{ 6 * 7 }}\'"`${6 * 7}`"""\nraise SystemExit'
    values = [{"name": "a", "value": "={{ $json.text }}"}, {"name": "b", "value": "={{ [$json.text].join() }}"}]
    workflow = export(
        tmp_path / "a.json",
        ("code", 2, {"jsCode": f"return [{{text: {json.dumps(text)}}}]"}),
        ("set", 2, {"values": {"string": values}}),
        ("code", 2, {"language": "pythonNative", "pythonCode": "return _items"}),
    )
    (item,) = json.loads(kovan("run", workflow).stdout)
    assert item["json"] == {"text": text, "a": text, "b": text}
