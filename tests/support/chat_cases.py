"""Chats, and what a visitor does in each. `bench.peer.record_chats` writes down what n8n answers."""

import json
import re
from pathlib import Path

import aiohttp
from yarl import URL

from tests.support.form_cases import multipart
from tests.support.packages import attach, package_node
from tests.support.served_workflows import assign, chain, node
from tests.support.serving import FINAL
from tests.support.shop import KEY

ANSWERS = Path(__file__).parents[1] / "chat" / "n8n_answers.json"
CREDENTIAL = {"id": "door", "name": "door", "type": "httpBasicAuth", "data": {"user": "ann", "password": "open sesame"}}
DIARY = package_node("Diary", "talker.diary")
LOCKED = {"credentials": {"httpBasicAuth": {"id": "door", "name": "door"}}}
SIGNED_IN = {"authorization": aiohttp.encode_basic_auth("ann", "open sesame")}


def ai_node(kind, name, version, extra=None, **parameters):
    return node(kind, name, version, extra, **parameters) | {"type": f"@n8n/n8n-nodes-langchain.{kind}"}


def trigger(version=1.3, extra=None, given=None, **options):
    """`given` are its parameters other than the options."""
    return ai_node(
        "chatTrigger", "New chatMessage 1", version, extra, **{"public": True} | (given or {}), options=options
    )


def say(name, version, message, **parameters):
    return ai_node("chat", name, version, message=message, **{"options": {}} | parameters)


def respond(version=1.5, **parameters):
    return node("respondToWebhook", "Respond", version, **{"options": {}} | parameters)


def chat_workflow(name, *nodes):
    """Its chat is at `/webhook/<name>/chat`."""
    return chain(name, *(each | {"webhookId": f"{name}-{at}" if at else name} for at, each in enumerate(nodes)))


def talker(shop=None):
    """With a shop, it asks that for an order after its first word."""
    return package_node("Talker", "talker.talker", url=f"{shop.url}/orders/1" if shop else "", key=KEY)


def remembering(name, chat_trigger, *nodes):
    """The trigger and the first of the nodes share a memory."""
    workflow = attach(chat_workflow(name, chat_trigger, *nodes), nodes[0]["name"], ai_memory=[DIARY])
    workflow["connections"]["Diary"]["ai_memory"][0].append(
        {"node": chat_trigger["name"], "type": "ai_memory", "index": 0}
    )
    return workflow


def message(text="Hello", **fields):
    return {"action": "sendMessage", "sessionId": "s-1", "chatInput": text} | fields


def post(body=None, files=None, answers=(), **headers):
    """`answers` are for the questions of a conversation: a text to type, or the number of a button."""
    return {"method": "POST", "body": body or message(), "files": files, "answers": answers, "headers": headers}


ECHO = assign("Echo", output="=You said {{ $json.chatInput }}")
FAIL = node("stopAndError", "Fail", errorMessage="a private detail")
NEVER = {"conditions": [{"leftValue": 1, "rightValue": 2, "operator": {"type": "number", "operation": "equals"}}]}
HISTORY = post({"action": "loadPreviousSession", "sessionId": "s-1"})
PAGE = {"method": "GET", "headers": {}}
CONVERSING = trigger(responseMode="responseNodes")
ASK = {"operation": "sendAndWait"}
APPROVAL = ASK | {"responseType": "approval", "approvalOptions": {"values": {"approvalType": "double"}}}
CASES = {
    **{f"last-node-{at}": ([trigger(version), ECHO], [PAGE, post()]) for at, version in enumerate((1, 1.1, 1.5))},
    "metadata": ([trigger()], [post(message("é 😀", metadata={"user": [1]}, user="me"))]),
    "second-output": ([trigger(), node("if", "If", 2.2, conditions=NEVER, options={})], [post()]),
    "failing": ([trigger(), FAIL], [post()]),
    "private": ([trigger(given={"public": False}), ECHO], [PAGE, post()]),
    "no-history": ([trigger(), ECHO], [HISTORY]),
    "own-history": ([trigger(loadPreviousSession="manually"), assign("Load", data="=[]")], [HISTORY]),
    "unsearchable": ([trigger(autoSaveHighlightedData=False), ECHO], [post()]),
    "files": ([trigger(allowFileUploads=True)], [post(files={"a.txt": b"one", "b.txt": b"two, too"})]),
    "locked": (
        [trigger(1.1, LOCKED, {"authentication": "basicAuth"}), ECHO],
        [PAGE, post(), post(**SIGNED_IN), PAGE | {"headers": SIGNED_IN}],
    ),
    "origins": (
        [trigger(given={"mode": "webhook"}, allowedOrigins="https://a.example,https://b.example"), ECHO],
        [
            {"method": "OPTIONS", "headers": {"origin": origin, "access-control-request-method": "POST"}}
            for origin in ("https://b.example", "https://c.example")
        ]
        + [post(origin="https://b.example")],
    ),
    "response-node": (
        [
            trigger(given={"mode": "webhook"}, responseMode="responseNode"),
            ECHO,
            respond(respondWith="text", responseBody="Hi"),
        ],
        [post()],
    ),
    "streaming": ([trigger(responseMode="streaming"), ECHO, respond()], [post()]),
    "streaming-by-default": ([trigger(1.4, given={"availableInChat": True}), ECHO, respond()], [post()]),
    "streaming-failure": ([trigger(responseMode="streaming"), FAIL], [post()]),
    "says": (
        [CONVERSING, say("One", 1, "=Got {{ $json.chatInput }}", waitUserReply=False), ECHO, say("Two", 1.2, "b")],
        [post()],
    ),
    "says-1-3": ([CONVERSING, say("One", 1.3, "a"), ECHO, respond()], [post()]),
    "asks": (
        [CONVERSING, say("One", 1, "a?"), say("Two", 1.1, "b?", **ASK), say("Three", 1.3, "c?", **ASK)],
        [post(answers=["first", "second", "third"])],
    ),
    "approves": (
        [
            CONVERSING,
            say("One", 1.3, "a?", **APPROVAL),
            say("Two", 1.3, "b?", **APPROVAL),
            say("Three", 1.1, "c?", **APPROVAL),
        ],
        [post(answers=[0, "rather not", 1])],
    ),
    "wrong-mode": ([trigger(), say("One", 1.3, "a")], [post()]),
}


