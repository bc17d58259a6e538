"""Form workflows, and a client that posts what n8n's page posts. `bench.peer.record_forms` records n8n's answers."""

import json
import re
from pathlib import Path

import aiohttp
from yarl import URL

from tests.support.served_workflows import assign, chain, node
from tests.support.serving import FINAL, eventually

ANSWERS = Path(__file__).parent.parent / "forms" / "n8n_answers.json"
CREDENTIAL = {"name": "basic", "type": "httpBasicAuth", "data": {"user": "ada", "password": "p:ss"}}
LOCKED = {"credentials": {"httpBasicAuth": {"name": "basic"}}}
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:130.0) Gecko/20100101 Firefox/130.0"
ADA = {"authorization": "Basic YWRhOnA6c3M="}


def field(label, kind="text", *choices, **settings):
    listed = {"fieldOptions": {"values": [{"option": each} for each in choices]}} if choices else {}
    return {"fieldLabel": label, "fieldType": kind, **listed, **settings}


def trigger(*fields, version=2.2, **parameters):
    usual = {"formTitle": "Sign up", "formFields": {"values": list(fields or [field("Name")])}, "options": {}}
    return node("formTrigger", "Start", version, **usual | parameters)


def page(name, *fields, version=1, **parameters):
    return node("form", name, version, **({"formFields": {"values": list(fields)}} if fields else {}), **parameters)


def ending(**parameters):
    return node("form", "End", operation="completion", **parameters)


def wait(*fields, name="Ask", **parameters):
    return node("wait", name, resume="form", formTitle="Approve", formFields={"values": list(fields)}, **parameters)


def respond(kind, **parameters):
    return node("respondToWebhook", respondWith=kind, options={}, **parameters)


def post(*values, query="", **headers):
    """A value is text, a list of choices, None for a field that is left out, or a dict of files by name."""
    return "POST", values, query, headers


def get(**headers):
    return "GET", None, "", headers


ONE, FAIL = assign(a=1), node("stopAndError", errorMessage="no")
EVERY_FIELD = [
    *(field(kind.title(), kind) for kind in ("text", "textarea", "number", "email", "password", "date")),
    field("One", "dropdown", "a", "b"),
    field("Many", "dropdown", "a", "b", " c ", multiselect=True),
    field("Boxes", "checkbox", "a", "b"),
    field("Radio", "radio", "a", "b"),
    {"fieldType": "hiddenField", "fieldName": "source", "fieldValue": "web"},
    {"fieldType": "html", "html": "<b>Hi</b>", "elementName": "note"},
    {"fieldType": "html", "html": "<i>Bye</i>"},
]
MARKUP = ("<b>Hi</b>", "<i>Bye</i>")
FILLED = (" é <b> ", " a\r\nb ", "1.50", " a@b.co ", " p ", "2030-01-31", "b", ["a", "c"], ["b"], ["a"], "x", *MARKUP)
BLANK = ("", "", "", "", "", "", "", [], [], [], "web", *MARKUP)
NAMED = [field("Your name", fieldName="name"), field("Age", "number"), field("CV", "file", fieldName="cv file")]
FILES = [field("Your photo", "file"), field("Résumé", "file", multipleFiles=False), field("More", "file")]
AS_JSON = """=[{"fieldLabel": "Hi {{ $json.Name }}", "fieldType": "text"}, {"fieldLabel": "a < b"},
 {"fieldLabel": "Pick", "fieldType": "checkbox", "fieldOptions": {{ [{option: "x"}, {option: "y"}] }} },
 {"fieldLabel": "Day", "fieldType": "date", "formatDate": "dd/mm/yyyy"}, {"fieldLabel": "F", "fieldType": "file"}]"""
ANN, TWO_FILES = post("Ann"), {"a.txt": b"one", "b.csv": b"x,y"}

