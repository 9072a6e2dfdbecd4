"""Where workers listen, and which of them may answer this process."""

import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, source_hash

LIBRARIES = ("torch", "transformers", "tokenizers", "tiktoken", "safetensors", "numpy", "msgspec")
PATH_VARIABLES = (
    "HOME",
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "TIKTOKEN_CACHE_DIR",
    "PYTHONPATH",
)
# These choose devices, threads and kernels, which can change the last bits of a result.
SETTING_PREFIXES = (
    "CUDA_",
    "NVIDIA_TF32",
    "OMP_",
    "MKL_",
    "OPENBLAS_",
    "ONEDNN_MAX",
    "DNNL_",
    "ATEN_",
    "TORCH_",
    "PYTORCH_",
)
LONGEST_ADDRESS = 100  # bytes in a Unix socket's path


class Unsafe(OSError):
    """The runtime folder could let another user listen in, or answer."""


def runtime_folder() -> str:
    """The folder, made if need be, and checked every time."""
    if chosen := os.environ.get("LLMSCOPE_RUNTIME_DIR"):
        folder = os.path.abspath(chosen)
    else:
        parents = (os.environ.get(name, "") for name in ("XDG_RUNTIME_DIR", "TMPDIR"))
        parent = next((path for path in parents if os.access(path, os.W_OK)), "/tmp")
        folder = os.path.abspath(os.path.join(parent, f"llmscope-{os.getuid()}"))
    if not os.path.lexists(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode):
        raise Unsafe(f"{folder} is a link or a file, not a folder")
    if found.st_uid != os.getuid():
        raise Unsafe(f"{folder} belongs to another user")
    if found.st_mode & 0o077:
        raise Unsafe(f"{folder} is open to others; it needs chmod 700")
    return folder


def absolute_paths() -> dict[str, str]:
    """The variables that hold paths, as they have to be for a process that runs in another folder."""
    return {
        name: os.pathsep.join(
            os.path.abspath(os.path.expandvars(os.path.expanduser(path)))
            for path in (value.split(os.pathsep) if name == "PYTHONPATH" else [value])
            if path
        )
        for name in PATH_VARIABLES
        if (value := os.environ.get(name))
    }


def fingerprint() -> str:
    """Names the code, libraries and settings that would compute an answer, without importing any."""
    files = list(_sources(os.path.dirname(os.path.dirname(__file__))))
    files += [spec.origin for spec in map(find_spec, LIBRARIES) if spec and spec.origin]
    stamps = [(path, found.st_size, found.st_mtime_ns) for path in sorted(files) for found in [os.stat(path)]]
    settings = sorted((name, os.environ[name]) for name in os.environ if name.startswith(SETTING_PREFIXES))
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    return source_hash(ascii((sys.prefix, sys.version, stamps, absolute_paths(), settings, cores)).encode()).hex()


def _sources(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


@contextmanager
def address(path: str) -> Iterator[str]:
    """A socket's path, short enough to bind or connect to."""
    if len(os.fsencode(path)) <= LONGEST_ADDRESS or sys.platform != "linux":
        yield path
        return
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def check_peer(connection: socket.socket) -> None:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)  # pid, uid, gid
        if int.from_bytes(credentials[4:8], sys.byteorder) != os.getuid():
            raise Unsafe("the other end of the worker's socket is another user's")
