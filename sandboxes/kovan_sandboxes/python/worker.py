"""The Python sandbox: a confined CPython that runs one task and exits."""

import _thread
import gc
import os
import select
import signal
from functools import partial

from kovan_sandboxes.confinement import landlock, limits
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.protocol.startup import Options, WorkerFiles
from kovan_sandboxes.python import environment, failures, heap, packages, standard_modules, warm_up
from kovan_sandboxes.python.network import calls
from kovan_sandboxes.python.preload import with_dependencies, zone_apart
from kovan_sandboxes.python.script import output
from kovan_sandboxes.python.script.steps import Script
from kovan_sandboxes.python.task import CodeTask

_THREAD_STACK = 1 << 20
_YOUNG_OBJECTS = 2000  # between collections, as in Python 3.13
_MEMORY_PER_INPUT_BYTE = 10  # the frame, the items and the result
_IDLE_S = 0.001  # a task that is already waiting comes sooner
# Packed beforehand: one saves a fresh child the work, and the other is sent when no memory is left.
_READY = bytes(frames.pack(frames.Ready()))
_OUT_OF_MEMORY = bytes(frames.pack(frames.LimitPassed("memory")))

_may_open = False


def prepare(options: Options) -> WorkerFiles:
    global _may_open
    heap.use_one_arena()
    gc.set_threshold(_YOUNG_OBJECTS)
    signal.signal(signal.SIGXFSZ, failures.note_file_too_large)
    _thread.stack_size(_THREAD_STACK)
    modules, zone = zone_apart(options.preload)
    environment.use_zone(zone or options.zone, may_open=True)
    environment.adapt_standard_library()
    output.unbuffer_c_library()
    standard_modules.prepare(options)
    chosen = warm_up.chosen_by_tasks(modules)
    warm_up.warm(modules - chosen, options)
    _may_open = bool(landlock.version())
    return WorkerFiles(
        packages=("jmespath", *(() if _may_open else with_dependencies(modules))),
        scratch=True,
        load_confined=partial(warm_up.load, chosen, options) if chosen else None,
    )


def serve(channel: Channel) -> None:
    packages.renew()
    os.write(channel.descriptor, _READY)
    if not select.select([channel.descriptor], [], [], _IDLE_S)[0]:
        warm_up.claim_pages()
    pipes = channel.output_pipes()
    if pipes and not select.select([channel.descriptor], [], [], 0)[0]:
        warm_up.rehearse_script()
    expected = channel.next_size() * _MEMORY_PER_INPUT_BYTE
    heap.reserve(expected)
    task = channel.next_task()
    limit = task.policy.memory_mib << 20
    if expected > limit // 2:
        heap.trim(limit // 4)
    limits.limit_growth(limit, may_reserve=bool(task.policy.python_packages))
    environment.use_zone(task.policy.process_timezone, may_open=_may_open)
    output.connect(pipes, is_script=task.is_script)
    try:
        running = (Script if task.is_script else CodeTask)(task, channel)
        calls.requester = running.requester
        running.run()
    except MemoryError:
        os.write(channel.descriptor, _OUT_OF_MEMORY)
    # The runner reads this process's CPU time and then kills it. Exiting now would also compete with the reply.
    os.read(channel.descriptor, 1)
