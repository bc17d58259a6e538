"""From sources to `dist/`: the guest, its machine code for this processor, and its licences."""

import fcntl
from pathlib import Path

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript.build import snapshot
from kovan_sandboxes.javascript.build.bundle import bundle, bundled_packages
from kovan_sandboxes.javascript.build.licences import licences
from kovan_sandboxes.javascript.build.native import engine_wasm, quickjs_source
from kovan_sandboxes.javascript.build.stages import CACHE, digest
from kovan_sandboxes.javascript.machine_code import BUILT, GUEST, IDENTITY, code_name, save

LICENCES = BUILT / "LICENSES.txt"


def build() -> None:
    """Does nothing if the guest is current. A failure raises `BuildFailed`, and leaves the last guest as it was."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        bundled, engine = bundle(), engine_wasm()
        identity = digest([engine, bundled, Path(snapshot.__file__), Path(machine_code.__file__)])
        if identity == _built_identity():
            return
        wasm = snapshot.snapshot(engine, bundled / "bundle.js", identity)
        code = save(BUILT / code_name(wasm), machine_code.compile_wasm(wasm, parallel=True))
        save(LICENCES, licences(quickjs_source(), bundled_packages(bundled)).encode())
        save(GUEST, wasm)
        for outdated in set(BUILT.glob("*.cwasm")) - {code}:
            outdated.unlink()


def _built_identity() -> str | None:
    if not GUEST.exists():
        return None
    with GUEST.open("rb") as guest:
        return guest.read(IDENTITY.stop)[IDENTITY].decode()
