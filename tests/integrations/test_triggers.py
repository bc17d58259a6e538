"""Packages' triggers, waits and static data under `kovan serve`. Most tests share one server."""

import asyncio
import signal

import pytest
import pytest_asyncio

from kovan.workflows import WorkflowFailed
from kovan_engine.integrations.static_data import with_changes
from tests.support.backends import new_queue
from tests.support.engines import shared_loop
from tests.support.events import Events
from tests.support.packages import installed, package_node
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import TOKEN, eventually, output_of, serving

pytestmark = shared_loop
EACH_SECOND = {"item": [{"mode": "custom", "cronExpression": "* * * * * *"}]}


def feed(events, name, **parameters):
    return package_node("Feed", "events.feed", url=f"{events.url}/feeds/{name}", **parameters)


def hook(events, topic):
    return package_node("Hook", "events.hook", extra={"webhookId": f"id-{topic[0]}"}, url=events.url, topic=topic)


def line(events):
    return package_node("Line", "events.line", port=events.port)


def asking(events, name, **parameters):
    question = "={{ $('webhook').item.json.body.question }}"
    ask = package_node("Ask", "events.ask", url=events.url, question=question, **parameters)
    return chain(name, webhook(name, "onReceived"), assign(kept="input"), ask)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def events():
    async with Events() as running:
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(events, tmp_path_factory):
    counter = package_node("Counter", "events.counter", url=f"{events.url}/meeting", key="={{ $json.body.key }}")
    reader = node("code", jsCode="return [{json: $getWorkflowStaticData('global')}]")
    counting = chain("count", webhook("count"), counter)
    counting["nodes"] += [webhook("counts") | {"name": "other"}, reader]
    counting["connections"]["other"] = {"main": [[{"node": "code", "type": "main", "index": 0}]]}
    again, both = asking(events, "again"), asking(events, "both")
    again["connections"]["Ask"] = {"main": [[{"node": "Ask", "type": "main", "index": 0}]]}
    again["nodes"][-1]["parameters"]["question"] = "And now?"
    both["nodes"].append(node("wait", resume="webhook"))
    both["connections"]["Ask"] = {"main": [[{"node": "wait", "type": "main", "index": 0}]]}
    workflows = [
        *(again, both, chain("exit", webhook("exit"), package_node("Exit", "events.counter", key="exit"))),
        *(counting, chain("alarm", node("errorTrigger")), asking(events, "later")),
        *(asking(events, "posted", hasForm=True), asking(events, "plain")),
        *(asking(events, "ask"), asking(events, "form", hasForm=True), asking(events, "brief", limitMs=1)),
    ]
    async with serving(tmp_path_factory.mktemp("served"), workflows, KOVAN_INTEGRATIONS=installed()) as running:
        yield running


async def until(check):
    async def checked():
        return check()

    return await eventually(checked)


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, 30)


async def outputs(served, workflow_id, name, count):
    """Of each execution, oldest first, once so many have succeeded."""

    async def has_them():
        return len(await served.executions(workflowId=workflow_id, status="success")) >= count

    await eventually(has_them)
    return [output_of(record, name) async for record in served.all_records(workflowId=workflow_id)][::-1]


async def readiness(served, status):
    async def has_it():
        code, body = await served.request("GET", "/healthz/readiness")
        return body["status"] == status and (code, body)

    return await eventually(has_it)


async def registered(events, topic):
    """The vendor's record, once its first event has been taken."""
    [found] = await until(lambda: events.hooks_for(topic))
    assert await events.pings[topic] == 200
    return found


