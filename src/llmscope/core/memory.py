"""How much memory there is, and making a process that is ours alone use it well."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_own_process = False


def total_memory() -> int:
    """Bytes of main memory, or a container's share of it."""
    import psutil

    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def claim_process() -> None:
    """Allow settings that affect the whole process, which a library must leave to its caller."""
    global _own_process
    _own_process = True
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages: far fewer faults on large tensors
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # transformers must not download code


@contextmanager
def bulk_loading() -> Iterator[None]:
    """Importing torch makes a million lasting objects, and the collector would walk them over and over."""
    # oneDNN would otherwise keep a compiled kernel for each of 1,024 shapes: 400 MB over 144 prompt lengths.
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "16")
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _own_process:
            gc.freeze()
        if enabled:
            gc.enable()


def return_freed_memory() -> None:
    """glibc keeps freed memory for itself unless asked."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)
