"""The folder of exports: which files there are, whose they are, and the workflows in them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import WorkflowRefused
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.model.exports import MAX_FILE_MIB, read_exports
from kovan_engine.workflow import Workflow

Stamps = dict[str, tuple[int, ...]]


@dataclass
class ExportFile:
    """`workflows` are those of the file's last good state, so that a half-saved edit takes no webhook away."""

    stamp: tuple[int, ...] = ()
    workflows: list[Deployed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class WorkflowFolder:
    """A subfolder that has a tenant's name is that tenant's. All else is the default tenant's."""

    def __init__(self, root: Path, tenants: Collection[str], state_folders: Collection[Path] = ()) -> None:
        self._root = root.absolute()
        self._tenants = tenants
        self._state_folders = {str(folder.absolute()) for folder in state_folders}
        self.files: dict[str, ExportFile] = {}

    def scan(self) -> Stamps:
        """What would show that each file has changed. Safe to call from a thread."""
        return dict(self._stamps())

    def refresh(self, stamps: Stamps) -> bool:
        """Read the files that have changed, and say whether any had."""
        if stamps == {name: file.stamp for name, file in self.files.items()}:
            return False
        self.files = {name: self.files.get(name) or ExportFile() for name in sorted(stamps)}
        for name, file in self.files.items():
            if file.stamp != stamps[name]:
                file.stamp = stamps[name]
                self._read(name, file)
        return True

    def find(self, workflow_id: str) -> tuple[Path, dict[str, Any]] | None:
        """For a host that serves nothing: the file and export that a server's default tenant would have under this id.

        Of several, the active one goes first, and then the first by file name.
        """
        found = []
        # The folder may hold much other JSON, so a file is decoded only if its name or its bytes could give the id.
        sign = re.sub(r"[^\w-].*", "", workflow_id, flags=re.ASCII | re.DOTALL)
        spellings = [sign.encode(encoding) for encoding in ("utf-8", "utf-16-le")]
        for name in sorted(self.scan()):
            (tenant, stem), path = self._owner_and_stem(name), self._root / name
            with suppress(WorkflowRefused, OSError):
                if tenant != DEFAULT_TENANT or not path.is_file() or path.stat().st_size > MAX_FILE_MIB << 20:
                    continue
                if workflow_id.startswith(stem) or any(map(path.read_bytes().__contains__, spellings)):
                    found += [
                        (path, each) for each in _as_served(read_exports(path), stem) if each["id"] == workflow_id
                    ]
        return min(found, key=lambda each: not each[1]["active"], default=None)

    def _owner_and_stem(self, name: str) -> tuple[str, str]:
        first, _, rest = name.partition(os.sep)
        tenant = first if rest and first in self._tenants else DEFAULT_TENANT
        return tenant, os.path.splitext(name if tenant == DEFAULT_TENANT else rest)[0]

    def _stamps(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        for folder, subfolders, names in os.walk(self._root):
            visible = (each for each in subfolders if not each.startswith("."))
            subfolders[:] = [each for each in visible if os.path.join(folder, each) not in self._state_folders]
            for name in names:
                if name.lower().endswith(".json") and not name.startswith("."):
                    path = os.path.join(folder, name)
                    try:
                        status = os.stat(path)
                    except OSError:
                        continue
                    yield os.path.relpath(path, self._root), (status.st_ino, status.st_ctime_ns, status.st_size)

    def _read(self, name: str, file: ExportFile) -> None:
        tenant, stem = self._owner_and_stem(name)
        path = self._root / name
        try:
            if not path.is_file():
                raise WorkflowRefused("This is not a regular file.")
            if tenant != DEFAULT_TENANT and not path.resolve().is_relative_to((self._root / tenant).resolve()):
                raise WorkflowRefused("This is a link to a file outside the tenant's folder. Copy the file instead.")
            exports = read_exports(path)
        except WorkflowRefused as refused:
            file.problems = [str(refused)]
            return
        earlier = {each.stored.workflow_id: each for each in file.workflows}
        file.workflows, file.problems = [], []
        for export in _as_served(exports, stem):
            workflow_id, is_live = export["id"], export["active"]
            try:
                workflow = Workflow.parse(export)
                file.workflows.append(Deployed.of(tenant, workflow_id, _storable(workflow)))
            except WorkflowRefused as refused:
                file.problems += [f"{workflow_id}: {each}" if exports[1:] else str(each) for each in refused.refusals]
                file.workflows += [earlier[workflow_id]] if is_live and workflow_id in earlier else []


def why_held_back(export: dict[str, Any]) -> str | None:
    """Why n8n would not run this export's triggers, with the step that makes it live. None if it would."""
    # A workflow that was never published has a null `activeVersionId`, which `"active": true` overrules.
    published = export.get("activeVersionId", export.get("versionId"))
    if export.get("isArchived"):
        return 'It is archived. To make it live, set "isArchived": false and "active": true in the file.'
    if published and published != export.get("versionId"):
        return "It is a draft. To make its published version live, export it with `n8n export:workflow --published`."
    if not export.get("active", published == export.get("versionId")):
        return 'It is not active. To make it live, set "active": true in the file.'
    return None


def _as_served(exports: list[dict[str, Any]], stem: str) -> Iterator[dict[str, Any]]:
    """A file's workflows. One with no id or name takes the file's path in the folder, which is `stem`."""
    for number, export in enumerate(map(_as_published, exports), 1):
        workflow_id = str(export.get("id") or (stem if len(exports) == 1 else f"{stem}-{number}"))
        yield export | {"id": workflow_id, "name": export.get("name") or stem, "active": not why_held_back(export)}


def _as_published(export: dict[str, Any]) -> dict[str, Any]:
    """n8n's API gives the draft at the top, and the version that n8n runs under `activeVersion`."""
    version = export.get("activeVersion")
    if not (isinstance(version, dict) and "nodes" in version):
        return export
    published = {"nodes": version["nodes"], "connections": version.get("connections") or {}, "activeVersion": None}
    return export | published | {"versionId": export.get("activeVersionId")}


def _storable(workflow: Workflow) -> Workflow:
    for name in (workflow.id or "", workflow.name or "", *workflow.nodes):
        if "\0" in name or name.encode(errors="replace").decode() != name:
            raise WorkflowRefused(f"The name {name!a} holds a NUL or a lone surrogate. Rename it.")
    return workflow