async def test_a_poll_starts_an_execution_only_for_news_and_its_failure_shows(served, events):
    events.feeds["news"] += ["seen in n8n", "first", "file"]
    workflow = chain("news", feed(events, "news", pollTimes=EACH_SECOND), errorWorkflow="alarm")
    path = served.write(workflow | {"staticData": {"node:Feed": {"seen": 1}}})
    record = await served.reaches("news", "success")
    assert record["data"]["resultData"]["runData"]["Feed"][0]["data"]["main"][0][1]["binary"]["data"]["id"]
    await until(lambda: events.polls["news"][-1] == {"seen": "3", "mode": "trigger"})

    events.broken_feeds.add("news")
    assert await readiness(served, "degraded") == (200, {"status": "degraded", "failingTriggers": 1})
    metrics = (await served.request("GET", "/metrics", headers={"authorization": f"Bearer {TOKEN}"}))[1]
    assert b'kovan_trigger_failing{node="Feed",tenant="default",workflow="news"} 1' in metrics
    [state] = [each for each in (await served.api("GET", "workflows"))[1]["data"] if each["id"] == "news"]
    assert "503" in state["triggers"][0]["problem"] and state["triggers"][0]["nextTick"]

    events.feeds["news"].append("second")
    events.broken_feeds.clear()
    assert await outputs(served, "news", "Feed", 2) == [[{"entry": "first"}, {"entry": "file"}], [{"entry": "second"}]]
    await readiness(served, "ok")
    [[alarm]] = await outputs(served, "alarm", "errorTrigger", 1)
    assert (alarm["workflow"]["id"], alarm["trigger"]["error"]["node"]) == ("news", {"name": "Feed"})
    path.unlink()


async def test_a_webhook_is_registered_checked_replaced_and_removed(served, events):
    served.write(chain("hooked", hook(events, "apples")))
    found = await registered(events, "apples")
    assert found["address"] == f"{served.url}/webhook/id-a/webhook"

    async def send(event):
        return await served.request("POST", found["address"], **events.signed(found, event))

    async with served.http.post(found["address"], json={}) as refusal:
        assert (refusal.status, refusal.headers["x-why"], await refusal.json()) == (401, "unsigned", {"refused": True})
    assert await send({"isOdd": True}) == (200, {"message": "Workflow was started"})
    [node_run] = (await served.reaches("hooked", "success"))["data"]["resultData"]["runData"]["Hook"]
    # The challenge was stored by the vendor's call in the middle of the registration.
    assert [[item["json"] for item in items] for items in node_run["data"]["main"]] == [
        [],
        [{"isOdd": True, "challenge": "apples"}],
    ]
    status, body = await send({"breaks": True})
    assert status == 500 and "broken" not in body["message"]
    assert (await served.reaches("hooked", "error"))["error"] == "The event is broken"

    checks = events.checks
    served.write(chain("hooked", hook(events, "apples"), assign("Edit", edited=1)))

    async def runs_the_edit():
        await send({})
        return any(each["lastNode"] == "Edit" for each in await served.executions(workflowId="hooked"))

    await eventually(runs_the_edit)
    assert (events.hooks_for("apples"), events.checks) == ([found], checks)
    served.write(workflow := chain("hooked", hook(events, "apricots")))
    await registered(events, "apricots")
    assert not events.hooks_for("apples")
    served.write(workflow | {"active": False})
    await until(lambda: not events.hooks_for("apricots"))


async def test_a_listener_outlasts_edits_and_is_restarted_after_failures(served, events):
    served.write(chain("lines", line(events)))
    reader, writer = await soon(events.lines.get())
    writer.write(b"a\nb\n")
    assert {await soon(reader.readline()) for _ in "ab"} == {b"a: success\n", b"b: success\n"}
    path = served.write(chain("lines", line(events), node("stopAndError", errorMessage="No")))

    async def runs_the_edit():
        writer.write(b"c\n")
        return await soon(reader.readline()) == b"c: error\n"

    await eventually(runs_the_edit)
    writer.close()
    reader, writer = await soon(events.lines.get())
    writer.write(b"crash\n")
    reader, writer = await soon(events.lines.get())
    writer.write(b"d\n")
    assert await soon(reader.readline()) == b"d: error\n"
    counts = [output_of(record, "Line")[0]["count"] async for record in served.all_records(workflowId="lines")]
    assert counts == list(range(len(counts), 0, -1))
    path.unlink()
    assert await soon(reader.read()) == b"goodbye\n"


async def test_a_malformed_event_costs_no_other_and_a_retired_process_hands_its_listeners_on(served, events):
    path = served.write(chain("mixed", line(events)))
    reader, writer = await soon(events.lines.get())
    writer.write(b"a\nmalformed\nb\n")
    assert {await soon(reader.readline()) for _ in "ab"} == {b"a: success\n", b"b: success\n"}
    [failed] = await eventually(lambda: served.executions(workflowId="mixed", status="error"))
    assert "list of items" in failed["error"]
    await served.hook("exit")
    assert await soon(reader.read()) == b"goodbye\n"
    reader, writer = await soon(events.lines.get())
    writer.write(b"c\n")
    assert await soon(reader.readline()) == b"c: success\n"
    path.unlink()
    assert await soon(reader.read()) == b"goodbye\n"


