"""Check n8n's own triggers and send-and-wait nodes under `kovan serve`, against a mock of every vendor.

    python -m bench.peer.check_triggers [NAME...]

PEER_DIR is where bench/peer/install-n8n put n8n. Redis, PostgreSQL and the mail server are real, and local.
"""

import argparse
import asyncio
import hmac
import json
import quopri
import re
import sys
import tempfile
import time
import traceback
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from html import unescape
from pathlib import Path

from bench.integrations import vendors
from bench.integrations.offline import beside_mock

EACH_SECOND = {"item": [{"mode": "custom", "cronExpression": "* * * * * *"}]}
TOKENS = {"access_token": "first", "refresh_token": "second", "token_type": "Bearer"}
CHANNEL = {"select": "channel", "channelId": {"__rl": True, "mode": "id", "value": "C01"}}
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


class Bench:
    """One server, with the mock's requests and the answers that a check has set."""

    def __init__(self, mock):
        self.requests, self.replies = [], {}
        mock.answer = self._answer

    def _answer(self, request):
        self.requests.append(request)
        found = (reply for pattern, reply in list(self.replies.items()) if re.search(pattern, request.line))
        return next(found, None) or vendors.answer(request)

    def serve(self, name, *nodes):
        from tests.support.served_workflows import chain

        return self.served.write(chain(name, *nodes))

    async def until(self, condition):
        from tests.support.serving import eventually

        async def holds():
            return await asyncio.to_thread(condition)

        return await eventually(holds, 90)

    async def request(self, pattern):
        """Waits for it, and takes it off the list."""
        found = await self.until(lambda: next((each for each in self.requests if re.search(pattern, each.line)), None))
        self.requests.remove(found)
        return found

    async def items(self, name):
        """Of the last node of the workflow's newest execution."""
        result = (await self.served.reaches(name, "success", "error"))["data"]["resultData"]
        assert "error" not in result, result["error"]
        return result["runData"][result["lastNodeExecuted"]][-1]["data"]["main"][0]

    async def ask(self, name, asking):
        from tests.support.served_workflows import node, webhook
        from tests.support.serving import eventually

        async def is_taken():
            return (await self.served.hook(name, {"question": "Ship it?"}))[0] == 200

        self.serve(name, webhook(name, "onReceived"), node("noOp"), asking)
        await eventually(is_taken)

    async def browse(self, method, url, content_type="", **options):
        headers = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0"}
        return await self.served.request(method, url, headers=headers | {"content-type": content_type}, **options)


def node(kind, version, credential=None, **parameters):
    attached = {credential: {"name": credential}} if credential else {}
    about = {"name": kind, "type": f"n8n-nodes-base.{kind}", "typeVersion": version, "webhookId": f"{kind}-id"}
    return about | {"parameters": parameters, "credentials": attached}


@check
async def rss(bench):
    def feed(*days):
        entries = "".join(
            f"<item><title>{day}</title><pubDate>{day} Jan 2099 00:00 GMT</pubDate></item>" for day in days
        )
        bench.replies["news.example.com"] = {"text": f'<rss version="2.0"><channel>{entries}</channel></rss>'}

    feed(1)
    path = bench.serve("rss", node("rssFeedReadTrigger", 1, feedUrl="https://news.example.com/", pollTimes=EACH_SECOND))
    assert [item["json"]["title"] for item in await bench.items("rss")] == ["1"]
    feed(2, 1)
    bench.requests.clear()
    for _ in range(3):
        await bench.request("news.example.com")
    assert [item["json"]["title"] for item in await bench.items("rss")] == ["2"]
    assert len(await bench.served.executions(workflowId="rss")) == 2
    path.unlink()


