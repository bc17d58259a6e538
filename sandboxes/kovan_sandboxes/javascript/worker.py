"""A JavaScript worker: runs one tenant's tasks, one after another, each in a new instance of the snapshot."""

from contextlib import closing
from functools import partial

from kovan_common import json_text
from kovan_sandboxes.confinement import limits
from kovan_sandboxes.javascript import machine_code, warm_up
from kovan_sandboxes.javascript.host import Crashed, OutOfMemory
from kovan_sandboxes.javascript.host import task as host_task
from kovan_sandboxes.javascript.image import BUILT, Image, user_cache
from kovan_sandboxes.javascript.instance import Guest, Instance, compile_script
from kovan_sandboxes.javascript.package_snapshots import PackageSnapshots, packages_named
from kovan_sandboxes.javascript.script_calls import ScriptCalls
from kovan_sandboxes.javascript.task_calls import NeedsNode, OutputTooLarge, RunnerGone, TaskCalls, preparing
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import Options, WorkerFiles

_HOST_PACKAGES = ("icu", "cryptography", "_cffi_backend", "tzdata", "webencodings")
_HOST_LIBRARIES_MIB = 16  # what those packages take once a task has made the worker import them

_guest: Guest


def prepare(options: Options) -> WorkerFiles:
    """Runs once, in the fork server."""
    global _guest
    cache = user_cache(options.cache_folder)
    with closing(Image()) as image:
        _guest = Guest(machine_code.load_code(image, [BUILT, cache]), image)
    _warm_up()
    _guest.slots[0].keep_pages()
    host_task.libraries, host_task.compile_script = options.libraries, partial(compile_script, _guest)
    return WorkerFiles(_HOST_PACKAGES, paths=(options.libraries,) if options.libraries else ())


def serve(channel: Channel) -> None:
    """Runs in the confined child, until the runner goes."""
    instance = Instance(_guest, "run")
    channel.send(frames.Ready())
    memory_mib, snapshots = None, PackageSnapshots(_guest)
    try:
        while True:
            task = channel.next_task()
            host_task.begin(task.policy)
            if task.policy.memory_mib != memory_mib:
                # wasmtime bounds only the guest. This bounds its sum with what host calls and the input take.
                memory_mib = task.policy.memory_mib
                limits.limit_writable_growth((memory_mib + _HOST_LIBRARIES_MIB) << 20)
            if package_ids := packages_named(task):
                instance.close()
                instance = snapshots.instance_with(package_ids, task.policy, preparing(task, channel))
            with closing(instance):
                _run(task, channel, instance)
                del task
            instance = Instance(_guest, "run")
    except MemoryError:
        channel.send(frames.LimitPassed("memory"))
    except (EOFError, ConnectionError, RunnerGone):
        pass


def _warm_up() -> None:
    with closing(Instance(_guest, "run")) as instance:
        _run(warm_up.typical_task(), warm_up.NullChannel(), instance)


def _run(task: frames.Task, channel: Channel, instance: Instance) -> None:
    calls = TaskCalls(task, channel)
    if task.is_script:
        ScriptCalls(calls, task, channel, None)
    ending: frames.Frame
    try:
        instance.run_within(task.policy.memory_mib << 20, calls)
        ending = frames.Failed(b'{"message":"The JavaScript sandbox gave no result"}')
    except OutOfMemory:
        ending = frames.LimitPassed("memory")
    except NeedsNode:
        ending = frames.NeedsNode(has_stopped=True)
    except OutputTooLarge:
        ending = frames.LimitPassed("output")
    except Crashed as crash:
        ending = frames.Failed(json_text.encode(_described(str(crash))))
    if not calls.has_ended:
        channel.send(ending)
    calls.clear()  # they refer to it, and would keep the task's data until Python next collects cycles


def _described(crash: str) -> dict[str, str]:
    if "call stack exhausted" in crash:
        return {"message": "Maximum call stack size exceeded", "description": "RangeError"}
    return {"message": "The JavaScript sandbox stopped unexpectedly", "description": crash[-2000:]}
