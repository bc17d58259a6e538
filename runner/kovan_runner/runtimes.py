"""Which of a tenant's JavaScript belongs on Node, under `auto`: a state machine with no I/O and no clock.

wasm starts a task in a fraction of a millisecond and reads JSON quickly, but interprets. Node compiles hot loops, and
costs a process for each task. So code starts in wasm, and is remembered if it had to move:

- Code that *needs* Node starts there from then on.
- Code that ran *long* starts there when its input is again about as large. That choice is reviewed. If Node was slow
  too, wasm gets one try with as much time. If Node is always quick, the work may have shrunk, and wasm is tried again.
"""

from dataclasses import dataclass
from math import inf

from kovan_common.constants import MIB

_LONG_S = 0.035  # nearly all tasks that only reshape data take less
_QUICK_S = 0.015
_S_PER_BYTE = 0.02 / MIB  # reading and writing items takes this long in either runtime, so it does not count as long
_S_PER_EXCHANGED_BYTE = 0.005 / MIB  # likewise for calls and their answers, which are mostly files
_LONGEST_TRIAL_S = 0.25
_NODE_MUST_GAIN = 1.25  # starting its process is not in a task's own CPU time
_QUICK_RUNS_UNTIL_REVIEW = 50
_MOST_REMEMBERED = 1024


@dataclass(slots=True)
class _Record:
    needs_node: bool = False
    long_from: float = inf  # the least size of input that made it run long
    wasm_s: float = 0  # how long it had then run in wasm, whether it finished or not
    wasm_budget_s: float = 0  # how long wasm may take, once Node has been found slow too
    quick_runs: int = 0


class NodeCode:
    """Code is known by a `key`, its hash. `size` is the bytes of a task's data."""

    def __init__(self) -> None:
        self._records: dict[int, _Record] = {}  # the least recently used first

    def __contains__(self, key: object) -> bool:
        return key in self._records

    def needs_node(self, key: int) -> bool:
        return key in self._records and self._record(key).needs_node

    def expects_long(self, key: int, size: int) -> bool:
        return key in self._records and 2 * size >= self._record(key).long_from

    def is_long(self, key: int, size: int, wasm_s: float, exchanged: int = 0) -> bool:
        if wasm_s <= _LONG_S + size * _S_PER_BYTE + exchanged * _S_PER_EXCHANGED_BYTE:
            return False
        return key not in self._records or wasm_s > self._records[key].wasm_budget_s

    def note_need(self, key: int) -> None:
        self._record(key).needs_node = True

    def note_long(self, key: int, size: int, wasm_s: float) -> None:
        record = self._record(key)
        record.long_from, record.wasm_s = min(record.long_from, size), wasm_s

    def note_node_run(self, key: int, node_s: float) -> None:
        record = self._records.get(key)
        if record is None or record.needs_node:
            return
        record.quick_runs = record.quick_runs + 1 if node_s < _QUICK_S else 0
        if record.quick_runs >= _QUICK_RUNS_UNTIL_REVIEW:
            del self._records[key]
        elif not record.wasm_budget_s and record.wasm_s < node_s * _NODE_MUST_GAIN <= _LONGEST_TRIAL_S:
            record.long_from, record.wasm_budget_s = inf, node_s * _NODE_MUST_GAIN

    def _record(self, key: int) -> _Record:
        record = self._records.pop(key) if key in self._records else _Record()
        self._records[key] = record
        if len(self._records) > _MOST_REMEMBERED:
            del self._records[next(iter(self._records))]
        return record
