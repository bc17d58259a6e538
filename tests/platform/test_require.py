from contextlib import closing

import pytest

from kovan_sandboxes.javascript.host import HostError, catalogue, packages, task
from kovan_sandboxes.protocol.frames import Policy
from tests.support.guest import Worker, evaluate, install, run

ALL = Policy(node_packages=("*",))

FILES = {
    "plain/index.js": "exports.count = 0; exports.where = [__filename, __dirname, this === exports];",
    "mained/package.json": {"main": "lib/start"},
    "mained/lib/start.js": "\ufeff#!/bin/node\r\nmodule.exports = [require('../data'), require('./folder')] //",
    "mained/data.json": '\ufeff{"__proto__": "é"}',
    "mained/lib/folder/index.js": "module.exports = require('shared') + require(__dirname + '/' + 'late.js');",
    "mained/lib/folder/late.js": "module.exports = '!';",
    "mained/node_modules/shared/index.js": "module.exports = 'nested';",
    "shared/index.js": "module.exports = 'top';",
    "@scope/exported/package.json": {
        "name": "@scope/exported",
        "main": "wrong.js",
        "exports": {
            ".": {"import": "./wrong.mjs", "node": {"browser": "./wrong.js"}, "require": "./right.cjs"},
            "./parts/*": "./lib/*.js",
            "./parts/hidden": None,
        },
        "imports": {"#own": {"default": "./lib/one.js"}},
    },
    "@scope/exported/right.cjs": "module.exports = [require('#own'), require('@scope/exported/parts/one')];",
    "@scope/exported/lib/one.js": "module.exports = 1;",
    "@scope/exported/lib/hidden.js": "",
    "cycle/index.js": "exports.early = 1; exports.seen = require('./other'); exports.late = 2;",
    "cycle/other.js": "module.exports = Object.keys(require('./'));",
    "patcher/index.js": "Array.prototype.total = function () { return this.length; };",
    "optional/index.js": """
        const { readFileSync } = require('fs'), dns = require('node:dns');
        class Agent extends require('http').Agent {}
        exports.sum = (a, b) => a + b + (process.env.EXTRA ?? 0);
        exports.read = () => readFileSync('x');
        exports.line = () => 'a' + dns.NODATA;
        exports.ending = require('tty').isatty(process.stderr.fd) || require('os').EOL;
    """,
    "streamer/index.js": "exports.open = () => new WritableStream(); exports.time = () => process.hrtime();",
    "addon/index.node": "",
    "broken/index.js": "const = 1;",
    "needy/index.js": "require('absent');",
    "climber/index.js": "module.exports = name => require(name);",
}


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    base = tmp_path_factory.mktemp("operator")
    modules = install(base / "libraries", FILES)
    (base / "outside.json").write_text('"secret"')
    (modules / "climber" / "link.json").symlink_to(base / "outside.json")
    (modules / "alias").symlink_to(modules / "plain")
    with closing(Worker(base / "libraries")) as started:
        yield started


def failure(worker, code, policy=ALL):
    return worker.run(code, policy=policy).error["message"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("require('plain').where", ["/node_modules/plain/index.js", "/node_modules/plain", True]),
        ("[require('mained'), require('shared')]", [[{"__proto__": "é"}, "nested!"], "top"]),
        ("[require('@scope/exported'), require('@scope/exported/parts/one')]", [[1, 1], 1]),
        ("require('cycle')", {"early": 1, "seen": ["early"], "late": 2}),
        ("require('alias') === require('plain/index')", True),
        ("[require('optional').sum(1, 2), require('optional').ending]", [3, "\n"]),
    ],
)
def test_packages_load_by_commonjs_rules(worker, expression, expected):
    assert worker.run(f"return {expression}", policy=ALL).result == expected


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("require('absent')", "Cannot find module 'absent'. It is allowed but not installed"),
        ("require('needy')", "node_modules/needy/index.js requires it"),
        ("require('@scope/exported/parts/hidden')", "does not export './parts/hidden'"),
        ("require('@scope/exported/right.cjs')", "does not export './right.cjs'"),
        ("require('addon')", "is native code"),
        ("require('broken')", "broken/index.js"),
        ("require('fs')", "Module 'fs' needs real Node.js"),
        ("require('node:process')", "needs real Node.js"),
        ("require('puppeteer')", "Run the browser as a service"),
        ("require('optional').read()", "Module 'fs' needs real Node.js"),
        ("require('optional').line()", "Module 'node:dns' needs real Node.js"),
        ("require('streamer').open()", "WritableStream is not available in kovan"),
        ("require('streamer').time()", "process.hrtime is not available in kovan"),
        ("require(5)", 'The "id" argument must be of type string'),
    ],
)
def test_a_failure_names_its_cause(worker, code, words):
    assert words in failure(worker, code)


@pytest.mark.parametrize("name", ["../../../outside.json", "./link.json", "/../outside.json", "plain/../../../outside"])
def test_nothing_outside_the_folder_can_be_required(worker, name):
    assert "Cannot find module" in failure(worker, f"require('climber')('{name}')")


@pytest.mark.parametrize("name", ["shared", "plain/../shared", "./node_modules/shared", "/node_modules/shared", "zlib"])
def test_only_listed_modules_are_allowed(worker, name):
    policy = Policy(node_builtins=("crypto",), node_packages=("plain",))
    message = failure(worker, f"\nrequire('{name}')", policy)
    assert message.startswith(f"Module '{name}' is disallowed")
    assert message.endswith("[line 2]")


def test_allowing_a_package_allows_what_it_requires(worker):
    policy = Policy(node_builtins=(), node_packages=("mained",))
    assert worker.run("return require('mained')[1]", policy=policy).result == "nested!"


def test_the_host_itself_refuses_a_file_that_no_allowed_name_led_to(monkeypatch):
    monkeypatch.setattr(task, "policy", Policy(node_packages=("plain",)))
    with pytest.raises(HostError, match="disallowed"):
        packages.load("/node_modules/shared/index.js")
    with pytest.raises(HostError, match="disallowed"):
        packages.resolve("shared", "/node_modules/plain/index.js")


def test_what_one_task_may_require_does_not_carry_over(worker):
    assert worker.run("return require('shared')", policy=ALL).result == "top"
    assert "disallowed" in failure(worker, "require('shared')", Policy())


def test_the_next_task_gets_fresh_modules_and_prototypes(worker):
    change = "require('patcher'); require('crypto').mark = 1; return [++require('plain').count, [7].total()]"
    assert worker.run(change, policy=ALL).result == [1, 1]
    look = "return [require('plain').count, 'total' in [], 'mark' in require('crypto')]"
    assert worker.run(look, policy=ALL).result == [0, False, False]


def test_the_node_prefix_makes_no_difference():
    assert evaluate("return require('node:crypto') === require('crypto')", policy=Policy(node_builtins=("crypto",)))


def test_the_guest_has_every_module_of_the_catalogue():
    names = sorted(catalogue.PROVIDED | catalogue.BUNDLED_PACKAGES)
    assert evaluate(f"return {names}.filter(name => !Object.keys(require(name)).length)", policy=ALL) == []


def test_without_a_folder_the_error_asks_for_one():
    assert "library folder" in run("require('lodash')", policy=ALL).error["message"]
