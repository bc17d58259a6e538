"""Builds the JavaScript sandbox whenever a wheel is built or the package is installed from source."""

import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildGuest(BuildHookInterface):
    def initialize(self, version, build_data):
        sources = Path(self.root) / "sandboxes"
        sys.path[:0] = [str(sources), str(Path(self.root) / "common")]
        from kovan_sandboxes.javascript.build.pipeline import IMAGE, LICENCES, NODE_BUNDLES, build
        from kovan_sandboxes.javascript.build.stages import BuildFailed

        try:
            build()
        except BuildFailed as failure:
            raise SystemExit(str(failure)) from None
        # The machine code stays behind: it suits only one kind of processor, so each host makes its own.
        if version != "editable":
            built = (IMAGE, LICENCES, NODE_BUNDLES)
            build_data["force_include"] |= {str(path): str(path.relative_to(sources)) for path in built}
