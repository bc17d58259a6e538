"""Arranges glibc's heap for short lives. Elsewhere, as on musl, these do nothing.

Much of a large task's time would go on first touches of 4 KiB pages. So the heap, which holds its frame, its items
and its result, is extended beforehand with huge pages, where the kernel gives them on request.
"""

import ctypes
import mmap

from kovan_sandboxes.confinement.libc import library as _c

_IS_GLIBC = hasattr(_c, "gnu_get_libc_version")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_DEFAULT_MMAP_MAX = 65536
_MOST_RESERVED = 1 << 30
_HUGE_PAGE = 2 << 20
_ARENA_ALIGNMENT = max(mmap.PAGESIZE, 16 << 10)

_malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", _c))
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", _c))
_advise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(("madvise", _c))
_set_arena_allocator = ctypes.pythonapi.PyObject_SetArenaAllocator
_Allocator = ctypes.c_void_p * 3  # a context, then the functions that allocate and free, which take it first
_own_allocator = _Allocator()
ctypes.pythonapi.PyObject_GetArenaAllocator(_own_allocator)
_heap_allocator = _Allocator(_ARENA_ALIGNMENT, ctypes.cast(_c.aligned_alloc, ctypes.c_void_p), _own_allocator[2])
_has_reserve = False


def use_one_arena() -> None:
    """glibc reserves 64 MiB of addresses for each further arena, so a few threads would pass the memory limit."""
    if _IS_GLIBC:
        _c.mallopt(_M_ARENA_MAX, 1)


def reserve(size: int) -> None:
    """Have the next `size` bytes of the heap come in huge pages. It takes addresses, but no memory until used."""
    global _has_reserve
    if not _IS_GLIBC or size < _HUGE_PAGE:
        return
    _has_reserve = True
    size = min(size, _MOST_RESERVED)
    _c.mallopt(_M_TRIM_THRESHOLD, size + 2 * _HUGE_PAGE)
    _c.mallopt(_M_MMAP_MAX, 0)
    if start := _malloc(size + _HUGE_PAGE):
        _advise(start - start % mmap.PAGESIZE, size + _HUGE_PAGE, mmap.MADV_HUGEPAGE)
        _free(start)
        _malloc(-start % _HUGE_PAGE)  # skips to where the first huge page can begin
    _c.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)


def take_objects_from_reserve(on: bool) -> None:
    """While on, CPython takes its arenas, the blocks that hold small objects, from the reserve and does not map them.

    It still frees every arena by unmapping it. That is sound, as these are whole pages which malloc counts as taken
    for good. But their addresses are never used again, so this is for data that is built once.
    """
    if _has_reserve:
        _set_arena_allocator(_heap_allocator if on else _own_allocator)


def trim(size: int) -> None:
    """Give back all but `size` bytes of the reserve, whose addresses count towards the memory limit."""
    if _IS_GLIBC:
        _c.malloc_trim(ctypes.c_size_t(size))
