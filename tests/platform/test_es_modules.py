"""ES modules load as in Node, which runs the same expressions here."""

import json
import subprocess
from contextlib import closing

import pytest

from kovan_sandboxes.protocol.frames import Policy
from tests.support.guest import Worker, install

ALL = Policy(node_packages=("*",))

FILES = {
    "counter/package.json": {"type": "module"},
    "counter/index.js": "#!/bin/node\nexport let count = 0; export default () => ++count;",
    "dual/package.json": {
        "name": "dual",
        "exports": {".": {"import": "./a.mjs", "require": "./a.cjs"}, "./own": "./own.mjs"},
        "imports": {"#part": {"browser": "./absent.mjs", "node": "./a.mjs"}},
    },
    "dual/a.mjs": "export const way = 'import';",
    "dual/a.cjs": "exports.way = 'require';",
    "dual/own.mjs": "export * from '#part'; export * as self from 'dual';",
    "old/index.js": "exports.named = 1; exports.later = () => import('dual');",
    "mixer/package.json": {"type": "module"},
    "mixer/data.json": [1],
    "mixer/index.js": """
        import old, { named } from 'old';
        import data from './data.json' with { type: 'json' };
        import { createHash } from 'node:crypto';
        import { readFileSync } from 'fs';
        import { styleText } from 'util';
        import { createRequire } from 'node:module';
        const require = createRequire(import.meta.url);
        export const all = [old.named, named, data, typeof createHash, require('./data.json'), typeof require];
        export const names = [typeof module, typeof process, this === undefined];
        export const meta = [import.meta.url, import.meta.dirname, import.meta.resolve('./data.json')]
          .map((path) => path.replace(/\\/.*node_modules/, ''));
        export const read = () => readFileSync('x'), style = () => styleText('red', 'x');
    """,
    "shadow/index.js": "function process() { return 1; } export default [process.call(), typeof module];",
    "ring/package.json": {"type": "module"},
    "ring/index.js": "import { order } from './b.js'; order.push('a'); export { order }; export function a() {}",
    "ring/b.js": "import { a } from './index.js'; export const order = [`b sees ${typeof a}`];",
    "ordered/package.json": {"type": "module"},
    "ordered/index.js": "import './first.js'; import seen from './second.cjs'; export { seen };",
    "ordered/first.js": "globalThis.first = 'ran';",
    "ordered/second.cjs": "module.exports = globalThis.first;",
    "knot/package.json": {"type": "module"},
    "knot/index.js": "import './back.cjs';",
    "knot/back.cjs": "require('./index.js');",
    "waiter/package.json": {"type": "module"},
    "waiter/index.js": "export { late } from './late.js';",
    "waiter/late.js": "export const late = await new Promise((resolve) => setTimeout(resolve, 1, 'late'));",
    "chooser/index.js": "const chosen = 5; export { chosen as 'module.exports' };",
    "thrower/index.js": "throw new RangeError('no'); export {};",
    "mislinked/index.js": "import { absent } from 'counter';",
    "inexact/index.js": "import '../old/index';",
}

EXPRESSIONS = [
    "(({ default: add }, counter) => [add(), counter.count])(require('counter'), await import('counter'))",
    "[Object.keys(require('counter')), Object.keys(await import('counter'))]",
    "(await import('counter')) === (await import('counter'))",
    "[require('dual').way, (await import('dual')).way, (await require('old').later()).way]",
    "require('dual/own')",
    "[(await import('old')).named, (await import('old')).default.named, (await import('node:path')).sep]",
    "require('mixer')",
    "require('shadow').default",
    "require('ring').order",
    "require('ordered').seen",
    "require('knot')",
    "require('waiter')",
    "(await import('waiter')).late",
    "require('chooser')",
    "require('thrower')",
    "await import('thrower')",
    "await import('mislinked')",
    "await import('inexact')",
    "await import('absent')",
    "await import('dual/a.mjs')",
]


def body(expression):
    return f"try {{ return {expression}; }} catch (error) {{ return error.code ?? error.name; }}"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return install(tmp_path_factory.mktemp("libraries"), FILES).parent


@pytest.fixture(scope="module")
def worker(libraries):
    with closing(Worker(libraries)) as started:
        yield started


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_es_modules_load_as_in_node(worker, libraries, expression):
    script = libraries / "main.cjs"
    script.write_text(f"(async () => {{ {body(expression)} }})().then((value) => console.log(JSON.stringify(value)))")
    expected = json.loads(subprocess.run(["node", script], capture_output=True, check=True).stdout)
    assert worker.run(body(expression), policy=ALL).result == expected
    # A name that is computed keeps the package out of a snapshot.
    assert worker.run(body(expression.replace("('", "('' + '")), policy=ALL).result == expected


@pytest.mark.parametrize(("use", "words"), [("read", "Module 'fs' needs real Node.js"), ("style", "util.styleText")])
def test_an_import_that_wasm_lacks_fails_by_name_when_it_is_used(worker, use, words):
    assert words in worker.run(f"require('mixer').{use}()", policy=ALL).error["message"]


@pytest.mark.parametrize("code", ["await import('counter')", "await eval(`import('/node_modules/counter/index.js')`)"])
def test_import_obeys_the_allow_list(worker, code):
    assert "is disallowed" in worker.run(code, policy=Policy()).error["message"]
