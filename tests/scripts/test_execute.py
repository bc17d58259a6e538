"""Values, output, failures and limits of scripts, in real sandboxes."""

import asyncio
import json
import threading

import pytest

from kovan import AsyncClient, Client, CodeFailed, InvalidTask, LimitExceeded, NoRunner
from tests.support.scripts import ENVIRONMENT, broker_and_runner, wait_until_gone

# Under `auto`, this starts a script on Node. It takes no line of its own.
ON_NODE = "import 'node:fs'; "
ENDING_LATE = """import atexit, concurrent.futures, threading
seen, idle = [], concurrent.futures.ThreadPoolExecutor()
idle.submit(int), atexit.register(seen.append, 'exit'), threading.Timer(0.05, seen.append, ['thread']).start()
seen"""
HANDLING_REJECTIONS = "const seen = []; process.on('unhandledRejection', (r) => seen.push(r)); Promise.reject(n); seen"


@pytest.mark.parametrize(
    ("language", "code", "value"),
    [
        ("python", "6 * n", 42),
        ("python", "", None),
        ("python", "x = 1", None),
        ("python", "__name__", "__main__"),
        ("python", "\ufeffimport math\r\nmath.floor(2.5)\r\n", 2),
        ("python", "import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, n)", 7),
        ("python", "import asyncio\nasync def main(): return n\nasyncio.run(main())", 7),
        ("python", "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, n))\nawait task", 7),
        ("python", "import asyncio, sys\nawait asyncio.sleep(0)\nsys.exit(0)\n1", None),
        ("python", "import sys\nsys.exit(0)\n1", None),
        ("python", ENDING_LATE, ["thread", "exit"]),
        ("javascript", "const a = []; process.on('exit', (status) => a.push(status)); a", [0]),
        ("javascript", "setInterval(Date, 1).unref(); AbortSignal.timeout(1e9); process.hrtime().length", 2),
        ("python", "import pickle\nclass A: x = 3\npickle.loads(pickle.dumps(A())).x", 3),
        ("python", "import datetime\n[datetime.date(2024, 1, 31), (1,), float('nan')]", ["2024-01-31", [1], None]),
        ("python", "[data[::-1], '\\ud83d', 2**70]", [b"\xff\x00", "\ud83d", 2**70]),
        ("javascript", "6 * n", 42),
        ("javascript", "", None),
        ("javascript", "return n", 7),
        ("javascript", "const a = 1\n;[a, n] // last", [1, 7]),
        (
            "javascript",
            "#!/usr/bin/env node\nexport const a = base('x/y');\nimport { basename as base } from 'path'\na",
            "y",
        ),
        ("javascript", "await new Promise((done) => setTimeout(done, 1, n))", 7),
        ("javascript", "process.exit(0); 1", None),
        ("javascript", "const p = Promise.reject(n); await 0; await p.catch((reason) => reason)", 7),
        ("javascript", HANDLING_REJECTIONS, [7]),
        ("javascript", ON_NODE + HANDLING_REJECTIONS, [7]),
        ("javascript", "import.meta.main && `import.meta ${new URL(import . meta.url).protocol}`", "import.meta file:"),
        ("javascript", "[data.reverse(), '\\ud83d', new Date(0)]", [b"\xff\x00", "\ud83d", "1970-01-01T00:00:00.000Z"]),
        ("javascript", ON_NODE + "[data.reverse(), await n]", [b"\xff\x00", 7]),
        (
            "typescript",
            "interface A { x: number }\nenum E { B = 6 }\nconst a: A = { x: E.B };\n(a.x as number) * n",
            42,
        ),
        ("typescript", ON_NODE + "const twice = <T,>(x: T): T[] => [x, x];\ntwice<number>(n)", [7, 7]),
    ],
)
def test_the_last_expression_is_the_value(client, language, code, value):
    assert client.execute(code, language=language, inputs={"n": 7, "data": b"\x00\xff"}).value == value


