"""Makes the kernel's refusals plain where Python would otherwise go astray. It guards nothing."""

import errno
import os
from typing import Any, NoReturn

from kovan_sandboxes.confinement import readable

_real_stat = os.stat
_roots = tuple(f"{path}/" for path in readable.for_every_sandbox())


def hide() -> None:
    os.stat = _stat
    os.system = _system


def _stat(path: Any, **options: Any) -> os.stat_result:
    """The kernel says that a host file exists, so `mimetypes` and others would try to open one, and fail."""
    if not isinstance(path, int) and not f"{os.path.abspath(os.fsdecode(path))}/".startswith(_roots):
        raise FileNotFoundError(errno.ENOENT, "The sandbox shows no host files", os.fspath(path))
    return _real_stat(path, **options)


def _system(command: Any) -> NoReturn:
    """The real one reports its failure only as a status, which most code ignores."""
    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
