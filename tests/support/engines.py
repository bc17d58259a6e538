"""A real engine with one runner, for tests that share an event loop, and a short way to write workflows."""

import os
import subprocess
import time
from functools import cache
from itertools import pairwise

import pytest
import pytest_asyncio

from kovan.embedded import Embedded
from kovan.workflows import Engine
from tests.support.cases import ENVIRONMENT

shared_loop = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setitem(os.environ, name, value)
        time.tzset()
        async with Engine() as started:
            yield started
    time.tzset()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine_on_node(engine):
    """It has the same settings as `engine`."""
    async with Engine(Embedded(environment={"KOVAN_JAVASCRIPT_RUNTIME": "node"})) as started:
        yield started


@cache
def node_major():
    return int(subprocess.check_output([os.environ.get("KOVAN_NODE", "node"), "--version"])[1:].split(b".")[0])


def node(name, kind, version=1, parameters=None, **settings):
    kind = kind if "." in kind else f"n8n-nodes-base.{kind}"
    return {
        "name": name,
        "type": kind,
        "typeVersion": version,
        "position": [0, 0],
        "parameters": parameters or {},
    } | settings


def code(name, source, **settings):
    return node(name, "code", 2, {"jsCode": source}, **settings)


def export(nodes, links, **settings):
    """`links` are (sender, target) or (sender, output, target, input). A manual trigger named Start is added."""
    connections = {}
    for link in links:
        sender, output, target, index = link if len(link) == 4 else (link[0], 0, link[1], 0)
        outputs = connections.setdefault(sender, {"main": []})["main"]
        outputs.extend([] for _ in range(len(outputs), output + 1))
        outputs[output].append({"node": target, "type": "main", "index": index})
    nodes = [node("Start", "manualTrigger"), *nodes]
    return {"nodes": nodes, "connections": connections, "settings": {"executionOrder": "v1", **settings}}


def chain(*nodes, **settings):
    names = ["Start", *(each["name"] for each in nodes)]
    return export(nodes, pairwise(names), **settings)