def test_numpy_and_pandas_values_become_json(embedded):
    code = (
        "import numpy as np, pandas as pd\nt = pd.DataFrame({'a': [1, 2]})\n[t, t.a.sum(), np.eye(1), pd.Timestamp(0)]"
    )
    value = embedded.execute(code, language="python").value
    assert value == [[{"a": 1}, {"a": 2}], 3, [[1.0]], "1970-01-01T00:00:00"]


@pytest.mark.parametrize(
    ("language", "code", "kind"),
    [
        ("python", "{'a': {1}}", "set"),
        ("python", "object()", "object"),
        ("javascript", "({ a: new Map() })", "Map"),
        ("javascript", "[() => 1]", "function"),
    ],
)
def test_a_value_that_json_cannot_hold_is_an_error_that_names_its_type(embedded, language, code, kind):
    with pytest.raises(CodeFailed, match=f"of type {kind}"):
        embedded.execute(code, language=language)


JAVASCRIPT_OUTPUT = """console.log('a', 1, { b: [2] }); console.error('%s!', 'é')
process.stdout.write('\\r\\n😀'.repeat(2e5))
setTimeout(() => process.stdout.write('late'), 1)
0"""
PYTHON_OUTPUT = """import sys
print('a', 1, '{ b: [ 2 ] }'); print('é!', file=sys.stderr); sys.stdout.write('\\r\\n😀' * 200_000)
print('late', end='')"""


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", PYTHON_OUTPUT), ("javascript", JAVASCRIPT_OUTPUT), ("javascript", ON_NODE + JAVASCRIPT_OUTPUT)],
    ids=["python", "wasm", "node"],
)
def test_output_is_exact(client, language, code):
    seen = {"stdout": [], "stderr": []}
    result = client.execute(code, language=language, on_output=lambda stream, text: seen[stream].append(text))
    is_exact = result.stdout == "a 1 { b: [ 2 ] }\n" + "\r\n😀" * 200_000 + "late" == "".join(seen["stdout"])
    assert is_exact, result.stdout[:50]
    assert result.stderr == "é!\n" == "".join(seen["stderr"])


PYTHON_DESCRIPTORS = """import ctypes, os, sys
print('a', end=''); os.write(1, b'b\\xc3'); sys.stdout.buffer.write(b'\\xa9'); ctypes.CDLL(None).printf(b'c')
os.write(sys.stderr.fileno(), b'd'); os.close(2)
ctypes.PyDLL(None).write(1, b'x' * 300_000, 300_000)"""
NODE_DESCRIPTORS = """import fs, { writeSync } from 'node:fs'
process.stdout.write('a'); writeSync(1, 'bé'); fs.writeSync(1, Buffer.from('-c-'), 1, 1); fs.appendFileSync(2, 'd')
await new Promise((done) => fs.write(1, 'x'.repeat(3e5), done))"""


@pytest.mark.parametrize(
    ("language", "code"), [("python", PYTHON_DESCRIPTORS), ("javascript", NODE_DESCRIPTORS)], ids=["python", "node"]
)
def test_writes_to_descriptors_1_and_2_keep_their_place_in_the_output(embedded, language, code):
    result = embedded.execute(code, language=language)
    assert (result.stdout.rstrip("x"), len(result.stdout), result.stderr) == ("abéc", 300_004, "d")


@pytest.mark.parametrize("ending", ["os._exit(1)", "ctypes.string_at(0)", "bytearray(1 << 40)"])
def test_an_unfinished_line_outlasts_the_end_of_its_process(embedded, ending):
    with pytest.raises(CodeFailed) as caught:
        embedded.execute(f"import ctypes, os\nprint('so far', end='')\n{ending}", language="python")
    assert caught.value.stdout == "so far"


def test_the_lines_of_threads_stay_whole(embedded):
    code = "import concurrent.futures as c\nwith c.ThreadPoolExecutor(8) as p: p.map(lambda n: print(n, n), range(500))"
    lines = embedded.execute(code, language="python").stdout.splitlines()
    assert sorted(lines) == sorted(f"{n} {n}" for n in range(500))


