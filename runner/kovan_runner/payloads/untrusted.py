"""Checks on JSON from a sandbox, made before it is spliced into a message for a broker.

On a frame that is not UTF-8, n8n closes the connection and fails every task. One that is not JSON, it drops unanswered.
Run as a program, this module checks its standard input and prints the fault.
"""

import codecs
import sys

import msgspec

# Checking this much takes the runner's loop some 10 ms. More is checked in another process.
INLINE_SIZE = 8 << 20

# It ignores signals to the whole group, which must not fail a task while the runner drains.
_CHECKER = """\
import runpy, signal, sys
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
sys.path[:] = sys.argv[3:]
runpy.run_path(sys.argv[2], run_name="__main__")
"""
_UNCHECKED = "a result that could not be checked"
_SLICE = 1 << 16
_validate = msgspec.json.Decoder(msgspec.Raw).decode


def fault_in(text: bytes | memoryview, opening: bytes) -> str | None:
    """Why `text` is not one JSON value that begins with `opening`, or None if it is."""
    if text[:1] != opening:
        return "JSON of the wrong kind"
    try:
        _check_utf8(text)
        try:
            _validate(text)
        except msgspec.DecodeError:
            _validate(without_surrogates(text))
    except UnicodeDecodeError:
        return "text that is not UTF-8"
    except msgspec.DecodeError:
        return "malformed JSON"
    except RecursionError:
        return "data that is nested too deeply"
    return None


def without_surrogates(text: bytes | bytearray | memoryview | msgspec.Raw) -> bytearray:
    """msgspec refuses a lone surrogate, which is valid JSON. These swaps change no length and no other verdict."""
    return bytearray(text).replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0")


async def fault_in_large(text: bytes | memoryview, opening: bytes) -> str | None:
    import asyncio

    pipe = asyncio.subprocess.PIPE
    try:
        checker = await asyncio.create_subprocess_exec(
            sys.executable, "-ISc", _CHECKER, opening, __file__, *sys.path, stdin=pipe, stdout=pipe, env={}
        )
    except OSError:
        return _UNCHECKED
    try:
        verdict, _ = await checker.communicate(text)
    finally:
        if checker.returncode is None:
            checker.kill()
    return (verdict.decode() or None) if checker.returncode == 0 else _UNCHECKED


def _check_utf8(text: bytes | memoryview) -> None:
    """In slices, so that the decoded text is never large."""
    start = 0
    while len(text) - start > _SLICE:
        start += codecs.utf_8_decode(text[start : start + _SLICE], "strict", False)[1]
    codecs.utf_8_decode(text[start:], "strict", True)


if __name__ == "__main__":
    sys.stdout.write(fault_in(sys.stdin.buffer.read(), sys.argv[1].encode()) or "")
