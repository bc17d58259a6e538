"""`kovan integrations`, with the real npm and a registry of our own."""

import asyncio
import io
import json
import os
import sys
import tarfile

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from kovan.integrations.versions import TESTED
from tests.support.engines import chain
from tests.support.packages import SOURCES, package_node

SHOP = json.loads((SOURCES / "n8n-nodes-shop" / "package.json").read_text())
MANIFESTS = {
    "n8n-nodes-shop": SHOP | {"scripts": {"postinstall": "touch ../../script-ran"}},
    "n8n-core": {"version": TESTED, "dependencies": {"n8n-workflow": "1.2.3"}},
    "n8n-workflow": {"version": "1.2.3"},
    "n8n-nodes-empty": {"version": "1.0.0"},
    "n8n-nodes-helper": SHOP | {"dependencies": {"built": "git+file:///nowhere/built.git"}},
}


async def describe(request):
    if not (manifest := MANIFESTS.get(name := request.match_info["name"])):
        return web.json_response({"error": "Not found"}, status=404)
    version = manifest | {"name": name, "dist": {"tarball": f"{request.url}/package.tgz"}}
    return web.json_response(
        {"name": name, "dist-tags": {"latest": version["version"]}, "versions": {version["version"]: version}}
    )


async def download(request):
    name, packed = request.match_info["name"], io.BytesIO()
    manifest = json.dumps(MANIFESTS[name] | {"name": name}).encode()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(SOURCES / name, "package", filter=lambda each: None if "package.json" in each.name else each)
        (entry := tarfile.TarInfo("package/package.json")).size = len(manifest)
        archive.addfile(entry, io.BytesIO(manifest))
    return web.Response(body=packed.getvalue())


@pytest.fixture
async def kovan(tmp_path):
    async def run(*arguments):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "kovan", *map(str, arguments), env=environment, stdout=-1, stderr=-2
        )
        return (await process.communicate())[0].decode(), process.returncode

    application = web.Application()
    application.add_routes([web.get("/{name}", describe), web.get("/{name}/package.tgz", download)])
    async with TestServer(application) as registry:
        inherited = {name: value for name, value in os.environ.items() if not name.lower().startswith("npm_")}
        environment = inherited | {"KOVAN_HOME": str(tmp_path), "KOVAN_INTEGRATIONS": str(tmp_path / "integrations")}
        environment |= {"npm_config_registry": str(registry.make_url("")), "npm_config_noproxy": "127.0.0.1"}
        environment |= {"npm_config_cache": str(tmp_path / "cache")}
        yield run


async def test_a_package_is_added_pinned_and_without_its_scripts_and_removed_again(kovan, tmp_path):
    folder = tmp_path / "integrations"
    (export := tmp_path / "greet.json").write_text(json.dumps(chain(package_node("Greet", "shop.greeter"))))

    said, status = await kovan("integrations", "add", "n8n-nodes-shop")
    assert (status, "licence" in said) == (0, True), said
    pinned = json.loads((folder / "package.json").read_text())["dependencies"]
    assert pinned == {"n8n-nodes-shop": "1.0.0", "n8n-core": TESTED, "n8n-workflow": "1.2.3"}
    assert not (folder / "script-ran").exists()
    [listed] = json.loads((await kovan("integrations", "list", "--json"))[0])
    assert {"greeter", "orders"} <= {*listed["nodes"]}
    assert '[{"json":{"word":"hello"}}]' in (await kovan("run", export))[0]

    assert await kovan("integrations", "remove", "n8n-nodes-shop") == ("", 0)
    assert [*folder.glob("node_modules/n8n-*"), *folder.glob("descriptions/*")] == []
    said, status = await kovan("run", export)
    assert (status, "Run `kovan integrations add n8n-nodes-shop`" in said) == (2, True)


async def test_a_dependency_from_git_is_refused_before_git_runs(kovan, tmp_path):
    said, status = await kovan("integrations", "add", "n8n-nodes-helper")
    assert (status, "git" in said, "does not appear to be a git repository" in said) == (2, True, False), said
    assert not (tmp_path / "integrations/node_modules/n8n-nodes-helper").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "left-pad"], "is not a package of nodes"),
        (["add", "n8n-nodes-shop@file:/etc"], "is not a package of nodes"),
        (["add", "n8n-nodes-absent"], "404"),
        (["add", "n8n-nodes-empty"], "lists no nodes"),
        (["add", "n8n-nodes-base@2.0.0", "@n8n/n8n-nodes-langchain@2.1.0"], "one release of n8n"),
        (["remove", "n8n-nodes-shop"], "was not added"),
    ],
)
async def test_a_wrong_name_changes_nothing(kovan, tmp_path, arguments, cause):
    said, status = await kovan("integrations", *arguments)
    assert (status, cause in said) == (2, True), said
    assert not (tmp_path / "integrations").exists()
