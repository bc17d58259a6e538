"""`kovan test` and the pytest plugin as users call them, on the example that the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/testing.md").read_text()


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "examples/testing", tmp_path / "example")


def python(folder, *arguments, **environment):
    command, environment = [sys.executable, "-m", *arguments], os.environ | environment
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment, timeout=120)


def shown(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_example_passes_and_reaches_everything(example):
    done = python(example, "kovan", "test", "orders.json", "--min-coverage", "100")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "orders.json: 7 of 7 nodes, 2 of 2 branches")


def test_a_failure_and_what_was_not_reached_are_shown_as_in_the_manual(example):
    (example / "orders.test.yaml").write_text(shown("yaml")[0].replace("amount: 120", "amount: 119"))
    done = python(example, "kovan", "test", "-k", "SMALL", "--junit", "out/tests.xml")
    assert done.returncode == 1
    assert done.stdout.splitlines()[:-1] == shown("console")[1].splitlines()[1:-1]
    [case] = ElementTree.parse(example / "out/tests.xml").iter("testcase")
    assert (case.get("name"), case.get("line")) == ("a small order is charged", "5")
    assert case.find("failure").get("message").endswith("amount: expected 119, got 120")


def test_a_file_that_cannot_be_read_does_not_stop_the_others(example):
    (example / "a.test.yaml").write_text('"\\e[2J": 1')
    done = python(example, "kovan", "test", "--junit", "tests.xml")
    assert (done.returncode, done.stdout.splitlines()[-1][:25]) == (2, "3 passed, 1 could not run")
    assert "\x1b" not in done.stdout
    assert ElementTree.parse(example / "tests.xml").getroot().get("errors") == "1"


def test_pytest_runs_the_manuals_file_and_its_python(example):
    (example / "orders.test.yaml").write_text(shown("yaml")[0])
    failing = "\n\ndef test_fails(check_workflow):\n    check_workflow('orders.json', input={'body': {'amount': 1}})"
    (example / "test_orders.py").write_text(shown("python")[0] + failing)
    done = python(example, "pytest", "-p", "kovan.testing.plugin", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 failed, 4 passed" in done.stdout
    assert "No mock answers POST https://pay.example.com/charges" in done.stdout
    assert "orders.json: 7 of 7 nodes" in done.stdout
