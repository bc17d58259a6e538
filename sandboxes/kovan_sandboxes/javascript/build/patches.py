"""Our changes to QuickJS, kept as a series of git patches over its untouched source.

    python -m kovan_sandboxes.javascript.build.patches import FOLDER
    python -m kovan_sandboxes.javascript.build.patches export FOLDER

`import` makes FOLDER a git checkout with a commit for each patch. Run again after `requirements.txt` has changed, it
rebases those commits onto the new QuickJS. `export` writes the commits back to `guest/patches/`.

A patch notices only changes to the lines around it. So where our code stands in for one of QuickJS's functions, or
knows one of its structs, a line such as `Upstream: js_json_parse@1a2b3c` names it with the hash of the version that
was read. When QuickJS changes it, the build fails until someone has read the new version and written its hash.
"""

import argparse
import hashlib
import re
import shutil
import sys
import tarfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from kovan_sandboxes.javascript.build.stages import SOURCES, BuildFailed, execute, stage

_REQUIREMENTS = SOURCES / "requirements.txt"
_PATCHES = SOURCES / "patches"
_AUTHOR = ("-c", "user.name=kovan", "-c", "user.email=kovan@example.invalid")
# Without hashes and numbers, a patch's file changes only when the patch does.
_STABLE_FORMAT = ("--zero-commit", "--no-numbered", "--no-signature", "--no-stat")
_REFERENCE = re.compile(r"(\w+)@([0-9a-f]{6})\b")
# A function or a struct starts in the first column, and ends at the next brace there.
_DEFINITION = re.compile(r"^(?=\w)[^\n({]*?(\w+)(?:\([^;{}]*\))?\s*\{\n.*?^\}", re.MULTILINE | re.DOTALL)


def upstream() -> Path:
    """QuickJS-ng's untouched source."""

    def download(folder: Path) -> None:
        pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--require-hashes", "--no-binary=quickjs-ng")
        execute(*pip, "--requirement", _REQUIREMENTS, "--dest", folder)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            for member in archive:
                if Path(member.name).parent.name == "upstream-quickjs" and (file := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(file.read())

    return stage("quickjs", [_REQUIREMENTS], download)


def patched() -> Path:
    original, series = upstream(), sorted(_PATCHES.glob("*.patch"))
    check_reviewed(original, [*series, *(SOURCES / "c").rglob("*.c")])
    return stage("patched", [original, *series], partial(apply, original, series))


def apply(original: Path, series: list[Path], folder: Path) -> None:
    _copy(original, folder)
    for patch in series:
        execute("patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "--input", patch, folder=folder)


def check_reviewed(original: Path, ours: Iterable[Path]) -> None:
    """Fail if a definition that one of our files names is no longer the one that was read."""
    hashes = {
        found[1]: hashlib.sha256(found[0].encode()).hexdigest()[:6]
        for source in sorted(original.glob("*.c"))
        for found in _DEFINITION.finditer(source.read_text("utf-8"))
    }
    changed = [
        f"  {path.name}: {name}@{known} is now " + (f"{name}@{hashes[name]}" if name in hashes else "gone")
        for path in ours
        for name, known in _REFERENCE.findall(path.read_text("utf-8"))
        if hashes.get(name) != known
    ]
    if changed:
        remedy = "QuickJS has changed under our code. Read each change, adapt our code, and write the new hash:"
        raise BuildFailed("\n".join([remedy, *changed]))


def import_series(original: Path, patches: Path, checkout: Path) -> None:
    git = partial(execute, "git", *_AUTHOR, folder=checkout)
    is_new = not (checkout / ".git").exists()
    checkout.mkdir(parents=True, exist_ok=True)
    if is_new and any(checkout.iterdir()):
        raise BuildFailed(f"{checkout} holds other files. Name an empty folder, or one that `import` made.")
    git(*(("init", "--initial-branch=upstream") if is_new else ("switch", "upstream")))
    _copy(original, checkout)
    git("add", "--all")
    git("commit", "--allow-empty", "--message=QuickJS-ng, untouched")
    if is_new:
        git("switch", "--create", "patched")
        for patch in sorted(patches.glob("*.patch")):
            git("am", patch)
    else:
        git("rebase", "upstream", "patched")


def export_series(checkout: Path, patches: Path) -> None:
    output = checkout / ".git" / "exported"
    execute("git", "format-patch", *_STABLE_FORMAT, "--output-directory", output, "upstream..patched", folder=checkout)
    shutil.rmtree(patches)
    shutil.move(output, patches)
    for patch in patches.iterdir():  # the hashes of whole files would change with every earlier patch
        patch.write_text(re.sub(r"(?m)^index \w+\.\.\w+ \d+\n", "", patch.read_text("utf-8")), "utf-8")


def _copy(original: Path, folder: Path) -> None:
    shutil.copytree(original, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.gz"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["import", "export"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    try:
        if options.action == "import":
            import_series(upstream(), _PATCHES.resolve(), options.folder)
        else:
            export_series(options.folder, _PATCHES)
    except BuildFailed as failure:
        sys.exit(str(failure))
