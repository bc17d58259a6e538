"""Compiles a script in an instance where no user code has run, so that the result can be trusted and kept."""

from contextlib import closing

from kovan_sandboxes.javascript.host_error import HostError
from kovan_sandboxes.javascript.instance import Crashed, Guest, HostCall, Instance


def compile_script(guest: Guest, source: bytes, filename: str) -> bytes:
    compiled = bytearray()
    calls: dict[str, HostCall] = {
        "source": lambda: source,
        "filename": lambda: filename,
        "compiled": compiled.extend,
        "crashed": crash,
    }
    with closing(Instance(guest, "compile")) as instance:
        try:
            instance.run(calls)
        except Crashed as failure:
            message = " ".join(str(failure).removeprefix("SyntaxError: ").split())
            raise HostError(message, kind="SyntaxError") from None
    return bytes(compiled)


def crash(stack: str) -> None:
    raise Crashed(stack)
