"""A script's tools, files and figures."""

import asyncio
import contextvars
import gzip
import io
import os
import threading
import zipfile

import pytest

from kovan import CodeFailed, InvalidResult, InvalidTask, LimitExceeded

ON_NODE = "import fs from 'node:fs'; "
PNG = b"\x89PNG\r\n\x1a\n"


async def join(first, second=b"", **named):
    return {"joined": first + second, **named}


def refuse(kind):
    raise {"key": KeyError, "own": type("Declined", (Exception,), {})}[kind]("no")


@pytest.mark.parametrize(
    ("language", "code", "value"),
    [
        ("python", "join(b'\\xff', second=b'\\0', n=[1])", {"joined": b"\xff\0", "n": [1]}),
        ("python", "join(b'a', b'b')['joined'].decode() + upper('é')", "abÉ"),
        (
            "javascript",
            "(await join(Buffer.of(255), Uint8Array.of(0))).joined.toString('hex') + await upper('é')",
            "ff00É",
        ),
        ("javascript", ON_NODE + "await join(Buffer.of(1), Buffer.of(2))", {"joined": b"\1\2"}),
    ],
)
def test_tools_take_and_give_json_and_bytes(client, language, code, value):
    assert client.execute(code, language=language, tools={"join": join, "upper": str.upper}).value == value


def test_large_arguments_answers_and_values_pass(client):
    code = "twice('\\ud83d' + text)"
    result = client.execute(code, language="python", inputs={"text": "x" * (2 << 20)}, tools={"twice": lambda t: t * 2})
    assert (len(result.value), result.value[:2]) == (2 + (4 << 20), "\ud83dx")


def test_tools_and_on_output_have_the_callers_context(client):
    user, printed_for = contextvars.ContextVar("user"), []

    async def later():
        return user.get()

    user.set("ada")
    options = {"tools": {"now": user.get, "later": later}, "on_output": lambda *_: printed_for.append(user.get())}
    assert client.execute("print()\n[now(), later()]", language="python", **options).value + printed_for == ["ada"] * 3


def test_a_tools_exception_can_be_caught(client):
    tools = {"refuse": refuse, "unfit": lambda: {1}}
    code = """try: refuse('key')
except KeyError as e: a = e.type
try: refuse('own')
except ToolError as e: b = [e.type, str(e)]
[a, b]"""
    assert client.execute(code, language="python", tools=tools).value == ["KeyError", ["Declined", "no"]]
    caught = client.execute("await refuse('own').catch((e) => [e.name, e.type, e.message])", tools=tools)
    assert caught.value == ["ToolError", "Declined", "no"]
    for language, code in (("python", "1\nunfit()"), ("javascript", "1\nawait unfit()")):
        with pytest.raises(CodeFailed, match="type set") as failed:
            client.execute(code, language=language, tools=tools)
        assert (failed.value.type, failed.value.line) == ("ToolError", 2)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import asyncio\nawait asyncio.gather(*(asyncio.to_thread(meet, n) for n in range(3)))"),
        ("javascript", "await Promise.all([0, 1, 2].map((n) => meet(n)))"),
        ("javascript", ON_NODE + "await Promise.all([0, 1, 2].map((n) => meet(n)))"),
    ],
)
def test_calls_overlap(client, language, code):
    barrier = threading.Barrier(3)

    def meet(n):
        barrier.wait(60)
        return n

    assert client.execute(code, language=language, tools={"meet": meet}).value == [0, 1, 2]


@pytest.mark.parametrize(
    ("language", "code"), [("python", "while True: note()"), ("javascript", "for (;;) await note()")]
)
def test_calls_are_counted(client, language, code):
    notes = []
    with pytest.raises(LimitExceeded, match="5 tool calls") as caught:
        client.execute(code, language=language, tools={"note": lambda: notes.append(1)}, limits={"tool_calls": 5})
    assert (caught.value.limit, len(notes)) == ("tool_calls", 5)


def test_a_tool_runs_once_although_its_script_is_long_enough_to_move_to_node(embedded):
    notes = []
    code = "await note(); console.log('once'); for (const end = Date.now() + 600; Date.now() < end; );"
    result = embedded.execute(code, tools={"note": lambda: notes.append(1)})
    assert (notes, result.stdout, result.usage.runtime) == ([1], "once\n", "wasm")


@pytest.mark.parametrize(("language", "code"), [("python", "slow()"), ("javascript", "await slow()")])
def test_a_slow_tool_holds_no_core(embedded, language, code):
    async def slow():
        await asyncio.sleep(1)

    assert embedded.execute(code, language=language, tools={"slow": slow}).usage.cpu_s < 0.5


WRITING = {
    "python": """import os
os.mkdir('out')
never_closed = open('out/é.bin', 'wb')
never_closed.write(open('in/a.bin', 'rb').read() * 2)
open('same-size', 'w').write('new'), open('empty', 'w').close()""",
    "javascript": """import fs from 'node:fs'
const a = fs.readFileSync('in/a.bin')
fs.mkdirSync('out'); fs.writeFileSync('out/é.bin', Buffer.concat([a, a]))
fs.writeFileSync('same-size', 'new'); fs.writeFileSync('empty', '')""",
}


@pytest.mark.parametrize(("language", "code"), WRITING.items(), ids=WRITING)
def test_files_go_in_and_the_new_and_changed_come_out(client, language, code):
    content = os.urandom(2_000_000)
    files = client.execute(code, language=language, files={"in/a.bin": content, "same-size": "old", "b": b""}).files
    is_whole = files.pop("out/é.bin") == content * 2
    assert is_whole and files == {"same-size": b"new", "empty": b""}


