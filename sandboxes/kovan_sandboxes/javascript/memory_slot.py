"""The addresses in which one instance after another has its memory.

Mapping the snapshot afresh for each task would cost more in page faults than a small task takes. A slot keeps its
mapping, and `restore` puts every byte back: the pages that tasks have written to are copied from the snapshot, and all
that the task added is unmapped. Those pages stay mapped, so a task like the last one has no faults at all. When they
grow many, or the host cannot tell which they are, all pages are handed back to the kernel instead.
"""

import ctypes
import itertools
import mmap
import os
import re
import sys
from collections.abc import Iterator
from ctypes import c_int, c_size_t
from typing import NamedTuple

from kovan_sandboxes.javascript import page_map
from kovan_sandboxes.javascript.image import Image

# Compiled wasm checks no bounds: every address that it can form is in here, and faults unless the memory has it.
ADDRESS_SPACE = 1 << 32
GUARD = 32 << 20
HUGE_PAGE = 2 << 20

_IS_LINUX = sys.platform == "linux"
_PROT_NONE, _READ_WRITE = 0, mmap.PROT_READ | mmap.PROT_WRITE
_MAP_FIXED = 0x10
_PAGE = mmap.PAGESIZE
_MOST_WRITTEN = (4 << 20) // _PAGE  # they are the worker's own, and each task pays for copying them
_MOST_READ = (16 << 20) // _PAGE  # all workers share them
_WRITTEN_RUN = re.compile(page_map.WRITTEN + b"+")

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
        self._keeps_pages = False
        self._written = b""
        self._copies: list[tuple[memoryview, memoryview]] = []
        if image:
            _map(self.address, self.size, _READ_WRITE, image.descriptor)
            self._original_address = _map(0, self.size, mmap.PROT_READ, image.descriptor)
            self._original = _window(self._original_address, self.size)

    def keep_pages(self) -> None:
        """Trade a few MiB for speed, if the host allows it."""
        page_map.start()
        self._keeps_pages = _IS_LINUX and self._page_map_shows_writes()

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
        if not self.size:
            return
        states = page_map.states(self.address, self.size) if self._keeps_pages else None
        if states and states.count(page_map.WRITTEN) <= _MOST_WRITTEN and states.count(page_map.READ) <= _MOST_READ:
            self._copy_back(states)
        elif _IS_LINUX:  # only Linux promises that a dropped page reads as the file's again
            self._drop_pages()
        else:
            self.bytes[: self.size] = self._original

    def changes(self, most: int) -> Changes | None:
        """How this differs from the snapshot. None if by more than `most` bytes."""
        if self.size - self.initial_size > most:
            return None
        differs = [
            _libc.memcmp(self.address + offset, self._original_address + offset, _PAGE) != 0
            if offset < self.initial_size
            else bytes(self.bytes[offset : offset + _PAGE]) != bytes(_PAGE)
            for offset in range(0, self.size, _PAGE)
        ]
        if sum(differs) * _PAGE > most:
            return None
        return Changes(self.size, [(start, bytes(self.bytes[start:end])) for on, start, end in _runs(differs) if on])

    def apply(self, changes: Changes) -> None:
        self.grow(changes.size)
        for offset, content in changes.runs:
            self.bytes[offset : offset + len(content)] = content

    def _copy_back(self, states: bytes) -> None:
        written = states.replace(page_map.READ, page_map.UNTOUCHED)
        if written != self._written:
            runs = [slice(run.start() * _PAGE, run.end() * _PAGE) for run in _WRITTEN_RUN.finditer(written)]
            self._written, self._copies = written, [(self.bytes[run], self._original[run]) for run in runs]
        for pages, original in self._copies:
            pages[:] = original

    def _drop_pages(self) -> None:
        for address in (self.address, self._original_address):
            _checked(_libc.madvise(address, self.initial_size, mmap.MADV_DONTNEED))

    def _page_map_shows_writes(self) -> bool:
        """Some hosts imitate Linux's files. One that hid a write would pass a task's data to the next."""
        self.bytes[0] = self.bytes[0]
        shown = page_map.states(self.address, self.initial_size)
        self._drop_pages()
        return shown is not None and shown.startswith(page_map.WRITTEN) and shown.count(page_map.WRITTEN) == 1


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
