"""Gathers the licences of everything that is built into the guest."""

import importlib.util
import json
from pathlib import Path


def licences(quickjs: Path, packages: list[Path]) -> str:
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
        text = "\n".join(path.read_text("utf-8") for path in files) or f"Licence: {manifest.get('license')}"
        texts[f"{manifest['name']} {manifest['version']}"] = text
    return "\n\n".join(f"==== {name} ====\n\n{text.strip()}" for name, text in texts.items()) + "\n"
