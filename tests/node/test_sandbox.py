"""What code can and cannot do on Node, through a real runner."""

import http.server
import shutil
import socket
import subprocess
import threading

import pytest

from kovan import Client
from kovan_common.tasks.errors import CodeFailed, LimitExceeded
from kovan_sandboxes.confinement.limits import MAX_DESCRIPTORS
from kovan_sandboxes.javascript.image import NODE_BUNDLES


class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture(scope="module")
def granted(port, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    (package := folder / "node_modules" / "modern").mkdir(parents=True)
    (package / "package.json").write_text('{"type": "module", "exports": "./index.js"}')
    (package / "index.js").write_text("import os from 'node:os'; export const home = os.homedir() === process.cwd();")
    settings = {"KOVAN_JAVASCRIPT_RUNTIME": "node", "KOVAN_LIBRARIES": str(folder), "KOVAN_SCRATCH_MIB": "1"}
    settings |= {"NODE_FUNCTION_ALLOW_EXTERNAL": "modern,absent", "NODE_FUNCTION_ALLOW_BUILTIN": "fs,net,http,dns"}
    with Client(environment=settings | {"KOVAN_NETWORK": f"localhost:{port}"}) as client:
        yield client


def value(client, expression):
    return client.run(f"return [{{ value: await ({expression}) }}];").rows[0]["value"]


def test_each_task_has_a_new_process_and_an_empty_folder(on_node):
    code = """const fs = require('fs'), found = [fs.readdirSync('.'), 'mark' in Object];
        fs.writeFileSync('a', 'b'); await fs.promises.copyFile('a', 'c'); Object.mark = 1; return [{ found }];"""
    assert [on_node.run(code).rows for _ in range(2)] == [[{"found": [[], False]}]] * 2


@pytest.mark.parametrize("hog", ["{ n: kept.length }", "Buffer.alloc(1e7, 1)"])
def test_the_memory_limit_has_its_usual_error(on_node, hog):
    with pytest.raises(LimitExceeded, match="memory limit of 64 MiB"):
        on_node.run(f"const kept = []; for (;;) kept.push({hog});")


def test_garbage_does_not_count_against_the_memory_limit(on_node):
    code = (
        "const ring = []; for (let i = 0; i < 3e6; i++) ring[i % 2e5] = { i, text: [i] }; return [{ n: ring.length }];"
    )
    assert on_node.run(code).rows == [{"n": 200_000}]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nnull.x", r"reading 'x'\) \[line 2\]"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("await new Promise(() => setTimeout(() => { throw new Error('late') }))", "late"),
        ("require('process').exit(0)", "A task ends by returning"),
        ("require('child_process').execSync('exit')", "EPERM"),
        ("process.env", "process is not defined"),
    ],
)
def test_failures_name_their_cause(on_node, code, message):
    with pytest.raises(CodeFailed, match=message):
        on_node.run(code)


def test_an_immediate_comes_before_a_timer_that_is_already_due(on_node):
    code = """
        const order = [];
        setTimeout(() => order.push('timer'));
        setImmediate(() => order.push('immediate'));
        for (const due = Date.now() + 5; Date.now() < due; );
        await new Promise((resolve) => setTimeout(resolve, 1));
        return [{ order }];
    """
    assert on_node.run(code).rows == [{"order": ["immediate", "timer"]}]


def test_webassembly_runs(on_node):
    assert value(on_node, "WebAssembly.compile(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])).then(() => 1)") == 1


def test_the_lists_bind_code_and_not_its_packages(granted):
    assert value(granted, "[require('modern').home, (await import('modern')).home]") == [True, True]
    for load in ("require('os')", "import('node:os')", "import('data:text/javascript,1')", "require('/etc/hosts')"):
        assert "is disallowed" in value(granted, f"(async () => {load})().catch((error) => error.message)")
    assert "allowed but not installed" in value(granted, "import('absent').catch((error) => error.message)")


