"""Packages are loaded ahead of the tasks that name them, and no task can tell."""

import time
from contextlib import closing

import pytest

from kovan import Client
from kovan_sandboxes.protocol.frames import Policy
from tests.support.guest import Worker, install

ALL = Policy(node_packages=("*",))

# While a snapshot is made there is no task, and so no `$input`.
WHEN = "exports.ahead = !('$input' in globalThis);"
FILES = {
    "pure/index.js": f"{WHEN} exports.list = []; exports.late = () => require('./late');",
    "pure/late.js": "module.exports = 'late';",
    "modern/index.js": "export const ahead = !('$input' in globalThis), draw = Math.random;",
    "seeded/index.js": f"{WHEN} exports.value = Math.random(); exports.table = require('./table');",
    "seeded/table.js": WHEN,
    "pooled/index.js": "exports.value = require('crypto').randomBytes(8).toString('hex');",
    "pooled-too/index.js": "exports.value = require('crypto').randomUUID();",
    "timed/index.js": "exports.value = Date.now();",
    "talker/index.js": "console.log('loaded');",
    "deferred/index.js": "Promise.resolve().then(() => (exports.value = Math.random()));",
    "patcher/index.js": "Array.prototype.patched = true;",
    "plugin/index.js": "require('pure').list.push('plugin');",
    "registry/index.js": f"{WHEN} globalThis.__registry = 1;",
    "sniffer/index.js": "exports.window = typeof window;",
    "large/index.js": f"{WHEN} exports.bytes = new Uint8Array(24e6).fill(1);",
}


@pytest.fixture(scope="module")
def result_of(tmp_path_factory):
    with closing(Worker(install(tmp_path_factory.mktemp("libraries"), FILES).parent)) as worker:

        def run(code, policy=ALL):
            outcome = worker.run(code, policy=policy)
            return outcome.logs or outcome.result

        yield run


def test_packages_are_loaded_ahead(result_of):
    code = "return [require('pure').ahead, (await import('modern')).ahead, require('pure').late()]"
    assert result_of(code) == result_of(code) == [True, True, "late"]


def test_each_task_gets_the_package_untouched(result_of):
    code = "return require('pure').list.push(1)"
    assert [result_of(code), result_of(code)] == [1, 1]


@pytest.mark.parametrize(
    "expression",
    [
        "require('seeded').value",
        "require('pooled').value",
        "(require('pooled'), require('pooled-too').value)",
        "require('modern').draw()",
        "await Promise.resolve(require('deferred')).then((exports) => exports.value)",
    ],
)
def test_random_state_is_fresh_in_each_task(result_of, expression):
    assert len({result_of(f"return {expression}") for _ in range(3)}) == 3


def test_a_clock_that_is_read_at_load_is_the_tasks(result_of):
    for _ in range(3):
        before = time.time()
        assert result_of("return require('timed').value") >= int(before * 1000)


def test_the_rest_of_a_package_that_draws_a_seed_is_still_loaded_ahead(result_of):
    assert result_of("return [require('seeded').ahead, require('seeded').table.ahead]") == [False, True]


def test_a_package_that_logs_as_it_loads_does_so_once_in_each_task(result_of):
    assert [result_of("require('talker')") for _ in range(2)] == [[["'loaded'"]]] * 2


def test_a_package_has_no_effect_until_it_is_required(result_of):
    code = """
        const look = () => [[].patched ?? null, typeof __registry, [...require('pure').list]];
        const before = look();
        const { ahead } = require('registry'); require('plugin'); require('patcher');
        return [before, ahead, look()];
    """
    assert result_of(code) == [[None, "undefined", []], True, [True, "number", ["plugin"]]]


def test_a_package_sees_the_globals_that_code_set_before_requiring_it(result_of):
    assert result_of("global.window = {}; return require('sniffer').window") == "object"


def test_a_snapshot_may_take_only_a_share_of_the_memory_limit(result_of):
    code = "return [require('large').ahead, require('large').bytes.at(-1)]"
    assert result_of(code) == [True, 1]
    assert result_of(code, Policy(node_packages=("*",), memory_mib=128)) == [False, 1]


def test_under_auto_loading_a_package_once_does_not_count_as_a_long_task(tmp_path):
    files = {"slow/index.js": "for (let i = 0; i < 2e7; i++);", "streamer/index.js": "new WritableStream();"}
    environment = {
        "KOVAN_JAVASCRIPT_RUNTIME": "auto",
        "KOVAN_LIBRARIES": str(install(tmp_path, files).parent),
        "NODE_FUNCTION_ALLOW_EXTERNAL": "*",
    }
    with Client(environment=environment) as client:
        names = ("slow", "slow", "streamer")
        runtimes = [client.run(f"require('{name}'); return []", [{}]).usage.runtime for name in names]
    assert runtimes == ["wasm", "wasm", "node"]
