"""Refresh tokens that work only once, under real servers, workers and `kovan run`."""

import asyncio
import json
import subprocess
import sys

import psutil

from tests.support.backends import new_queue
from tests.support.served_workflows import node
from tests.support.serving import eventually, serving


def when(check):
    async def holds():
        return check()

    return eventually(holds)


async def test_a_files_token_outlives_a_kill_until_the_operator_replaces_it(tmp_path, vendor):
    (file := tmp_path / "home/credentials/vendor.json").parent.mkdir(parents=True)
    file.write_text(json.dumps(first := vendor.credential()))
    async with serving(tmp_path, [vendor.workflow()]) as served:
        vendor.gate.clear()
        vendor.drops = True
        doomed = asyncio.create_task(served.hook("call"))
        await when(lambda: vendor.refreshes)
        forked = (each for each in psutil.Process(served.process.pid).children() if "forking" in each.cmdline()[-1])
        for process in next(forked).children():
            process.kill()
        vendor.drops = False
        vendor.gate.set()
        await doomed
        assert await served.hook("call") == (200, {"token": 1})

        await served.kill()
        file.write_text(json.dumps(first | {"name": "Renamed", "data": first["data"] | {"scope": "more"}}))
        await served.start()
        vendor.is_expired = True
        assert await served.hook("call") == (200, {"token": 2})
        assert vendor.refreshes == ["refresh-0", "refresh-0", "refresh-1"]
        assert not any(b"refresh-2" in each.read_bytes() for each in served.home.glob("kovan.sqlite*"))

        vendor.number = 10
        file.write_text(json.dumps(vendor.credential()))

        async def uses_the_new_one():
            return await served.hook("call") == (200, {"token": 10})

        await eventually(uses_the_new_one)


async def test_workers_and_kovan_run_share_one_refresh(tmp_path, vendor):
    settings = {"KOVAN_CREDENTIALS": json.dumps(vendor.credential()), "N8N_CONCURRENCY_PRODUCTION_LIMIT": "2"}
    settings |= {"KOVAN_ENCRYPTION_KEY": "0123456789abcdef" * 2}
    (manual := tmp_path / "manual.json").write_text(json.dumps(vendor.workflow(trigger=node("manualTrigger"))))
    async with serving(tmp_path, [vendor.workflow()], worker_count=2, **new_queue(), **settings) as served:
        vendor.gate.clear()
        calls = asyncio.gather(served.command("run", "--quiet", manual), *(served.hook("call") for _ in range(4)))
        await when(lambda: vendor.refused >= 3 or calls.done())  # more than one worker has slots for
        vendor.gate.set()
        (status, printed), *answers = await calls
        assert (status, json.loads(printed), answers) == (0, [{"json": {"token": 1}}], [(200, {"token": 1})] * 4)
        assert vendor.refreshes == ["refresh-0"]

        del served.environment["KOVAN_ENCRYPTION_KEY"]
        vendor.is_expired = True
        status, complaint = await served.command("run", "--quiet", manual)
        assert status == 1 and "KOVAN_ENCRYPTION_KEY is not set" in complaint and len(vendor.refreshes) == 1


async def test_a_run_whose_token_can_be_had_again_loads_and_makes_no_store(tmp_path, vendor):
    credential = vendor.credential(connected=False, grantType="clientCredentials")
    script = "import kovan, sys; print(kovan.run_workflow(sys.argv[1]).output[0]['json'], 'aiosql' in sys.modules)"
    (manual := tmp_path / "manual.json").write_text(json.dumps(vendor.workflow(trigger=node("manualTrigger"))))
    environment = {"KOVAN_HOME": str(tmp_path / "home"), "KOVAN_CREDENTIALS": json.dumps(credential)}
    printed = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", script, manual], env=environment)
    assert printed == b"{'token': 1} False\n"
    assert not (tmp_path / "home").exists()