async def test_in_a_loop_a_link_answers_only_the_pass_that_sent_it(served, events):
    await served.hook("again", {})
    first = await soon(events.questions.get())
    assert await served.request("GET", first["no"]) == (200, b"Noted")
    second = await soon(events.questions.get())
    assert b"No action required" in (await served.request("GET", first["yes"]))[1]
    assert await served.request("GET", second["no"]) == (200, b"Noted")
    await soon(events.questions.get())


async def test_an_early_call_for_a_later_wait_does_not_block_the_answer(served, events):
    await served.hook("both", {})
    links = await soon(events.questions.get())
    await served.reaches("both", "waiting")
    assert (await served.request("GET", links["resumeUrl"]))[0] == 200
    assert await served.request("GET", links["yes"]) == (200, b"Noted")
    await served.reaches("both", "success")


async def test_nodes_that_use_static_data_run_side_by_side_and_both_changes_are_kept(served):
    for _ in range(2):  # the vendor answers only once both have read the data
        await soon(asyncio.gather(*(served.hook("count", {"key": key}) for key in "ab")))
    assert await served.hook("counts") == (200, {"a": 2, "b": 2})


async def test_only_the_keys_that_a_node_has_changed_are_written():
    before = {"global": {"same": 1, "changed": 1, "removed": 1}, "node:A": {"last": 1}}
    current = {"global": {"same": 2, "changed": 2, "removed": 2, "theirs": 2}, "node:A": {"last": 1}, "node:B": 5}
    merged = with_changes(current, before, {"global": {"same": 1, "changed": 3, "added": 3}})
    assert merged == {"global": {"same": 2, "changed": 3, "theirs": 2, "added": 3}, "node:B": 5}


async def test_only_an_unchanged_link_answers_a_question_and_only_once(served, events):
    await served.hook("ask", {"question": "Ship it?"})
    links = await soon(events.questions.get())
    address, _, token = links["resumeUrl"].partition("?")
    forged = links["no"].replace("=false", "=true"), links["yes"].partition("&")[0], f"{address}/Ask?{token}"
    assert [(await served.request("GET", each))[0] for each in forged] == [401] * 3
    for by_token in (links["resumeUrl"], f"{links['resumeUrl']}/Ask&approved=true"):
        assert (await served.request("GET", by_token))[0] == 404
    assert await served.request("GET", links["no"]) == (200, b"Noted")
    assert b"No action required" in (await served.request("GET", links["yes"]))[1]
    assert await outputs(served, "ask", "Ask", 1) == [[{"question": "Ship it?", "approved": "false"}]]


def multipart(*fields):
    part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    form = "".join(part.format(*each) for each in fields) + "--b--\r\n"
    return {"data": form, "headers": {"content-type": "multipart/form-data; boundary=b"}}


async def test_a_nodes_form_is_one_of_kovans_pages(served, events):
    await served.hook("form", {"question": "<b>When?"})
    link = (await soon(events.questions.get()))["yes"]

    async def send(*fields):
        return await served.request("POST", link, **multipart(("kovan-page", "0"), *fields))

    status, page = await served.request("GET", link)
    assert status == 200 and b"&lt;b&gt;When?" in page and b"<textarea" in page
    status, page = await send(("field-1", "Mon"))
    assert status == 422 and b"This field is required." in page
    assert b"Thank you" in (await send(("field-0", "Why not"), ("field-1", "Mon"), ("field-1", "Tue")))[1]
    assert await outputs(served, "form", "Ask", 1) == [[{"field-0": "Why not", "field-1": '["Mon","Tue"]'}]]


