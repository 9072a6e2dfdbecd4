"""How much memory there is, and giving back what is no longer used."""

import sys
from contextlib import suppress


def total_memory() -> int:
    """Bytes of main memory, or a container's share of it."""
    import psutil

    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        return min(total, int(limit.read()))
    return total


def return_freed_memory() -> None:
    """glibc keeps freed memory for itself unless asked."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)
