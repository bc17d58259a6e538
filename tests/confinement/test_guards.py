"""Each promise holds on every kind of host, and is seen to break when its guard is taken away."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.hosts import GUARD_OFF, NO_LANDLOCK, as_ordinary_user

_EXAMINE = """
import asyncio, json, sys
from kovan_sandboxes.doctor.examination import examine
from tests.support.hosts import altered
with altered(*sys.argv[2:]):
    report, breaches = asyncio.run(examine(sys.argv[1]))
print(json.dumps([report.landlock, breaches]))
"""

pytestmark = [
    pytest.mark.parametrize("language", ["python", "javascript"]),
    pytest.mark.parametrize("landlock", [True, False], ids=["landlock", "no landlock"]),
    # Only root can be both.
    pytest.mark.parametrize("user", ["ordinary"] if os.getuid() else ["root", "ordinary"]),
]


def breaches(language, landlock, user, *guards_off):
    options, interpreter = as_ordinary_user() if user == "ordinary" else ({}, sys.executable)
    changes = [*([] if landlock else [NO_LANDLOCK]), *(GUARD_OFF[guard] for guard in guards_off)]
    ran = subprocess.run([interpreter, "-c", _EXAMINE, language, *changes], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stderr
    version, found = json.loads(ran.stdout)
    assert bool(version) == landlock
    return {promise: attempts for promise, attempts in found.items() if attempts}


def test_every_promise_holds(language, landlock, user):
    assert breaches(language, landlock, user) == {}


def test_without_the_filter_every_attempt_that_it_guards_gets_through(language, landlock, user):
    found = breaches(language, landlock, user, "seccomp")
    assert "set a file's attribute" in found["attributes"]
    if not (language == "python" and landlock):  # there the file proxy answers these
        assert {"change a file's mode", "change a file's times"} <= set(found["attributes"])
    assert {"make an anonymous file", "map shared memory", "enlarge a pipe"} <= set(found["uncounted memory"])
    assert {"share memory", "make a message queue", "leave the session"} <= set(found["kernel"])
    assert "make a UDP socket" in found["network"]
    assert len(found["connections"]) == 9
    assert "fork" in found["programs"]
    assert "read its processors" in found["processes"]
    if landlock:
        assert "reading" not in found, "Landlock is a guard of its own"
    else:
        assert {"connect by TCP", "connect to a local socket"} <= set(found["network"])
        assert "start a program" in found["programs"]
        assert "signal a process" in found["processes"]
        assert found["reading"] == ["read a file", "list a folder"]
        assert len(found["writing"]) == 7


def test_without_the_other_guards_exactly_their_promises_break(language, landlock, user):
    scratch = ["scratch privacy", "scratch links"] if language == "python" else []
    guards = {
        "descriptor limit": ["uncounted memory"],
        "death signal": ["lifetime"],
        "empty environment": ["secrets"],
        "landlock": ["reading", "processes", *scratch] if landlock else [],
        "capabilities": ["privileges"] if user == "root" else [],
        f"{language} memory limit": ["memory"],
    }
    expected = {promise for promises in guards.values() for promise in promises}
    assert breaches(language, landlock, user, *guards).keys() == expected
