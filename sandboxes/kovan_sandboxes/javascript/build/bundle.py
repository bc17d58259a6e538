"""Installs the npm packages by lock file, and joins them and our JavaScript into one script."""

import json
import shutil
from pathlib import Path

from kovan_sandboxes.javascript.build.stages import SOURCES, execute, stage

_SCRIPTS = SOURCES / "js"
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
    scripts = sorted(path for path in _SCRIPTS.rglob("*") if path.is_file())

    def join(folder: Path) -> None:
        # In a copy, imports can find only the packages of the lock file.
        shutil.copytree(_SCRIPTS, folder / "js")
        (folder / "node_modules").symlink_to(packages)
        (folder / "js" / "core" / "program-table.js").write_text(_program_table())
        aliases = [
            f"--alias:{prefix}{module.stem}=./js/modules/{module.name}"
            for module in (_SCRIPTS / "modules").glob("*.cjs")
            for prefix in ("", "node:")
        ]
        aliases += [f"--inject:js/modules/{module.name}" for module in (_SCRIPTS / "modules").glob("inject-*.js")]
        outputs = ("--outfile=bundle.js", "--metafile=inputs.json", "--preserve-symlinks")
        esbuild = next(packages.glob("@esbuild/*/bin/esbuild"))
        execute(esbuild, "js/core/main.js", *_FLAGS, *aliases, *outputs, folder=folder)

    names = [str(script.relative_to(_SCRIPTS)) for script in scripts]
    return stage("bundle", [packages, *scripts, *names, Path(__file__)], join)


def bundled_packages(bundled: Path) -> list[Path]:
    folders = set()
    for name in json.loads((bundled / "inputs.json").read_bytes())["inputs"]:
        outer, marker, inner = name.rpartition("node_modules/")
        if marker and not name.startswith("(disabled)"):
            folders.add(bundled / outer / marker / "/".join(inner.split("/")[: 2 if inner[0] == "@" else 1]))
    return sorted(folders)


def _program_table() -> str:
    names = sorted(path.stem for path in (_SCRIPTS / "programs").glob("*.js"))
    imports = "".join(f"import p{number} from '../programs/{name}.js';\n" for number, name in enumerate(names))
    entries = ", ".join(f"['{name}', p{number}]" for number, name in enumerate(names))
    return f"{imports}export default new Map([{entries}]);\n"
