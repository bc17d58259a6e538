"""Installs the npm packages by lock file, and joins them and our JavaScript into scripts for wasm and Node."""

import json
import re
import shutil
from pathlib import Path

from kovan_sandboxes.javascript.build.stages import SOURCES, BuildFailed, execute, stage

_SCRIPTS = SOURCES / "js"
# A node's script lies beside its Python module. The build reads those files, and imports nothing of the engine.
_ENGINE = SOURCES.parents[3] / "engine" / "kovan_engine"
_MANIFESTS = [SOURCES / name for name in ("package.json", "package-lock.json", ".npmrc")]
_NODE_MODULES = (
    "assert",
    "buffer",
    "events",
    "path",
    "querystring",
    "stream",
    "string_decoder",
    "timers",
    "url",
    "util",
    "zlib",
)
_FLAGS = (
    "--bundle",
    "--platform=browser",
    "--charset=utf8",
    "--log-level=error",
    "--define:global=globalThis",
    # Modules are written for strict mode, which a plain script lacks: there a refused write is silent, and a null
    # `this` becomes the global object. alasql and SheetJS assign to these five names without declaring them.
    "--banner:js='use strict'; { let ixx, ilen, dataw, res, val; (() => {",
    "--footer:js=})() }",
    "--loader:.bcmap=base64",  # the character maps of pdf.js
    "--alias:kit=./js/node",
    "--preserve-symlinks",
)


def node_modules() -> Path:
    def install(folder: Path) -> None:
        for manifest in _MANIFESTS:
            shutil.copy(manifest, folder)
        execute("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", folder=folder)

    return stage("npm", _MANIFESTS, install) / "node_modules"


def bundle() -> Path:
    """A folder with wasm's `bundle.js`, Node's scripts in `node/`, and esbuild's records of their files, `*.json`."""
    packages = node_modules()
    scripts = {path.relative_to(_SCRIPTS): path for path in sorted(_SCRIPTS.rglob("*")) if path.is_file()}
    scripts |= {path.relative_to(_ENGINE): path for path in sorted(_ENGINE.glob("node*/**/*.js"))}
    scripts |= {path.relative_to(_ENGINE): path for path in sorted(_ENGINE.glob("integrations/js/**/*.js"))}

    def join(folder: Path) -> None:
        # In a copy, imports can find only the packages of the lock file.
        for name, script in scripts.items():
            (folder / "js" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(script, folder / "js" / name)
        (folder / "node_modules").symlink_to(packages)
        programs = _programs(scripts)
        (folder / "js" / "wasm" / "program-table.js").write_text(_program_table(programs))
        aliases = [
            f"--alias:{prefix}{module.stem}=./js/modules/{module.name}"
            for module in (_SCRIPTS / "modules").glob("*.cjs")
            for prefix in ("", "node:")
        ]
        aliases += [f"--inject:js/modules/{module.name}" for module in (_SCRIPTS / "modules").glob("inject-*.js")]
        outputs = ("--format=iife", "--outfile=bundle.js", "--metafile=wasm.json")
        esbuild = next(packages.glob("@esbuild/*/bin/esbuild"))
        execute(esbuild, "js/wasm/main.js", *_FLAGS, "--alias:guest=./js", *aliases, *outputs, folder=folder)
        _bundle_for_node(esbuild, folder, programs)

    return stage("bundle", [packages, *scripts.values(), *map(str, scripts), Path(__file__)], join)


def _bundle_for_node(esbuild: Path, folder: Path, programs: dict[str, Path]) -> None:
    """`main.js`, and what it loads on demand. Libraries are bundled as for wasm, but with Node's own modules."""
    # The programs of `programs/` describe wasm itself.
    entries = {name: path for name, path in programs.items() if path.parts[0] != "programs"}
    (folder / "js" / "real-node" / "program-names.js").write_text(f"export default {json.dumps(list(entries))};\n")
    on_demand = [f"program-{name}=js/{path}" for name, path in entries.items()]
    on_demand += [f"{path.stem}=js/real-node/bundles/{path.name}" for path in _SCRIPTS.glob("real-node/bundles/*.js")]
    outside = [f"--external:{name}" for name in ("guest/*", "luxon", "node:*", *_NODE_MODULES)]
    common = (*_FLAGS, "--format=cjs", "--outdir=node")
    execute(esbuild, *on_demand, *common, *outside, "--metafile=on-demand.json", folder=folder)
    named = "--footer:js=})() }\n//# sourceURL=kovan"  # as in wasm, by which core/errors.js knows our frames
    execute(esbuild, "js/real-node/main.js", *common, named, "--external:node:*", "--metafile=node.json", folder=folder)
    # These two run beside integration packages, which need Node as it is.
    plain = ("--bundle", "--platform=node", "--charset=utf8", "--log-level=error", "--preserve-symlinks")
    resident = ("resident=js/real-node/resident.js", "integrations=js/integrations/js/main.js")
    outputs = ("--format=cjs", "--outdir=node", "--metafile=resident.json", "--banner:js='use strict';")
    execute(esbuild, *resident, *plain, *outputs, folder=folder)


def bundled_packages(bundled: Path) -> list[Path]:
    folders = set()
    for name in {name for record in bundled.glob("*.json") for name in json.loads(record.read_bytes())["inputs"]}:
        outer, marker, inner = name.rpartition("node_modules/")
        if marker and not name.startswith("(disabled)"):
            folders.add(bundled / outer / marker / "/".join(inner.split("/")[: 2 if inner[0] == "@" else 1]))
    return sorted(folders)


def _programs(scripts: dict[Path, Path]) -> dict[str, Path]:
    """A program is a script of the engine, or of `programs/`, that has a default export. Its file gives its name."""
    programs: dict[str, Path] = {}
    for name, script in scripts.items():
        may_be_program = name.parts[0] == "programs" or script.is_relative_to(_ENGINE)
        may_be_program &= name.parts[0] != "integrations"
        if may_be_program and re.search(rb"^export default", script.read_bytes(), re.MULTILINE):
            if name.stem in programs:
                raise BuildFailed(f"The programs {programs[name.stem]} and {name} have the same name. Rename one.")
            programs[name.stem] = name
    return programs


def _program_table(programs: dict[str, Path]) -> str:
    imports = "".join(f"import p{number} from '../{path}';\n" for number, path in enumerate(programs.values()))
    entries = ", ".join(f"['{name}', p{number}]" for number, name in enumerate(programs))
    return f"{imports}export default new Map([{entries}]);\n"