@check
async def gmail(bench):
    raw = vendors.SENT | {"raw": urlsafe_b64encode(vendors.RAW_MAIL.encode()).decode()}
    bench.replies[r"gmail.*/messages\?"] = {"json": {"messages": [{"id": "mail1"}]}}
    bench.replies[r"gmail.*/messages/"] = {"json": raw | {"internalDate": str(int(time.time() + 60) * 1000)}}
    wanted = {"simple": False, "options": {"downloadAttachments": True}, "pollTimes": EACH_SECOND}
    path = bench.serve("gmail", node("gmailTrigger", 1.3, "gmailOAuth2", **wanted))
    [item] = await bench.items("gmail")
    assert (item["json"]["subject"], item["binary"]["attachment_0"]["fileName"]) == ("Stock count", "stock.csv")
    for _ in range(4):
        await bench.request(r"gmail.*/messages\?")
    assert len(await bench.served.executions(workflowId="gmail")) == 1
    path.unlink()


@check
async def sheets(bench):
    place = {
        name: {"__rl": True, "mode": "id", "value": value}
        for name, value in (("documentId", "sheet1"), ("sheetName", "0"))
    }
    wanted = {"event": "rowAdded", "pollTimes": EACH_SECOND, **place}
    path = bench.serve("sheets", node("googleSheetsTrigger", 1, "googleSheetsTriggerOAuth2Api", **wanted))
    for _ in range(6):
        await bench.request("sheets.*/values/")
    bench.replies[r"/values/.*!A(?!1:[A-Z]*1\b)"] = {"json": {"values": [*vendors.ROWS, ["Cy", "cy@example.com", 1]]}}
    assert [item["json"]["name"] for item in await bench.items("sheets")] == ["Cy"]
    path.unlink()


@check
async def telegram(bench):
    path = bench.serve("telegram", node("telegramTrigger", 1.2, "telegramApi", updates=["message"]))
    hook, update = (await bench.request("setWebhook")).json, {"message": {"text": "hi", "chat": {"id": 1}}}
    assert hook["url"].endswith("/webhook/telegramTrigger-id/webhook")
    assert (await bench.served.request("POST", hook["url"], json=update))[0] == 403
    secret = {"x-telegram-bot-api-secret-token": hook["secret_token"]}
    assert (await bench.served.request("POST", hook["url"], json=update, headers=secret))[0] == 200
    assert (await bench.items("telegram"))[0]["json"] == update
    path.unlink()
    await bench.request("deleteWebhook")


@check
async def github(bench):
    bench.replies["POST api.github.com/.*/hooks"] = {"json": {"id": 7, "active": True, "events": ["push"]}}
    place = {name: {"__rl": True, "mode": "name", "value": "shop"} for name in ("owner", "repository")}
    path = bench.serve("github", node("githubTrigger", 1, "githubApi", events=["push"], **place))
    hook, body = (await bench.request("POST api.github.com/.*/hooks")).json["config"], b'{"ref":  "main"}'

    async def send(secret):
        headers = {"x-hub-signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"}
        headers["content-type"] = "application/json"
        return (await bench.served.request("POST", hook["url"], data=body, headers=headers))[0]

    assert (await send(hook["secret"]), await send("wrong")) == (200, 401)
    assert (await bench.items("github"))[0]["json"]["body"] == {"ref": "main"}
    path.unlink()
    await bench.request("DELETE api.github.com/repos/shop/shop/hooks/7")


@check
async def whatsapp(bench):
    bench.replies["GET graph.facebook.com.*subscriptions"] = {"json": {"data": []}}
    bench.replies["graph.facebook.com/.*oauth"] = {"json": vendors.TOKEN}
    path = bench.serve("whatsapp", node("whatsAppTrigger", 1, "whatsAppTriggerApi", updates=["messages"]))
    await bench.request("POST graph.facebook.com.*subscriptions")
    query = {"hub.challenge": "1234", "hub.verify_token": "whatsAppTrigger"}
    assert await bench.served.request("GET", "/webhook/whatsAppTrigger-id/webhook", params=query) == (200, b"1234")
    path.unlink()


