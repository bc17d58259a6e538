"""The process in which integration packages run, apart from the engine: here a job is code that a package evaluates."""

import asyncio
import json
import os
import shutil
import socket
import ssl
import threading
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dns.asyncresolver
import dns.message
import dns.rrset
import pytest
import pytest_asyncio

import kovan_sandboxes
from kovan.settings.broker import embedded_config
from kovan.settings.runner import load_runner_settings
from kovan.settings.variables import Variables
from kovan_broker import residents
from kovan_broker.in_process import InProcessBroker
from kovan_common.protocol import EFFECT_CALL, LOG_CALL
from kovan_common.tasks.errors import CallFailed, CodeFailed, LimitExceeded, RunnerLost
from kovan_common.tasks.requester import TaskRequest
from kovan_runner.pools.warm_pool import start_checked_server
from kovan_runner.runner import Runner
from kovan_sandboxes.confinement import readable
from tests.support.certificates import self_signed
from tests.support.libraries import installed_libraries
from tests.support.listeners import echo, listening, read_head, web
from tests.support.runner_process import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PERFORM = """
exports.perform = (job, link) => require('node:module').createRequire(`${link.folder}/`)('evaluator')(job, link);
"""
EVALUATOR = """
const AsyncFunction = (async () => {}).constructor;
globalThis.identity = require('node:crypto').randomUUID();
globalThis.exchange = (socket, text) =>
  new Promise((resolve, reject) => socket.once('data', (data) => resolve(`${data}`)).once('error', reject).write(text));
module.exports = ({ code }, link) => new AsyncFunction('link', 'require', code)(link, require);
"""
CONFIG = """
[limits]
slots = 1
calls = 50
connections = 5
javascript_runtime = "wasm"
[tenants.acme]
[tenants.hasty]
timeout_s = 1
[tenants.small]
memory_mib = 128
[integrations.narrow]
hosts = ["localhost"]
"""
FOREVER = "await new Promise(() => {});"
ORDINARY = TaskRequest("javascript", {"nodeMode": "runOnceForAllItems", "code": "return [{json: {a: 1}}]"})