# Each has its nodes and its requests. A request goes to the form, or to the page that the execution has come to.
CASES = {
    "filled": ([trigger(*EVERY_FIELD)], [get(), post(*FILLED, query="?utm=a&b[c]=1")]),
    "blank": ([trigger(*EVERY_FIELD)], [post(*BLANK)]),
    "left-out": ([trigger(*EVERY_FIELD[:11])], [post("a")]),
    "version-1": ([trigger(version=1, path="version-1")], [get(), ANN]),
    "version-2": ([trigger(version=2, path="version-2")], [ANN]),
    "version-2-1": ([trigger(version=2.1, path="version-2-1")], [ANN]),
    "version-2-3": ([trigger(*NAMED, EVERY_FIELD[7], version=2.3)], [post("A", "3", {"a.txt": b"1"}, "a")]),
    "version-2-4": (
        [trigger(NAMED[0], NAMED[2], EVERY_FIELD[10], version=2.4)],
        [post("A", {"a.txt": b"1"}, "x")],
    ),
    "version-2-5": ([trigger(*NAMED, version=2.5)], [post("A", "3", {"a.txt": b"1"})]),
    "version-2-6": ([trigger(*NAMED, version=2.6, options={"useWorkflowTimezone": False})], [post("A", "-1e3")]),
    "own-path": ([trigger(options={"path": "own-path/deep"})], [ANN]),
    "files": ([trigger(*FILES)], [post({"me.png": b"png"}, {"cv é.pdf": b"%PDF"}, TWO_FILES)]),
    "label-expression": ([trigger(field("={{ 'A' + 1 }}"), field("Site", "url"))], [post(" x ", " y ")]),
    "not-multipart": ([trigger()], [("POST", None, "", {}), ("PUT", None, "", {})]),
    "last-node": ([trigger(responseMode="lastNode"), ONE], [ANN]),
    "last-node-fails": ([trigger(responseMode="lastNode"), FAIL], [ANN]),
    **{
        f"respond-{name}": (
            [trigger(version=2.1, path=f"respond-{name}", responseMode="responseNode"), responder],
            [ANN],
        )
        for name, responder in {
            "json": respond("json", responseBody='{"formSubmittedText": "Thanks"}'),
            "text": respond("text", responseBody="=<p>{{ $json.Name }}</p>"),
            "redirect": respond("redirect", redirectURL="https://example.test/a"),
        }.items()
    },
    "basic": (
        [trigger(authentication="basicAuth", extra=LOCKED)],
        [get(), post("A"), post("A", authorization="Basic YTpi"), get(**ADA), post("A", **ADA)],
    ),
    "bots": ([trigger(options={"ignoreBots": True})], [get(**{"user-agent": "Googlebot/2.1"}), get(), ANN]),
    "unlisted": ([trigger(options={"ipWhitelist": "192.0.2.1"})], [get(), ANN]),
    "listed": ([trigger(options={"ipWhitelist": "127.0.0.0/8, ::1"})], [ANN]),
    "pages": (
        [
            trigger(),
            page("Second", field("Age", "number"), FILES[0]),
            ONE,
            ending(completionTitle="Done"),
            assign("B", b=2),
        ],
        [post("Ann", query="?Age=3"), get(), post("4", {"a.txt": b"1"}), get(), post()],
    ),
    "last-page": ([trigger(), page("Second", NAMED[0], version=2.5), ONE], [ANN, post("B"), get()]),
    "last-page-fails": ([trigger(), page("Second", field("Age")), FAIL], [ANN, post("B"), get()]),
    "json-page": (
        [trigger(), page("Second", defineForm="json", jsonOutput=AS_JSON)],
        [ANN, post(" a ", " b ", ["y"], "2030-12-31", {"a.txt": b"1"})],
    ),
    "page-then-wait": ([trigger(), page("Second", field("A")), wait(field("B"))], [ANN, post("a"), get(), post(" b")]),
    "wait-then-page": ([trigger(), wait(field("B")), page("Third", field("C"))], [ANN, post("b"), post("c")]),
    "wait-last-node": ([trigger(), wait(field("B"), responseMode="lastNode"), ONE], [ANN, post("b")]),
    "wait-responds": (
        [
            trigger(version=2.1, path="wait-responds", responseMode="responseNode"),
            wait(field("B"), responseMode="responseNode"),
            respond("text", responseBody="ok"),
        ],
        [ANN, post("b")],
    ),
    "wait-locked": (
        [trigger(), wait(field("B"), incomingAuthentication="basicAuth", extra=LOCKED)],
        [ANN, get(), post("b"), post("b", **ADA)],
    ),
    "ending-then-page": ([trigger(), ending(completionTitle="Done"), page("Late", field("A"))], [ANN]),
}
_PATHS = {"version-1": "webhook/version-1/n8n-form", "own-path": "form/own-path/deep"}


