"""Puts the guards together: built once in a fork server, and entered by each of its children."""

import os

from kovan_sandboxes.confinement import landlock, libc, limits, readable, seccomp, system_calls
from kovan_sandboxes.protocol.startup import Report, WorkerFiles


class Guards:
    """Make it, load the language, and then `build` with what the language needs."""

    def __init__(self) -> None:
        self.report = Report(seccomp=True, landlock=landlock.version())
        self._parent = os.getpid()
        self._steps: list[libc.Prepared] = []
        self._archive = None
        if not self.report.landlock:
            from kovan_sandboxes.confinement.archive import Archive

            self._archive = Archive()

    def build(self, files: WorkerFiles) -> None:
        # In this order: the filter comes last, and denies the calls that would undo the others.
        self._steps = [limits.dying_with_parent()]
        if self._archive:
            self._archive.fill(files)
        else:
            ruleset = landlock.make_ruleset([*readable.for_every_sandbox(), *files.paths])
            self._steps += [landlock.installer(ruleset), libc.prepare("close", ruleset)]
        # An npm folder may be made of links, as pnpm's is.
        rules = system_calls.rules(may_open=not self._archive, may_read_links=bool(files.paths))
        self._steps.append(seccomp.installer(seccomp.compile_filter(rules)))
        limits.set_inherited_limits()
        limits.drop_privileges()
        limits.note_loaded_size()

    def enter(self) -> None:
        """Confine this process, a fresh child with one thread. If this raises, it must run nothing."""
        for step in self._steps:
            step()
        if os.getppid() != self._parent:
            raise ProcessLookupError("the fork server ended before its child could ask to die with it")
