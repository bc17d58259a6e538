"""The operator's integration packages, and the node and credential types that each describes.

Only a package's own code can list its types, and that runs in a sandbox. So it is asked once for each installed
version, and the answer is kept in a file. Nothing is read until a workflow names a type that kovan lacks.
"""

import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from kovan_common import json_text

BASE, AI = "n8n-nodes-base", "@n8n/n8n-nodes-langchain"
_NAME = re.compile(r"(?:@[\w-][\w.-]*/)?[\w-][\w.-]*", re.ASCII)
_FORMAT = 3  # of the files. Raise it when `js/describe.js` tells more


class PackageUnreadable(Exception):
    """The text names the package, the cause and the remedy."""


class Place(msgspec.Struct, frozen=True, rename="camel"):
    """Where a type's class is."""

    package: str
    file: str
    class_name: str


class NodeEntry(msgspec.Struct, frozen=True, rename="camel"):
    """Some versions of a node type."""

    place: Place
    name: str
    versions: list[float]
    trigger: Literal["poll", "webhook", "stream"] | None = None
    usable_as_tool: bool = False
    webhooks: list[dict[str, Any]] = []  # as the type declares them


class CredentialEntry(msgspec.Struct, frozen=True):
    place: Place
    name: str
    extends: list[str] = []
    passwords: list[str] = []  # the fields that it marks as secret


class Description(msgspec.Struct, dict=True):
    nodes: list[NodeEntry]
    credentials: list[CredentialEntry]
    problems: list[str] = []  # one for each file that could not be loaded

    @cached_property
    def nodes_by_name(self) -> dict[str, list[NodeEntry]]:
        found: dict[str, list[NodeEntry]] = {}
        for entry in self.nodes:
            found.setdefault(entry.name, []).append(entry)
        return found

    @cached_property
    def credentials_by_name(self) -> dict[str, CredentialEntry]:
        return {entry.name: entry for entry in self.credentials}


class _Manifest(msgspec.Struct):
    version: str = ""
    n8n: dict[str, Any] | None = None


class Packages:
    """`describe` has a package's code list its types, as JSON. Without it, only the files in `cache` are read."""

    def __init__(self, folder: Path, cache: Path, describe: Callable[[Path, str], bytes] | None = None) -> None:
        self.folder = folder
        self.cache = cache
        self._describe = describe
        self._descriptions: dict[str, Description] = {}

    def for_reading(self) -> "Packages":
        """For another process, which starts no sandbox of its own and reads what this one has kept.

        Every package is described now, since only a run shows which of them its credential types come from.
        """
        for package in self.names():
            if not self._file(package, self.version_of(package) or "").exists():
                with suppress(PackageUnreadable):  # it must not stop the workflows that do not use it
                    self.description(package)
        return Packages(self.folder, self.cache)

    def version_of(self, package: str) -> str | None:
        """None unless it is installed, and is a package of nodes."""
        with suppress(OSError, ValueError):
            if _NAME.fullmatch(package):
                manifest: _Manifest = json_text.decode(self._manifest(package).read_bytes(), _Manifest)
                return None if manifest.n8n is None else manifest.version
        return None

    def names(self) -> list[str]:
        """n8n's own come first. As in n8n, a package of nodes says so in its name."""
        modules = self.folder / "node_modules"
        paths = [*modules.glob("n8n-nodes-*"), *modules.glob("@*/n8n-nodes-*")]
        names = (str(path.relative_to(modules)) for path in paths)
        return sorted(filter(self.version_of, names), key=lambda name: (name != BASE, name != AI, name))

    def description(self, package: str) -> Description | None:
        """None if it is not installed. Raises `PackageUnreadable`."""
        if package not in self._descriptions:
            if (version := self.version_of(package)) is None:
                return None
            self._descriptions[package] = self._read(package, version)
        return self._descriptions[package]

    def forget(self, package: str) -> None:
        """Delete what is kept about a package that has been removed."""
        for file in self.cache.glob(f"{_file_stem(package)}.????????.json"):
            file.unlink()

    def credential_type(self, name: str, near: str | None = None) -> CredentialEntry | None:
        """For a node of the package `near`, only that and n8n's own count: no other's code may enter its process."""
        descriptions = filter(None, map(self.description, self._searched(near)))
        return next((each.credentials_by_name[name] for each in descriptions if name in each.credentials_by_name), None)

    def credential_places(self, name: str, near: str | None = None) -> dict[str, Place]:
        """The type and its ancestors, by name. Raises `PackageUnreadable` if one of them is not installed."""
        places, due = dict[str, Place](), [name]
        while due:
            if (wanted := due.pop()) not in places:
                if not (entry := self.credential_type(wanted, near)):
                    raise PackageUnreadable(
                        f"No installed package has the credential type {wanted!r}. "
                        f"n8n's own come with `kovan integrations add {BASE}`."
                    )
                places[wanted], near = entry.place, near or entry.place.package
                due += entry.extends
        return places

    def _searched(self, near: str | None) -> Iterator[str]:
        yield from (near, BASE, AI) if near else (BASE, AI)
        if not near:
            yield from self.names()

    def _manifest(self, package: str) -> Path:
        return self.folder / "node_modules" / package / "package.json"

    def _file(self, package: str, version: str) -> Path:
        # A package that is being developed changes without a new version.
        edition = zlib.crc32(f"{_FORMAT} {version} {int(self._manifest(package).stat().st_mtime)}".encode())
        return self.cache / f"{_file_stem(package)}.{edition:08x}.json"

    def _read(self, package: str, version: str) -> Description:
        file = self._file(package, version)
        with suppress(OSError, ValueError):
            return _checked(package, file.read_bytes())
        if not self._describe:
            raise PackageUnreadable(f"{package} has not been described. Run `kovan integrations list` once.")
        try:
            description = _checked(package, text := self._describe(self.folder, package))
        except ValueError as error:
            raise PackageUnreadable(f"{package} describes its types wrongly ({error}). Tell its author.") from None
        with suppress(OSError):
            self.cache.mkdir(parents=True, exist_ok=True)
            (draft := file.with_suffix(f".{os.getpid()}")).write_bytes(text)
            draft.replace(file)
        return description


def _file_stem(package: str) -> str:
    return package.replace("/", "+")


def _checked(package: str, text: bytes) -> Description:
    description: Description = json_text.decode(text, Description)
    entries: list[NodeEntry | CredentialEntry] = [*description.nodes, *description.credentials]
    if any(entry.place.package != package for entry in entries):
        raise ValueError("it names a class of another package")
    return description


_installed: Packages | None = None


def use(packages: Packages | None) -> None:
    """From now on, this process finds the types that kovan lacks there."""
    global _installed
    _installed = packages


def installed() -> Packages | None:
    return _installed
