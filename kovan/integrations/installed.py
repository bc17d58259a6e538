"""Tells the engine where the integration packages are, and how to have one list its types."""

import os
from pathlib import Path

from kovan.settings.folders import integrations_of
from kovan.settings.variables import Variables
from kovan_engine.model import packages
from kovan_engine.model.packages import Packages, PackageUnreadable

_DESCRIPTIONS = "descriptions"


def use_installed(variables: Variables) -> Packages:
    """From now on, workflows in this process may have the packages' nodes."""
    folder, current = integrations_of(variables), packages.installed()
    if current is None or current.folder != folder:
        packages.use(current := Packages(folder, _cache_for(folder), _describe))
    return current


def _cache_for(folder: Path) -> Path:
    """Beside the packages, so that an image which holds them holds their descriptions too."""
    if not folder.exists() or os.access(folder, os.W_OK) or (folder / _DESCRIPTIONS).is_dir():
        return folder / _DESCRIPTIONS
    from kovan_sandboxes.javascript.image import user_cache

    return user_cache() / _DESCRIPTIONS


def _describe(folder: Path, package: str) -> bytes:
    """A workflow is parsed without awaiting anything, and perhaps inside an event loop. So this has a thread."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _ask_sandbox(folder, package)).result()


async def _ask_sandbox(folder: Path, package: str) -> bytes:
    from kovan.embedded import Embedded
    from kovan_common import json_text
    from kovan_engine.errors import NodeError
    from kovan_engine.integrations import jobs
    from kovan_engine.node.services import NodeServices

    own_runner = {"N8N_RUNNERS_MODE": "internal", "KOVAN_INTEGRATIONS": str(folder)}
    async with Embedded(["javascript"], own_runner) as requester:
        services = NodeServices(requester=requester)
        try:
            listed = await jobs.perform(services, [package], "describePackage", {"name": package})
        except NodeError as error:
            raise PackageUnreadable(f"{package} could not list its types. {error.message}") from None
    return json_text.encode(listed)
