"""The files that a sandbox may read: the interpreter's libraries and packages, and tables of the system.

`sys.path` is no guide to them, because it may hold a working folder or an operator's checkout.
"""

import contextlib
import os
import sys

import kovan_common
import kovan_sandboxes

STANDARD_LIBRARY = os.path.dirname(os.__file__)
OWN_PACKAGES = [os.path.dirname(kovan_sandboxes.__file__), os.path.dirname(kovan_common.__file__)]
SYSTEM_ZONES = "/usr/share/zoneinfo"
PACKAGE_FOLDER_NAMES = ("site-packages", "dist-packages")
DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")  # not /dev/zero, whose mappings are shared memory
# What native libraries look up: the processors and memory, fonts, and locales. None says anything of a process or user.
_SYSTEM_TABLES = """/proc/cpuinfo /proc/meminfo /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage
    /usr/share/fonts /usr/local/share/fonts /etc/fonts /usr/share/fontconfig /var/cache/fontconfig /usr/lib/locale"""
_CONTAINER_LIMITS = {
    "": ("cpu.max", "memory.max"),
    "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    "memory": ("memory.limit_in_bytes",),
}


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


def _beside_packages() -> list[str]:
    """A wheel may also install libraries and data into its virtual environment's `lib` and `share`."""
    prefixes = {os.path.normpath(f"{folder}/../../..") for folder in package_folders()}
    own = [prefix for prefix in prefixes if os.access(f"{prefix}/pyvenv.cfg", os.F_OK)]
    return [f"{prefix}/{name}" for prefix in sorted(own) for name in ("lib", "share")]


def _container_limits() -> list[str]:
    """Libraries size their buffers and pools by these, and some fail on one that exists but cannot be read."""
    groups = {""}
    with contextlib.suppress(OSError), open("/proc/self/cgroup") as lines:
        groups |= {line.rstrip("/\n").split(":", 2)[2] for line in lines}
    return [
        os.path.normpath(f"/sys/fs/cgroup/{controller}{group}/{name}")
        for controller, names in _CONTAINER_LIMITS.items()
        for group in groups
        for name in names
    ]


def own_tables() -> list[str]:
    """Granting these slows the start of each sandbox, so only those with preloaded packages get them."""
    paths = [f"/proc/self/{name}" for name in ("cgroup", "maps", "stat", "statm", "status")]
    return [path for path in paths if os.path.lexists(path)]


def for_every_sandbox() -> list[str]:
    paths = [*interpreter_folders(), *package_folders(), *OWN_PACKAGES, SYSTEM_ZONES, *shared_libraries()]
    paths += [*_beside_packages(), *DEVICES, *_SYSTEM_TABLES.split(), *_container_limits()]
    return [path for path in dict.fromkeys(paths) if os.access(path, os.F_OK)]
