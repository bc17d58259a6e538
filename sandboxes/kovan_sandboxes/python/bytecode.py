"""A compiled program as bytes, which the runner keeps for its tenant's next task with the same code.

Compiling takes longer than most tasks. A sandbox sends them before it runs any code, so a later one can trust them.
"""

import marshal
from types import CodeType

from kovan_sandboxes.protocol.frames import LONGEST_BYTECODE
from kovan_sandboxes.python.source import Program

Origin = tuple[str | bool, ...]  # all that a program depends on


def pack(program: Program, origin: Origin) -> bytes:
    """Empty if the program cannot be kept."""
    try:
        packed = marshal.dumps((origin, *program))
    except ValueError:  # nested too deeply
        return b""
    return packed if len(packed) <= LONGEST_BYTECODE and _keeps_its_order(program.code) else b""


def unpack(packed: bytes | None, origin: Origin) -> Program | None:
    if not packed:
        return None
    made_from, *fields = marshal.loads(packed)
    return Program(*fields) if made_from == origin else None


def _keeps_its_order(constant: object) -> bool:
    """`marshal` sorts a set, after which `list({17, 9, 1})` has another order. That of texts is a matter of chance."""
    if isinstance(constant, CodeType):
        return all(map(_keeps_its_order, constant.co_consts))
    return not isinstance(constant, frozenset) or str in map(type, constant)