def form_workflow(name, *nodes):
    """Its form is at `/form/<name>`, unless the trigger has a path."""
    with_ids = (each | {"webhookId": f"{name}-{index}" if index else name} for index, each in enumerate(nodes))
    return chain(name, *with_ids, timezone="Asia/Kolkata")


def multipart(values, **others):
    body = aiohttp.MultipartWriter("form-data")
    for name, value in ({f"field-{index}": value for index, value in enumerate(values)} | others).items():
        if isinstance(value, dict):
            for file_name, content in value.items():
                part = body.append(content, {"content-type": "text/plain"})
                part.headers["content-disposition"] = f'form-data; name="{name}"; filename="{file_name}"'
        elif value is not None:
            part = body.append(value if isinstance(value, str) else json.dumps(value))
            part.set_content_disposition("form-data", name=name)
            del part.headers["content-type"]
    return body


async def settled(http, url):
    """The status of the execution whose page is at `url`, once it shows a form or has ended."""

    async def status():
        async with http.get((URL(url) / "n8n-execution-status").with_query(URL(url).query)) as response:
            return text if (text := await response.text()) in ("form-waiting", *FINAL) else None

    return await eventually(status)


async def answers_to(http, base, name):
    """What the server at `base` answers to each request of a case. Pages are each server's own, and are left out."""
    url, answers = f"{base}/{_PATHS.get(name, f'form/{name}')}", []
    for method, values, query, headers in CASES[name][1]:
        options = {"headers": {"user-agent": BROWSER} | headers, "data": None if values is None else multipart(values)}
        async with http.request(method, url + query, **options) as response:
            text = await response.text()
        if found := re.search(
            r'(?:formWaitingUrl|redirectURL)":"(http://[^/]+(/form-waiting/\d+\?signature=\w+))"', text
        ):
            url, text = base + found[2], text.replace(found[1], "NEXT")
        if response.status == 404 or '"code":' in text[:9]:  # the wording of an error is the server's own
            text = "ERROR"
        elif text.lstrip().lower().startswith(("<!doctype", "<html")):
            text = "PAGE"
        answers.append({"status": response.status, "body": text, "realm": response.headers.get("www-authenticate")})
        if "form-waiting" in url and method == "POST":
            answers[-1]["then"] = await settled(http, url)
    return answers


def items_of(run_data):
    """Each node's last items, with the zone alone of a time, and the facts alone of a file."""

    def stable(item):
        fields = dict(item["json"])
        if "submittedAt" in fields:
            fields["submittedAt"] = re.sub(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}", "TIME", fields["submittedAt"])
        files = (item.get("binary") or {}).items()
        return [
            list(fields.items()),
            {key: [each["fileName"], each["mimeType"], each["fileSize"]] for key, each in files},
        ]

    found = {
        name: [stable(item) for item in runs[-1]["data"]["main"][0]]
        for name, runs in run_data.items()
        if "data" in runs[-1]
    }
    return json.loads(json.dumps(found))


async def check_against_n8n(served, name):
    recorded = json.loads(ANSWERS.read_text())[name]
    assert await answers_to(served.http, served.url, name) == recorded["answers"]
    if "items" in recorded:
        record = await served.reaches(name, *FINAL)
        assert record["status"] == recorded["status"]
        assert items_of(record["data"]["resultData"]["runData"]) == recorded["items"]
    else:
        assert await served.executions(workflowId=name) == []