def test_a_script_imports_its_own_modules_and_keeps_its_files_when_it_fails(embedded):
    with pytest.raises(CodeFailed) as caught:
        code = "import helper\nopen('a', 'w').write(helper.TEXT)\n1 / 0"
        embedded.execute(code, language="python", files={"helper.py": "TEXT = 'b'"})
    assert caught.value.files == {"a": b"b"}


def test_files_that_were_never_closed_come_out_whole(embedded):
    code = """import csv, gzip, zipfile
from tools import rows
writer, packed = csv.writer(open('a.csv', 'w')), [gzip.open('a.gz', 'wt'), zipfile.ZipFile('a.zip', 'w')]
writer.writerow(rows.ROW), packed[0].write('b'), packed[1].writestr('c', 'd')"""
    given = {"tools/rows.py": "ROW = [1, 2]"}
    files = embedded.execute(code, language="python", files=given).files
    unpacked = gzip.decompress(files["a.gz"]), zipfile.ZipFile(io.BytesIO(files["a.zip"])).read("c")
    assert (files["a.csv"], *unpacked) == (b"1,2\r\n", b"b", b"d")
    with embedded.session(language="python") as session:
        assert session.execute(code, files=given).files["a.csv"] == b"1,2\r\n"
        assert session.execute("writer.writerow([3])").files["a.csv"] == b"1,2\r\n3\r\n"


OWN_MODULES = {
    "lib/a.js": "import { b } from './b.js'\nimport p from 'path'\nexport const a = p.basename(import.meta.url) + b",
    "lib/b.ts": "export const b: number = await 2024",
    "c.js": "exports.c = require('./data').n; exports.fail = () => {\n  throw new Error('boom') }",
    "data.json": '\ufeff{"n": 3}',
    "refused.mjs": "import 'left-pad'",
}


def test_javascript_imports_its_own_files(client):
    code = """import { a } from './lib/a.js'; import { c } from './c.js'
    import data from './data.json' with { type: 'json' }
    const [b, again] = await Promise.all([import('./lib/b.ts'), import('./lib/a.js')])
    ;[a, c, data, b.b, again.a, require('./c').c]"""
    assert client.execute(code, files=OWN_MODULES).value == ["a.js2024", 3, {"n": 3}, 2024, "a.js2024", 3]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("require('./c').fail()", "./c.js:2"),
        ("import './absent.js'", "not among the script's files"),
        ("import './refused.mjs'", "left-pad"),
        ("require('./lib/a.js')", "Load it with import"),
    ],
)
def test_a_failure_in_an_own_module_is_explained(embedded, code, words):
    with pytest.raises(CodeFailed) as caught:
        embedded.execute(f"\n{code}", files=OWN_MODULES)
    assert (words in caught.value.traceback, caught.value.line) == (True, 2), caught.value.traceback


def test_a_path_may_have_64_parts_in_either_direction(embedded):
    deepest = "/".join("a" * 64)
    code = "import os\nos.makedirs(os.path.dirname(name), exist_ok=True)\nopen(name, 'a').write('b')"
    result = embedded.execute(code, language="python", inputs={"name": deepest}, files={deepest: "a"})
    assert result.files == {deepest: b"ab"}
    with pytest.raises(InvalidTask, match="not a path inside"):
        embedded.execute("1", language="python", files={f"{deepest}/a": ""})
    with pytest.raises(InvalidResult, match="could not be saved"):
        embedded.execute(code, language="python", inputs={"name": f"{deepest}/a"})


def test_a_figure_may_have_12_mib(embedded):
    code = """import matplotlib.pyplot as plt
for size in (12 * 2**20, 12 * 2**20 + 1):
    plt.figure().savefig = lambda file, **_: file.write(bytes(size))
    plt.show()"""
    with pytest.raises(InvalidResult, match="larger than 12 MiB") as caught:
        embedded.execute(code, language="python")
    assert list(map(len, caught.value.images)) == [12 << 20]


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", "", ".", "a//b", "a\0", "..\\a", "C:a", "x" * 256, "ok/b"])
def test_no_name_leaves_the_folder(client, name):
    with pytest.raises(InvalidTask, match=r"not a path inside|both a file and a folder"):
        client.execute("1", language="python", files={name: b"", "ok": b""})


def test_a_name_that_would_leave_the_callers_folder_is_refused(client):
    with pytest.raises(InvalidResult, match="could not be saved safely"):
        client.execute("open('..\\\\a', 'w').close()", language="python")


PYTHON_LINKS = """import os
os.mkdir('real'), open('real/a', 'w').write('kept'), os.symlink('real', 'folder'), os.symlink('real/a', 'file')"""
NODE_LINKS = """import fs from 'node:fs'
fs.mkdirSync('real'); fs.writeFileSync('real/a', 'kept')
fs.symlinkSync('real', 'folder'); fs.symlinkSync('real/a', 'file')"""


@pytest.mark.parametrize(
    ("language", "link", "read"),
    [
        ("python", PYTHON_LINKS, "[open(name).read() for name in names]"),
        ("javascript", NODE_LINKS, "names.map((name) => fs.readFileSync(name, 'utf8'))"),
    ],
    ids=["python", "javascript"],
)
def test_no_link_is_followed_in_either_direction(embedded, language, link, read):
    with embedded.session(language=language) as session:
        assert session.execute(link).files == {"real/a": b"kept"}
        names = {"names": ["real/a", "folder/a", "file"]}
        assert session.execute(read, inputs=names, files={"folder/a": "1", "file": "2"}).value == ["kept", "1", "2"]


def test_a_shown_figure_comes_back_as_a_png(client):
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nplt.show()\nplt.subplots()[0].show()"
    result = client.execute(code, language="python")
    assert ([image[:8] for image in result.images], result.files, result.stderr) == ([PNG, PNG], {}, "")
