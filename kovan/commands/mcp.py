"""Offer scripts to a model, over MCP: it can run code, keep a session, and get files and figures back.

It speaks on standard input and output, so an MCP client's settings need only the command `kovan mcp`. With --port it
serves streamable HTTP at /mcp instead, to callers that show KOVAN_MCP_TOKEN as a bearer token.

It starts a runner of its own, which reads the same variables as `kovan runner`. For charts, install matplotlib and set
N8N_RUNNERS_EXTERNAL_ALLOW=numpy,pandas,matplotlib. With --broker it uses a `kovan broker`, and KOVAN_TASKS_TOKEN.

It needs kovan's extra `mcp`.
"""

import argparse
import importlib.util
import socket

import uvloop

from kovan.client import AsyncClient
from kovan.errors import UsageError
from kovan.settings.listening import listen
from kovan.settings.variables import Variables
from kovan_common import log
from kovan_common.auth import warn_if_weak

_GRACE_S = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help="serve HTTP on this port; 0 is any free one")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--broker", metavar="URL", help="run scripts on this `kovan broker`")


def main(options: argparse.Namespace) -> int:
    if importlib.util.find_spec("mcp") is None:
        raise UsageError("This command needs the MCP SDK. Install kovan's extra `mcp`.")
    log.configure("info")
    variables = Variables()
    try:
        client = AsyncClient(options.broker, options.broker and _token(variables, "KOVAN_TASKS_TOKEN"))
    except ValueError:
        raise UsageError(f"--broker is {options.broker}, and must be an http:// or https:// URL.") from None
    if options.port is None:
        uvloop.run(_serve_stdio(client))
        return 0
    token = _token(variables, "KOVAN_MCP_TOKEN")
    warn_if_weak("KOVAN_MCP_TOKEN", token)
    with listen(options.host, options.port, "--host or --port") as listener:
        uvloop.run(_serve_http(client, listener, token))
    return 0


def _token(variables: Variables, name: str) -> str:
    if token := variables.text(name, None, secret=True):
        return token
    raise UsageError(f"{name} is not set. `kovan mcp --help` says what it is for.")


async def _serve_stdio(client: AsyncClient) -> None:
    from kovan.mcp_server import scripts_server

    async with client, scripts_server(client) as server:
        await server.run_stdio_async()


async def _serve_http(client: AsyncClient, listener: socket.socket, token: str) -> None:
    import uvicorn

    from kovan.mcp_server import PATH, behind_token, scripts_server

    host, port, *_ = listener.getsockname()
    async with client, scripts_server(client) as server:
        app = behind_token(server.streamable_http_app(streamable_http_path=PATH, host=host), token)
        config = uvicorn.Config(app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE_S)
        log.info("listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}{PATH}")
        await uvicorn.Server(config).serve([listener])
