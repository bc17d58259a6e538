"""Puts the guards together: built once in a fork server, and entered by each of its children."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from kovan_sandboxes.confinement import landlock, libc, limits, readable, seccomp, system_calls
from kovan_sandboxes.confinement.scratch import place
from kovan_sandboxes.protocol.startup import RESIDENT, Options, Report, WorkerFiles

# What the fork server had before it loaded anything, which should be nothing. Workers and packages set others later.
inherited_variables: set[str] = set()
no_scratch: str | None = None  # why this host gives no scratch folder, for a worker's errors


class Guards:
    """Make it, load the language, and then `build` with what the language needs."""

    def __init__(self, options: Options, runner: int) -> None:
        """`runner` is the socket to the runner."""
        self.report = Report(seccomp=True, landlock=landlock.version())
        self._options = options
        self._runner = runner
        self._parent = os.getpid()
        self._steps: list[Callable[[], object]] = []
        self._launch: Callable[[bool], None] | None = None
        self._archive = None
        self._root: place.Root | None = None
        self._home: str | None = None  # of packages, while they load
        self._hand_out_folders: Callable[[], None] | None = None
        with open("/proc/self/environ") as at_start:
            inherited_variables.update(os.environ, (entry.partition("=")[0] for entry in at_start.read().split("\0")))
        if not self.report.landlock:
            from kovan_sandboxes.confinement.archive import Archive

            self._archive = Archive()

    @contextmanager
    def home_for_packages(self) -> Iterator[str | None]:
        """Meanwhile this process can write where packages expect to. Gives the folder that holds it all."""
        if self._options.preload and self._options.language == "python":
            with suppress(place.Unavailable):
                self._root = place.make_root(self._options.temporary_folder, readable.for_every_sandbox())
        if not self._root:
            yield None
            return
        from kovan_sandboxes.confinement.scratch import template

        self._home = template.move_in(self._root.path)
        try:
            yield self._root.path
        except BaseException:
            place.remove(self._root.path)
            raise
        os.chdir("/")
        if self._archive:  # no file proxy will
            place.remove(self._root.path)
            os.close(self._root.descriptor)
            place.remove_leftovers(os.path.dirname(self._root.path))

    def build(self, files: WorkerFiles) -> None:
        paths = [*readable.for_every_sandbox(), *files.paths]
        paths += map(landlock.Executable, files.program.executables if files.program else ())
        if self._archive:
            self._archive.fill(files)
        # Before the file proxy is forked, because each page that this process changes afterwards is held twice.
        own_filter = self._own_filter(files, has_file_proxy=files.scratch)
        child_filter = seccomp.compile_filter(system_calls.withdrawn(), otherwise=0)
        if files.scratch:
            take_scratch_folder = self._step_down_with_scratch(paths, is_alone=not files.program)
        else:
            take_scratch_folder = None
            _step_down()
        # Only now, because a process can send no descriptor while its user has more than this limit in flight.
        is_resident = RESIDENT in self._options.preload
        descriptors = limits.MAX_RESIDENT_DESCRIPTORS if is_resident else limits.MAX_DESCRIPTORS
        limits.set_inherited_limits(max(descriptors, limits.companion_descriptors()) if files.program else descriptors)
        # In this order: the filter comes last, and denies the calls that would undo the others.
        self._steps = [limits.dying_with_parent()]
        if take_scratch_folder:
            self._steps.append(take_scratch_folder)
        elif not self._archive:
            ruleset = _ruleset(paths)
            self._steps += [partial(landlock.enter, ruleset), libc.prepare("close", ruleset)]
        if files.scratch and not take_scratch_folder:
            own_filter = self._own_filter(files, has_file_proxy=False)
        if files.program:
            from kovan_sandboxes.confinement.program import Launcher

            rules = self._rules(files, has_file_proxy=bool(take_scratch_folder))
            self._launch = Launcher(files.program, rules, descriptors).launch
            limits.note_loaded_size()
        else:
            self._steps.append(seccomp.installer(child_filter))
            install_own_filter = seccomp.installer(own_filter)
            limits.note_loaded_size()
            if files.load_confined and not self._archive:
                self._load_confined(files.load_confined, paths, install_own_filter)
            else:
                install_own_filter()
        if self._hand_out_folders:
            self._hand_out_folders()

    def enter(self, is_probe: bool = False) -> None:
        """Confine this process, a fresh child with one thread. If this raises, it must run nothing."""
        for step in self._steps:
            step()
        if os.getppid() != self._parent:
            raise ProcessLookupError("the fork server ended before its child could ask to die with it")
        if self._launch:
            self._launch(is_probe)

    def _rules(self, files: WorkerFiles, *, has_file_proxy: bool) -> list[system_calls.Rule]:
        may_read_links = bool(files.paths)  # an npm folder may be made of links, as pnpm's is
        may_open = not self._archive
        return list(system_calls.rules(may_open=may_open, may_read_links=may_read_links, has_file_proxy=has_file_proxy))

    def _own_filter(self, files: WorkerFiles, *, has_file_proxy: bool) -> bytes:
        return seccomp.compile_filter([*self._rules(files, has_file_proxy=has_file_proxy), *system_calls.forking()])

    def _load_confined(self, load: Callable[[], None], paths: list[str], install_filter: libc.Prepared) -> None:
        """A child's domain lies within this one, which must therefore hold its folder and its tables in /proc."""
        home = self._home if self._hand_out_folders else None
        landlock.enter(ruleset := _ruleset([*paths, "/proc", *([os.path.dirname(home)] if home else [])]))
        os.close(ruleset)
        install_filter()
        os.chdir(home or "/")
        load()
        os.chdir("/")
        limits.note_loaded_size()

    def _step_down_with_scratch(self, paths: list[str], *, is_alone: bool) -> Callable[[], None] | None:
        """Give the step by which a child takes its folder, or else report why there is none."""
        global no_scratch
        from kovan_sandboxes.confinement.scratch import grant

        try:
            try:
                if self._archive:
                    raise place.Unavailable("this host has no Landlock")
                root = self._root or place.make_root(self._options.temporary_folder, paths)
                capacity = root.capacity()
                own_tables = readable.own_tables() if self._options.preload else []
                granted = grant.Grant(root, paths, self._runner, own_tables, is_alone=is_alone)
            finally:
                _step_down()  # after the file proxy is forked, and before it holds this process's writes
            granted.hold_calls()
        except place.Unavailable as reason:
            no_scratch = str(reason)
            self.report = replace(self.report, no_scratch=no_scratch)
            return None
        self.report = replace(self.report, scratch_place=os.path.dirname(root.path), scratch_capacity=capacity)
        self._hand_out_folders = granted.hand_out
        return granted.enter


def _step_down() -> None:
    limits.raise_oom_score()
    limits.drop_privileges()


def _ruleset(paths: list[str]) -> int:
    ruleset = landlock.make_ruleset([])
    for path in paths:  # one at a time, because few descriptors are allowed
        landlock.allow_reading(ruleset, path)
    return ruleset
