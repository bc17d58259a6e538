"""Scripts as the tools of an MCP server. It is an ordinary user of the client, with the same limits."""

import base64
import contextlib
import mimetypes
import secrets
from collections.abc import AsyncIterator, Iterator
from importlib.metadata import version
from urllib.parse import quote

import filetype
from mcp import types
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kovan.client import AsyncClient
from kovan.scripting.call import ScriptResult, StepOptions
from kovan.scripting.sessions import AsyncSession
from kovan_common.auth import Guard, Tokens, TooManyGuesses, bearer_token
from kovan_common.bounded_log import shortened
from kovan_common.constants import MIB
from kovan_common.scripts import ScriptLanguage
from kovan_common.tasks import errors
from kovan_sandboxes.python.script import values

PATH = "/mcp"

# A model's context is small, and a script's output need not be.
_LONGEST_TEXT = 20_000
_MOST_ATTACHMENTS, _MOST_ATTACHED_BYTES = 20, 5 * MIB
_SHOWN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MOST_SESSIONS = 256
_IDLE_S = 1800


@contextlib.asynccontextmanager
async def scripts_server(client: AsyncClient) -> AsyncIterator[MCPServer]:
    """Its sessions are closed when the block ends."""
    server, tools = MCPServer("kovan", version=version("kovan"), log_level="WARNING"), _Tools(client)
    for tool in (tools.run_script, tools.open_session, tools.close_session):
        server.add_tool(tool, structured_output=False)
    try:
        yield server
    finally:
        for session in list(tools.sessions):
            await tools.close_session(session)


class _Tools:
    """A model reads these methods' docstrings."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self.sessions: dict[str, AsyncSession] = {}  # the least recently used first

    async def run_script(
        self,
        code: str,
        language: ScriptLanguage = "python",
        session: str | None = None,
        files: dict[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> types.CallToolResult:
        """Run a script in a sandbox. You get its output, the value of its last expression, the files that it wrote to
        its working folder, and each matplotlib figure that it shows with plt.show().

        `files` are text files to put in the working folder first, by name. Each script starts empty, unless `session`
        is an id from open_session: it then has that session's language, variables and files.
        """
        options = StepOptions(files=files or {}, limits={} if timeout_s is None else {"timeout_s": timeout_s})
        try:
            if session is None:
                outcome = await self._client.execute(code, language=language, **options)
            elif session in self.sessions:
                kept = self.sessions[session] = self.sessions.pop(session)
                outcome = await kept.execute(code, **options)
            else:
                raise errors.SessionLost("There is no such session, or it was closed.", "Call open_session.")
        except errors.TaskError as failure:
            return types.CallToolResult(content=list(_content_of(failure)), is_error=True)
        return types.CallToolResult(content=list(_content_of(outcome)))

    async def open_session(self, language: ScriptLanguage = "python") -> str:
        """Open a session, which keeps variables and files from script to script, and give its id.

        It survives an exception. It ends when a script passes a limit, and after half an hour without one.
        """
        if len(self.sessions) >= _MOST_SESSIONS:
            await self.close_session(next(iter(self.sessions)))
        name = secrets.token_hex(12)
        self.sessions[name] = await self._client.session(language=language, idle_s=_IDLE_S).__aenter__()
        return name

    async def close_session(self, session: str) -> str:
        """Close a session, and drop its variables and files."""
        if closed := self.sessions.pop(session, None):
            await closed.__aexit__()
        return "It is closed."


def _content_of(outcome: ScriptResult | errors.TaskError) -> Iterator[types.ContentBlock]:
    parts = {"stdout": outcome.stdout, "stderr": outcome.stderr}
    if isinstance(outcome, errors.TaskError):
        traceback = outcome.traceback if isinstance(outcome, errors.CodeFailed) else None
        told = [traceback, None if outcome.message in (traceback or "") else outcome.message, outcome.description]
        parts["error"] = "\n".join(filter(None, told))
    elif outcome.value is not None:
        parts["value"] = values.encode(outcome.value).decode()
    parts["files"] = "\n".join(f"{name} ({len(content)} bytes)" for name, content in outcome.files.items())
    made = [("figure.png", image) for image in outcome.images] + list(outcome.files.items())
    attached: list[types.ContentBlock] = []
    room = _MOST_ATTACHED_BYTES
    for name, content in made:
        if len(content) <= room and len(attached) < _MOST_ATTACHMENTS:
            attached.append(_attachment(name, content))
            room -= len(content)
    if left_out := len(made) - len(attached):
        parts["note"] = f"{left_out} left out: a reply holds {_MOST_ATTACHMENTS} files and figures, of 5 MiB together."
    text = "\n".join(f"{name}:\n{shortened(part, _LONGEST_TEXT)}" for name, part in parts.items() if part)
    # The SDK cannot write a lone surrogate.
    yield types.TextContent(text=text.encode(errors="backslashreplace").decode() or "It ended with no output or value.")
    yield from attached


def _attachment(name: str, content: bytes) -> types.ContentBlock:
    data, media_type = base64.b64encode(content).decode(), mimetypes.guess_type(f"./{name}")[0]
    # By its content, because a model's API refuses the whole conversation for one image that is not what it claims.
    if (shown_type := filetype.guess_mime(content)) in _SHOWN_TYPES:
        return types.ImageContent(data=data, mime_type=shown_type)
    file = types.BlobResourceContents(uri=f"kovan:///{quote(name)}", mime_type=media_type, blob=data)
    return types.EmbeddedResource(resource=file)


def behind_token(app: ASGIApp, token: str) -> ASGIApp:
    guard, tokens = Guard(PATH), Tokens([(token, True)])

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if scope["type"] == "http":
            request = Request(scope)
            address = request.client.host if request.client else None
            try:
                if not await guard.check(address, bearer_token(request.headers), tokens.holder):
                    answer = PlainTextResponse("Send KOVAN_MCP_TOKEN as a bearer token.", 401)
            except TooManyGuesses as refusal:
                answer = PlainTextResponse(str(refusal), 429, refusal.headers)
        await answer(scope, receive, send)

    return guarded
