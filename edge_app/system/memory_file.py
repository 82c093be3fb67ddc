"""A file that is only in memory, and has no path and no quota."""

import ctypes
import os

_MFD_CLOEXEC = 1


def memory_file(name: str) -> int:
    """Its descriptor. Portable builds of Python, such as conda's, have no `os.memfd_create`."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor
