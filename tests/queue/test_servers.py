"""Several servers on one queue."""

import asyncio

from tests.support.backends import new_database, shared_redis
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import Process, eventually, output_of, serving

EVERY_SECOND = node("scheduleTrigger", rule={"interval": [{"field": "seconds", "secondsInterval": 1}]})
GIVE_URL = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}")


async def test_servers_that_start_at_once_share_ticks_and_each_answers_its_own_callers(tmp_path):
    workflows = [
        chain("ticks", EVERY_SECOND),
        chain("echo", webhook("echo"), assign(n="={{ $json.body.n }}")),
        chain("sleeps", webhook("sleeps"), node("wait", amount=60)),
        chain(
            "asks",
            webhook("asks", "responseNode"),
            GIVE_URL,
            node("wait", resume="webhook", responseMode="lastNode"),
            assign(a=1),
        ),
    ]
    never_migrated = new_database("template0") | {"DB_POSTGRESDB_SCHEMA": 'odd "schema"'}
    async with serving(tmp_path, workflows, start=False, **never_migrated, **shared_redis().variables("two")) as first:
        second = Process(first.log)
        try:
            await asyncio.gather(first.start(), second.run(first.environment, "serve", first.folder, "--port", "0"))
            other = f"http://localhost:{second.port}"
            calls = [
                first.request("POST", f"{url}/webhook/echo", json={"n": str(n)})
                for n, url in enumerate([first.url, other] * 20)
            ]
            assert await asyncio.gather(*calls) == [(200, {"n": str(n)}) for n in range(40)]

            url = (await first.hook("asks"))[1].decode()
            assert await first.request("GET", url.replace(first.url, other)) == (200, {"a": 1})

            caller = asyncio.create_task(first.request("POST", f"{other}/webhook/sleeps"))
            await first.api("POST", f"executions/{(await first.reaches('sleeps', 'running'))['id']}/cancel")
            assert await caller == (500, {"message": "The execution was cancelled"})

            async def three_ticks():
                return (found := await first.executions(workflowId="ticks", status="success"))[2:] and found

            ids = [each["id"] for each in await eventually(three_ticks)]
            records = [(await first.api("GET", f"executions/{each}?includeData=true"))[1] for each in ids]
            assert len({output_of(record, "scheduleTrigger")[0]["timestamp"] for record in records}) == len(ids)

            del first.environment["EXECUTIONS_MODE"]
            status, complaint = await first.command("serve", first.folder, "--port", "0")
            assert status == 2 and "all need EXECUTIONS_MODE=queue" in complaint
        finally:
            await second.kill()


async def test_a_caller_whose_reply_is_lost_is_told_so(tmp_path, queue):
    # The worker may take jobs, and not touch the lists of replies.
    keys = f"~{queue['QUEUE_BULL_PREFIX']}:kovan-*"
    shared_redis().client().execute_command("ACL", "SETUSER", "mute", "reset", "on", ">word", "+@all", keys)
    async with serving(tmp_path, [chain("quick", webhook("quick"))], worker_count=0, **queue) as served:
        await served.add_worker(QUEUE_BULL_REDIS_USERNAME="mute", QUEUE_BULL_REDIS_PASSWORD="word")
        status, answer = await served.hook("quick")
        [execution] = await served.executions(status="success")
        assert status == 502 and f'"{execution["id"]}" was lost' in answer["message"]
