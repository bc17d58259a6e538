"""Other hosts for fork servers: one without Landlock or seccomp, an ordinary user, or a guard taken away.

The product has no such switches. These are lines of Python that run in a fork server's process before its `main`.
"""

import os
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from kovan_sandboxes.fork_server import launch
from kovan_sandboxes.fork_server.client import ForkServer

NOBODY = 65534

PRELUDE = "import os\nfrom kovan_sandboxes.confinement import landlock, libc, limits, seccomp, system_calls as calls\n"
_DENY = """
libc.call("prctl", 38, 1, 0, 0, 0)
seccomp.installer(seccomp.compile_filter([{rule}], otherwise=0))()
"""
# As a container runtime does it: an outer filter says that the kernel lacks the call.
NO_LANDLOCK = _DENY.format(rule="calls.Rule('landlock_create_ruleset', error=38)")
NO_OPENAT2 = _DENY.format(rule="calls.Rule('openat2', error=38)")
NO_SECCOMP = _DENY.format(rule="calls.Rule('prctl', (calls.Argument(0, 22),), 22)")

_GENEROUS_POLICY = """
from kovan_sandboxes.protocol import channel, frames
def with_no_limit(self, next_task=channel.Channel.next_task):
    task = next_task(self)
    task.policy = frames.Policy(memory_mib=2048)
    return task
channel.Channel.next_task = with_no_limit
"""

_SCRATCH = "from kovan_sandboxes.confinement.scratch import calls as held, place, usage\n"

GUARD_OFF = {
    "seccomp": "seccomp.installer = lambda program: lambda: 0",
    "landlock": "landlock.enter = lambda ruleset: None",
    "capabilities": "limits.drop_privileges = lambda: libc.call('prctl', 38, 1, 0, 0, 0)",
    "descriptor limit": "limits.set_inherited_limits = lambda descriptors: None",
    "python memory limit": "limits.limit_growth = lambda size, **_: None",
    "javascript memory limit": _GENEROUS_POLICY,
    "death signal": "limits.dying_with_parent = lambda: lambda: 0",
    "empty environment": "os.environ['SECRET'] = 'inherited'; os.environ.clear = lambda: None",
    "scratch domain": _SCRATCH + "r = landlock.rule_to_read\n"
    "landlock.rule_to_read = lambda path: r(os.path.dirname(path) if place.PREFIX in path else path)",
    "paths beneath": _SCRATCH + "held._BENEATH = 0",
    "scratch count": _SCRATCH + "usage.Usage.watch = lambda self, descriptor: None",
    "scratch removal": _SCRATCH + "place.remove = lambda path: None",
    "reseeding": "from kovan_sandboxes.python import packages; packages.renew = lambda: None",
}


@contextmanager
def altered(*changes):
    with mock.patch.object(launch, "RUN", PRELUDE + "\n".join([*changes, launch.RUN])):
        yield


async def started(language, *changes, **options):
    with altered(*changes):
        return closing(await ForkServer.start(language, **options))


def as_ordinary_user():
    """Arguments for `subprocess.run`, and an interpreter that this user may run: ours may lie in root's home."""
    if os.getuid():
        return {}, sys.executable
    is_open = all(folder.stat().st_mode & 1 for folder in Path(sys.executable).resolve().parents)
    interpreter = sys.executable if is_open else f"/usr/bin/python3.{sys.version_info.minor}"
    own_path = [entry or os.getcwd() for entry in sys.path if not entry.startswith(os.path.dirname(os.__file__))]
    environment = {"PYTHONPATH": os.pathsep.join(own_path), "PYTHONDONTWRITEBYTECODE": "1"}
    return {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": environment}, interpreter
