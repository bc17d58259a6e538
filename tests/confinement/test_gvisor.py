"""gVisor is another kernel, with no Landlock, fewer seccomp actions, and stacks of a fixed size."""

import json
import os
import subprocess
import sys

from tests.support.engines import chain, code, node
from tests.support.programs import program


def under_gvisor(*arguments):
    runsc = [program("runsc", "runsc", in_conda=False), "--network=none", "--ignore-cgroups"]
    command = [*runsc, *(["--rootless"] if os.getuid() else []), "do", sys.executable, "-m", "kovan", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return json.loads(done.stdout)


def test_every_promise_holds_for_both_languages():
    findings = under_gvisor("doctor", "--json")
    assert {promise["language"] for promise in findings["promises"]} == {"javascript", "python"}
    assert findings["ok"]


def test_both_languages_run_and_endless_recursion_is_an_error_that_code_can_catch(tmp_path):
    javascript = """
const depth = (n) => (n ? depth(n - 1) + 1 : 0);
try { depth(-1); } catch (error) { return [{ depth: depth(9000), caught: error.name }]; }
"""
    python = """
import zoneinfo
from concurrent.futures import ThreadPoolExecutor
zone = ThreadPoolExecutor().submit(zoneinfo.ZoneInfo, "Asia/Tokyo").result()
return [_items[0]["json"] | {"zone": zone.key}]
"""
    last = node("Python", "code", 2, {"language": "pythonNative", "pythonCode": python})
    (path := tmp_path / "workflow.json").write_text(json.dumps(chain(code("JavaScript", javascript), last)))
    (item,) = under_gvisor("run", path)
    assert item["json"] == {"depth": 9000, "caught": "RangeError", "zone": "Asia/Tokyo"}
