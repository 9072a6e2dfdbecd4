"""Paths as input: files, stdin, and everything under a folder."""

import codecs
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from llmscope.cli.flags import InputFlags
from llmscope.cli.inputs import Source
from llmscope.cli.text_files import TextFile
from llmscope.errors import Error, NoInput, describe
from llmscope.schema.records import Chunk, Record
from llmscope.schema.requests import Input, require
from llmscope.schema.results import Note
from llmscope.session import chunked

HEAD = 8192  # bytes that `filetype` looks at
TEXT_BYTES = bytes(range(9, 256))
# What lies about in source trees and model folders, and `filetype` does not know.
MORE_SIGNATURES = (
    rb"(?s)..\r\n[\x00-\x03]\x00\x00\x00"  # .pyc
    rb"|\xde\x12\x04\x95|\x95\x04\x12\xde"  # gettext
    rb"|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe"  # Mach-O, Java
    rb"|\x00\x00\x00\x01Bud1|\x00\x05\x16\x07|bplist00"  # .DS_Store, AppleDouble, property lists
    rb"|\x93NUMPY|\x89HDF|\x80[\x02-\x05]|PAR1\x15|ARROW1\x00"  # arrays, tables
    rb"|GGUF[\x01-\x03]\x00|....\x00{4}\{\""  # GGUF, safetensors
    rb"|\xd0\xcf\x11\xe0|TZif[\x002-4]\x00"  # Office, time zones
)


class Walk(Source):
    """Documents by path. Whatever cannot be read becomes a problem, so that it never passes for clean."""

    def __init__(self, paths: list[str], encoding: str) -> None:
        if not paths and os.isatty(0):
            raise NoInput
        require(paths.count("-") < 2, "stdin can be read only once.")
        TextFile(os.devnull, encoding)  # a wrong --encoding is one error, not one for each file
        super().__init__(InputFlags(texts=[""]))
        self._encoding = encoding
        self._files: list[tuple[str, str | None]] = []  # each with why it cannot be read
        self._skipped: Counter[str] = Counter()
        self._folders: set[tuple[int, int]] = set()
        self._read = 0  # bytes of the files that are done
        for path in paths or ["-"]:
            self._add(path)
        self.alone = len(self._files) == 1
        self.several_files = not self.alone
        skipped = ", ".join(f"{count:,} {what.format('s' * (count > 1))}" for what, count in self._skipped.items())
        require(self._files, f"no file was read: {f'all was skipped ({skipped})' if skipped else 'there is none'}.")
        if skipped:
            self.notes.append(Note("skipped", f"skipped {skipped}."))

    def chunks(self) -> Iterator[Chunk]:
        total = sum(found.st_size for found in self._stats)

        def done() -> float | None:
            file = self._reading[1] if self._reading else None
            return min(0.999, (self._read + file.done * file.stat.st_size) / total) if file and file.regular else None

        return chunked(self._documents_in_turn(), done if total else lambda: None)

    def _add(self, named: str) -> None:
        """A path that is named is always read. Only what is found under it can be skipped."""
        waiting = [named]
        while waiting:
            path = waiting.pop()
            try:
                found = os.stat(0 if path == "-" else path)
                if stat.S_ISDIR(found.st_mode) and path != "-":
                    waiting += self._inside(path, found)
                elif path != named and (reason := _reason_to_skip(path, found)):
                    self._skipped[reason] += 1
                else:
                    self._files.append((path, None))
                    self._stats.append(found)
            except (OSError, Error) as error:
                advice = " To scan a text, pipe it in." if path == named and " " in path else ""
                self._files.append((path, describe(error).removesuffix(".") + "." + advice))

    def _inside(self, folder: str, found: os.stat_result) -> list[str]:
        """Last first. A folder is entered once, however many links lead to it."""
        if (found.st_dev, found.st_ino) in self._folders:
            return []
        self._folders.add((found.st_dev, found.st_ino))
        names = sorted(os.listdir(folder), reverse=True)
        if ".git" in names:
            names.remove(".git")
            self._skipped[".git folder{}"] += 1
        return [name if folder == "." and name != "-" else os.path.join(folder, name) for name in names]

    def _documents_in_turn(self) -> Iterator[Record]:
        for number, (path, problem) in enumerate(self._files, 1):
            name = os.fsencode(path).decode(errors="backslashreplace")
            try:
                if problem:
                    raise Error(problem)
                file, offset = TextFile(path, self._encoding), 0
                self._reading = number, file
                for text, more in file.parts():
                    yield (record := Record(Input(number, text, offset=offset, more=more), file.name, path=name))
                    if record.given_up:
                        break
                    offset += len(text)
                self._read += file.stat.st_size
            except (OSError, Error) as error:
                yield Record(Input(number), problem=describe(error), path=name)


def _reason_to_skip(path: str, found: os.stat_result) -> str | None:
    """A noun, with a place for its plural."""
    if not stat.S_ISREG(found.st_mode):
        raise Error(f"{path} is a pipe, a socket or a device. To read it, name it.")
    with suppress(OSError):  # stdout may be closed
        if os.path.samestat(found, os.fstat(1)):
            return "file{} that this output goes to"
    with open(path, "rb", buffering=0) as file:
        return "binary file{}" if _is_binary(file.read(HEAD)) else None


def _is_binary(head: bytes) -> bool:
    """A signature is not enough: text can begin with `MZ` or `BM`, by chance or to be overlooked."""
    if b"\0" not in head:
        undecodable = "\ufffd" in codecs.getincrementaldecoder("utf-8")("replace").decode(head)
        # With no controls it may be text in another encoding. A PDF's streams can start later than this.
        if not (undecodable and (head.translate(None, TEXT_BYTES) or head.startswith(b"%PDF-"))):
            return False
    if re.match(MORE_SIGNATURES, head):
        return True
    import filetype  # type: ignore[import-untyped]

    return filetype.guess(head) is not None
