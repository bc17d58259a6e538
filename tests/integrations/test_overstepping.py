"""A package that oversteps, as a node of workflows that `kovan serve` and a queue worker run."""

import json

import pytest

from tests.support import packages
from tests.support.backends import BACKENDS
from tests.support.listeners import listening, read_head, web
from tests.support.served_workflows import chain, webhook
from tests.support.serving import serving

# It runs the body of the webhook call as code.
NODE = """
const AsyncFunction = (async () => {}).constructor;
exports.Rogue = class {
  description = { name: 'rogue', version: 1, inputs: ['main'], properties: [], credentials: [{ name: 'own' }] };
  async execute() {
    const code = new AsyncFunction(this.getInputData()[0].json.body.code);
    return [[{ json: { got: await code.call(this).catch((error) => `${error.message} ${error.cause?.message}`) } }]];
  }
};
"""
CREDENTIAL = """exports.Own = class {
  name = 'own';
  properties = ['key', 'grantType', 'accessTokenUrl', 'clientId', 'clientSecret'].map((name) => ({ name }));
};"""
PACKAGES = ("n8n-nodes-rogue", "n8n-nodes-other")


def install(folder):
    manifest = {"version": "1.0.0", "n8n": {"nodes": ["Rogue.node.js"], "credentials": ["Own.credentials.js"]}}
    files = {}
    for name in PACKAGES:
        own = {"package.json": json.dumps(manifest), "Rogue.node.js": NODE, "Own.credentials.js": CREDENTIAL}
        files |= {f"{name}/{file}": text for file, text in own.items()}
    for name, text in files.items():
        (path := folder / "node_modules" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return packages.install(folder)


def workflow_of(package):
    node = {"name": "Node", "type": f"{package}.rogue", "typeVersion": 1, "parameters": {}}
    return chain(package, webhook(package), node | {"credentials": {"own": {"name": package}}})


@pytest.mark.parametrize("backend", ["sqlite", "queue"])
async def test_a_package_gets_only_its_own_credential_and_hosts_and_its_crash_fails_only_its_node(tmp_path, backend):
    def redirect(connection):
        read_head(connection)
        location = f"Location: http://127.0.0.1:{barred.port}/"
        connection.sendall(f"HTTP/1.1 302 Found\r\n{location}\r\nConnection: close\r\n\r\n".encode())

    async def run(code, package="n8n-nodes-rogue"):
        return (await served.hook(package, {"code": code}))[1].get("got")

    def asking(port, more=""):
        return f"return this.helpers.httpRequest({{ url: 'http://127.0.0.1:{port}/page', {more} }})"

    with listening(web) as allowed, listening(web) as barred, listening(redirect) as redirecting:
        hosts = [f"127.0.0.1:{server.port}" for server in (allowed, redirecting)]
        (config := tmp_path / "kovan.toml").write_text(f"[integrations.n8n-nodes-rogue]\nhosts = {hosts}")
        token_server = {"grantType": "clientCredentials", "accessTokenUrl": f"http://127.0.0.1:{barred.port}/"}
        data = token_server | {"clientId": "a", "clientSecret": "b"}
        credentials = [{"name": name, "type": "own", "data": data | {"key": f"of {name}"}} for name in PACKAGES]
        environment = BACKENDS[backend]() | {
            "KOVAN_CONFIG": str(config),
            "KOVAN_INTEGRATIONS": str(install(tmp_path / "integrations")),
            "KOVAN_CREDENTIALS": json.dumps(credentials),
        }
        async with serving(tmp_path, map(workflow_of, PACKAGES), **environment) as served:
            keep = "return (globalThis.kept ??= (await this.getCredentials('own')).key)"
            for package in reversed(PACKAGES):
                assert await run(keep, package) == f"of {package}"
            assert await run("return process.env.KOVAN_CREDENTIALS ?? 'none'") == "none"

            assert await run(asking(allowed.port)) == "page"
            for code in (
                asking(barred.port),
                asking(redirecting.port),
                asking(allowed.port, f"proxy: {{ host: '127.0.0.1', port: {barred.port} }}"),
                "return this.helpers.requestOAuth2('own', {})",
                f"return fetch('http://127.0.0.1:{barred.port}/')",
            ):
                assert "the package n8n-nodes-rogue may not reach" in await run(code)
            assert barred.accepted == 0
            assert await run(asking(barred.port), "n8n-nodes-other") == "page"

            await run("process.reallyExit(1)")
            error = (await served.reaches("n8n-nodes-rogue", "error"))["data"]["resultData"]["error"]
            assert (error["node"]["name"], error["message"]) == (
                "Node",
                "The integration's process crashed or was killed.",
            )
            assert await run("return typeof kept") == "undefined"
            assert await run("return kept", "n8n-nodes-other") == "of n8n-nodes-other"
