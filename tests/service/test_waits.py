import asyncio

from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import FINAL, eventually, output_of, serving

GIVE_URL = node("respondToWebhook", respondWith="text", responseBody="={{ $execution.resumeUrl }}")
CHILD_START = node("executeWorkflowTrigger", "start", 1.1, inputSource="passthrough")
SPLIT = node("splitOut", fieldToSplitOut="body.list", options={})


def wait_for_call(name="wait", **parameters):
    return node("wait", name, resume="webhook", httpMethod="POST", **parameters)


def call_child(workflow_id, **parameters):
    return node("executeWorkflow", "call", workflowId={"value": workflow_id}, **parameters)


def announce(outside, path="announce"):
    """Tells the outside the resume URL, as an approval mail would."""
    return outside.request("announce", path + "?url={{ encodeURIComponent($execution.resumeUrl) }}")


async def announced(outside, count=1):
    async def enough():
        return len(urls := [query["url"] for query in outside.queries if "url" in query]) >= count and urls

    return (await eventually(enough))[count - 1]


async def test_a_wait_outlives_a_kill_and_its_file_and_resumes_once_for_its_signature(tmp_path, backend):
    after = assign(first="={{ $('webhook').item.json.body.n }}", second="={{ $json.body.n }}")
    waits = chain("waits", webhook("waits", "responseNode"), GIVE_URL, wait_for_call(responseMode="lastNode"), after)
    async with serving(tmp_path, [waits], **backend) as served:
        url = (await served.hook("waits", {"n": "a"}))[1].decode()
        await served.reaches("waits", "waiting")
        (served.folder / "waits.json").unlink()
        await served.restart()
        assert (await served.request("POST", url[:-1] + "x"))[0] == 401
        assert (await served.request("POST", url.partition("?")[0]))[0] == 401
        assert (await served.request("GET", url))[0] == 404
        answers = await asyncio.gather(*(served.request("POST", url, json={"n": "b"}) for _ in range(8)))
        assert sorted(status for status, _ in answers) == [200] + [409] * 7
        assert (200, {"first": "a", "second": "b"}) in answers
        assert len((await served.reaches("waits", "success"))["data"]["resultData"]["runData"]["set"]) == 1


async def test_a_resume_call_that_comes_early_is_kept(tmp_path, backend, outside):
    early = chain("early", webhook("early", "onReceived"), announce(outside, "held"), wait_for_call())
    async with serving(tmp_path, [early], **backend) as served:
        await served.hook("early")
        url = await announced(outside)
        assert (await served.request("POST", url, json={"n": 1}))[0] == 200
        assert (await served.request("POST", url, json={"n": 2}))[0] == 409
        outside.gate.set()
        assert output_of(await served.reaches("early", "success"), "wait")[0]["body"] == {"n": 1}


async def test_a_wait_in_a_loop_keeps_an_early_call_in_each_pass(tmp_path, outside):
    looping = chain("looping", webhook("looping", "onReceived"), announce(outside, "held"), wait_for_call())
    looping["connections"]["wait"] = looping["connections"]["webhook"]
    async with serving(tmp_path, [looping]) as served:
        await served.hook("looping")
        for count in (1, 2):
            assert (await served.request("POST", await announced(outside, count), json={}))[0] == 200
            opened, outside.gate = outside.gate, asyncio.Event()
            opened.set()
        await announced(outside, 3)
        outside.gate.set()


async def test_timed_waits_end_on_time_across_a_kill(tmp_path, backend):
    limited = wait_for_call(limitWaitTime=True, resumeAmount=3, resumeUnit="seconds")
    stored = chain("stored", webhook("stored", "onReceived"), limited, assign(a=1))
    sleeping = chain("sleeping", webhook("sleeping", "onReceived"), node("wait", amount=3), assign(a=2))
    async with serving(tmp_path, [stored, sleeping], **backend) as served:
        await asyncio.gather(served.hook("stored"), served.hook("sleeping"))
        assert (await served.reaches("stored", "waiting"))["waitTill"]
        await served.restart()
        assert output_of(await served.reaches("stored", *FINAL), "set") == [{"a": 1}]
        assert output_of(await served.reaches("sleeping", *FINAL), "set") == [{"a": 2}]


async def test_each_waiting_child_reaches_its_parent_once_across_kills(tmp_path, backend, outside):
    child = chain("child", CHILD_START, announce(outside), wait_for_call(), assign(n="={{ $json.body.n }}"))
    parent = chain("parent", webhook("parent", "onReceived"), SPLIT, call_child("child", mode="each"))
    async with serving(tmp_path, [parent, child], N8N_CONCURRENCY_PRODUCTION_LIMIT="1", **backend) as served:
        await served.hook("parent", {"list": [{}, {}]})
        for count, name in enumerate("ab", 1):
            url = await announced(outside, count)
            await served.reaches("child", "waiting")
            await served.restart()
            assert (await served.request("POST", url, json={"n": name}))[0] == 200
        assert output_of(await served.reaches("parent", *FINAL), "call") == [{"n": "a"}, {"n": "b"}]
        assert len(await served.executions(workflowId="child")) == 2


async def test_a_child_that_is_cut_off_fails_its_parent_and_is_not_started_again(tmp_path, backend, outside):
    child = chain("child", CHILD_START, outside.request("effect", "held"))
    parent = chain("parent", webhook("parent", "onReceived"), call_child("child"))
    async with serving(tmp_path, [parent, child], **backend) as served:
        await served.hook("parent")
        await served.reaches("child", "running")
        await outside.has("held")
        await served.restart()
        assert "'effect'" in (await served.reaches("parent", "error"))["error"]
        assert [each["status"] for each in await served.executions(workflowId="child")] == ["crashed"]
        assert outside.calls == {"held": 1}


async def test_cancellation_and_deadlines_run_down_to_children_and_up_to_parents(tmp_path, backend):
    workflows = [
        chain("child", CHILD_START, wait_for_call()),
        chain("parent", webhook("parent", "onReceived"), call_child("child")),
        chain("sleeper", CHILD_START, node("wait", amount=60)),
        chain("hasty", webhook("hasty"), call_child("sleeper"), executionTimeout=2),
    ]
    async with serving(tmp_path, workflows, **backend) as served:
        for canceled, other, status in (("parent", "child", "canceled"), ("child", "parent", "error")):
            await served.hook("parent")
            await served.reaches("parent", "waiting")
            target = await served.reaches(canceled, "waiting")
            assert (await served.api("POST", f"executions/{target['id']}/cancel"))[1]["status"] == "canceled"
            assert (await served.reaches(other, *FINAL))["status"] == status
        assert (await served.hook("hasty"))[0] == 500
        assert (await served.reaches("sleeper", *FINAL))["status"] == "canceled"


async def test_a_kill_between_two_children_repeats_no_result_of_the_first(tmp_path, backend):
    pause = wait_for_call(limitWaitTime=True, resumeAmount=0, resumeUnit="seconds")
    workflows = [
        chain("waits", CHILD_START, pause, assign(n="first")),
        chain("sleeps", CHILD_START, node("wait", amount=3), assign(n="second")),
        chain("parent", webhook("parent", "onReceived"), SPLIT, call_child("={{ $json.child }}", mode="each")),
    ]
    async with serving(tmp_path, workflows, **backend) as served:
        await served.hook("parent", {"list": [{"child": "waits"}, {"child": "sleeps"}]})
        await served.reaches("sleeps", "running")
        await served.restart()
        assert output_of(await served.reaches("parent", *FINAL), "call") == [{"n": "first"}, {"n": "second"}]
