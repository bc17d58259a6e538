import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kovan.check import output
from kovan.check.python_code import python_problems
from kovan_runner.config import Tenant
from tests.support.engines import chain, code, node


def python(name, source):
    return node(name, "code", 2, {"language": "pythonNative", "pythonCode": source})


def check(*arguments, **environment):
    command = [sys.executable, "-m", "kovan", "check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def saved(folder, name, document):
    (folder / name).write_text(json.dumps(document))
    return folder / name


SOUND = [
    code(
        "Names",
        "const { a, b: [c] } = $json; total = a + c; try {} catch (e) { e; }\nreturn items.map(f);function f() {}",
    ),
    code("Words", "// require('fs')\nreturn [{ text: 'fetch(process.env)', fetch: $json.process }];"),
    code("Guarded", "if (typeof Deno !== 'undefined') Deno.exit(); Math.mine = 1; return [];"),
    code("Modules", "const crypto = require('node:crypto'); crypto.createHash('md5'); require('moment'); return [];"),
    code("Helper", "await this.helpers.httpRequest({}); class A { m() { return new A(); } } return [];"),
    code("Sloppy", "for (key in $json) console.log(key); for (row of items) row.x; return [];"),
    code("Never run", "while (true) {}"),
    code("Off", "this is not code", disabled=True),
    python("Python", "import json, urllib.parse\nfrom os import path\nawait helpers.httpRequest({})\nreturn _items"),
    python("Same", "global n\nn = ('a'\n  'b')\ndef f():\n  global n\nfrom multiprocessing.pool import ThreadPool"),
    python("After return", "if _items:\n  return []\nelse:\n  raise KeyError\nimport absent"),
    python("Never true", "if False:\n  import absent\nif __name__ == '__main__':\n  open('/a')"),
    python("Uncalled", "def f():\n  import absent\n  g()\ndef g():\n  import subprocess\n  f()"),
    python("Optional", "try:\n  import requests\nexcept ImportError:\n  requests = None"),
    python("Unneeded", "try:\n  import json\nexcept ImportError:\n  import simplejson"),
    python("Scratch", "import tempfile\nopen('a.txt', 'w')"),
    code("Dead", "function f() { absent(); f() }\nif (false) require('fs');\nreturn [];\nprocess.exit();"),
    code("Optional require", "let lib;\ntry { lib = require('absent') } catch {}"),
    code("Own URL", "const { URL } = require('url'); return [new URL($json.URL)];"),
    node("Sort", "sort", 1, {"type": "code", "code": "return a.json.n - b.json.n;"}),
]
UNSOUND = {
    "Syntax": (code, "const a = 1;\nreturn (;", "syntax", 2, ""),
    "Request": (code, "\n\nnew XMLHttpRequest();", "built-in", 3, "helpers.httpRequest"),
    "Helper": (code, "this.helpers.returnJsonArray([]);", "built-in", 1, "helpers.returnJsonArray"),
    "Member": (code, "const c = require('crypto');\nc.noSuchThing();", "built-in", 2, "crypto.noSuchThing"),
    "Hosts": (code, "require('https');", "module", 1, "KOVAN_NETWORK"),
    "Node": (code, "require('child_process');", "module", 1, "child_process"),
    "Package": (code, "\nrequire('lodash/fp');", "module", 2, "not allowed and not installed"),
    "Computed": (code, "require($json.name);", "unsure", 1, "computed"),
    "Indent": (python, "a = 1\n  b = 2", "syntax", 2, "indent"),
    "Pandas": (python, "x = 1\nimport pandas as pd", "module", 2, "'pandas' is not allowed"),
    "Network": (python, "from urllib import request", "module", 1, "KOVAN_NETWORK"),
    "Submodule": (python, "import json\nimport xml.nothing", "module", 2, "No module named 'xml.nothing'"),
    "Name": (python, "from datetime import date, nothing", "module", 1, "cannot import name 'nothing'"),
    "Whole": (python, "try:\n  import yaml\n  yaml.x()\nexcept Exception:\n  pass", "module", 2, "not allowed"),
    "Fallback": (python, "try:\n  import ujson\nexcept ImportError:\n  import yaml", "module", 4, "not allowed"),
    "Method": (python, "class A:\n  def __str__(self):\n    import yaml\nstr(A())", "module", 3, "not allowed"),
    "Hoisted": (code, "return f();\nfunction f() { g() }\nfunction g() { absent() }", "built-in", 3, "absent"),
    "File": (python, "def f():\n    return open('/etc/a')\nf()", "built-in", 2, "host's files"),
}
DIFFERING = {
    "String": (python, '"""A\ndocstring"""\ntext = """a\nb"""', 3, "four spaces"),
    "Formatted": (python, 'x = 1\ntext = f"""{x}\nb"""', 2, "four spaces"),
    "Global": (python, "n = 0\ndef add():\n    global n, other\n    n += 1\nadd()", 3, "top-level n."),
    "Rebound": (python, "x = [1]\nsum = sum(x)\nsum = sum + 1", 2, "sum is read before"),
    "Numpy": (python, "import numpy as np", 1, "JSON value"),
    "URL": (code, "try {\n  new URL('a');\n  new URL('b');\n} catch {}", 2, "URL exists here"),
    "Tested": (code, "return [{ has: typeof structuredClone }];", 1, "structuredClone exists here"),
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    unsound = chain(*(make(name, source) for name, (make, source, *_) in UNSOUND.items()))
    saved(folder, "list.json", [chain(*SOUND) | {"name": "Sound"}, unsound | {"name": "Unsound"}])
    (folder / "inner").mkdir()
    saved(folder / "inner", "copied.JSON", {"nodes": [node("Chat", "slack", 2)], "connections": {}, "meta": {}})
    done = check(folder, "--json")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def workflow(report, name):
    return next(each for each in report["workflows"] if each["name"] == name)


def test_sound_code_has_no_findings(report):
    assert workflow(report, "Sound")["code"] == workflow(report, "Sound")["differs"] == []


def test_code_whose_result_differs_from_n8ns_is_named_and_does_not_fail_the_check(tmp_path):
    path = saved(tmp_path, "one.json", chain(*(make(name, source) for name, (make, source, *_) in DIFFERING.items())))
    done = check(path, "--json", N8N_RUNNERS_EXTERNAL_ALLOW="numpy")
    assert done.returncode == 0
    found = json.loads(done.stdout)["workflows"][0]["differs"]
    assert [(each["node"], each["line"]) for each in found] == [
        (name, DIFFERING[name][2]) for name in sorted(DIFFERING)
    ]
    assert all(DIFFERING[each["node"]][3] in each["message"] for each in found)
    assert "may differ from n8n's\n  Unnamed" in check(path).stdout


def test_a_multi_line_f_string_is_named_once():
    assert [each.line for each in python_problems('return [{"a": f"""\n{1}\n{2}\n"""}]', Tenant())] == [1]


@pytest.mark.parametrize("name", UNSOUND)
def test_a_problem_is_reported_by_node_and_line(report, name):
    (found,) = (each for each in workflow(report, "Unsound")["code"] if each["node"] == name)
    assert (found["kind"], found["line"]) == UNSOUND[name][2:4]
    assert UNSOUND[name][4] in found["message"]


def test_node_types_that_the_engine_lacks_are_listed_apart(report):
    copied = workflow(report, None)
    assert copied["code"] == []
    assert "n8n-nodes-base.slack" in copied["engine"][0]["message"]
    assert (report["summary"]["readyForRunner"], report["summary"]["readyForEngine"]) == (2, 1)


def test_the_printed_settings_allow_the_rest(report, tmp_path):
    wanted = {"NODE_FUNCTION_ALLOW_EXTERNAL": ["lodash", "moment"], "N8N_RUNNERS_EXTERNAL_ALLOW": ["pandas", "yaml"]}
    assert report["settings"] == wanted
    path = saved(tmp_path, "one.json", chain(python("Pandas", "import pandas")))
    assert "N8N_RUNNERS_EXTERNAL_ALLOW=pandas" in check(path).stdout
    assert check(path, N8N_RUNNERS_EXTERNAL_ALLOW="pandas").returncode == 0


def test_the_engine_counts_only_when_asked_and_names_stay_text(tmp_path):
    path = saved(tmp_path, "one.json", chain(node("Chat\x1b[2J", "slack", 2)))
    assert check(path).returncode == 0
    strict = check(path, "--engine")
    assert strict.returncode == 1
    assert "Chat\\x1b[2J" in strict.stdout


def test_a_bad_file_is_named_and_stops_no_other(tmp_path):
    saved(tmp_path, "good.json", chain())
    (tmp_path / "bad.json").write_text("{")
    done = check(tmp_path)
    assert done.returncode == 2
    assert "bad.json is not valid JSON" in done.stdout
    assert "1 workflow(s)" in done.stdout


def test_what_the_switch_breaks_is_told_from_what_is_broken_on_n8n_too(report):
    on_n8n = {each["node"]: each.get("failsOnN8n") for each in workflow(report, "Unsound")["code"]}
    assert all(on_n8n[name] for name in ("Syntax", "Request", "Indent", "Pandas", "File"))
    assert not any(on_n8n[name] for name in ("Network", "Hosts"))


def test_nodes_that_never_reach_a_runner_are_left_out(tmp_path):
    loose = chain(node("Agent", "noOp", 1))
    tool = code("Tool", "absent()") | {"type": "@n8n/n8n-nodes-langchain.toolCode"}
    loose["nodes"] += [code("Loose", "("), tool]
    loose["connections"]["Tool"] = {"ai_tool": [[{"node": "Agent", "type": "ai_tool", "index": 0}]]}
    copied = {"nodes": [code("Copied", "(")], "connections": {}}
    path = saved(tmp_path, "all.json", [loose, chain(code("Old", "(")) | {"isArchived": True}, copied])
    found = json.loads(check(path, "--json").stdout)
    assert [[each["node"] for each in one["code"]] for one in found["workflows"]] == [["Tool"], [], ["Copied"]]
    assert found["summary"]["leftOut"] == 2


def test_the_install_command_has_known_distributions_and_no_guess(tmp_path):
    imports = python("Python", "import Bio.Seq, our_own_tools\nfrom google.cloud import bigquery\nimport OpenSSL")
    path = saved(tmp_path, "one.json", chain(imports, code("Script", "require('lodash/fp'); require('--global')")))
    own = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "KOVAN_LIBRARIES": str(tmp_path)}
    assert json.loads(check(path, "--json", **own).stdout)["install"] == {
        "commands": [
            "pip install biopython google-cloud-bigquery pyOpenSSL",
            f"npm install --prefix {tmp_path} --ignore-scripts lodash",
        ],
        "unknown": ["--global", "our_own_tools"],
    }
    assert "may be a stranger's" in check(path).stdout


def test_the_install_commands_reach_kovans_python_and_name_the_folder_to_set(tmp_path):
    (tmp_path / "pip").touch(0o755)
    path = saved(tmp_path, "one.json", chain(python("Python", "import Bio"), code("Script", "require('lodash')")))
    printed = check(path, PATH=f"{tmp_path}:{os.environ['PATH']}", KOVAN_LIBRARIES="").stdout
    pip, npm, _, setting = map(shlex.split, printed.replace("npm's", "").partition("is missing\n")[2].splitlines()[:4])
    assert pip == [sys.executable, "-m", "pip", "install", "biopython"]
    assert setting[-1] == f"KOVAN_LIBRARIES={npm[3]}"


def test_the_folder_for_npm_packages_is_one_that_the_user_can_make(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, _: path == tmp_path)
    assert output._new_libraries() == f"{tmp_path}/.local/share/kovan/libraries"
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert output._new_libraries() == "/opt/libraries"


def test_packages_are_loaded_in_a_sandbox_with_their_submodules(tmp_path):
    for name, source in {"sound": "exports.a = 1", "broken": "throw new Error('no licence key')"}.items():
        (tmp_path / "node_modules" / name).mkdir(parents=True)
        (tmp_path / "node_modules" / name / "index.js").write_text(source)
    script = code("Script", "require('sound');\nrequire('broken');\nrequire('sound/absent');")
    path = saved(
        tmp_path, "one.json", chain(script, python("Python", "import jmespath.parser\nimport jmespath.absent"))
    )
    allowed = {"NODE_FUNCTION_ALLOW_EXTERNAL": "sound,broken", "N8N_RUNNERS_EXTERNAL_ALLOW": "jmespath"}
    found = json.loads(check(path, "--json", KOVAN_LIBRARIES=str(tmp_path), **allowed).stdout)["workflows"][0]["code"]
    assert [(each["node"], each["line"]) for each in found] == [("Python", 2), ("Script", 2), ("Script", 3)]
    assert "no licence key" in found[1]["message"]


def test_the_network_grant_clears_code_that_connects(tmp_path):
    source = "from urllib.request import urlopen\nurlopen('https://api.example.com/a')"
    path = saved(tmp_path, "one.json", chain(python("Get", source)))
    assert "It names api.example.com" in check(path).stdout
    for hosts, kinds in (("*.example.com", []), ("example.org", ["unsure"])):
        done = check(path, "--json", KOVAN_NETWORK=hosts)
        assert (done.returncode, [each["kind"] for each in json.loads(done.stdout)["workflows"][0]["code"]]) == (
            0,
            kinds,
        )


def test_it_says_which_code_will_run_on_node_and_under_wasm_names_the_setting(tmp_path):
    source = "require('fs');\nnew WebAssembly.Module(new Blob([]));"
    path = saved(tmp_path, "one.json", chain(code("Plain", "return [];"), code("Files", source)))
    done = check(path, "--json")
    (found,) = json.loads(done.stdout)["workflows"]
    assert (done.returncode, found["code"]) == (0, [])
    assert [(each["node"], each["line"]) for each in found["node"]] == [("Files", 1), ("Files", 2), ("Files", 2)]
    (found,) = json.loads(check(path, "--json", KOVAN_JAVASCRIPT_RUNTIME="wasm").stdout)["workflows"]
    assert ["KOVAN_JAVASCRIPT_RUNTIME" in each["message"] for each in found["code"]] == [True] * 3
