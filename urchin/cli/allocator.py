"""Settings of the C library's allocator, which only a process of our own may change."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8


def keep_freed_memory(any_size: bool = False) -> None:
    """Have glibc reuse freed blocks of up to 1 GiB, or of `any_size`, at which the process never shrinks.

    XLA frees a program's working memory after each call. By default glibc hands it back to the system, and the next
    call takes a page fault for every 4 KiB of it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_MMAP_MAX, 0) if any_size else mallopt(_MMAP_THRESHOLD, 2**30):  # glibc before 2.35 refuses that
            mallopt(_TRIM_THRESHOLD, -1 if any_size else 2**31 - 1)
            mallopt(_ARENA_MAX, 1)  # only the main arena can hold a block above 64 MiB
