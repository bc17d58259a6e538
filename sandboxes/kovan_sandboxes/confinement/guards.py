"""Puts the guards together: built once in a fork server, and entered by each of its children."""

import os
import signal

from kovan_sandboxes.confinement import landlock, libc, limits, readable, seccomp, system_calls
from kovan_sandboxes.confinement.needs import Needs, Report

_PR_SET_PDEATHSIG = 1


class Guards:
    def __init__(self, needs: Needs) -> None:
        self.report = Report(seccomp=True, landlock=landlock.version())
        self._parent = os.getpid()
        # In this order: the filter comes last, and denies the calls that would undo the others.
        self._steps = [libc.prepare("prctl", _PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)]
        if self.report.landlock:
            ruleset = landlock.make_ruleset([*readable.for_every_sandbox(), *needs.paths])
            self._steps += [landlock.installer(ruleset), libc.prepare("close", ruleset)]
        else:
            from kovan_sandboxes.confinement import archive

            archive.stand_in_for_files(needs)
        rules = system_calls.rules(may_open=bool(self.report.landlock), extra=needs.system_calls)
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
