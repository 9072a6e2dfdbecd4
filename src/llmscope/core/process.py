"""Making a process that is ours alone start, run and end quickly."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from llmscope.core.memory import total_memory

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

LOADED_OBJECTS = 5_000  # new objects beyond which something must have been imported or loaded
_own_process = False
_scratch: "list[TemporaryDirectory[str]]" = []


def claim_process() -> None:
    """Allow settings that affect the whole process, which a library must leave to its caller."""
    global _own_process
    _own_process = True
    gc.set_threshold(100_000)  # a million rows are millions of tuples, and none is in a cycle
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages: far fewer faults on large tensors
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # transformers must not download code
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "critical")  # some layers give advice as they run


@contextmanager
def bulk_loading(compiled_kernels: int = 16) -> Iterator[None]:
    """For importing torch and transformers: a million lasting objects, which the collector would walk over and over."""
    # oneDNN would otherwise keep a compiled kernel for each of 1,024 shapes: 400 MB over 144 prompt lengths.
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(compiled_kernels))
    enabled = gc.isenabled()
    gc.disable()
    try:
        list_models_once()
        yield
    finally:
        if _own_process and gc.get_count()[0] > LOADED_OBJECTS:
            gc.freeze()
        if enabled:
            gc.enable()


def list_models_once() -> None:
    """transformers reads all its models' source to list their names, and then does so again. Each takes 0.25 s."""
    if _own_process and "transformers" not in sys.modules:
        from pathlib import Path

        from transformers.utils import import_utils

        with suppress(AttributeError):  # a version that does it differently
            cached = import_utils.create_import_structure_from_path
            folder = Path(import_utils.__file__).parents[1] / "models"
            again = str(folder / "__init__.py")
            import_utils.create_import_structure_from_path = lambda path: cached(folder if path == again else path)  # type: ignore[assignment]


def scratch_folder() -> str:
    """A new folder on disk, since /tmp may be memory. It lasts as long as this process."""
    import tempfile

    import platformdirs

    parent = platformdirs.user_cache_dir("llmscope", ensure_exists=True)
    _scratch.append(tempfile.TemporaryDirectory(prefix="offload-", dir=parent, ignore_cleanup_errors=True))
    return _scratch[-1].name


def exit_quickly(status: int) -> NoReturn:
    """Without tearing the interpreter down, which takes half a second once torch is in it."""
    for folder in _scratch:
        folder.cleanup()
    os._exit(status)


def warm_pages(size: int) -> Callable[[], None]:
    """Touch memory on an idle core. The function returned frees it again, just before it is needed.

    A virtual machine gets its memory from the host at first touch, which took 1.5 s a gigabyte where this
    was measured. Done while torch is being imported, that costs no time.
    """
    if not _own_process or sys.platform != "linux" or "torch" in sys.modules:
        return lambda: None
    import ctypes
    import mmap
    import threading

    pages = mmap.mmap(-1, max(1, min(size, 3 << 30, total_memory() // 8)), mmap.MAP_PRIVATE)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    # memset runs without the interpreter's lock. Its first argument keeps the pages mapped meanwhile.
    toucher = threading.Thread(target=ctypes.memset, args=((ctypes.c_char * 1).from_buffer(pages), 0, len(pages)))
    toucher.start()

    def release() -> None:
        toucher.join()
        pages.close()

    return release


def keep_freed_memory() -> None:
    """For a loop that frees and makes the same large arrays. glibc would fetch their pages anew each time."""
    if _own_process and sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # another C library
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(-4, 0)  # M_MMAP_MAX: no block is mapped by itself
            mallopt(-1, -1)  # M_TRIM_THRESHOLD: the heap never shrinks


def share_cores() -> None:
    """Before torch is imported: let its idle threads sleep soon, instead of spinning for milliseconds.

    With one of two cores busy elsewhere, a loop of small operations runs twice as fast this way.
    """
    if _own_process and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
