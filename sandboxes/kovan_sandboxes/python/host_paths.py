"""Makes host files look absent to Python code.

The kernel refuses to open them but says that they exist, and so `mimetypes` and others would try one and fail.
"""

import errno
import os
from typing import Any

from kovan_sandboxes.confinement import readable


def hide() -> None:
    roots = tuple(f"{path}/" for path in readable.for_every_sandbox())
    real_stat = os.stat

    def stat(path: Any, **options: Any) -> os.stat_result:
        if not isinstance(path, int) and not f"{os.path.abspath(os.fsdecode(path))}/".startswith(roots):
            raise FileNotFoundError(errno.ENOENT, "The sandbox shows no host files", os.fspath(path))
        return real_stat(path, **options)

    os.stat = stat