def test_the_scratch_limit_ends_the_task(granted):
    with pytest.raises(LimitExceeded, match="scratch"):
        granted.run("for (let i = 0; ; i++) require('fs').writeFileSync(`f${i}`, Buffer.alloc(500000));")


def test_a_listed_host_is_reached_by_fetch_and_by_its_address(granted, port):
    sent = f"fetch('http://localhost:{port}', {{ method: 'POST', body: new Uint8Array([255]) }})"
    assert value(granted, f"{sent}.then(async (got) => [...new Uint8Array(await got.arrayBuffer())])") == [255]
    code = f"""const {{ address }} = await require('dns').promises.lookup('localhost', 4);
        const socket = require('net').connect({port}, address).setNoDelay();
        socket.write('POST / HTTP/1.0\\r\\nContent-Length: 2\\r\\n\\r\\nhi');
        return [{{ text: (await socket.toArray()).join('').slice(-2) }}];"""
    assert granted.run(code).rows == [{"text": "hi"}]


def test_options_of_tcp_are_accepted_on_a_granted_connection(granted, port):
    code = f"""
        const socket = require('net').connect({port}, 'localhost');
        await new Promise((resolve) => socket.once('connect', resolve));
        return [{{ state: socket.setNoDelay(true).setKeepAlive(true).setTypeOfService(16).readyState }}];
    """
    assert granted.run(code).rows == [{"state": "open"}]


def test_a_host_is_reached_while_the_user_has_many_descriptors_in_flight(granted, port):
    sent = f"fetch('http://localhost:{port}', {{ method: 'POST', body: 'hi' }})"
    one, other = socket.socketpair()
    with one, other:
        socket.send_fds(one, [b"x"], [0] * (MAX_DESCRIPTORS + 1))
        assert value(granted, f"{sent}.then((got) => got.text())") == "hi"


def test_code_has_only_a_sandboxs_descriptors(granted):
    code = """const { openSync, closeSync } = require('fs'), opened = [];
        try { for (;;) opened.push(openSync('/dev/null')); } catch {}
        opened.forEach((descriptor) => closeSync(descriptor));
        return [{ highest: Math.max(...opened) }];"""
    assert granted.run(code).rows == [{"highest": MAX_DESCRIPTORS - 1}]


def test_under_auto_fetch_moves_to_node_for_a_listed_host(port):
    sent = f"fetch('http://localhost:{port}', {{ method: 'POST', body: 'hi' }})"
    with Client(environment={"KOVAN_NETWORK": f"localhost:{port}"}) as client:
        assert value(client, f"{sent}.then((got) => got.text())") == "hi"


def test_another_port_gets_no_connection(granted):
    with socket.create_server(("127.0.0.1", 0)) as other:
        connect = f"require('net').connect({other.getsockname()[1]}, 'localhost')"
        message = value(granted, f"new Promise((end) => {connect}.on('error', (error) => end(error.message)))")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert "EACCES" in message
    assert "KOVAN_NETWORK" in message


def test_fetch_uses_the_helper_for_a_host_that_is_not_listed(on_node, port):
    problem = value(on_node, f"fetch('http://localhost:{port}').catch((error) => error.cause.message)")
    assert "helpers.httpRequest" in problem  # which the embedded client does not serve


def test_programs_import_only_what_node_supplies():
    supplied = (NODE_BUNDLES / "main.js").read_text()
    for bundle in NODE_BUNDLES.glob("program-*.js"):
        for part in bundle.read_text().split('require("guest/')[1:]:
            assert f'"guest/{part.partition(chr(34))[0]}"' in supplied, bundle.name


def test_the_start_up_snapshot_holds_none_of_nodes_streams():
    """Node 24 would abort as soon as a worker thread loaded them too."""
    code = "require(process.argv[1]); process.moduleLoadList.join('\\n')"
    command = [shutil.which("node"), "-p", code, NODE_BUNDLES / "main.js"]
    loaded = subprocess.check_output(command, env={"KOVAN_SNAPSHOT": "1"}, text=True).splitlines()
    assert "NativeModule vm" in loaded
    assert "Internal Binding stream_wrap" not in loaded
