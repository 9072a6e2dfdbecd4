"""Arguments, stdin, files, tables and chats, as numbered records."""

import os
import stat
import unicodedata
from collections.abc import Iterator
from itertools import chain, count

import msgspec

from llmscope.cli.flags import InputFlags
from llmscope.cli.text_files import TextFile, without_ending
from llmscope.errors import Error, NoInput
from llmscope.schema.records import Chunk, Record, chat_record, text_record
from llmscope.schema.requests import Input, require
from llmscope.schema.results import Note
from llmscope.session import chunked

LULL = 0.005  # seconds of silence from a pipe after which what has come so far is answered


class Source:
    """What a command reads. `documents` are read whole by default, with every character kept."""

    def __init__(
        self,
        flags: InputFlags,
        *,
        documents: bool = False,
        messages: str | None = None,
        context_column: str | None = None,
    ) -> None:
        texts, paths = flags.texts or [], flags.files or []
        require(not (messages and (texts or paths or flags.column)), "--messages is the whole input; give no other.")
        require(not (flags.column and flags.whole), "--column reads a table's rows, so it cannot go with --whole.")
        require(flags.column or not context_column, "--context-column goes with --column.")
        if flags.column and set(texts) - {"-"}:
            raise Error("--column reads a table from stdin, or from a file named with -i.")
        if not (texts or paths or messages):
            if os.isatty(0):
                raise NoInput
            texts = ["-"]
        require([*texts, *paths].count("-") < 2, "stdin can be read only once.")

        self.notes = [
            Note("file", f"{text} was taken as text. To read that file, use -i {text}.")
            for text in texts
            if text != "-" and os.path.isfile(text)
        ]
        self.columns: list[str] | None = None
        self.in_parts = False  # whether a long document may be cut up; set before reading
        self.paths = [*["-"] * texts.count("-"), *paths, *filter(None, [messages])]
        self.several_files = len(self.paths) > 1
        self._flags, self._documents = flags, documents
        self._whole = documents if flags.whole is None else flags.whole
        self._numbers = count(1)
        self._stats = [os.stat(0 if path == "-" else path) for path in self.paths]
        self._reading: tuple[int, TextFile] | None = None

        given = len(texts) + len(paths)
        self.alone = given == 1 and not flags.column and (self._whole or not self.paths)
        if messages:
            self._records = self._chats(self._open(messages))
        elif flags.column:
            self._records = self._tables(flags.column, context_column)
        else:
            for path in () if self._whole or flags.whole is False else paths:
                self._refuse_table(path)
            self._records = self._texts(texts, paths)

    @classmethod
    def nothing(cls) -> "Source":
        """For a question that is all in its flags: one empty input."""
        return cls(InputFlags(texts=[""]))

    def is_read(self, path: str) -> bool:
        return os.path.isfile(path) and any(os.path.samestat(os.stat(path), found) for found in self._stats)

    def chunks(self) -> Iterator[Chunk]:
        """Files are cut by content alone, so that a run repeats exactly. Only pipes are cut by arrival."""
        if all(stat.S_ISREG(found.st_mode) for found in self._stats):
            return chunked(self._records, self._done)
        return chunked(self._records if self._whole and not self._flags.column else _as_they_arrive(self._records))

    def _done(self) -> float | None:
        if self._reading is None:
            return None
        nth, file = self._reading
        sizes = [found.st_size for found in self._stats]
        return min(0.999, (sum(sizes[:nth]) + sizes[nth] * file.done) / (sum(sizes) or 1))

    def _open(self, path: str) -> TextFile:
        file = TextFile(path, self._flags.encoding)
        self._reading = self.paths.index(path), file
        return file

    def _place(self, file: TextFile, line: int) -> str:
        return f"{file.name}, line {line}" if self.several_files else f"line {line}"

    def _texts(self, texts: list[str], paths: list[str]) -> Iterator[Record]:
        for text, is_file in [*((text, text == "-") for text in texts), *((path, True) for path in paths)]:
            if is_file:
                yield from (self._document if self._whole else self._lines)(self._open(text))
            else:
                number = next(self._numbers)
                yield text_record(number, text, "" if self.alone else f"text {number}")

    def _lines(self, file: TextFile) -> Iterator[Record]:
        for number, line in enumerate(file.lines(), 1):
            record = text_record(next(self._numbers), without_ending(line), self._place(file, number), file.advice)
            record.blank, record.path = line.isspace(), file.path
            self._point_out_the_unseen(record)
            yield record

    def _document(self, file: TextFile) -> Iterator[Record]:
        number, offset = next(self._numbers), 0
        place = "" if self.alone else file.name
        try:
            for text, more in file.parts() if self.in_parts else [(file.whole(), False)]:
                if not self._documents:
                    text = without_ending(text)
                    if "\r\n" in text:
                        self.notes.append(
                            Note("crlf", f"{file.name} has Windows line endings, and the model reads each \\r.")
                        )
                yield Record(Input(number, text, offset=offset, more=more), place, path=file.path)
                offset += len(text)
        except Error as error:
            if self.alone:
                raise
            yield Record(Input(number), problem=str(error), path=file.path)

    def _point_out_the_unseen(self, record: Record) -> None:
        """Editors and spreadsheets leave these behind. They look like clean text, and give other tokens."""
        text = "" if record.blank or self._documents else record.input.text
        found = ["white space at an end"] * (text != text.strip())
        if not text.isascii():
            found += ["a no-break space"] * ("\xa0" in text or "\u202f" in text)
            found += ["a decomposed accent"] * (not unicodedata.is_normalized("NFC", text))
        for what in found:
            self.notes.append(Note(what, f"the text has {what}, which changes its tokens.", record.input.number))

    def _refuse_table(self, path: str) -> None:
        if path.lower().endswith((".csv", ".tsv", ".jsonl", ".ndjson")):
            from llmscope.cli.tables import listing, read_table

            columns = listing(read_table(self._open(path), None).columns)
            raise Error(f"{path} is a table. Name the column of texts with --column: {columns}.")

    def _tables(self, column: str, context_column: str | None) -> Iterator[Record]:
        from llmscope.cli.tables import Table, read_table

        def rows(file: TextFile, table: Table) -> Iterator[Record]:
            if table.columns != self.columns:
                raise Error(f"{file.name} does not have the same columns as the first table. Run them one by one.")
            if table.titles:
                self.notes.append(Note("titles", f"{file.name}: lines skipped above the header: {table.titles}."))
            used = [table.index_of(name, file.name) for name in (column, context_column) if name]
            for line, cells, problem in table.rows:
                text, *context = (_as_text(cells[at]) for at in used)
                record = text_record(next(self._numbers), text, self._place(file, line))
                record.carried, record.path, record.problem = cells, file.path, problem or record.problem
                record.blank, record.input.context = not text.strip(), next(iter(context), None)
                self._point_out_the_unseen(record)
                yield record

        first = self._open(self.paths[0])
        table = read_table(first, column)
        self.columns = table.columns
        for name in filter(None, (column, context_column)):
            table.index_of(name, first.name)
        others = (rows(file, read_table(file, column)) for file in map(self._open, self.paths[1:]))
        return chain(rows(first, table), chain.from_iterable(others))

    def _chats(self, file: TextFile) -> Iterator[Record]:
        """One JSON document is one chat, and so are lines that each hold a message. Other lines are a chat each."""
        lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())
        number, first = next(lines, (1, ""))
        require(first, f"{file.name} is empty: there is no chat in it.")
        head = _json(first)
        if isinstance(head, Exception):
            self.alone = True
            return iter([_chat(1, _json(first + "".join(line for _, line in lines)), file.name)])
        if isinstance(head, dict) and "role" in head:
            self.alone = True
            messages = [head, *(_json(line) for _, line in lines)]
            return iter([_chat(1, next((m for m in messages if isinstance(m, Exception)), messages), file.name)])
        self.alone = file.path.lower().endswith(".json")
        return (_chat(n, _json(line), self._place(file, n)) for n, line in chain([(number, first)], lines))


def _json(text: str) -> object:
    """The value, or the reason why there is none."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        return error


def _chat(number: int, value: object, place: str) -> Record:
    if isinstance(value, UnicodeError):
        return Record(Input(number), place, "this is not valid text. Name the file's encoding with --encoding.")
    if isinstance(value, Exception):
        return Record(Input(number), place, f"this is not a chat in JSON ({value}).")
    return chat_record(number, value, place)


def _as_text(cell: object) -> str:
    return bytes(cell).decode() if isinstance(cell, msgspec.Raw) else str(cell or "")


def _as_they_arrive(records: Iterator[Record]) -> Iterator[Record | None]:
    """The same records, with a None at each lull. A thread reads a bounded way ahead."""
    import queue
    import threading

    arrived: queue.Queue[Record | BaseException] = queue.Queue(maxsize=1024)

    def read() -> None:
        try:
            for record in records:
                arrived.put(record)
            arrived.put(StopIteration())
        except BaseException as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=LULL)
        except queue.Empty:
            yield None
            item = arrived.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, BaseException):
            raise item
        yield item
