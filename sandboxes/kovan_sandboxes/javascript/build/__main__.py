"""Builds the JavaScript sandbox, if anything that goes into it has changed."""

import sys

from kovan_sandboxes.javascript.build.pipeline import build
from kovan_sandboxes.javascript.build.stages import BuildFailed

try:
    build()
except BuildFailed as failure:
    sys.exit(str(failure))
