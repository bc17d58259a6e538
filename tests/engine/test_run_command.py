"""`kovan run` as a user calls it, and the same from Python."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from kovan.workflows import run_workflow
from tests.support.cases import ENVIRONMENT, all_cases, difference, summarize
from tests.support.engines import chain, code, node

FIRST_CASES = [all_cases(name)[0] for name in ("code-js", "code-python", "flow-nodes")]
DOCS = Path(__file__).parents[2] / "docs"


def kovan_run(folder, exported, *arguments, stderr=subprocess.PIPE, **environment):
    (folder / "workflow.json").write_text(json.dumps(exported))
    command = [sys.executable, "-m", "kovan", "run", str(folder / "workflow.json"), *map(str, arguments)]
    environment = os.environ | ENVIRONMENT | environment
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment, timeout=120)


@pytest.mark.parametrize("case", FIRST_CASES, ids=lambda case: case["name"])
def test_the_printed_record_matches_n8n(tmp_path, case):
    assert difference(case, summarize(json.loads(kovan_run(tmp_path, case["workflow"], "--execution").stdout))) is None


def test_input_feeds_a_webhook_and_only_json_reaches_standard_output(tmp_path):
    exported = chain(code("Greet", "console.log('seen\\x1b[2J'); return [{ hello: $json.body.name }];"))
    exported["nodes"][0] = node("Start", "webhook", 2, {"path": "greet"})
    (tmp_path / "input.json").write_text('{"body": {"name": "Ada"}}')
    done = kovan_run(tmp_path, exported, "--input", tmp_path / "input.json")
    assert (done.returncode, json.loads(done.stdout)) == (0, [{"json": {"hello": "Ada"}}])
    log, header, _, row, *response = done.stderr.splitlines()
    assert (response[0], response[-1]) == ("Response 200", '  {"message":"Workflow was started"}')
    assert (log, header.split()[0], row.split()[:3]) == (r"[Greet] 'seen\x1b[2J'", "Node", ["Greet", "1", "1"])


def test_a_failure_names_the_node_the_item_and_the_cause(tmp_path):
    over = {"leftValue": "={{ $json.n }}", "rightValue": 1, "operator": {"type": "number", "operation": "gt"}}
    (tmp_path / "input.json").write_text('[{"n": 1}, {"n": "two"}]')
    exported = chain(node("Large?", "if", 2.2, {"conditions": {"conditions": [over]}}))
    done = kovan_run(tmp_path, exported, "--input", tmp_path / "input.json", "--quiet")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("kovan: Node 'Large?' failed at item 1: Wrong type: 'two' is a string")


def test_a_refused_file_exits_with_2(tmp_path):
    done = kovan_run(tmp_path, chain(node("Post", "slack")))
    assert (done.returncode, done.stdout) == (2, "")
    assert "Node 'Post': kovan has no node type 'n8n-nodes-base.slack'" in done.stderr


def test_a_terminal_shows_the_running_node(tmp_path):
    reader, terminal = pty.openpty()
    kovan_run(tmp_path, chain(node("Pass", "noOp")), stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as file:  # the end of a terminal is an error
        while more := file.read(4096):
            shown += more
    assert "[2] Pass …" in shown.decode()


def test_a_webhook_wait_ends_the_command_whatever_its_time_limit(tmp_path):
    limited = {"resume": "webhook", "limitWaitTime": True, "resumeAmount": 3, "resumeUnit": "days"}
    done = kovan_run(tmp_path, chain(node("Approve", "wait", 1.1, limited)))
    assert done.returncode == 1
    assert "'Approve' waits for a webhook call" in done.stderr and "waits until" not in done.stderr


def test_check_reports_a_connection_from_a_node_that_is_not_there(tmp_path):
    exported = chain(node("Pass", "noOp"))
    exported["connections"]["Renamed"] = exported["connections"].pop("Start")
    (tmp_path / "renamed.json").write_text(json.dumps(exported))
    command = [sys.executable, "-m", "kovan", "check", str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "'Renamed'" in done.stdout


def test_the_documented_node_package_is_found_by_its_entry_point(tmp_path):
    [source] = [block for block in (DOCS / "nodes.md").read_text().split("```python\n")[1:] if "class Shout" in block]
    (tmp_path / "acme_nodes.py").write_text(source.partition("```")[0])
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text("[kovan.nodes]\nacme.shout = acme_nodes:Shout\n")
    done = kovan_run(tmp_path, chain(node("Shout", "acme.shout", 1, {"text": "hello"})), PYTHONPATH=str(tmp_path))
    assert json.loads(done.stdout) == [{"json": {"shout": "HELLO"}}]


def test_python_runs_a_file_and_finds_its_sub_workflow_beside_it(tmp_path):
    inputs = {
        "value": {"n": "={{ $json.text }}"},
        "schema": [{"id": "n", "type": "number"}],
        "attemptToConvertTypes": True,
    }
    parameters = {"workflowId": {"__rl": True, "value": "abc"}, "workflowInputs": inputs}
    child = chain(node("Pass", "noOp")) | {"id": "abc"}
    child["nodes"][0] = node("Start", "executeWorkflowTrigger", 1.1, {"workflowInputs": {"values": [{"name": "n"}]}})
    (tmp_path / "child.json").write_text(json.dumps(child))
    (tmp_path / "parent.json").write_text(json.dumps(chain(node("Call", "executeWorkflow", 1.2, parameters))))
    assert run_workflow(tmp_path / "parent.json", [{"text": "7"}]).output[0]["json"] == {"n": 7}


def test_a_foreign_node_is_pinned_a_wait_skipped_and_the_response_printed(tmp_path):
    answer = node("Answer", "respondToWebhook", 1.1, {"options": {"responseCode": 201}})
    exported = chain(node("Ask", "vendor.agent"), node("Pause", "wait", 1.1, {"amount": 9, "unit": "days"}), answer)
    exported["nodes"][0] = node("Start", "webhook", 2, {"path": "ask", "responseMode": "responseNode"})
    exported["nodes"].append(node("Model", "vendor.model"))
    exported["connections"]["Model"] = {"ai_languageModel": [[{"node": "Ask", "type": "ai_languageModel"}]]}
    (tmp_path / "said.json").write_text('{"said": "hi"}')
    done = kovan_run(tmp_path, exported, "--pin", f"Ask={tmp_path}/said.json", "--skip-waits", "--response")
    headers = {"content-type": "application/json; charset=utf-8"}
    assert json.loads(done.stdout) == {"status": 201, "headers": headers, "body": {"said": "hi"}}


def test_of_two_sub_workflows_with_one_id_the_published_version_of_the_active_one_runs(tmp_path):
    (tmp_path / "lib").mkdir()
    draft, published = chain(node("Stop", "stopAndError", 1, {"errorMessage": "draft"})), chain(node("Pass", "noOp"))
    (tmp_path / "a.json").write_text(json.dumps(draft | {"id": "abc", "active": False}))
    (tmp_path / "lib/b.json").write_text(json.dumps(draft | {"id": "abc", "active": True, "activeVersion": published}))
    (tmp_path / "parent.json").write_text(json.dumps(chain(node("Call", "executeWorkflow", 1, {"workflowId": "abc"}))))
    assert run_workflow(tmp_path / "parent.json", [{"n": 1}]).output[0]["json"] == {"n": 1}
