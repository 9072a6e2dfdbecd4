"""Where the output goes, and in which format."""

import os
import stat
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from llmscope.cli.flags import OutputFlags
from llmscope.errors import Error
from llmscope.views.formats import FORMATS, Format

if TYPE_CHECKING:
    from llmscope.views.drawing.lines import Surface

PICTURES = ("table", "svg", "html")


def chosen_format(flags: OutputFlags, formats: Collection[str]) -> str | None:
    """The format that the user asked for, by name or by extension: one of `PICTURES` or `formats`."""
    extension, names = _extension(flags), [*formats, "svg", "html"]
    implied = extension if extension in names else None
    chosen = flags.format or implied
    if flags.format not in (None, "table", *names):
        raise Error(f"-f must be one of table, {', '.join(names)}, not {flags.format!r}.")
    if implied not in (None, chosen):
        raise Error(f"-f {flags.format} does not match the extension of {flags.output}. Change one of them.")
    if chosen in PICTURES and flags.get is not None:
        raise Error(f"--get prints fields, so it cannot go with the {chosen} format.")
    if extension not in ("", "txt") and not chosen:
        raise Error(f"the extension of {flags.output} names no format. Use -f, or one of .{', .'.join(names)}.")
    return chosen


def _extension(flags: OutputFlags) -> str:
    extension = os.path.splitext(flags.output or "")[1].lower().removeprefix(".")
    return {"ndjson": "jsonl", "htm": "html"}.get(extension, extension)


def draws(flags: OutputFlags) -> bool:
    """Whether the output is a picture, unless the command has a bare form."""
    if flags.format or flags.get is not None:
        return flags.format in PICTURES
    return os.isatty(1) if flags.output in (None, "-") else _extension(flags) in ("txt", "svg", "html")


def surface_for(flags: OutputFlags, stream: BinaryIO, command: str) -> "Surface":
    """What a picture is drawn on. This is what imports Rich."""
    if (kind := flags.format or _extension(flags)) in ("svg", "html"):
        from llmscope.views.figures import Figure

        return Figure(stream, kind, title=f"llmscope {command}")
    from llmscope.views.terminal import Terminal

    return Terminal(stream)


def row_format(flags: OutputFlags, fields: list[str], formats: Mapping[str, type[Format]] = FORMATS) -> Format:
    chosen = chosen_format(flags, formats)
    return formats[chosen or "tsv"](
        chosen_fields(flags, fields), header=flags.get is None or chosen not in (None, "tsv")
    )


def chosen_fields(flags: OutputFlags, fields: list[str]) -> list[str]:
    if flags.get is None:
        return fields
    wanted = [name.strip() for name in flags.get.split(",")]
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
