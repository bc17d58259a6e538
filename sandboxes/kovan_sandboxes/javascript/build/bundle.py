"""Installs the npm packages by lock file, and joins them and our JavaScript into one script."""

import json
import re
import shutil
from pathlib import Path

from kovan_sandboxes.javascript.build.stages import SOURCES, BuildFailed, execute, stage

_SCRIPTS = SOURCES / "js"
# A node's script lies beside its Python module. The build reads those files, and imports nothing of the engine.
_ENGINE = SOURCES.parents[3] / "engine" / "kovan_engine"
_MANIFESTS = [SOURCES / name for name in ("package.json", "package-lock.json", ".npmrc")]
_FLAGS = (
    "--bundle",
    "--format=iife",
    "--platform=browser",
    "--charset=utf8",
    "--log-level=error",
    "--define:global=globalThis",
    # Modules are written for strict mode, which a plain script lacks: there a refused write is silent, and a null
    # `this` becomes the global object. alasql and SheetJS assign to these five names without declaring them.
    "--banner:js='use strict'; { let ixx, ilen, dataw, res, val;",
    "--footer:js=}",
    "--loader:.bcmap=base64",  # the character maps of pdf.js
    "--alias:guest=./js",
    "--alias:kit=./js/node",
)


def node_modules() -> Path:
    def install(folder: Path) -> None:
        for manifest in _MANIFESTS:
            shutil.copy(manifest, folder)
        execute("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", folder=folder)

    return stage("npm", _MANIFESTS, install) / "node_modules"


def bundle() -> Path:
    """A folder with `bundle.js`, and `inputs.json`, esbuild's record of the files in it."""
    packages = node_modules()
    scripts = {path.relative_to(_SCRIPTS): path for path in sorted(_SCRIPTS.rglob("*")) if path.is_file()}
    scripts |= {path.relative_to(_ENGINE): path for path in sorted(_ENGINE.glob("node*/**/*.js"))}

    def join(folder: Path) -> None:
        # In a copy, imports can find only the packages of the lock file.
        for name, script in scripts.items():
            (folder / "js" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(script, folder / "js" / name)
        (folder / "node_modules").symlink_to(packages)
        (folder / "js" / "wasm" / "program-table.js").write_text(_program_table(scripts))
        aliases = [
            f"--alias:{prefix}{module.stem}=./js/modules/{module.name}"
            for module in (_SCRIPTS / "modules").glob("*.cjs")
            for prefix in ("", "node:")
        ]
        aliases += [f"--inject:js/modules/{module.name}" for module in (_SCRIPTS / "modules").glob("inject-*.js")]
        outputs = ("--outfile=bundle.js", "--metafile=inputs.json", "--preserve-symlinks")
        esbuild = next(packages.glob("@esbuild/*/bin/esbuild"))
        execute(esbuild, "js/wasm/main.js", *_FLAGS, *aliases, *outputs, folder=folder)

    return stage("bundle", [packages, *scripts.values(), *map(str, scripts), Path(__file__)], join)


def bundled_packages(bundled: Path) -> list[Path]:
    folders = set()
    for name in json.loads((bundled / "inputs.json").read_bytes())["inputs"]:
        outer, marker, inner = name.rpartition("node_modules/")
        if marker and not name.startswith("(disabled)"):
            folders.add(bundled / outer / marker / "/".join(inner.split("/")[: 2 if inner[0] == "@" else 1]))
    return sorted(folders)


def _program_table(scripts: dict[Path, Path]) -> str:
    """A program is a script of the engine, or of `programs/`, that has a default export. Its file gives its name."""
    programs: dict[str, Path] = {}
    for name, script in scripts.items():
        may_be_program = name.parts[0] == "programs" or script.is_relative_to(_ENGINE)
        if may_be_program and re.search(rb"^export default", script.read_bytes(), re.MULTILINE):
            if name.stem in programs:
                raise BuildFailed(f"The programs {programs[name.stem]} and {name} have the same name. Rename one.")
            programs[name.stem] = name
    imports = "".join(f"import p{number} from '../{path}';\n" for number, path in enumerate(programs.values()))
    entries = ", ".join(f"['{name}', p{number}]" for number, name in enumerate(programs))
    return f"{imports}export default new Map([{entries}]);\n"
