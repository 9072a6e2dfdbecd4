"""Folders that a command makes with --save: new or empty before, and whole or absent after."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmscope.errors import Error


def require_free(folder: str) -> None:
    """Check before the work starts that its result can be saved."""
    path = Path(os.path.realpath(folder))
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Error(f"{folder} is not an empty folder. Give --save a new one.")
    nearest = next(parent for parent in path.parents if parent.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise Error(f"{folder} cannot be made: {nearest} is not a folder that you can write to.")


def require_apart(folder: str | None, output: str | None) -> None:
    if folder and output and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(folder)):
        raise Error("the --save folder is written whole, so -o must be outside it.")


@contextmanager
def saved_whole(folder: str) -> Iterator[Path]:
    """A draft folder to write into, which becomes `folder` in one step."""
    path = Path(os.path.realpath(folder))
    draft = path.with_name(f".llmscope-{os.urandom(6).hex()}.part")
    try:
        draft.mkdir(parents=True)
        yield draft
        if path.is_dir():
            path.rmdir()  # fails unless it is still empty
        draft.rename(path)
    except OSError as error:
        raise Error(f"{folder} could not be saved: {error.strerror}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
