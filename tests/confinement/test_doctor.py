import json
import os
import subprocess
import sys

from tests.support.hosts import GUARD_OFF, NO_SECCOMP

_DOCTOR = """
import json, sys
from kovan.cli import main
from tests.support.hosts import altered
with altered(*json.loads(sys.argv.pop(1))):
    sys.exit(main())
"""


def doctor(*arguments, changes=(), **variables):
    command = [sys.executable, "-c", _DOCTOR, json.dumps(changes), "doctor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_it_shows_each_promise_and_each_setting_with_its_origin(tmp_path):
    (tmp_path / "kovan.toml").write_text("[limits]\nmemory_mib = 300\n")
    variables = {"N8N_RUNNERS_AUTH_TOKEN": "hush-hush", "GENERIC_TIMEZONE": "Asia/Tokyo", "NODE_OPTIONS": "--x"}
    ran = doctor("--json", "--config", str(tmp_path / "kovan.toml"), **variables)
    findings = json.loads(ran.stdout)
    settings = {setting["name"]: (setting["value"], setting["origin"]) for setting in findings["settings"]}
    assert (ran.returncode, findings["ok"]) == (0, True)
    assert {promise["language"] for promise in findings["promises"]} == {"javascript", "node", "python"}
    assert settings["GENERIC_TIMEZONE"][0] == "Asia/Tokyo"
    assert settings["limits.memory_mib"] == (300, str(tmp_path / "kovan.toml"))
    assert "NODE_OPTIONS" in findings["without_effect"]
    assert "hush-hush" not in ran.stdout


def test_a_broken_promise_fails_it_and_is_named():
    ran = doctor(changes=[GUARD_OFF["landlock"]])
    assert ran.returncode == 1
    assert "A python sandbox could read a file, list a folder." in ran.stdout
    assert "Do not run untrusted code on this host." in ran.stdout


def test_a_host_without_seccomp_fails_it_with_the_reason():
    ran = doctor(changes=[NO_SECCOMP])
    assert ran.returncode == 1
    assert "this host has no seccomp filters" in ran.stdout


def test_a_bad_setting_is_refused_by_name():
    ran = doctor(KOVAN_MEMORY_MIB="lots")
    assert ran.returncode == 2
    assert "KOVAN_MEMORY_MIB" in ran.stderr
