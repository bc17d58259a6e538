"""What kovan cannot run is refused by name, before anything runs."""

import json

import pytest

from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.exports import read_exports, read_items
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, node

SMALL = chain(node("Größe", "noOp")) | {"name": "small"}
TEXT = json.dumps(SMALL, indent=2, ensure_ascii=False)


def refusals(exported):
    with pytest.raises(WorkflowRefused) as refused:
        Workflow.parse(exported)
    return refused.value.refusals


def test_every_refusal_is_listed_with_its_node():
    child = json.dumps(chain(node("Mail", "gmail")))
    lacking = {
        "n8n-nodes-base.slack": node("Type", "slack"),
        "version 9": node("Version", "if", 9),
        "options.onlyRunIf": node("Option", "wait", 1.1, {"resume": "webhook", "options": {"onlyRunIf": "={{ 1 }}"}}),
        "'zip'": node("Mode", "merge", 3, {"mode": "zip"}),
        "'n8nUserAuth'": node("Form", "formTrigger", 2.6, {"authentication": "n8nUserAuth"}),
        "n8n-nodes-base.gmail": node("Child", "executeWorkflow", 1, {"source": "parameter", "workflowJson": child}),
        "malformed": node("Shape", "if", 2, {"conditions": {"conditions": [7]}}),
    }
    found = refusals(chain(*lacking.values()))
    assert [refusal.node for refusal in found] == [each["name"] for each in lacking.values()]
    assert all(word in refusal.cause for word, refusal in zip(lacking, found, strict=True))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"nodes": {}}, "not an n8n workflow export"),
        ({"nodes": [*SMALL["nodes"], node("Start", "noOp")]}, "same name"),
        ({"nodes": SMALL["nodes"][:1]}, "'Größe', which is not in the workflow"),
        ({"connections": {"Old name": SMALL["connections"]["Start"]}}, "comes from 'Old name'"),
        ({"nodes": [SMALL["nodes"][0], {"name": "Größe"}]}, "`type`"),
        ({"connections": {"Start": {"main": [[{"node": "Größe", "index": 10**9}]]}}}, "index"),
        ({"settings": {"timezone": "Mars/Olympus"}}, "Mars/Olympus"),
    ],
)
def test_a_malformed_export_is_refused_with_its_cause(change, words):
    assert words in str(refusals(SMALL | change)[0])


def test_the_editors_leftovers_are_no_cause_for_refusal():
    merge = node("Merge", "merge", 3, {"mode": "=chooseBranch", "oldVersionNotice": "", "options": {}})
    leftovers = {"staticData": "", "connections": {"Deleted": {"main": [[]]}}}
    assert Workflow.parse(chain(merge) | leftovers).types["Merge"].required_inputs == (0, 1)


@pytest.mark.parametrize(
    ("kind", "version", "parameters", "name"),
    [
        ("function", 1, {"functionCode": "return items"}, "notice"),
        ("noOp", 1, {}, "notice"),
        ("wait", 1.1, {}, "formTitle"),  # read only when it resumes by a form
        ("set", 3.4, {}, "dotNotation"),
    ],
)
def test_a_parameter_that_n8n_ignores_is_dropped(kind, version, parameters, name):
    stale = {name: "={{ $json.a.b() }}", "options": {"turbo": True}}
    built = Workflow.parse(chain(node("Old", kind, version, parameters | stale))).types["Old"]
    assert name not in built.parameters
    assert built.parameters["options"] == {}


def test_a_code_nodes_notice_may_hold_text():
    assert "Code" in Workflow.parse(chain(node("Code", "code", 2, {"jsCode": "return items", "notice": "Hi"}))).types


def test_notes_and_disabled_nodes_of_any_type_are_let_through():
    exported = chain(node("Slack", "slack", disabled=True))
    exported["nodes"].append(node("Note", "stickyNote", 1, {"content": "hello"}))
    assert list(Workflow.parse(exported).nodes) == ["Start", "Slack"]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        f"\n\n[{TEXT}]\n".encode(),
        f'{{"data": [{TEXT}], "nextCursor": null}}'.encode(),
    ],
    ids=["BOM", "UTF-16", "UTF-16 without BOM", "CRLF", "list", "API page"],
)
def test_an_export_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "saved.json").write_bytes(content)
    assert read_exports(tmp_path / "saved.json") == [SMALL]


def test_nodes_copied_from_the_editor_run_as_if_pasted(tmp_path):
    copied = {"nodes": [node("Only", "noOp")], "connections": {}, "pinData": {}, "meta": {"instanceId": "1"}}
    (tmp_path / "copied.json").write_text(json.dumps(copied))
    workflow = Workflow.parse(read_exports(tmp_path / "copied.json")[0])
    assert (workflow.legacy_order, workflow.start_node()) == (False, "Only")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b'{\n"a": 1 "b"}', "line 2, column 8"),
        ('{"a": "Größe"}'.encode("latin-1"), "Save it as UTF-8"),
        (b"[1]", "entry 0 is not an object"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "200 levels"),
        (b"[" * 100_000, "200 levels"),
    ],
    ids=["empty", "syntax", "Latin-1", "scalar", "deep", "very deep"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, words):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(WorkflowRefused, match=words):
        read_items(tmp_path / "bad.json")
