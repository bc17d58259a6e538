"""The files that a sandbox may read: the interpreter's libraries and packages, and zone data.

`sys.path` is no guide to them, because it may hold a working folder or an operator's checkout.
"""

import os
import sys

import kovan_common
import kovan_sandboxes

STANDARD_LIBRARY = os.path.dirname(os.__file__)
OWN_PACKAGES = [os.path.dirname(kovan_sandboxes.__file__), os.path.dirname(kovan_common.__file__)]
SYSTEM_ZONES = "/usr/share/zoneinfo"
PACKAGE_FOLDER_NAMES = ("site-packages", "dist-packages")


def package_folders() -> list[str]:
    return [entry for entry in sys.path if os.path.basename(entry) in PACKAGE_FOLDER_NAMES]


def interpreter_folders() -> list[str]:
    native_modules = [entry for entry in sys.path if os.path.basename(entry) == "lib-dynload"]
    return [STANDARD_LIBRARY, *native_modules]


def shared_libraries() -> list[str]:
    """Where the loader finds what native modules link to, such as libssl."""
    with open("/proc/self/maps") as maps:
        mapped = {line.split(maxsplit=5)[-1].rstrip() for line in maps}
    beside_libc = [os.path.dirname(path) for path in mapped if os.path.basename(path).startswith(("libc.", "libc-"))]
    # An interpreter from conda or uv brings libraries of its own. /usr/lib holds far more than libraries.
    own = [] if sys.base_prefix == "/usr" else [os.path.join(sys.base_prefix, "lib")]
    return ["/etc/ld.so.cache", *beside_libc, *own]


def for_every_sandbox() -> list[str]:
    paths = [*interpreter_folders(), *package_folders(), *OWN_PACKAGES, SYSTEM_ZONES, *shared_libraries()]
    return [path for path in paths if os.path.exists(path)]
