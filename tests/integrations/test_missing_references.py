"""Credentials and other workflows that an export names, and that are not there."""

import json
import os
import subprocess
import sys

from tests.support.packages import installed, package_node
from tests.support.served_workflows import chain, node, webhook
from tests.support.serving import serving

GIVEN = json.dumps({"name": "shopApi", "type": "shopApi", "data": {}})
CALLER = chain(
    "caller",
    webhook("caller"),
    package_node("Has its credential", "shop.orders", credentials=["shopApi"], order="1"),
    package_node("Lacks it", "shop.orders", credentials=["shopSession"], order="1"),
    package_node("Disabled", "shop.orders", credentials=["shopSession"], extra={"disabled": True}),
    node("executeWorkflow", "Calls one", workflowId={"__rl": True, "value": "called"}),
    node("executeWorkflow", "Calls none", workflowId={"__rl": True, "value": "absent"}),
    node("executeWorkflow", "Chooses", workflowId={"__rl": True, "value": "={{ $json.id }}"}),
    errorWorkflow="handler",
)
CALLED = chain("called", node("executeWorkflowTrigger"))


def assert_names_what_is_missing(sentences):
    credential, *workflows = sentences
    assert credential.startswith("Node 'Lacks it' uses the shopSession credential")
    assert workflows == [
        "Node 'Calls none' calls the workflow 'absent', which is missing. Add its export.",
        "The settings name the error workflow 'handler', which is missing. Add its export.",
    ]


def test_the_check_lists_them_and_still_accepts_the_export(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps([CALLER, CALLED]))
    own = {"KOVAN_HOME": str(tmp_path / "home"), "KOVAN_INTEGRATIONS": installed(), "KOVAN_CREDENTIALS": GIVEN}
    command = [sys.executable, "-m", "kovan", "check", "--engine", "--json", tmp_path / "all.json"]
    report = json.loads(subprocess.check_output(command, env=os.environ | own))
    assert report["summary"]["readyForEngine"] == 2
    assert_names_what_is_missing([each["message"] for each in report["workflows"][0]["missing"]])


async def test_the_server_reports_them_at_its_start_and_in_its_list(tmp_path):
    async with serving(tmp_path, [CALLER, CALLED], KOVAN_INTEGRATIONS=installed(), KOVAN_CREDENTIALS=GIVEN) as served:
        missing = {each["id"]: each["missing"] for each in (await served.api("GET", "workflows"))[1]["data"]}
        assert missing["called"] == []
        assert_names_what_is_missing(missing["caller"])
        assert all(sentence in served.log.read_text() for sentence in missing["caller"])
