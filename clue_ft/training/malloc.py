"""Tuning glibc's malloc to keep freed memory in the process while a model runs on a CPU.

glibc hands large blocks back to the system, and the next update then faults their pages in again one by one.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# Any call of mallopt stops glibc from adapting its thresholds, so these are the values that it adapts up to.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}

_is_keeping = False


@contextmanager
def keeping_freed_memory(device: torch.device) -> Iterator[None]:
    """Only the outermost one gives the memory back."""
    global _is_keeping
    if _is_keeping or device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    _is_keeping = True
    libc = ctypes.CDLL(None)
    for option in _KEEPING.items():
        libc.mallopt(*option)
    try:
        yield
    finally:
        _is_keeping = False
        for option in _USUAL.items():
            libc.mallopt(*option)
        libc.malloc_trim(0)
