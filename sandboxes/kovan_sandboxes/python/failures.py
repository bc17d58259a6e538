"""Words an exception for the node's user: n8n's message, and a description with its type, line and remedy."""

import errno
import os
import re
import resource
from collections.abc import Iterator
from types import FrameType
from typing import Any

from kovan_common.view.errors import ViewError
from kovan_sandboxes.confinement import guards
from kovan_sandboxes.confinement.scratch import place
from kovan_sandboxes.python import backports
from kovan_sandboxes.python.network import calls
from kovan_sandboxes.python.source import USER_FILES
from kovan_sandboxes.python.tracebacks import user_traceback

_DENIED = (errno.EPERM, errno.EACCES)
_OVER_LIMIT = (errno.EFBIG, errno.EDQUOT)


_NETWORK = "Code can only make TCP connections, to the hosts that the operator lists in network (KOVAN_NETWORK)"
_PROGRAMS = "Code cannot start programs or processes. Use threads, or another node"
_FILES = "Code cannot read or write the host's files. Pass data in items"
_IN_MEMORY = 'use io.BytesIO, io.StringIO or sqlite3.connect(":memory:")'
_OTHER = "Code cannot reach the host's files, sockets, programs or other processes. Use another node for this step"
_SCRATCH_SETTING = "scratch_mib (KOVAN_SCRATCH_MIB)"
_SCRATCH_LIMIT = f"The scratch folder is at its limit. Write less, or ask the operator to raise {_SCRATCH_SETTING}"
_DISK_FULL = "The place that holds all scratch folders is full. Ask the operator to give the runner a larger TMPDIR"
_REMEDY_BY_MODULE = {
    **dict.fromkeys(("socket", "ssl", "http", "urllib"), _NETWORK),
    **dict.fromkeys(("subprocess", "multiprocessing", "pty"), _PROGRAMS),
}

_wrote_too_much = False


def note_file_too_large(*_: object) -> None:
    """The handler of SIGXFSZ. Native libraries report that limit in words of their own, such as "disk I/O error"."""
    global _wrote_too_much
    _wrote_too_much = True


def message_of(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"Process exited with code {error.code}"
    try:
        message = str(error)
    except Exception:  # the user's own __str__ failed
        message = type(error).__name__
    # Libraries put words of their own, such as "All connection attempts failed", in place of the runner's.
    if explained := next(filter(calls.is_explained, _chain(error, implied=True)), None):
        reason = explained.args[1]
        return message if reason in message else f"{message.rstrip('.')}. {reason}"
    if _wrote_too_much or is_out_of_scratch(error):
        return f"{message.rstrip('.')}. {_SCRATCH_LIMIT}"
    if os.strerror(errno.ENOSPC) in message:
        return f"{message.rstrip('.')}. {_DISK_FULL}"
    remedy = _denial(error)
    return f"Denied by the sandbox ({message}). {remedy}" if remedy else message


def describe(error: BaseException, *, code: str, item: int | None, stderr: str) -> dict[str, Any]:
    """The error object of n8n's protocol. n8n drops its `stack`, so the description holds the traceback too."""
    line = _user_line(error)
    where = (f" at line {line}" if line else "") + ("" if item is None else f", for item {item}")
    kind = type(error).__name__
    stack = user_traceback(error, code)
    description = "\n".join(filter(None, [kind + where, _hint(error), stack, stderr.strip()]))
    context = None if item is None else {"itemIndex": item}
    known = {key: value for key, value in (("lineNumber", line), ("stack", stack), ("context", context)) if value}
    return {"message": message_of(error) or kind, "description": description, **known}


def is_out_of_memory(error: BaseException) -> bool:
    """At the limit, Python raises MemoryError, a mapping fails, or the loader cannot map a native module."""
    return any(
        isinstance(cause, MemoryError)
        or (isinstance(cause, OSError) and cause.errno == errno.ENOMEM)
        or (isinstance(cause, ImportError) and "failed to map segment" in str(cause))
        or (type(cause) is RuntimeError and cause.args == ("can't start new thread",))
        for cause in _chain(error, implied=False)
    )


def is_out_of_scratch(error: BaseException) -> bool:
    """A file is too large, or there are too many."""
    return any(isinstance(cause, OSError) and cause.errno in _OVER_LIMIT for cause in _chain(error, implied=True))


def _hint(error: BaseException) -> str | None:
    if isinstance(error, ViewError):
        return error.description
    if isinstance(error, FileNotFoundError) and not _denial(error):
        return _files_remedy()
    if type(error) is SyntaxError:
        return backports.newer_syntax_hint(error)
    return None


def _files_remedy() -> str:
    if guards.no_scratch:
        return f"{_FILES}. There is no scratch folder, because {guards.no_scratch}, so {_IN_MEMORY}"
    if not resource.getrlimit(resource.RLIMIT_FSIZE)[1]:
        return f"{_FILES}. The scratch folder is turned off by {_SCRATCH_SETTING}, so {_IN_MEMORY}"
    return f'{_FILES}, and keep files in the scratch folder: use a relative path, such as "chart.png", or tempfile'


def _denial(error: BaseException) -> str | None:
    """Libraries wrap what the kernel refused in errors of their own, so look down the chain."""
    for cause in _chain(error, implied=True):
        if getattr(cause, "sqlite_errorname", None) == "SQLITE_CANTOPEN":
            return _files_remedy()
        if not isinstance(cause, OSError) or cause.errno is None:
            if _blames_hosts_tmp(cause):
                return _files_remedy()
            continue
        modules = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in _frames(cause)]
        by_module = next((_REMEDY_BY_MODULE[name] for name in modules if name in _REMEDY_BY_MODULE), None)
        # A missing temporary folder is a denial under another number.
        if cause.errno in _DENIED or (cause.errno == errno.ENOENT and "tempfile" in modules):
            return by_module or (_files_remedy() if cause.filename or "tempfile" in modules else _OTHER)
    return None


def _blames_hosts_tmp(error: BaseException) -> bool:
    """pandas finds no such folder, and native libraries quote the kernel, but neither gives an error number."""
    text = " ".join(part for part in error.args if type(part) is str)
    is_refusal = any(words in text for words in (os.strerror(errno.EACCES), "non-existent directory"))
    return is_refusal and bool(re.search(rf"(?<![\w.])/tmp\b(?!/{place.PREFIX})", text))


def _chain(error: BaseException, *, implied: bool) -> Iterator[BaseException]:
    """An error and its causes, but not those behind an error that the user raised: that text is theirs."""
    current: BaseException | None = error
    for _ in range(8):
        if current is None:
            return
        yield current
        frames = _frames(current)
        if frames and frames[-1][0].f_code.co_filename in USER_FILES:
            return
        current = current.__cause__ or (current.__context__ if implied else None)


def _user_line(error: BaseException) -> int | None:
    lines = [line for frame, line in _frames(error) if frame.f_code.co_filename in USER_FILES]
    if not lines and isinstance(error, SyntaxError) and error.lineno:
        lines = [error.lineno]
    return max(lines[-1], 1) if lines else None


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    frames, step = [], error.__traceback__
    while step:
        frames.append((step.tb_frame, step.tb_lineno or 0))
        step = step.tb_next
    return frames