async def test_what_a_program_posts_to_a_nodes_form_is_checked_too(served, events):
    await served.hook("posted", {"question": "When?"})
    link = (await soon(events.questions.get()))["yes"]
    status, refused = await served.request("POST", link, **multipart(("field-1", '["Sun"]')))
    assert (status, [(each["label"], each["message"]) for each in refused["errors"]]) == (
        422,
        [("Why", "This field is required."), ("Days", "Choose from the options shown.")],
    )
    assert (await served.request("POST", link, json={"data": {"field-1": '["Sun"]'}}))[0] == 415
    answers = {"field-0": "Why not", "field-1": '["Mon","Tue"]'}
    unasked = [("field-2", "a text"), ('field-0"; filename="a.exe', "MZ"), ('field-01"; filename="b.exe', "MZ")]
    reply = await served.request("POST", link, **multipart(*answers.items(), *unasked))
    assert reply == (200, {"message": "Workflow was started"})
    assert await outputs(served, "posted", "Ask", 1) == [[answers]]


async def test_a_post_to_a_link_with_no_form_goes_to_the_node(served, events):
    await served.hook("plain", {"question": "Ship it?"})
    link = (await soon(events.questions.get()))["yes"]
    assert (await served.request("POST", link, **multipart(("kovan-page", "0"))))[0] == 400
    assert await served.request("POST", link, json={}) == (200, b"Noted")
    assert await outputs(served, "plain", "Ask", 1) == [[{"question": "Ship it?", "approved": "true"}]]


async def test_a_wait_that_reaches_its_limit_passes_its_input_on(served, events):
    await served.hook("brief", {})
    link = (await soon(events.questions.get()))["yes"]
    assert await outputs(served, "brief", "Ask", 1) == [[{"kept": "input"}]]
    assert b"No action required" in (await served.request("GET", link))[1]


async def test_a_restart_keeps_registrations_and_links_and_removes_what_went_meanwhile(served, events):
    paths = [served.write(chain(topic, hook(events, topic))) for topic in ("kept", "gone", "broken")]
    kept, _, broken = [await registered(events, topic) for topic in ("kept", "gone", "broken")]
    await served.hook("later", {"question": "Later?"})
    link = (await soon(events.questions.get()))["yes"]
    await served.reaches("later", "waiting")
    served.process.send_signal(signal.SIGTERM)
    await served.process.wait()
    assert events.hooks_for("gone")
    paths[1].unlink()
    paths[2].write_text("{")
    await served.restart()
    assert (await served.request("POST", kept["address"], **events.signed(kept, {})))[0] == 200
    assert await served.request("GET", link) == (200, b"Noted")
    await until(lambda: not events.hooks_for("gone"))
    assert events.hooks_for("kept") + events.hooks_for("broken") == [kept, broken]


async def test_one_of_two_servers_drives_the_triggers_and_the_other_takes_over(events, tmp_path):
    events.feeds["shared"].append("first")
    workflows = [chain("feed", feed(events, "shared")), chain("line", line(events)), chain("hook", hook(events, "two"))]
    settings = new_queue() | {"KOVAN_INTEGRATIONS": installed()}
    async with serving(tmp_path / "a", workflows, **settings) as first:
        found, (reader, _writer) = await registered(events, "two"), await soon(events.lines.get())
        settings["WEBHOOK_URL"] = first.url
        async with serving(tmp_path / "b", workflows, worker_count=0, **settings) as second:
            assert (await second.request("POST", "/webhook/id-t/webhook", **events.signed(found, {})))[0] == 200
            await outputs(second, "feed", "Feed", 1)
            assert events.lines.empty()
            events.feeds["shared"].append("second")
            first.process.send_signal(signal.SIGTERM)
            assert await soon(reader.read()) == b"goodbye\n"
            reader, writer = await soon(events.lines.get())
            writer.write(b"taken over\n")
            assert await soon(reader.readline()) == b"taken over: success\n"
            assert await outputs(second, "feed", "Feed", 2) == [[{"entry": "first"}], [{"entry": "second"}]]
            assert events.hooks_for("two") == [found]


async def test_started_by_hand_a_trigger_polls_once_or_says_that_it_cannot(engine, events):
    events.feeds["manual"].append("entry")
    assert (await engine.run(chain("w", feed(events, "manual")))).output[0]["json"] == {"entry": "entry"}
    assert events.polls["manual"] == [{"seen": "0", "mode": "manual"}]
    assert (await engine.run(chain("w", feed(events, "empty"), assign(ran=1)))).path == ["Feed"]
    assert (await engine.run(chain("w", line(events)), [{"given": 1}])).output[0]["json"] == {"given": 1}
    with pytest.raises(WorkflowFailed, match="waits for events from outside"):
        await engine.run(chain("w", line(events)))
