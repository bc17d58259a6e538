"""Runs the bundle once, and writes a wasm file whose memory starts as that run left it."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript.build.stages import BuildFailed, stage
from kovan_sandboxes.javascript.bytecode import compile_script, crash
from kovan_sandboxes.javascript.host_error import HostError
from kovan_sandboxes.javascript.instance import Crashed, Guest, Instance

_HEADER_SIZE = 8
_CUSTOM, _MEMORY, _DATA, _DATA_COUNT = 0, 5, 11, 12
_WASM_PAGE = 1 << 16
STACK_SIZE = 3 << 20  # it comes first in memory, and holds nothing between calls


def snapshot(engine: Path, script: Path, identity: str) -> bytes:
    wasm = engine.read_bytes()

    def translate(folder: Path) -> None:
        (folder / "code").write_bytes(machine_code.compile_wasm(wasm, parallel=True))

    guest = Guest(
        machine_code.open_code(stage("engine code", [engine, Path(machine_code.__file__)], translate) / "code")
    )
    try:
        bytecode = compile_script(guest, script.read_bytes(), "kovan")
        with closing(Instance(guest, "initialize")) as instance:
            instance.run({"bytecode": lambda: bytecode, "crashed": crash})
            memory = bytes(instance.read(0, instance.size()))
    except (Crashed, HostError) as failure:
        raise BuildFailed(f"{script} failed: {failure}") from None
    return _with_memory(wasm, memory, identity)


def _with_memory(wasm: bytes, memory: bytes, identity: str) -> bytes:
    # One segment, without gaps, is what wasmtime can map from its file instead of copying.
    at_stack_end = b"\x00\x41" + _number(STACK_SIZE, signed=True) + b"\x0b"
    replaced = {
        _MEMORY: b"\x01\x00" + _number(len(memory) // _WASM_PAGE),
        _DATA_COUNT: b"\x01",
        _DATA: b"\x01" + at_stack_end + _sized(memory[STACK_SIZE:].rstrip(b"\0")),
    }
    sections = [(_CUSTOM, _sized(identity.encode()))]
    sections += [(kind, replaced.get(kind, content)) for kind, content in _sections(wasm)]
    return wasm[:_HEADER_SIZE] + b"".join(bytes([kind]) + _sized(content) for kind, content in sections)


def _sections(wasm: bytes) -> Iterator[tuple[int, bytes]]:
    at = _HEADER_SIZE
    while at < len(wasm):
        kind, size, shift = wasm[at], 0, 0
        while True:
            at += 1
            size, shift = size | (wasm[at] & 0x7F) << shift, shift + 7
            if wasm[at] < 0x80:
                break
        yield kind, wasm[at + 1 : at + 1 + size]
        at += 1 + size


def _number(value: int, *, signed: bool = False) -> bytes:
    """LEB128, for a value that is not negative."""
    if value < (0x40 if signed else 0x80):
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _number(value >> 7, signed=signed)


def _sized(content: bytes) -> bytes:
    return _number(len(content)) + content
