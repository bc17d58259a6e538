"""Imports the operator's packages in a fork server, and sees that what they leave behind is fit to be forked.

A fork copies memory, but no thread, and it shares descriptors and shared mappings with every other child. A package
that leaves such a thing behind is given up here, and each task then imports it for itself.
"""

import contextlib
import gc
import importlib
import os
import random
import stat
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from kovan_sandboxes.confinement import readable
from kovan_sandboxes.protocol.startup import Options, UnfitToFork

# Threads that only tidy up, so that nothing waits for them. The kernel cuts a name to 15 letters.
_HOUSEKEEPING_THREADS = ("jemalloc_bg_thd", "polars-ooc-clea")
_THREAD_EXIT_S = 0.5
_MOST_LAZY_NAMES = 300  # a module with more is a catalogue, which would take minutes to load

_generators: dict[int, Any] = {}  # by id: those of random numbers, which packages seeded by chance
_open_files: list[tuple[int, str, int]] = []  # descriptor, path and position


def load(modules: frozenset[str], options: Options, first_uses: Mapping[str, Callable[[], None]]) -> None:
    """Import each module, and then make its first use. Raises `UnfitToFork`."""
    inherited = _descriptors().keys() - {descriptor for descriptor, _, _ in _open_files}
    first_uses = {name: use for name, use in first_uses.items() if name not in sys.modules}
    # Nobody reads warnings here, such as that a package will work without processes.
    show_warning, warnings.showwarning = warnings.showwarning, lambda *_, **__: None
    with _noting_generators():
        for name, step in _steps(modules, options.given_up, first_uses):
            options.note_loading(name)
            with contextlib.suppress(BaseException):  # a task that imports it will then tell its user why it fails
                step()
            _check_threads()
            _check_shared_memory()
            _note_open_files(inherited)
    warnings.showwarning = show_warning
    options.note_loading("")


def _steps(
    modules: frozenset[str], given_up: frozenset[str], first_uses: Mapping[str, Callable[[], None]]
) -> Iterator[tuple[str, Callable[[], object]]]:
    for name in sorted(modules):
        if not f"{name}.".startswith(tuple(f"{parent}." for parent in given_up)):
            yield name, partial(importlib.import_module, name)
            if name in sys.modules and (step := f"the lazy names of {name}") not in given_up:
                yield step, partial(_resolve_lazy_names, sys.modules[name])
    for name, use in first_uses.items():
        if name in sys.modules and (step := f"the first use of {name}") not in given_up:
            yield step, use


def _resolve_lazy_names(module: ModuleType) -> None:
    """Some modules import a public class or function only when it is asked for. Whole submodules wait to be named."""
    lazy = [name for name in vars(module).get("__all__", ()) if name not in vars(module)]
    if not 0 < len(lazy) <= _MOST_LAZY_NAMES:
        return
    submodules = {
        found.name for found in importlib.import_module("pkgutil").iter_modules(vars(module).get("__path__", []))
    }
    for name in sorted(set(lazy) - submodules):
        with contextlib.suppress(Exception):  # it needs an optional package
            getattr(module, name)


def renew() -> None:
    """In a fresh child: stop sharing random state and positions in files. `random` renews its own."""
    for generator in _generators.values():
        if isinstance(generator, random.Random):
            generator.seed()
        else:
            generator.state = type(generator)().state
    for descriptor, path, position in _open_files:
        own = os.open(path, os.O_RDONLY)
        os.lseek(own, position, os.SEEK_SET)
        os.dup2(own, descriptor)
        os.close(own)


@contextlib.contextmanager
def _noting_generators() -> Iterator[None]:
    real_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _generators[id(self)] = self
        real_seed(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed = real_seed  # type: ignore[method-assign]
    if numpy := sys.modules.get("numpy.random"):
        gc.unfreeze()  # or the list would lack what was made before a sample task
        # numpy draws 128 bits for a generator that is given no seed.
        made = [each for each in gc.get_objects() if issubclass(type(each), numpy.BitGenerator)]
        by_chance = [each for each in made if _is_huge(getattr(each._seed_seq, "entropy", None))]
        _generators.update((id(each), each) for each in (numpy.get_bit_generator(), *by_chance))


def _is_huge(entropy: object) -> bool:
    return isinstance(entropy, int) and entropy >> 64 > 0


def _check_threads() -> None:
    if not _other_threads():
        return
    if not os.fork():  # some libraries, such as OpenBLAS, end their threads for a fork and start new ones when needed
        os._exit(0)
    deadline = time.monotonic() + _THREAD_EXIT_S
    while names := _other_threads():
        if time.monotonic() > deadline:
            raise UnfitToFork(f"it starts a thread ({names[0]}), which a fork would lack")
        time.sleep(0.01)


def _other_threads() -> list[str]:
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as name:
            names.append(name.read().strip())
    return [name for name in names if name not in _HOUSEKEEPING_THREADS]


def _check_shared_memory() -> None:
    with open("/proc/self/maps", "rb") as maps:
        if b" rw-s " in maps.read():
            raise UnfitToFork("it maps memory that all tasks would share")


def _note_open_files(inherited: set[int]) -> None:
    roots = tuple(f"{os.path.realpath(path)}/" for path in readable.for_every_sandbox())
    _open_files.clear()
    if _descriptors().keys() - inherited:
        gc.collect()  # files that nothing refers to
    for descriptor, path in _descriptors().items():
        if descriptor in inherited or path in readable.DEVICES:
            continue
        mode = os.lstat(f"/proc/self/fd/{descriptor}").st_mode  # the link's mode tells how the file was opened
        if mode & stat.S_IWUSR or not f"{path}/".startswith(roots) or path.endswith(" (deleted)"):
            raise UnfitToFork(f"it opens {path}, which all tasks would share")
        _open_files.append((descriptor, path, os.lseek(descriptor, 0, os.SEEK_CUR)))


def _descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # that of the listing itself
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found
