"""Node's rules for finding a module, within one folder that no path or link may lead out of."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from kovan_common import json_text
from kovan_sandboxes.javascript.host import HostError
from kovan_sandboxes.javascript.host.catalogue import package_name

Way = Literal["require", "import"]

_CONDITIONS = ("node", "node-addons", "module-sync", "default")  # of `exports`, besides `require` or `import`
_EXTENSIONS = (".js", ".json", ".node")


class Folder:
    """The operator's libraries: a folder in which `npm install` was run, or a `node_modules` folder itself."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def find(self, request: str, start: Path, way: Way) -> Path | None:
        """The file that `request` means in the folder `start`. Only `require` guesses a file's ending."""
        if request in (".", "..") or request.startswith(("./", "../")):
            if way == "import":
                return self.file(start / request)
            return self._file_or_folder(start / request, only_folder=request.endswith(("/", ".")))
        scope = self._scope(start)
        if request.startswith("#"):
            target = scope and _match(_manifest(scope).get("imports") or {}, request, way)
            return self.find(target, scope, way) if scope and target and not target.startswith("#") else None

        name = package_name(request)
        own = [scope] if scope and _manifest(scope).get("name") == name and "exports" in _manifest(scope) else []
        for package in (*own, *(modules / name for modules in self._module_folders(start))):
            if self._holds(package) and (exports := _manifest(package).get("exports")) is not None:
                return self._exported(package, exports, request, way)
            path, is_exact = Path(f"{package}{request[len(name) :]}"), way == "import" and request != name
            if found := self.file(path) if is_exact else self._file_or_folder(path, request.endswith("/")):
                return found
        return None

    def declared_format(self, file: Path) -> str | None:
        """`module`, `commonjs`, or None if only the file's syntax can tell."""
        by_name = {".mjs": "module", ".cjs": "commonjs", ".json": "commonjs"}.get(file.suffix)
        return by_name or _manifest(self._scope(file.parent) or self.root).get("type")

    def file(self, path: Path) -> Path | None:
        return path.resolve() if self._holds(path) and path.is_file() else None

    def _holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root)

    def _upwards(self, start: Path) -> Iterator[Path]:
        return (folder for folder in (start, *start.parents) if folder.is_relative_to(self.root))

    def _module_folders(self, start: Path) -> list[Path]:
        return [*(folder / "node_modules" for folder in self._upwards(start)), self.root]

    def _scope(self, start: Path) -> Path | None:
        return next((folder for folder in self._upwards(start) if _manifest(folder)), None)

    def _exported(self, package: Path, exports: Any, request: str, way: Way) -> Path | None:
        if not isinstance(exports, dict) or not any(key.startswith(".") for key in exports):
            exports = {".": exports}
        subpath = "." + request[len(package_name(request)) :]
        if not (target := _match(exports, subpath, way)):
            message = f"Package '{package_name(request)}' does not export '{subpath}' to {way}"
            raise HostError(message, code="ERR_PACKAGE_PATH_NOT_EXPORTED")
        return self.file(package / target)

    def _file_or_folder(self, path: Path, only_folder: bool) -> Path | None:
        candidates = [] if only_folder else _spellings(path)
        if self._holds(path) and isinstance(main := _manifest(path).get("main"), str):
            candidates += _spellings(path / main) + _spellings(path / main / "index")[1:]
        candidates += _spellings(path / "index")[1:]
        return next(filter(None, map(self.file, candidates)), None)


def _spellings(path: Path) -> list[Path]:
    return [path, *(Path(f"{path}{extension}") for extension in _EXTENSIONS)]


@lru_cache(maxsize=2048)
def _manifest(folder: Path) -> dict[str, Any]:
    file = folder / "package.json"
    return json_text.decode(file.read_text("utf-8-sig").encode(), dict[str, Any]) if file.is_file() else {}


def _match(table: dict[str, Any], key: str, way: Way) -> str | None:
    """Look a subpath up in `exports` or `imports`. Of the patterns that fit, the one with the longest start wins."""
    if key in table:
        return _by_conditions(table[key], way)
    for pattern in sorted(table, key=lambda pattern: (pattern.find("*"), len(pattern)), reverse=True):
        start, star, end = pattern.partition("*")
        if star and key.startswith(start) and key.endswith(end) and len(key) >= len(pattern):
            target = _by_conditions(table[pattern], way)
            return target and target.replace("*", key[len(start) : len(key) - len(end)])
    return None


def _by_conditions(target: Any, way: Way) -> str | None:
    """None if no condition applies, and an empty text for `null`, which hides the subpath."""
    if isinstance(target, dict):
        target = [inner for condition, inner in target.items() if condition in (way, *_CONDITIONS)]
    if isinstance(target, list):
        return next((found for inner in target if (found := _by_conditions(inner, way)) is not None), None)
    return target if isinstance(target, str) else ""
