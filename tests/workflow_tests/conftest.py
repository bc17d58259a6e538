"""One offline runner for each file of tests, on a host that has a real credential and grants connections."""

import json
import os
from pathlib import Path
from textwrap import dedent

import pytest
import pytest_asyncio

from kovan.testing.cases import read_cases
from kovan.testing.tester import Tester
from kovan_engine.model import packages as packages_in_use
from tests.integrations.test_overstepping import install

REAL = [{"name": "Payments", "type": "httpBearerAuth", "data": {"token": "the-real-token"}}]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tester(tmp_path_factory):
    install(packages := tmp_path_factory.mktemp("integrations"))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("GENERIC_TIMEZONE", "TZ"):
            patch.delitem(os.environ, name, raising=False)
        patch.setenv("KOVAN_CREDENTIALS", json.dumps(REAL))
        patch.setenv("KOVAN_INTEGRATIONS", str(packages))
        patch.setenv("KOVAN_NETWORK", "127.0.0.1")
        patch.setenv("NODE_FUNCTION_ALLOW_BUILTIN", "*")
        async with Tester() as started:
            yield started
    packages_in_use.use(None)


@pytest.fixture
def failures_of(tester, tmp_path, monkeypatch):
    """Runs one test, given as the YAML after its name, which is on line 2. Gives the texts of its failures."""
    monkeypatch.chdir(tmp_path)

    async def run(exported, text):
        name = f"w{len(list(tmp_path.glob('w*.json'))) or ''}"
        Path(f"{name}.json").write_text(json.dumps(exported))
        lines = "".join(f"    {line}\n" for line in dedent(text).strip().splitlines())
        Path(f"{name}.test.yaml").write_text(f"tests:\n  - name: it\n{lines}")
        [case] = read_cases(Path(f"{name}.test.yaml"))
        return (await tester.run(case)).failures

    return run