@check
async def redis(bench):
    path = bench.serve("redis", node("redisTrigger", 1, "redis", channels="news", options={"jsonParseBody": True}))
    await bench.until(lambda: bench.redis.client().publish("news", '{"n": 1}'))
    assert (await bench.items("redis"))[0]["json"] == {"channel": "news", "message": {"n": 1}}
    bench.redis.stop()
    bench.redis.start()
    await bench.until(lambda: bench.redis.client().pubsub_numpat())
    began, client = time.monotonic(), bench.redis.client()
    assert all(client.publish("news", number) == 1 for number in range(500))
    while len(found := await bench.served.executions(workflowId="redis", status="success")) < 501:
        assert time.monotonic() - began < 60, len(found)
        await asyncio.sleep(0.2)
    assert (await bench.items("redis"))[0]["json"]["message"] == 499
    path.unlink()
    await bench.until(lambda: not client.pubsub_numpat())


@check
async def postgres(bench):
    path = bench.serve("pg", node("postgresTrigger", 1, "postgres", triggerMode="listenTrigger", channelName="news"))
    listening = "SELECT 'yes' FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
    await bench.until(lambda: "yes" in str(bench.postgres.sql(listening)))
    bench.postgres.sql("""NOTIFY news, '{"n": 1}'""")
    assert (await bench.items("pg"))[0]["json"]["payload"] == {"n": 1}
    path.unlink()
    await bench.until(lambda: "yes" not in str(bench.postgres.sql(listening)))


async def slack_links(bench, name, **parameters):
    message = "={{ $('webhook').item.json.body.question }}"
    await bench.ask(
        name, node("slack", 2.3, "slackApi", operation="sendAndWait", message=message, **CHANNEL, **parameters)
    )
    return re.findall(r'"(http[^"]*webhook-waiting[^"]*)"', (await bench.request("chat.postMessage")).body.decode())


@check
async def slack_approval(bench):
    no, yes = await slack_links(bench, "approval", approvalOptions={"values": {"approvalType": "double"}})
    assert (await bench.browse("GET", no.replace("=false", "=true")))[0] == 401
    assert await bench.served.request("GET", yes, headers={"user-agent": "Slackbot-LinkExpanding 1.0"}) == (200, b"")
    assert (await bench.browse("GET", no))[0] == 200
    assert (await bench.items("approval"))[0]["json"]["data"]["approved"] is False


@check
async def slack_form(bench):
    choices = {"fieldOptions": {"values": [{"option": "Mon"}, {"option": "Tue"}]}}
    fields = [{"fieldLabel": "Age", "fieldType": "number"}, {"fieldLabel": "Days", "fieldType": "checkbox", **choices}]
    fields.append({"fieldLabel": "Photo", "fieldType": "file", "multipleFiles": False})
    [link] = await slack_links(bench, "form", responseType="customForm", formFields={"values": fields})
    assert b"Ship it?" in (await bench.browse("GET", link))[1]
    parts = ['"kovan-page"\r\n\r\n0', '"field-0"\r\n\r\n7', '"field-1"\r\n\r\nTue']
    parts.append('"field-2"; filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nhello')
    form = "".join(f"--b\r\nContent-Disposition: form-data; name={part}\r\n" for part in parts) + "--b--\r\n"
    status, page = await bench.browse("POST", link, "multipart/form-data; boundary=b", data=form)
    assert status == 200, page
    [item] = await bench.items("form")
    assert (item["json"]["data"]["Age"], item["json"]["data"]["Days"]) == (7, ["Tue"])
    assert item["binary"]["Photo"]["data"] == "aGVsbG8="


@check
async def approval_inside_a_chat_is_refused(bench):
    wanted = {"operation": "sendAndWait", "message": "Yes?", "captureResponder": True, **CHANNEL}
    await bench.ask("inside", node("slack", 2.3, "slackApi", **wanted))
    assert "kovan does not have" in (
        error := (await bench.served.reaches("inside", "error", "waiting"))["error"] or ""
    ), error


