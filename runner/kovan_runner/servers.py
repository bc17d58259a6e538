"""Starts fork servers, and hands out only those whose sandboxes have been shown to be confined."""

from typing import cast

from kovan_common import log
from kovan_sandboxes.doctor.checks import quick_check
from kovan_sandboxes.fork_server.client import ForkServer
from kovan_sandboxes.protocol.startup import Language


async def start_checked_server(
    language: str, preload: frozenset[str], *, libraries: str | None = None, wasm_alone: bool = False
) -> ForkServer:
    """Raises ForkServerError with the promise that this host does not keep."""
    server = await ForkServer.start(cast(Language, language), preload, libraries, wasm_alone=wasm_alone)
    try:
        await quick_check(server)
    except BaseException:
        server.close()
        raise
    report = server.report
    log.info("confined", language=language, preload=sorted(preload), seccomp=report.seccomp, landlock=report.landlock)
    return server
