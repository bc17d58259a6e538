"""The addresses in which one instance after another has its memory.

Mapping the snapshot afresh for each task would cost more in page faults than a small task takes. A slot keeps its
mapping, and `restore` puts every byte back: the pages that nearly all tasks use are copied from the snapshot, the
others are handed back to the kernel, and all that the task added is unmapped.
"""

import ctypes
import itertools
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from ctypes import c_int, c_size_t
from typing import NamedTuple

from kovan_sandboxes.javascript.image import Image

# Compiled wasm checks no bounds: every address that it can form is in here, and faults unless the memory has it.
ADDRESS_SPACE = 1 << 32
GUARD = 32 << 20
HUGE_PAGE = 2 << 20

_IS_LINUX = sys.platform == "linux"
_PROT_NONE, _READ_WRITE = 0, mmap.PROT_READ | mmap.PROT_WRITE
_MAP_FIXED = 0x10
_PAGE = mmap.PAGESIZE
_PAGEMAP_ENTRY, _PRESENT = 8, 1 << 63
_WORTH_BRIDGING = 16  # copying this many unused pages is quicker than one more system call

_libc = ctypes.PyDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (c_size_t, c_size_t, c_int, c_int, c_int, ctypes.c_long)
_libc.memcmp.argtypes = (c_size_t, c_size_t, c_size_t)
_libc.mprotect.argtypes = _libc.madvise.argtypes = (c_size_t, c_size_t, c_int)


class Changes(NamedTuple):
    """What an instance has made of the snapshot."""

    size: int
    runs: list[tuple[int, bytes]]  # of pages that differ, each with its offset


class MemorySlot:
    def __init__(self, image: Image | None) -> None:
        """Without an image, the memory starts empty."""
        reserved = _map(0, GUARD + HUGE_PAGE + ADDRESS_SPACE + GUARD, _PROT_NONE)
        self.address = (reserved + GUARD + HUGE_PAGE) // HUGE_PAGE * HUGE_PAGE
        self.bytes = _window(self.address, ADDRESS_SPACE)  # only the first `size` may be touched
        self.size = self.initial_size = image.memory_size if image else 0
        self._copied: list[tuple[memoryview, memoryview]] = []
        self._dropped: list[tuple[int, int]] = []
        if image:
            # Only Linux promises that a dropped page reads as the file's again.
            self._load(image, kept=[not _IS_LINUX] * (self.size // _PAGE))

    def grow(self, size: int) -> None:
        if size > self.size:
            if _IS_LINUX and self.size == self.initial_size:
                _libc.madvise(self.address + self.size, ADDRESS_SPACE - self.size, mmap.MADV_HUGEPAGE)
            _checked(_libc.mprotect(self.address + self.size, size - self.size, _READ_WRITE))
            self.size = size

    def restore(self) -> None:
        if self.size > self.initial_size:
            _map(self.address + self.initial_size, ADDRESS_SPACE - self.initial_size, _PROT_NONE)
            self.size = self.initial_size
        for address, length in self._dropped:
            _checked(_libc.madvise(address, length, mmap.MADV_DONTNEED))
        for pages, original in self._copied:
            pages[:] = original

    def changes_from(self, unused: "MemorySlot", most: int) -> Changes | None:
        """How this differs from a slot that no instance has. None if by more than `most` bytes."""
        if self.size - self.initial_size > most:
            return None
        differs = [
            _libc.memcmp(self.address + offset, unused.address + offset, _PAGE) != 0
            if offset < self.initial_size
            else bytes(self.bytes[offset : offset + _PAGE]) != bytes(_PAGE)
            for offset in range(0, self.size, _PAGE)
        ]
        unused.restore()  # reading made its pages resident
        if sum(differs) * _PAGE > most:
            return None
        return Changes(self.size, [(start, bytes(self.bytes[start:end])) for on, start, end in _runs(differs) if on])

    def apply(self, changes: Changes) -> None:
        self.grow(changes.size)
        for offset, content in changes.runs:
            self.bytes[offset : offset + len(content)] = content

    def keep_pages_used_by(self, warm_up: Callable[[], object], image: Image) -> None:
        """Choose which pages are restored by copying. The choice affects only speed."""
        if not _IS_LINUX or not os.access("/proc/self/pagemap", os.R_OK):
            warm_up()
            return
        # A fault also maps the neighbouring pages, unless the advice for those differs.
        for offset in range(0, self.size, 2 * _PAGE):
            _libc.madvise(self.address + offset, _PAGE, mmap.MADV_RANDOM)
        self._dropped = []  # so that what the warm-up used stays mapped
        warm_up()
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            pagemap.seek(self.address // _PAGE * _PAGEMAP_ENTRY)
            entries = memoryview(pagemap.read(self.size // _PAGE * _PAGEMAP_ENTRY)).cast("Q")
        kept = [False] * (self.size // _PAGE)
        used = [page for page, entry in enumerate(entries) if entry & _PRESENT]
        for page, following in itertools.zip_longest(used, used[1:], fillvalue=sys.maxsize):
            end = following if following - page <= _WORTH_BRIDGING else page + 1
            kept[page:end] = [True] * (end - page)
        self._load(image, kept)

    def _load(self, image: Image, kept: list[bool]) -> None:
        """Map the snapshot, and put each of its pages in exactly one of the two lists."""
        _map(self.address, self.size, _READ_WRITE, image.descriptor)
        self._copied, self._dropped = [], []
        for is_kept, start, end in _runs(kept):
            if is_kept:
                # A mapping for each run: in one of the whole file, a fault can make 2 MiB resident.
                original = _map(0, end - start, mmap.PROT_READ, image.descriptor, start)
                self._copied.append((self.bytes[start:end], _window(original, end - start)))
            else:
                self._dropped.append((self.address + start, end - start))


def _runs(pages: list[bool]) -> Iterator[tuple[bool, int, int]]:
    """Each stretch of pages with the same value: that value, and the offsets of its start and end."""
    start = 0
    for value, run in itertools.groupby(pages):
        end = start + len(list(run)) * _PAGE
        yield value, start, end
        start = end


def _map(address: int, size: int, protection: int, descriptor: int = -1, offset: int = 0) -> int:
    flags = mmap.MAP_PRIVATE | (_MAP_FIXED if address else 0) | (mmap.MAP_ANONYMOUS if descriptor < 0 else 0)
    return _checked(_libc.mmap(address, size, protection, flags, descriptor, offset))


def _window(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


def _checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
