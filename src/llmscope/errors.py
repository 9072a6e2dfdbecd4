"""What can go wrong. Every message names the cause and the next step."""

import os


class Error(Exception):
    """The command cannot go on."""


class BadInput(Error):
    """One text cannot be answered; the others still can."""


class CutShort(Error):
    """Work that was under way has been lost."""


class NoInput(Error):
    """Nothing was given and stdin is a person, who is shown the usage."""


class NotCached(Error):
    """Files have to be downloaded first. The caller does it, so the core never uses the network."""

    def __init__(self, model: str, need: str) -> None:
        super().__init__(f"the {need} of {model} is not on this machine")
        self.model = model
        self.need = need


def debugging() -> bool:
    return os.environ.get("LLMSCOPE_DEBUG", "") not in ("", "0")


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def describe(error: BaseException) -> str:
    """The message that a user sees for any exception."""
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or first_line(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
        return "out of memory. Use a shorter text, a smaller model or --dtype bfloat16."
    return f"unexpected {type(error).__name__}: {first_line(error)}. LLMSCOPE_DEBUG=1 shows where."
