"""Keeps sandboxes that make many calls from delaying the rest, although the file proxy's threads share one interpreter.

A sandbox is *heavy* once its thread has used a tenth of a second of CPU, which is enough for some hundreds of files.
While there is other work, heavy threads rest after each step, one at a time, so that together they get a small share.
"""

import _thread
import time

_LIGHT_S = 0.1
_LATELY_S = 0.1
_REST_PER_WORK = 4
_LONGEST_REST_S = 0.1


class Fairness:
    def __init__(self) -> None:
        self._light_until = 0.0
        self._resting = _thread.allocate_lock()

    def note_light_work(self) -> None:
        self._light_until = time.monotonic() + _LATELY_S

    def end_step(self, used_before_s: float, used_s: float, *, was_call: bool) -> None:
        """For a sandbox's thread, with its CPU time before and after the step. It may wait."""
        if used_s < _LIGHT_S:
            if was_call:
                self.note_light_work()
        elif time.monotonic() < self._light_until:
            with self._resting:
                time.sleep(min((used_s - used_before_s) * _REST_PER_WORK, _LONGEST_REST_S))
