"""Runs the bundle once, for the memory that it leaves, and fits the wasm to start from that memory."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript.build.stages import BuildFailed, stage
from kovan_sandboxes.javascript.host import Crashed, HostError, crash
from kovan_sandboxes.javascript.instance import Guest, Instance, compile_script
from kovan_sandboxes.javascript.memory_slot import HUGE_PAGE

_HEADER_SIZE = 8
_MEMORY, _DATA, _DATA_COUNT = 5, 11, 12
_WASM_PAGE = 1 << 16


def snapshot(engine: Path, script: Path) -> tuple[bytes, bytes]:
    """The memory and the wasm."""
    wasm = engine.read_bytes()

    def translate(folder: Path) -> None:
        (folder / "code").write_bytes(machine_code.compile_wasm(wasm, parallel=True))

    code = stage("engine code", [engine, Path(machine_code.__file__)], translate) / "code"
    guest = Guest(machine_code.open_code(code), None)
    try:
        bytecode = compile_script(guest, script.read_bytes(), "kovan")
        with closing(Instance(guest, "initialize")) as instance:
            instance.run({"bytecode": lambda: bytecode, "crashed": crash})
            memory = bytes(instance.read(0, instance.memory.size))
    except (Crashed, HostError) as failure:
        raise BuildFailed(f"{script} failed: {failure}") from None
    used = len(memory.rstrip(b"\0"))
    memory = memory[: used + -used % HUGE_PAGE]
    return memory, _without_data(wasm, len(memory))


def _without_data(wasm: bytes, memory_size: int) -> bytes:
    sections = [
        (kind, b"\x01\x00" + _number(memory_size // _WASM_PAGE) if kind == _MEMORY else content)
        for kind, content in _sections(wasm)
        if kind not in (_DATA, _DATA_COUNT)
    ]
    return wasm[:_HEADER_SIZE] + b"".join(bytes([kind]) + _number(len(content)) + content for kind, content in sections)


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


def _number(value: int) -> bytes:
    """LEB128."""
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)
