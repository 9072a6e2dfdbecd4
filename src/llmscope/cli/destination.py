"""Where the output goes, and in which format."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from llmscope.cli.flags import OutputFlags
from llmscope.errors import Error

EXTENSIONS = {
    ".tsv": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".txt": "table",
    ".npy": "npy",
    ".safetensors": "safetensors",
}


def chosen_format(flags: OutputFlags) -> str | None:
    """The format that the user asked for, if any."""
    implied = EXTENSIONS.get(os.path.splitext(flags.output or "")[1].lower())
    if flags.get is not None:
        if flags.format == "table":
            raise Error("--get prints fields, so it cannot go with -f table.")
        return flags.format or (implied if implied != "table" else None)
    if flags.format and implied not in (None, "table", flags.format):
        raise Error(f"-f {flags.format} does not match the extension of {flags.output}. Change one of them.")
    return flags.format or implied


def chosen_fields(flags: OutputFlags, fields: list[str]) -> list[str]:
    wanted = fields if flags.get is None else [name.strip() for name in flags.get.split(",")]
    for name in wanted:
        if name not in fields:
            raise Error(f"--get: there is no field {name!r} here. The fields are: {', '.join(fields)}.")
    return wanted


class Discard(Exception):
    """Raised to leave the output file as it was."""


@contextmanager
def opened(path: str | None) -> Iterator[BinaryIO]:
    """stdout, or a file that takes the place of `path` only once it is whole."""
    if path in (None, "-"):
        if sys.stdout is None:
            raise Error("there is nowhere to write: stdout is closed.")
        try:
            yield sys.stdout.buffer
        finally:
            sys.stdout.buffer.flush()
        return
    assert path is not None
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        with open(path, "wb") as stream:
            yield stream
        return

    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise Error(f"{path} is read-only.")
    draft = os.path.join(os.path.dirname(target), f".llmscope-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as stream:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except Discard:
        pass
    except OSError as error:
        if error.filename not in (None, draft):
            raise
        raise Error(f"{path} could not be written: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            os.unlink(draft)
