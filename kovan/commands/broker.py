"""Run the broker alone, so that any application can have untrusted code run.

Applications send code and items to POST /v1/tasks, or use kovan's Python client. Runners (`kovan runner`,
or n8n's own) attach to the same port. The broker runs no code itself: start at least one runner.

  export N8N_RUNNERS_AUTH_TOKEN=$(openssl rand -hex 32)
  kovan broker &
  kovan runner &
  curl http://127.0.0.1:5679/v1/tasks -H "Authorization: Bearer $N8N_RUNNERS_AUTH_TOKEN" \\
    -d '{"language": "python", "code": "return [{\\"n\\": len(_items)}]", "items": [{"id": 1}]}'

With one tenant:
  N8N_RUNNERS_AUTH_TOKEN              the runners' token
  KOVAN_TASKS_TOKEN                   the applications' token (default: the same)
With many, give --config. Each [tenants.NAME] without `broker` is served here, and the token that an
application shows decides its tenant. Runners show the token of [broker], or a tenant's runner_token_file.

In both cases (times in seconds; NAME_FILE reads any value from a file):
  N8N_RUNNERS_BROKER_LISTEN_ADDRESS   127.0.0.1
  N8N_RUNNERS_BROKER_PORT             5679; 0 is any free port
  N8N_RUNNERS_TASK_REQUEST_TIMEOUT    60, the longest wait for a runner
  N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT   30, for running tasks after SIGTERM
  KOVAN_TLS_CERTIFICATE, KOVAN_TLS_KEY    paths of PEM files, for https:// and wss://

GET /healthz says that the broker lives, /healthz/readiness that a runner is attached, and /metrics gives
Prometheus metrics. SIGHUP reloads the tenants, their tokens and the certificate.
"""

import argparse
import asyncio
import signal
import socket
import ssl

import uvloop

from kovan.errors import UsageError
from kovan.settings.broker import standalone_config
from kovan.settings.listening import broker_address, listen
from kovan.settings.variables import Variables
from kovan_broker.config import BrokerConfig
from kovan_broker.standalone import StandaloneBroker
from kovan_common import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="kovan.toml, with tenants and limits (or KOVAN_CONFIG)")
    parser.add_argument("--port", type=int, metavar="N", help="in place of N8N_RUNNERS_BROKER_PORT")


def main(options: argparse.Namespace) -> int:
    log.configure("info")
    variables = Variables()
    path = options.config or variables.text("KOVAN_CONFIG", None)
    config = standalone_config(variables, path)
    grace_s = variables.number("N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT", 30)
    tls = None
    if variables.is_set("KOVAN_TLS_CERTIFICATE") or variables.is_set("KOVAN_TLS_KEY"):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        _load_certificate(tls, variables)
    host, port = broker_address(variables)
    with listen(host, port if options.port is None else options.port) as listener:
        uvloop.run(_serve(config, path, listener, tls, grace_s))
    return 0


async def _serve(
    config: BrokerConfig, path: str | None, listener: socket.socket, tls: ssl.SSLContext | None, grace_s: float
) -> None:
    service, stopping, loop = StandaloneBroker(config), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, _reload, service, path, tls)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    host, port, *_ = listener.getsockname()
    url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    async with service.server.serving(listener, tls):
        log.info("listening", url=url, tenants=len(config.tenants))
        await stopping.wait()
        log.info("stopping", grace_s=grace_s)
        await service.broker.close(grace_s)


def _reload(service: StandaloneBroker, path: str | None, tls: ssl.SSLContext | None) -> None:
    variables = Variables()
    try:
        config = standalone_config(variables, path)
        if tls:
            # A failed load leaves a context unusable, so a spare one goes first.
            _load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), variables)
            _load_certificate(tls, variables)
    except UsageError as problem:
        log.error("reload_refused", reason=str(problem), effect="the settings in force stay")
    else:
        service.configure(config)
        log.info("reloaded", tenants=len(config.tenants))


def _load_certificate(tls: ssl.SSLContext, variables: Variables) -> None:
    certificate, key = variables.text("KOVAN_TLS_CERTIFICATE", ""), variables.text("KOVAN_TLS_KEY", None)
    try:
        tls.load_cert_chain(certificate, key, password="")
    except OSError as problem:
        raise UsageError(
            f"KOVAN_TLS_CERTIFICATE and KOVAN_TLS_KEY must name a PEM certificate and its unencrypted key: {problem}."
        ) from None
