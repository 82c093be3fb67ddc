"""What glibc's allocator needs to be told, for speed and for months of steady memory."""

import ctypes

import numpy as np

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def reuse_frame_buffers() -> None:
    """Once it has freed one block this large, glibc keeps smaller ones for reuse.

    Otherwise each reject's maps come from fresh pages, whose faults take as long as the verdict.
    """
    np.empty(24 << 20, np.uint8)


def keep_freed_memory() -> None:
    """Each step of training frees all that the next one needs, which would then be fresh pages."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def share_one_heap() -> None:
    """Each swap brings new threads, and a heap for each would keep what the last ones freed."""
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)