def socket_url(base, started):
    query = {"sessionId": "s-1", "executionId": started["executionId"], "token": started["resumeToken"]}
    return URL(f"{base}/chat").with_query(query | {"isPublic": "true"})


async def heard_in(socket):
    """What the server says on the socket, without its heartbeats."""
    async for frame in socket:
        if frame.data == "n8n|heartbeat":
            await socket.send_str("n8n|heartbeat-ack")
        elif frame.data != "n8n|continue":
            yield json.loads(frame.data) if frame.data.startswith('{"type"') else frame.data


async def converse(http, base, started, answers):
    heard, answers = [], list(answers)
    async with http.ws_connect(socket_url(base, started)) as socket:
        async for said in heard_in(socket):
            links = [button.pop("link") for button in said["buttons"]] if isinstance(said, dict) else []
            heard.append(said)
            if answers and isinstance(answer := answers.pop(0), str):
                await socket.send_json(message(answer))
            elif links:
                async with http.get(links[answer], headers={"user-agent": "Mozilla/5.0 (X11) Firefox/140.0"}) as taken:
                    assert taken.status == 200
    return heard


async def answers_to(http, base, name):
    """What the server at `base` answers to each request of a case. Pages are each server's own, and are left out."""
    answers = []
    for request in CASES[name][1]:
        body = (
            {"data": multipart([], **request["body"], files=request["files"])}
            if request.get("files")
            else {"json": request.get("body")}
        )
        async with http.request(
            request["method"], f"{base}/webhook/{name}/chat", headers=request["headers"], **body
        ) as response:
            text = re.sub(r'"timestamp":\d+', '"timestamp":0', await response.text())
        if response.status == 404 or text.lstrip().lower().startswith("<!doctype"):
            text = ""
        elif "executionStarted" in text:
            text = await converse(http, base, json.loads(text), request["answers"])
        headers = {each: response.headers.get(each) for each in ("www-authenticate", "access-control-allow-origin")}
        answers.append({"status": response.status, "body": text} | {key: each for key, each in headers.items() if each})
    return answers


def outcome_of(status, result):
    """Of an execution: each node's last items, with the names alone of their files."""
    items = {
        name: [[item["json"], sorted(item.get("binary") or ())] for port in runs[-1]["data"]["main"] for item in port]
        for name, runs in result["runData"].items()
        if "data" in runs[-1]
    }
    items = json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", "TIME", json.dumps(items)))
    return {"status": status, "items": items, "customData": result.get("metadata") or {}}


async def check_against_n8n(served, name):
    recorded = json.loads(ANSWERS.read_text())[name]
    assert await answers_to(served.http, served.url, name) == recorded["answers"]
    if "outcome" in recorded:
        record = await served.reaches(name, *FINAL)
        if name == "files":  # n8n leaves a message with files out of the custom data
            recorded["outcome"]["customData"] = {"input_new_chat_message_1": "Hello", "session_id": "s-1"}
        assert outcome_of(record["status"], record["data"]["resultData"]) == recorded["outcome"]
    else:
        assert await served.executions(workflowId=name) == []
