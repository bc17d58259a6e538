import pytest

from kovan import Client


@pytest.fixture(scope="module")
def in_wasm():
    with Client(environment={"KOVAN_JAVASCRIPT_RUNTIME": "wasm"}) as client:
        yield client


@pytest.fixture(scope="module")
def on_node():
    with Client(environment={"KOVAN_JAVASCRIPT_RUNTIME": "node", "KOVAN_MEMORY_MIB": "64"}) as client:
        yield client
