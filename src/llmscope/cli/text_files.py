"""Files and stdin as text: by line, whole, or in parts."""

import codecs
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator

from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.records import SURROGATE

PART = 1 << 20  # characters of a document that are read at a time
# Undecodable bytes become a lone surrogate, so that one bad line does not hide the lines after it.
codecs.register_error("llmscope.mark", lambda error: ("\udcff", error.end))


class TextFile:
    """A path, or `-` for stdin. Line endings are kept as they are, and a leading byte-order mark is not."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path = path
        self.name = "stdin" if path == "-" else path
        self.advice = f"this is not valid {encoding}. Name its encoding with --encoding, such as cp1252 or utf-16."
        if path == "-" and sys.stdin is None:
            raise Error("there is no input: stdin is closed.")
        self._binary = open(0 if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        self.stat = os.fstat(self._binary.fileno())
        self.regular = stat.S_ISREG(self.stat.st_mode)
        try:
            self._text = io.TextIOWrapper(self._binary, encoding, "llmscope.mark", newline="")
        except (LookupError, UnicodeError):
            raise Error(f"--encoding {encoding} is not a text encoding. Try utf-8, utf-16 or cp1252.") from None

    @property
    def done(self) -> float:
        """The share of a regular file that has been read."""
        return min(1.0, self._binary.tell() / (self.stat.st_size or 1))

    def lines(self) -> Iterator[str]:
        number = 0
        while line := self._read(self._text.readline, limits.TEXT_CHARACTERS + 1):
            number += 1
            if len(line) > limits.TEXT_CHARACTERS:
                raise Error(
                    f"{self.name}, line {number}: longer than the limit of {limits.TEXT_CHARACTERS:,} characters."
                )
            if "\0" in line and SURROGATE.search(line):  # not one bad line: none of this is in that encoding
                raise Error(f"{self.name}, line {number}: {self.advice}")
            yield (line.removeprefix("\ufeff") or "\n") if number == 1 else line

    def rewind(self) -> None:
        self._text.seek(0)

    def parts(self) -> Iterator[tuple[str, bool]]:
        """At least one part, each with whether more follow."""
        first, line, part = True, 1, self._read(self._text.read, PART)
        while True:
            try:
                part.encode()  # fails on a surrogate, and is several times quicker than a search
            except UnicodeEncodeError as bad:
                raise Error(f"{self.name}, line {line + part.count(chr(10), 0, bad.start)}: {self.advice}") from None
            following = self._read(self._text.read, PART) if len(part) == PART else ""
            yield part.removeprefix("\ufeff") if first else part, bool(following)
            if not following:
                return
            first, line, part = False, line + part.count("\n"), following

    def whole(self) -> str:
        text = ""
        for part, _ in self.parts():
            text += part
            if len(text) > limits.TEXT_CHARACTERS:
                raise Error(f"{self.name} is longer than the limit of {limits.TEXT_CHARACTERS:,} characters. Split it.")
        return text

    def _read(self, read: Callable[[int], str], size: int) -> str:
        try:
            return read(size)
        except UnicodeError as error:  # UTF-16 with no byte-order mark
            raise Error(f"{self.name}: {error}. Try --encoding utf-16-le.") from None


def without_ending(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")