def test_a_code_node_runs_in_a_sandbox_that_expected_a_script(embedded):
    for _ in range(3):
        embedded.execute("1", language="python")
        assert embedded.run("import os\nreturn {'n': os.write(1, bytes(1 << 20))}", language="python").rows[0]["n"]


@pytest.mark.parametrize(
    ("language", "code"), [("python", "print(1, end='')\nwait()"), ("javascript", "console.log(1); wait()")]
)
def test_output_arrives_while_the_script_runs(client, language, code):
    printed = threading.Event()
    tools = {"wait": lambda: printed.wait(60)}
    assert client.execute(code, language=language, tools=tools, on_output=lambda *_: printed.set()).value is True


@pytest.mark.parametrize(
    ("language", "code", "kind", "line"),
    [
        ("python", "print('so far')\ndef f():\n    raise ValueError('boom')\nf()", "ValueError", 3),
        (
            "javascript",
            "console.log('so far')\nfunction f() {\n  throw new RangeError('boom')\n}\nf()",
            "RangeError",
            3,
        ),
        ("javascript", ON_NODE + "console.log('so far')\nclass Own extends Error {}\nthrow new Own('boom')", "Own", 3),
        ("javascript", "console.log('so far')\nsetTimeout(() => { throw new Error('boom') })\n1", "Error", 2),
        (
            "typescript",
            "type A = {\n  a: 1\n}\nconsole.log('so far')\nthrow new TypeError('boom' as string)",
            "TypeError",
            5,
        ),
    ],
)
def test_a_failure_has_its_type_line_traceback_and_output(client, language, code, kind, line):
    with pytest.raises(CodeFailed) as caught:
        client.execute(code, language=language)
    failure = caught.value
    assert (failure.type, failure.message, failure.line, failure.stdout) == (kind, "boom", line, "so far\n")
    assert f"{kind}: boom" in failure.traceback
    assert (f"line {line}" if language == "python" else f"script:{line}") in failure.traceback
    assert "kovan" not in failure.traceback


@pytest.mark.parametrize(
    ("language", "code", "kind", "line", "words"),
    [
        ("python", "1\nreturn 42", "SyntaxError", 2, "last expression"),
        ("python", "1\nimport sys; sys.exit(3)", "SystemExit", 2, "status 3"),
        ("python", "1\nimport yaml", "NotAllowed", 2, "python_packages"),
        ("python", "1\nopen('/etc/passwd')", "PermissionError", 2, "sandbox"),
        ("javascript", "1\nconst = 1", "SyntaxError", 2, "Unexpected token"),
        ("javascript", "1\nprocess.exit(3)", "Exit", 2, "status 3"),
        ("javascript", "1\nimport pad from 'left-pad'", "Error", 2, "left-pad"),
        ("javascript", "\nPromise.reject(new Error('unhandled')); 1", "Error", 2, "unhandled"),
        ("javascript", "[1].forEach(async () => {\nawait 0; null.a })", "TypeError", 2, "null"),
        (
            "javascript",
            "\nconst p = Promise.reject(Error('late')); setTimeout(() => p.catch(Date))",
            "Error",
            2,
            "late",
        ),
        ("javascript", "const f = async () => { f() }; f(); 1", "RangeError", None, "stack"),
        ("javascript", "1\nimport { absent } from 'node:path'", "SyntaxError", 2, "export named 'absent'"),
        ("javascript", ON_NODE + "\nPromise.reject(new Error('unhandled')); 1", "Error", 2, "unhandled"),
        ("javascript", "throw new Error('x'.repeat(2 << 20))", None, None, "more than 1 MiB"),
        ("typescript", "1\nlet a: = 1", "SyntaxError", 2, "Unexpected token"),
    ],
)
def test_other_endings_are_explained(embedded, language, code, kind, line, words):
    with pytest.raises(CodeFailed, match=words) as caught:
        embedded.execute(code, language=language)
    assert (caught.value.type, caught.value.line) == (kind, line)