class Host:
    """Echoes, but `fail` fails, `bug` raises, and `hold` waits for `released`."""

    def __init__(self):
        self.calls, self.released = [], asyncio.Event()

    async def call(self, name, params):
        self.calls.append((name, json.loads(params)))
        if name == "fail":
            raise CallFailed("No", code=7)
        if name == "bug":
            raise ZeroDivisionError
        if name == "hold":
            await self.released.wait()
        return params

    @property
    def names(self):
        return [name for name, _ in self.calls]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The operator's files, and a copy of the sandboxes in which `PERFORM` stands in for the engine's JavaScript."""
    site = tmp_path_factory.mktemp("site")
    original, copy = Path(kovan_sandboxes.__file__).parent, site / "code" / "kovan_sandboxes"
    shutil.copytree(original, copy, ignore=shutil.ignore_patterns("guest"))
    (copy / "javascript/dist/node/integrations.js").write_text(PERFORM)
    (site / "integrations/node_modules").mkdir(parents=True)
    (site / "integrations/node_modules/evaluator.js").write_text(EVALUATOR)
    (site / "kovan.toml").write_text(CONFIG)
    (site / "both.pem").write_text("".join(self_signed()))
    own = [str(copy) if Path(package).name == copy.name else package for package in readable.OWN_PACKAGES]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readable, "OWN_PACKAGES", own)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        yield site


@asynccontextmanager
async def hosting(site, **variables):
    listener = socket.create_server(("127.0.0.1", 0))
    environment = {
        "KOVAN_CONFIG": str(site / "kovan.toml"),
        "KOVAN_INTEGRATIONS": str(site / "integrations"),
        "NODE_EXTRA_CA_CERTS": str(site / "both.pem"),
        "N8N_RUNNERS_TASK_BROKER_URI": f"http://127.0.0.1:{listener.getsockname()[1]}",
        "N8N_RUNNERS_AUTH_TOKEN": "the runners' secret",
    } | variables
    config = embedded_config(Variables(environment), ["acme", "hasty", "small"], "the runners' secret")
    broker, runners = InProcessBroker(config, listener, None), {}

    def add_runner():
        config = load_runner_settings(languages=["javascript"], child=True, environment=environment).config
        runner = Runner(config, partial(start_checked_server, integrations=config.integrations, node=config.node))
        runners[runner] = asyncio.create_task(runner.run())
        return runner

    async def run(code, host=None, *, tenant="default", packages="evaluator", **request):
        settings = {"nodeMode": "integration", "code": packages, "additionalProperties": {"code": code}}
        return (await broker.run(tenant, TaskRequest("javascript", settings, **request), host or Host())).result

    async def start(code, **options):
        """A job that has made its first call, and its host."""
        job = asyncio.create_task(run(code, host := Host(), **options))
        await until(lambda: host.calls or job.done())
        assert host.calls, job.result()
        return job, host

    await broker.start()
    try:
        yield SimpleNamespace(run=run, start=start, broker=broker, runner=add_runner(), add_runner=add_runner)
    finally:
        for runner in runners:
            runner.stop_now()
        await broker.close()
        await asyncio.gather(*runners.values())


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def kovan(site):
    async with hosting(site) as started:
        yield started


async def test_a_job_gets_its_items_and_the_answers_to_its_calls(kovan):
    code = """
      console.log('got %d', link.items.length);
      const failures = [await link.call('fail', []).catch((data) => data)];
      try { link.callSync('fail', []) } catch (data) { failures.push(data) }
      return [link.items, await link.call('a', ['\\ud83d']), link.callSync('b', [2]), failures];
    """
    result = await kovan.run(code, host := Host(), input=b'[{"json":{}}]')
    assert result == [[{"json": {}}], ["\ud83d"], [2], [{"message": "No", "code": 7}] * 2]
    assert host.calls[0] == (LOG_CALL, ["got 1"])


async def test_large_data_passes_as_bytes_under_any_name(kovan):
    items = json.dumps(["x" * 3_000_000]).encode()
    answer = await kovan.run("return link.call('n'.repeat(80), link.items)", input=items, decode=False)
    assert bytes(answer) == b'{"result":%b}' % items


async def test_a_throw_and_a_fault_of_the_host_fail_only_their_job(kovan):
    before = await kovan.run("return identity")
    with pytest.raises(CodeFailed, match="Bad") as thrown:
        await kovan.run("throw Object.assign(new Error('Bad'), { httpCode: 429 })")
    assert thrown.value.error["httpCode"] == 429
    with pytest.raises(ZeroDivisionError):
        await kovan.run("await link.call('bug', [])")
    assert await kovan.run("Promise.reject(new Error('stray')); return identity") == before


async def test_many_jobs_share_one_process_past_a_tasks_limits_and_leave_the_slot_free(kovan):
    code = """
      const socket = require('net').connect(%d, '127.0.0.1');
      const heard = await exchange(socket, '%d');
      console.log(heard);
      await link.call('hold', []);
      socket.destroy();
      return identity;
    """
    with listening(echo) as server:
        hosts = [Host() for _ in range(200)]
        jobs = asyncio.gather(*[kovan.run(code % (server.port, number), host) for number, host in enumerate(hosts)])
        await until(lambda: jobs.done() or all("hold" in host.names for host in hosts), 120)
        assert (await kovan.broker.run("default", ORDINARY, Host())).result == [{"json": {"a": 1}}]
        for host in hosts:
            host.released.set()
        assert len(set(await jobs)) == 1
    for number, host in enumerate(hosts):
        assert host.calls == [(EFFECT_CALL, []), (LOG_CALL, [str(number)]), ("hold", [])]


async def test_cancelling_aborts_a_job_even_in_a_blocking_call(kovan):
    code = "globalThis.aborted = new Promise((done) => (link.signal.onabort = () => done(true))); %s"
    for waiting in ("await link.call('hold', [])", "try { link.callSync('hold', []) } catch {}" + FOREVER):
        job, _ = await kovan.start(code % waiting)
        job.cancel()
        assert await kovan.run("return aborted") is True


async def test_its_cpu_time_is_charged_to_its_tenant_and_never_costs_it_its_priority(kovan):
    tally = kovan.runner.tenants.find("acme").tallies["javascript"]
    charged_s = tally.cpu_s
    busy = "const since = process.cpuUsage(); while (process.cpuUsage(since).user < 150_000); return process.pid"
    pid = await kovan.run(busy, tenant="acme")
    await until(lambda: tally.cpu_s >= charged_s + 0.1)
    await kovan.broker.run("default", ORDINARY, Host())  # another tenant's task demotes every long one
    assert os.sched_getscheduler(pid) == os.sched_getscheduler(0)


async def test_an_idle_process_ends(kovan, monkeypatch):
    monkeypatch.setattr(residents, "IDLE_S", 0)
    first = await kovan.run("return identity", packages="brief")
    await asyncio.sleep(0.01)
    assert await kovan.run("return identity", packages="brief") != first


@pytest.mark.parametrize(
    ("tenant", "fault", "cause"),
    [
        ("acme", "process.exit(3)", r"called process\.exit\(3\)"),
        ("acme", "setTimeout(() => null.oops)", "uncaught error: Cannot read properties of null"),
        ("small", "Buffer.alloc(2 ** 30)", "memory limit of 128 MiB"),
    ],
)
async def test_after_a_fault_that_the_process_survives_others_finish_and_later_jobs_get_a_new_process(
    kovan, tenant, fault, cause
):
    other, host = await kovan.start("await link.call('hold', []); return identity", tenant=tenant)
    with pytest.raises(CodeFailed, match=cause):
        await kovan.run(f"{fault}; {FOREVER}", tenant=tenant)
    later = await kovan.run("return identity", tenant=tenant)
    host.released.set()
    assert await other != later


@pytest.mark.parametrize(
    ("tenant", "fault", "kind", "cause"),
    [
        ("hasty", "for (;;);", LimitExceeded, "hung: its code ran for 1 s"),
        ("acme", "process.reallyExit(1)", CodeFailed, "crashed"),
        ("small", "for (const kept = []; ; ) kept.push(Array(1e5).fill(0.5))", LimitExceeded, "limit of 128 MiB"),
    ],
)
async def test_when_the_process_dies_only_jobs_without_an_effect_run_again(kovan, tenant, fault, kind, cause):
    # The culprit is the oldest job, and its code resumes from a timer, so its place in the order gives no hint.
    waiting = f"console.log('a'); setInterval(() => {{ if (globalThis.go) {{ {fault} }} }}, 5); {FOREVER}"
    culprit, _ = await kovan.start(waiting, tenant=tenant)
    acted, acted_host = await kovan.start(f"await link.call('act', []); {FOREVER}", tenant=tenant)
    harmless = f"console.log('b'); if (globalThis.isFirst) {{ globalThis.go = true; {FOREVER} }} return 'again'"
    await kovan.run("globalThis.isFirst = true", tenant=tenant)
    assert await kovan.run(harmless, tenant=tenant) == "again"
    with pytest.raises(kind, match=cause) as own:
        await culprit
    with pytest.raises(kind, match=cause) as others:
        await acted
    assert acted_host.names == ["act"]
    assert ["Another node" in (each.value.description or "") for each in (own, others)] == [False, True]


async def test_waiting_for_an_answer_is_no_hang(kovan):
    job, host = await kovan.start("return link.callSync('hold', [1])", tenant="hasty")
    await asyncio.sleep(1.5)
    host.released.set()
    assert await job == [1]


async def test_using_an_earlier_jobs_connection_is_an_effect(kovan):
    with listening(echo) as server:
        await kovan.run(f"await exchange(globalThis.kept = require('net').connect({server.port}, '127.0.0.1'), 'a')")
        assert await kovan.run("const b = await exchange(kept, 'b'); kept.destroy(); return b", host := Host()) == "b"
    assert host.names == [EFFECT_CALL]


async def test_nothing_connects_unless_the_effect_is_stored(kovan):
    class Refusing:
        async def call(self, name, params):
            raise CallFailed("The store is down")

    with listening(echo) as server, pytest.raises(CodeFailed, match="The store is down"):
        await kovan.run(f"await exchange(require('net').connect({server.port}, '127.0.0.1'), 'a')", Refusing())
    assert server.accepted == 0


def fetching(url):
    return f"return fetch('{url}').then((answer) => answer.text(), (error) => error.cause.message)"


async def test_fetch_and_https_trust_the_operators_authorities(kovan, site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "both.pem")
    with listening(web, context) as server:
        url = f"https://127.0.0.1:{server.port}/page"
        assert await kovan.run(fetching(url)) == "page"
        get = f"return new Promise((done) => require('https').get('{url}', (answer) => done(answer.statusCode)))"
        assert await kovan.run(get) == 200


async def test_other_tenants_reach_no_private_address_and_a_narrowed_package_only_its_hosts(kovan):
    with listening(web) as server:
        by_address, by_name = (fetching(f"http://{host}:{server.port}/a") for host in ("127.0.0.1", "localhost"))
        assert "private or loopback" in await kovan.run(by_address, tenant="acme")
        for packages in ("narrow", "evaluator narrow"):
            assert 'integrations."narrow".hosts' in await kovan.run(by_address, packages=packages)
        assert server.accepted == 0
        assert await kovan.run(by_name, packages="narrow") == "a"


async def test_the_operators_proxy_and_blocked_ranges_apply(site, monkeypatch):
    def tunnel(connection):
        asked.append(read_head(connection).split()[:2])
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        web(connection)

    asked = []
    with listening(tunnel) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.port}")
        blocking = {"N8N_SSRF_PROTECTION_ENABLED": "true", "N8N_SSRF_ALLOWED_HOSTNAMES": "localhost"}
        async with hosting(site, **blocking) as kovan:
            assert await kovan.run(fetching(f"http://localhost:{proxy.port}/a")) == "a"
            assert "a blocked address" in await kovan.run(fetching(f"http://127.0.0.1:{proxy.port}/a"))
    assert asked == [["CONNECT", f"localhost:{proxy.port}"]]


async def test_a_clusters_records_are_found_but_internal_ones_stay_hidden_from_other_tenants(kovan, monkeypatch):
    def serve():
        while (received := server.recvfrom(512))[0]:
            answer = dns.message.make_response(query := dns.message.from_wire(received[0]))
            name, kind = query.question[0].name, query.question[0].rdtype
            text = {"SRV": "1 2 27017 localhost.", "TXT": '"replicaSet=a"'}[kind.name]
            answer.answer.append(dns.rrset.from_text(name, 0, "IN", kind, text))
            server.sendto(answer.to_wire(), received[1])

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        resolver = dns.asyncresolver.Resolver(configure=False)
        resolver.nameservers, resolver.port, resolver.timeout = ["127.0.0.1"], server.getsockname()[1], 60
        resolver.lifetime = 60
        monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
        (thread := threading.Thread(target=serve, daemon=True)).start()
        code = """
          const dns = require('dns').promises;
          const asked = [dns.resolveSrv('_mongodb._tcp.localhost'), dns.resolve('localhost', 'TXT')];
          asked.push(dns.resolveMx('localhost'));
          return Promise.all(asked.map((each) => each.catch((error) => error.code)));
        """
        found = [{"name": "localhost", "port": 27017, "priority": 1, "weight": 2}]
        assert await kovan.run(code) == [found, [["replicaSet=a"]], "ENOTIMP"]
        assert await kovan.run(code, tenant="acme") == ["ENOTFOUND", "ENOTFOUND", "ENOTIMP"]
        server.sendto(b"", server.getsockname())
        thread.join()


async def test_a_package_gets_no_host_file_variable_or_program(kovan, site):
    code = f"""
      const fs = require('fs');
      const attempts = [
        () => fs.readFileSync('{site}/kovan.toml'),
        () => fs.readFileSync('/proc/{os.getpid()}/environ'),
        () => fs.writeFileSync(`${{link.folder}}/node_modules/evaluator.js`, ''),
        () => require('child_process').execFileSync(process.execPath, ['--version']),
      ];
      const worked = attempts.filter((attempt) => {{ try {{ return attempt(), true }} catch {{}} }});
      return [worked.map(String), Object.keys(process.env)];
    """
    worked, variables = await kovan.run(code)
    assert worked == []
    set_by_kovan = {"KOVAN_BUNDLES", "OPENSSL_CONF", "UV_USE_IO_URING", "MIMALLOC_ARENA_EAGER_COMMIT"}
    assert set(variables) <= {*set_by_kovan, "TZ", "HOME", "TMPDIR"}


async def test_an_addon_is_not_charged_for_memory_that_it_only_reserves(kovan, site):
    shutil.copytree(installed_libraries() / "node_modules/@napi-rs", site / "integrations/node_modules/@napi-rs")
    code = "return [require('@napi-rs/canvas').createCanvas(8, 8).width, Buffer.alloc(300e6).length]"
    assert await kovan.run(code, packages="drawing") == [8, 300_000_000]


async def test_packages_and_tenants_share_neither_memory_nor_files(kovan):
    keep = "globalThis.secret = link.items; require('fs').writeFileSync('kept', 'a'); return process.cwd()"
    folder = await kovan.run(keep, input=b'["a token"]')
    look = f"try {{ return require('fs').readFileSync('{folder}/kept', 'utf8') }} catch {{ return typeof secret }}"
    assert await kovan.run(look) == "a"
    assert await kovan.run(look, packages="narrow") == "undefined"
    assert await kovan.run(look, tenant="acme") == "undefined"


async def test_a_package_cannot_speak_for_a_job_that_has_ended(kovan):
    await kovan.run("globalThis.old = link", ended := Host())
    assert "has ended" in await kovan.run("return old.call('credentials', []).catch((data) => data.message)")
    assert ended.calls == []


async def test_a_missing_folder_fails_by_name(site):
    async with hosting(site, KOVAN_INTEGRATIONS=str(site / "nowhere")) as kovan:
        with pytest.raises(CodeFailed, match=r"nowhere is missing\. Name it in KOVAN_INTEGRATIONS"):
            await kovan.run("")


async def test_a_missing_node_fails_by_name(site, monkeypatch):
    monkeypatch.setenv("PATH", str(site))
    async with hosting(site) as kovan:
        with pytest.raises(CodeFailed, match="no `node` on the PATH"):
            await kovan.run("")


async def test_a_draining_runner_finishes_its_jobs_and_a_lost_one_repeats_only_those_without_an_effect(site):
    async with hosting(site) as kovan:
        finishing, host = await kovan.start("await link.call('hold', []); return identity")
        first = await kovan.run("return identity")
        second_runner = kovan.add_runner()
        kovan.runner.stop(take_tasks_s=0, finish_s=150)
        while await kovan.run("return identity") == first:
            pass
        host.released.set()
        assert await finishing == first

        await kovan.run("globalThis.isOld = true")
        acted, _ = await kovan.start("await link.call('hold', [])")
        harmless, _ = await kovan.start(f"console.log('a'); if (globalThis.isOld) {FOREVER} return 'again'")
        second_runner.stop_now()
        kovan.add_runner()
        assert await harmless == "again"
        with pytest.raises(RunnerLost):
            await acted