@check
async def email_free_text(bench):
    wanted = {"fromEmail": "a@example.com", "toEmail": "b@example.com", "subject": "Hi", "message": "Why?"}
    await bench.ask("mail", node("emailSend", 2.1, "smtp", operation="sendAndWait", responseType="freeText", **wanted))
    [sent] = await bench.until(lambda: bench.mail.results)
    link = unescape(re.search(r'"(http[^"]*webhook-waiting[^"]*)"', quopri.decodestring(sent).decode())[1])
    assert b"<textarea" in (await bench.browse("GET", link))[1]
    form = '--b\r\nContent-Disposition: form-data; name="field-0"\r\n\r\nBecause\r\n--b--\r\n'
    await bench.browse("POST", link, "multipart/form-data; boundary=b", data=form)
    assert (await bench.items("mail"))[0]["json"]["data"]["text"] == "Because"


@check
async def github_dispatch(bench):
    place = {name: {"__rl": True, "mode": "name", "value": "shop"} for name in ("owner", "repository", "ref")}
    wanted = {
        "resource": "workflow",
        "operation": "dispatchAndWait",
        "workflowId": {"__rl": True, "mode": "name", "value": "1"},
    }
    await bench.ask("dispatch", node("github", 1.1, "githubApi", **place, **wanted))
    link = (await bench.request("/dispatches")).json["inputs"]["resumeUrl"]
    assert (await bench.served.request("POST", link, json=[{"job": 1}, {"job": 2}]))[0] == 200
    assert [item["json"] for item in await bench.items("dispatch")] == [{"job": 1}, {"job": 2}]


def credentials_for(bench):
    oauth2 = {"clientId": "id", "clientSecret": "secret"}
    return {
        **dict.fromkeys(("gmailOAuth2", "googleSheetsTriggerOAuth2Api"), oauth2 | {"oauthTokenData": TOKENS}),
        **{kind: {"accessToken": "made-up"} for kind in ("telegramApi", "githubApi", "slackApi")},
        "whatsAppTriggerApi": oauth2,
        "redis": {"host": "localhost", "port": bench.redis.port, "password": bench.redis.password},
        "postgres": {"port": bench.postgres.port, "user": "kovan", "password": bench.postgres.password},
        "smtp": {"host": "localhost", "port": bench.mail.port, "secure": False, "disableStartTls": True},
    }


async def main(mock, names):
    from tests.support.listeners import listening, mail
    from tests.support.servers import Postgres, Redis
    from tests.support.serving import serving

    bench, failures = Bench(mock), 0
    with ExitStack() as stack:
        bench.redis, bench.postgres, bench.mail = map(stack.enter_context, (Redis(), Postgres(), listening(mail)))
        credentials = [{"name": kind, "type": kind, "data": data} for kind, data in credentials_for(bench).items()]
        # GitHub's trigger refuses an address with "localhost" in it.
        settings = {"KOVAN_CREDENTIALS": json.dumps(credentials), "WEBHOOK_URL": "http://127.0.0.1:5678/"}
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        async with serving(root, start=False, **settings, **mock.environment) as bench.served:
            bench.served.port = 5678
            await bench.served.start()
            for name in names:
                try:
                    await CHECKS[name](bench)
                    print(f"ok   {name}", flush=True)
                except Exception:
                    failures += 1
                    states = (await bench.served.api("GET", "workflows"))[1]
                    problems = re.findall(r'"problem": "(.+?)", "', json.dumps(states))
                    print(f"FAIL {name}\n{traceback.format_exc(limit=2)}", *problems, flush=True)
    return bool(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CHECKS), metavar="NAME", help=", ".join(CHECKS))
    wanted_names = parser.parse_args().names
    with beside_mock() as own_mock:
        sys.exit(asyncio.run(main(own_mock, wanted_names)))
