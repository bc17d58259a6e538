"""From sources to `dist/`: the guest, its machine code for this processor, and its licences."""

import fcntl
import importlib.util
import json
from contextlib import closing, suppress
from pathlib import Path

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript.build import snapshot
from kovan_sandboxes.javascript.build.bundle import bundle, bundled_packages
from kovan_sandboxes.javascript.build.native import engine_wasm
from kovan_sandboxes.javascript.build.patches import upstream
from kovan_sandboxes.javascript.build.stages import CACHE, digest
from kovan_sandboxes.javascript.image import BUILT, IMAGE, NODE_BUNDLES, Image, ImageMissing, pack
from kovan_sandboxes.javascript.machine_code import code_name, save

LICENCES = BUILT / "LICENSES.txt"


def build() -> None:
    """Does nothing if the guest is current. A failure raises `BuildFailed`, and leaves the last guest as it was."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        engine, bundled = engine_wasm(), bundle()
        sources_hash = digest([engine, bundled, Path(snapshot.__file__), Path(machine_code.__file__)])
        with suppress(ImageMissing), closing(Image()) as built:
            if built.sources_hash == sources_hash:
                return
        memory, wasm = snapshot.snapshot(engine, bundled / "bundle.js")
        wasm_hash = digest([wasm.hex(), Path(machine_code.__file__)])
        if not (code := BUILT / code_name(wasm_hash)).exists():
            save(code, machine_code.compile_wasm(wasm, parallel=True))
        save(LICENCES, _licences(upstream(), bundled_packages(bundled)).encode())
        scripts = {save(NODE_BUNDLES / script.name, script.read_bytes()) for script in (bundled / "node").iterdir()}
        save(IMAGE, pack(memory, wasm, wasm_hash, sources_hash))
        for outdated in set(BUILT.rglob("*")) - {code, LICENCES, IMAGE, NODE_BUNDLES, *scripts}:
            outdated.unlink()


def _licences(quickjs: Path, packages: list[Path]) -> str:
    """The licences of everything that is built into the guest."""
    texts = {"QuickJS-ng": (quickjs / "quickjs.c").read_text("utf-8").partition("*/")[0].strip("/*\n")}
    zig = importlib.util.find_spec("ziglang")
    assert zig and zig.origin, "it has just compiled the guest"
    for name, path in {
        "Zig": "LICENSE",
        "musl": "lib/libc/musl/COPYRIGHT",
        "wasi-libc": "lib/libc/wasi/LICENSE-MIT",
    }.items():
        texts[name] = (Path(zig.origin).parent / path).read_text("utf-8")
    for package in packages:
        manifest = json.loads((package / "package.json").read_bytes())
        files = sorted(path for path in package.iterdir() if path.name.lower().startswith(("licen", "copying")))
        files += package.glob("cmaps/LICENSE")  # pdf.js brings Adobe's character maps
        text = "\n".join(path.read_text("utf-8") for path in files) or f"Licence: {manifest.get('license')}"
        texts[f"{manifest['name']} {manifest['version']}"] = text
    return "\n\n".join(f"==== {name} ====\n\n{text.strip()}" for name, text in texts.items()) + "\n"
