"""Finds the programs that tests need, and installs those that are missing, as root or not.

Run as a script, it installs the usual ones ahead of the tests. For that it needs only the standard library.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

# Not the user's cache folder: PostgreSQL refuses to run as root, and `nobody` cannot enter root's home.
INSTALLED = Path(tempfile.gettempdir(), f"kovan-test-servers-{os.getuid()}")


@cache
def program(name, package, *, in_conda=True):
    """The path of a program. `package` has the same name in Debian and, with `in_conda`, in conda-forge."""
    INSTALLED.mkdir(exist_ok=True)
    assert INSTALLED.stat().st_uid == os.getuid(), f"{INSTALLED} belongs to another user"
    INSTALLED.chmod(0o755)
    with (INSTALLED / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (found := _find(name)):
            _install(name, package, in_conda)
            found = _find(name)
    assert found, f"Installing {package} gave no {name}"
    return found


def browser():
    """The Chromium on PATH, or else Debian's headless shell: the same engine, without the cost of a window per test."""
    name = "chromium" if shutil.which("chromium") else "chromium-headless-shell"
    return program(name, name, in_conda=False)


def _find(name):
    own = INSTALLED / name
    patterns = ("bin", "usr/bin", "usr/lib/postgresql/*/bin") if (own / "complete").exists() else ()
    folders = [folder for pattern in patterns for folder in own.glob(pattern)]
    folders += [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), *os.get_exec_path()]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    # Debian's redis-server is a link, and acts by the name it is called by.
    return found and (Path(found).resolve() if name == "postgres" else Path(found))


def _install(name, package, in_conda):
    """Into a folder of its own, so that it needs no root and starts no system service."""
    target = INSTALLED / name
    shutil.rmtree(target, ignore_errors=True)
    if in_conda and (conda := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")):
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(conda, "create", "--yes", "--quiet", "--prefix", target, *channel, package, umask=0o022)
    else:
        assert shutil.which("apt-get"), f"The tests need {name}. Install it, or micromamba, which can fetch it."
        _unpack_debian(package, target)
    (target / "complete").touch()


@cache
def _updated_apt():
    """A folder for apt's state, and the command that uses it."""
    state = tempfile.TemporaryDirectory()
    Path(state.name, "lists/partial").mkdir(parents=True)
    options = [f"Dir::State::lists={state.name}/lists", f"Dir::Cache={state.name}", "Debug::NoLocking=1"]
    apt = ["apt-get", "--yes", "--quiet", *(word for option in options for word in ("-o", option))]
    run(*apt, "update")
    return state, apt


def _unpack_debian(package, target):
    _, apt = _updated_apt()
    with tempfile.TemporaryDirectory() as archives:
        Path(archives, "partial").mkdir()
        download = ("install", "--download-only", "--no-install-recommends", package)
        run(*apt, "-o", f"Dir::Cache::archives={archives}", *download)
        for archive in Path(archives).glob("*.deb"):
            run("dpkg", "--extract", archive, target, umask=0o022)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def environment_of(name):
    """What a program needs that was unpacked from Debian's packages."""
    libraries = os.pathsep.join(map(str, (INSTALLED / name).glob("usr/lib/*-linux-gnu")))
    return os.environ | ({"LD_LIBRARY_PATH": libraries} if libraries else {})


if __name__ == "__main__":
    for name, package in {"postgres": "postgresql", "redis-server": "redis-server"}.items():
        program(name, package)
    for name, package in {"bwrap": "bubblewrap", "runsc": "runsc"}.items():
        program(name, package, in_conda=False)
    browser()
