"""Asks Linux which pages of a private mapping of a file this process has written to.

`/proc/self/pagemap` gives a word for each page. Once written, a page is no longer the file's, and the word shows it
whether the page is in memory or in swap. The descriptor tells only of this process, and since the fork server has given
up its capabilities, it shows no physical addresses.
"""

import mmap
import os
import sys

UNTOUCHED, READ, WRITTEN = b"-", b"r", b"w"

_WORD = 8
_PRESENT, _SWAPPED, _OF_A_FILE = 0x80, 0x40, 0x20  # in a word's highest byte
_HIGHEST_BYTE = slice(_WORD - 1 if sys.byteorder == "little" else 0, None, _WORD)
_STATES = b"".join(
    UNTOUCHED if not flags & (_PRESENT | _SWAPPED) else READ if flags & _OF_A_FILE else WRITTEN for flags in range(256)
)

_descriptor: int | None = None
_owner = 0


def start() -> None:
    """A confined process cannot open the file, so each child opens its own as soon as it is forked."""
    _open()
    os.register_at_fork(after_in_child=_open)


def states(address: int, size: int) -> bytes | None:
    """One of the three letters for each page, or None if this host does not say."""
    if _descriptor is None or _owner != os.getpid():
        return None
    count = size // mmap.PAGESIZE
    words = os.pread(_descriptor, count * _WORD, address // mmap.PAGESIZE * _WORD)
    return words[_HIGHEST_BYTE].translate(_STATES) if len(words) == count * _WORD else None


def _open() -> None:
    global _descriptor, _owner
    if _descriptor is not None:
        os.close(_descriptor)
    try:
        _descriptor, _owner = os.open("/proc/self/pagemap", os.O_RDONLY), os.getpid()
    except OSError:
        _descriptor = None