@pytest.mark.parametrize(
    ("language", "code", "limits", "limit"),
    [
        ("python", "while True: pass", {"timeout_s": 2}, "time"),
        ("javascript", "for (;;);", {"timeout_s": 2}, "time"),
        ("python", "b = bytearray(200 << 20)", {"memory_mib": 64}, "memory"),
        ("javascript", "const a = []; for (;;) a.push(new Uint8Array(1 << 20))", {"memory_mib": 64}, "memory"),
        ("python", "while True: print('x' * 10_000)", {"output_mib": 1}, "output"),
        ("javascript", "'x'.repeat(2 << 20)", {"output_mib": 1}, "output"),
        ("python", "open('a', 'wb').write(bytes(2 << 20))", {"output_mib": 1}, "output"),
        ("python", "open('a', 'wb').write(bytes(2 << 20))", {"scratch_mib": 1}, "scratch"),
    ],
)
def test_a_script_is_stopped_at_the_limit_of_its_call(client, language, code, limits, limit):
    first = "print('so far', end='\\t')\n" if language == "python" else "process.stdout.write('so far\\t');\n"
    with pytest.raises(LimitExceeded, match=f"raise {next(iter(limits))} in `limits`") as caught:
        client.execute(first + code, language=language, limits=limits)
    assert (caught.value.limit, caught.value.stdout[:7]) == (limit, "so far\t")


def test_a_call_cannot_raise_its_tenants_limits_nor_leave_its_dialect_or_runtime():
    variables = {"KOVAN_MEMORY_MIB": "64", "KOVAN_PYTHON_DIALECT": "restricted", "KOVAN_JAVASCRIPT_RUNTIME": "wasm"}
    with Client(environment=variables) as client:
        with pytest.raises(LimitExceeded, match=r"64 MiB.*operator to raise KOVAN_MEMORY_MIB"):
            client.execute("new Uint8Array(200 << 20).length", limits={"memory_mib": 4096})
        with pytest.raises(CodeFailed, match="full dialect"):
            client.execute("1", language="python")
        with pytest.raises(CodeFailed, match="files only on Node"):
            client.execute("1", files={"a": b""})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "ruby"}, "ruby"),
        ({"inputs": {"a b": 1}}, "'a b'"),
        ({"inputs": {"a": {1}}}, "type set"),
        ({"inputs": [1]}, "`inputs` is a list"),
        ({"inputs": {"a": 1}, "tools": {"a": print}}, "both"),
        ({"tools": {"a": 1}}, "not a function"),
        ({"limits": {"timeout": 1}}, "timeout"),
        ({"limits": {"timeout_s": -1}}, "timeout_s"),
        ({"subtenant": ""}, "subtenant"),
        ({"files": {"a": 1}}, "'a' is a int"),
    ],
)
def test_bad_input_is_refused_by_its_cause(client, options, cause):
    with pytest.raises(InvalidTask, match=cause):
        client.execute("1", **options)


@pytest.mark.parametrize("languages", [(), ("javascript",)])
def test_a_script_that_no_runner_can_serve_fails_at_once(languages):
    with (
        broker_and_runner(languages, N8N_RUNNERS_TASK_REQUEST_TIMEOUT="3600") as served,
        Client(served.url, served.token) as client,
        pytest.raises(NoRunner, match="No python runner is connected"),
    ):
        client.execute("1", language="python")


@pytest.mark.parametrize("is_remote", [False, True])
async def test_a_cancelled_call_leaves_no_process_or_file(served, is_remote):
    code = "import json, os\nopen('a', 'w').close()\nprint(json.dumps([os.getpid(), os.getcwd()]))\nwhile True: pass"
    lines = asyncio.Queue()
    async with AsyncClient(served.url, served.token) if is_remote else AsyncClient(environment=ENVIRONMENT) as client:
        call = asyncio.create_task(client.execute(code, language="python", on_output=lambda _, t: lines.put_nowait(t)))
        pid, folder = json.loads(await lines.get())
        call.cancel()
        await asyncio.to_thread(wait_until_gone, pid, folder)


def test_a_failing_on_output_ends_the_script_and_comes_back(client):
    with pytest.raises(ZeroDivisionError):
        client.execute("print(1)\nwhile True: pass", language="python", on_output=lambda *_: 1 / 0)
