"""Where forms go beyond n8n's: checks on the server, limits, stale pages, tenants and settings."""

import asyncio
import json
import re

import pytest
import pytest_asyncio

from tests.support.form_cases import ending, field, form_workflow, multipart, page, respond, settled, trigger, wait
from tests.support.served_workflows import assign, chain, webhook
from tests.support.serving import output_of, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

STRICT = [
    field("Name", requiredField=True),
    field("Age", "number"),
    field("Day", "date"),
    field("Size", "dropdown", "S", "M"),
    field("Pick", "radio", "a", "b"),
    field("Two", "checkbox", "a", "b", "c", limitSelection="exact", numberOfSelections=2),
    field("Photo", "file", multipleFiles=False, acceptFileTypes="*.JPG, image/png"),
]
GOOD = ["Ann", "3", "2030-01-31", "S", ["a"], ["a", "b"], {"me.jpeg": b"1"}]
LOOP = form_workflow("loop", trigger(), page("Again", field("Word")))
LOOP["connections"]["Again"] = LOOP["connections"]["Start"]
FORGETFUL = form_workflow(
    "forgetful", trigger(field("F", "file")), ending(respondWith="returnBinary", inputDataFieldName="F")
)
FORGETFUL["settings"]["saveDataSuccessExecution"] = "none"
LINKS = assign(form="={{ $execution.resumeFormUrl }}", hook="={{ $execution.resumeUrl }}")
REDIRECT = {"respondWithOptions": {"values": {"respondWith": "redirect", "redirectUrl": "example.test/é?a=1"}}}
QUOTING = '=[{fieldLabel: "Hi {{ $json.Name }}", fieldType: "radio", fieldOptions: {{ [{option: "x"}] }} }]'
WORKFLOWS = [
    *(LOOP, FORGETFUL),
    form_workflow("strict", trigger(*STRICT)),
    form_workflow("twins", trigger(field("A"), field("A"), field("Фото", "file"), field("Скан", "file"))),
    form_workflow("limited", trigger(), page("Late", field("A"), limitWaitTime=True, resumeAmount=0), assign(a=1)),
    form_workflow("bad-json", trigger(), page("Next", defineForm="json", jsonOutput='[{fieldType: "colour"}]')),
    form_workflow("quoting", trigger(), page("Next", defineForm="json", jsonOutput=QUOTING)),
    form_workflow("unanswerable", trigger(), respond("noData")),
    form_workflow("redirects", trigger(options=REDIRECT | {"showHeaders": True})),
    chain("approval", webhook("approval"), LINKS, wait(field("Verdict"), options={"webhookSuffix": "ok"})),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (root / "kovan.toml").write_text('[tenants.acme]\ntoken = "acme-token"\n')
    (root / "workflows/acme").mkdir(parents=True)
    (root / "workflows/acme/own.json").write_text(json.dumps(form_workflow("strict", trigger(formTitle="Acme's"))))
    settings = {"N8N_ENDPOINT_FORM": "ask/us", "N8N_ENDPOINT_FORM_WAIT": "more", "N8N_FORMDATA_FILE_SIZE_MAX": "1"}
    async with serving(root, WORKFLOWS, KOVAN_CONFIG=str(root / "kovan.toml"), **settings) as running:
        yield running


async def post(served, url, *values, turn=None, **options):
    """With a `turn`, as kovan's own page does."""
    body = multipart(values, **{"kovan-page": turn})
    return await served.request("POST", url if "://" in url else f"/ask/us/{url}", data=body, **options)


async def start(served, name, *values):
    url = (await post(served, name, *values))[1]["formWaitingUrl"]
    await settled(served.http, url)
    return url


async def turn_at(served, url):
    await settled(served.http, url)
    return re.search(r'name="kovan-page" value="([^"]+)"', (await served.request("GET", url))[1].decode())[1]


@pytest.mark.parametrize(
    ("index", "wrong"),
    [
        *((0, None), (1, "1,5"), (1, "Infinity"), (2, "2030-02-30"), (3, "XL"), (4, ["a", "b"]), (4, "[{"), (5, ["a"])),
        *((5, ["a", "a"]), (5, None), (6, {"me.gif": b"1"}), (6, {"a.png": b"1", "b.png": b"2"})),
    ],
)
async def test_an_answer_that_the_page_would_not_send_is_refused_by_its_field(served, index, wrong):
    status, reply = await post(served, "strict", *GOOD[:index], wrong, *GOOD[index + 1 :])
    assert (status, [error["field"] for error in reply["errors"]]) == (422, [f"field-{index}"])


async def test_uploads_are_bounded_and_a_browser_is_told_so_in_a_page(served):
    assert await post(served, "strict", *GOOD) == (200, {"status": 200})
    status, text = await post(served, "strict", *GOOD[:6], {"me.png": bytes(2**20)}, headers={"accept": "text/html"})
    assert (status, b"<h1>Too large" in text, b"1 MiB" in text) == (413, True, True)


async def test_fields_whose_names_collide_lose_nothing(served):
    await post(served, "twins", "first", "second", {"a.txt": b"1"}, {"b.txt": b"2"})
    [item] = (await served.reaches("twins", "success"))["data"]["resultData"]["runData"]["Start"][0]["data"]["main"][0]
    assert (item["json"]["A"], item["json"]["A_2"]) == ("second", "first")
    assert sorted(each["fileName"] for each in item["binary"].values()) == ["a.txt", "b.txt"]


async def test_a_page_that_is_sent_again_is_not_taken_for_the_next_one(served):
    url = await start(served, "loop", "Ann")
    first = await turn_at(served, url)
    assert (await post(served, url, "one", turn=first, allow_redirects=False))[0] == 303
    assert await turn_at(served, url) != first
    status, text = await post(served, url, "one", turn=first)
    assert (status, b"Already sent" in text) == (409, True)
    runs = (await served.reaches("loop", "waiting"))["data"]["resultData"]["runData"]["Again"]
    assert [run["executionStatus"] for run in runs] == ["success", "waiting"]


async def test_a_page_needs_its_signature(served):
    url = await start(served, "loop", "Ann")
    for wrong in (url + "0", url.partition("?")[0]):
        assert (await served.request("GET", wrong))[0] == (await post(served, wrong, "a"))[0] == 401
    assert await served.request("GET", "/more/999999/n8n-execution-status") == (200, b"null")


async def test_a_page_whose_time_runs_out_passes_its_input_on(served):
    url = await start(served, "limited", "Ann")
    assert output_of(await served.reaches("limited", "success"), "Late")[0]["Name"] == "Ann"
    assert (await post(served, url, "late"))[0] == 409


async def test_an_execution_that_keeps_no_data_waits_until_its_file_is_fetched(served):
    url = await start(served, "forgetful", {"a.txt": b"content"})
    assert b"Download a.txt" in (await served.request("GET", url))[1]
    assert await served.request("GET", f"{url}&file=0") == (200, b"content")
    await served.reaches("forgetful", "success")
    assert b"Form submitted" in (await served.request("GET", url))[1]


async def test_a_wait_for_a_form_is_reached_by_the_link_that_the_workflow_gave_out(served):
    links = (await served.hook("approval", {}))[1]
    assert links["form"].startswith(f"{served.url}/more/")
    for link in links.values():
        assert b"Verdict" in (await served.request("GET", link))[1]
    assert await post(served, links["form"] + "/ok", "yes") == (200, {"status": 200})
    assert output_of(await served.reaches("approval", "success"), "Ask")[0]["Verdict"] == "yes"


async def test_an_answer_in_the_json_of_a_later_page_stays_one_label(served):
    name = 'A"}, {"fieldLabel": "B'
    assert (await post(served, await start(served, "quoting", name), ["x"]))[0] == 200
    [item] = output_of(await served.reaches("quoting", "success"), "Next")
    assert list(item) == [f"Hi {name}", "submittedAt", "formMode"]


async def test_a_faulty_form_fails_with_its_cause(served):
    await start(served, "bad-json", "Ann")
    assert "'colour'" in (await served.reaches("bad-json", "error"))["error"]
    status, reply = await served.request("GET", "/ask/us/unanswerable")
    assert (status, "Use a Form Ending" in reply["message"]) == (500, True)


async def test_a_trigger_redirects_and_shows_headers_but_not_the_operators_cookie(served):
    body, headers = multipart(["Ann"], **{"kovan-page": "0"}), {"x-colour": "red", "cookie": "kovan_session=1"}
    async with served.http.post(
        f"{served.url}/ask/us/redirects", data=body, headers=headers, allow_redirects=False
    ) as reply:
        assert (reply.status, reply.headers["location"]) == (303, "https://example.test/%C3%A9?a=1")
    shown = output_of(await served.reaches("redirects", "success"), "Start")[0]["headers"]
    assert (shown["x-colour"], shown["cookie"]) == ("red", "")


async def test_a_tenants_forms_lie_under_its_name(served):
    assert b"Acme" in (await served.request("GET", "/ask/us/acme/strict"))[1]
    assert b"Acme" not in (await served.request("GET", "/ask/us/strict"))[1]
    assert (await served.request("GET", "/webhook/strict"))[0] == 404


async def test_kovan_run_takes_the_first_page_as_input_and_later_ones_as_pinned_data(served, tmp_path):
    nodes = trigger(), page("Second", field("Age")), assign(sum="={{ $('Start').item.json.Name }} {{ $json.Age }}")
    workflow = form_workflow("run", *nodes, ending(completionTitle="Done"))
    (tmp_path / "input.json").write_text('[{"Name": "Ann"}]')
    (tmp_path / "waits.json").write_text(json.dumps(workflow))
    (tmp_path / "ends.json").write_text(json.dumps(workflow | {"pinData": {"Second": [{"Age": 3}]}}))
    commands = (
        ("run", tmp_path / name, "--quiet", "--input", tmp_path / "input.json") for name in ("waits.json", "ends.json")
    )
    waited, ended = await asyncio.gather(*(served.command(*each) for each in commands))
    assert (waited[0], "'Second' waits for a form's answers" in waited[1]) == (1, True)
    assert (ended[0], json.loads(ended[1])) == (0, [{"json": {"sum": "Ann 3"}}])
