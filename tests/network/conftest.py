import socket
import ssl
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from kovan_runner.pools.warm_pool import start_checked_server
from tests.support.certificates import self_signed
from tests.support.runner_broker import N8nBroker
from tests.support.runner_fakes import config_for, running


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A server's context, and the file that makes a client trust it. As often, that file also holds the key."""
    (file := tmp_path_factory.mktemp("tls") / "both.pem").write_text("".join(self_signed()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return SimpleNamespace(context=context, file=str(file))


@pytest.fixture
def dns(monkeypatch):
    """The resolver of this process, and so of `granted`. A name has one list of addresses for each query."""
    fake, real = SimpleNamespace(answers={}, queries=[]), socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if host == "127.0.0.1":
            return real(host, *arguments, **options)
        fake.queries.append(host)
        if not fake.answers.get(host):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(0, 0, 0, "", (address, 0)) for address in fake.answers[host].pop(0)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return fake


@pytest.fixture
def granted(dns):
    """A runner in this process, under n8n's protocol and with real sandboxes, whose tenant may reach `hosts`."""

    @asynccontextmanager
    async def start(*hosts, **limits):
        async with N8nBroker() as n8n:
            config = replace(config_for({"acme": n8n}, network=hosts, **limits), languages=("python",))
            async with running(config, SimpleNamespace(start=start_checked_server)) as runner:

                def run(code):
                    return n8n.run("python", f"import socket\n{code}")

                yield SimpleNamespace(run=run, n8n=n8n, runner=runner, traffic=runner.tenants.find("acme").traffic)

    return start
