"""CSV, TSV and JSON Lines tables, as people really save them. Cells stay the strings that they were."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from msgspec import DecodeError, Raw, json

from llmscope.cli.text_files import TextFile, without_ending
from llmscope.errors import Error
from llmscope.schema import limits
from llmscope.schema.records import SURROGATE

DELIMITERS = "\t,;|"
TITLE_LINES = 50  # how far down the header is looked for
csv.field_size_limit(limits.CELL_CHARACTERS)


class Row(NamedTuple):
    line: int
    cells: tuple[object, ...]  # strings; from JSON also None, and anything else as it was written
    problem: str | None = None


class Table(NamedTuple):
    columns: list[str]
    rows: Iterator[Row]
    titles: int = 0  # lines above the header, empty ones aside

    def index_of(self, name: str, source: str) -> int:
        found = [at for at, column in enumerate(self.columns) if column == name]
        found = found or [at for at, column in enumerate(self.columns) if _key(column) == _key(name)]
        if len(found) > 1:
            raise Error(f"{source} has {len(found)} columns named {name!r}. Rename all but one.")
        if not found:
            raise Error(f"{source} has no column {name!r}. Its columns are: {listing(self.columns)}.")
        return found[0]


def listing(columns: list[str]) -> str:
    return ", ".join(column[:40] for column in columns[:30]) + (", …" if len(columns) > 30 else "")


def read_table(file: TextFile, wanted: str | None) -> Table:
    """The header is the first line that has the `wanted` column; failing that, the first of the widest."""
    lines = enumerate(file.lines(), 1)
    first = next((numbered for numbered in lines if numbered[1].strip()), None)
    if first is None:
        raise Error(f"{file.name} is empty: a table needs a header.")
    if first[1].lstrip().startswith("{"):
        return _json_lines(file, first, lines)
    if first[1].lstrip().startswith("[") and file.path.lower().endswith((".json", ".jsonl")):
        raise Error(f"{file.name} is a JSON array, not one object per line. Convert it with: jq -c '.[]'")

    widest: list[str] = []
    above: dict[int, str] = {}
    for number, line in islice(chain([first], lines), TITLE_LINES):
        if SURROGATE.search(line):
            raise Error(f"{file.name}, line {number}: {file.advice}")
        readings = {delimiter: _split(line, delimiter) for delimiter in DELIMITERS}
        widest = max(widest, *readings.values(), key=lambda cells: len([cell for cell in cells if cell]))
        if wanted is not None and (headers := {d: cells for d, cells in readings.items() if _has(cells, wanted)}):
            delimiter, header = max(headers.items(), key=lambda reading: len(reading[1]))
            while not header[-1]:
                header.pop()
            _refuse_rival_header(file, above, number, header, delimiter, wanted)
            reader = _Delimited(file, lines, delimiter if delimiter in line else None, header, wanted)
            # Typed by hand as "a, b, c": the spaces are not part of the cells.
            reader.spaced = delimiter != "\t" and line.count(f"{delimiter} ") == line.count(delimiter) > 0
            return Table([name or f"column_{at}" for at, name in enumerate(header, 1)], reader.rows(), len(above))
        if line.strip(f"{DELIMITERS} \r\n"):
            above[number] = line
    return Table(widest, iter(()))


def _refuse_rival_header(
    file: TextFile, above: dict[int, str], number: int, header: list[str], delimiter: str, wanted: str
) -> None:
    """A title has fewer cells than the header. Otherwise `wanted` may just be a word in the table's data."""
    for earlier, line in above.items():
        if len(cells := list(filter(None, _split(line, delimiter)))) >= max(2, len(list(filter(None, header)))):
            raise Error(
                f"{file.name} has no column {wanted!r} if line {earlier} is its header: {listing(cells)}. "
                f"If line {number} is, delete the lines above it."
            )


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _has(cells: list[str], wanted: str) -> bool:
    return bool(_key(wanted)) and _key(wanted) in map(_key, cells)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


class _Delimited:
    """The rows under a header. With no delimiter the table has one column, so a comma is just a comma."""

    def __init__(
        self, file: TextFile, lines: Iterator[tuple[int, str]], delimiter: str | None, header: list[str], wanted: str
    ) -> None:
        self._file, self._lines, self._delimiter, self._wanted = file, lines, delimiter, wanted
        self._width = len(header)
        self.spaced = False
        self._ours = delimiter == "\t" and header[:2] == ["input", "model"]  # escapes, and no quoting
        self._returned: deque[tuple[int, str]] = deque()

    def rows(self) -> Iterator[Row]:
        count = 0
        while numbered := self._next_line():
            number, line = numbered
            count += 1
            if self._delimiter is None and count <= 5:
                self._refuse_second_header(number, line)
            cells = self._cells(number, line)
            if not any(cell.strip() for cell in cells) and (self._delimiter or not line.strip()):
                continue
            problem = None
            if any(cell.strip() for cell in cells[self._width :]):
                problem = (
                    f"the row has {len(cells)} cells and the header {self._width}. "
                    f"Put quotes around a cell that has {self._delimiter!r} in it."
                )
            if any(map(SURROGATE.search, cells)):
                problem, cells = self._file.advice, [SURROGATE.sub("\ufffd", cell) for cell in cells]
            yield Row(number, tuple((cells + [""] * self._width)[: self._width]), problem)

    def _next_line(self) -> tuple[int, str] | None:
        return self._returned.popleft() if self._returned else next(self._lines, None)

    def _cells(self, number: int, line: str) -> list[str]:
        plain = without_ending(line).split(self._delimiter) if self._delimiter else [without_ending(line)]
        if self.spaced:
            plain = [cell.lstrip(" ") for cell in plain]
        if self._ours:
            escapes = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
            return [re.sub(r"\\([tnr\\])", lambda found: escapes[found[1]], cell) for cell in plain]
        if '"' not in line and len(line) <= limits.CELL_CHARACTERS:
            return plain

        taken: list[tuple[int, str]] = []

        def continued() -> Iterator[str]:
            yield line
            while numbered := self._next_line():
                taken.append(numbered)
                yield numbered[1]

        where = f"{self._file.name}, line {number}"
        try:
            cells = next(
                csv.reader(continued(), delimiter=self._delimiter or "\x1f", skipinitialspace=self.spaced, strict=True)
            )
        except csv.Error as error:
            if "field limit" in str(error) and not taken:
                raise Error(f"{where}: a cell is longer than {limits.CELL_CHARACTERS:,} characters.") from None
            # Not quoting after all, as in: "Stop," she said. That reading needs the right number of cells.
            if len(plain) != self._width:
                raise Error(f'{where}: a quote is not closed properly. Inside a quoted cell, write " as "".') from None
            self._returned.extendleft(reversed(taken))
            return plain
        if (
            taken
            and self._delimiter == "\t"
            and all(text.count("\t") == self._width - 1 for _, text in [(0, line), *taken])
        ):
            raise Error(
                f"{where}: a quote opens here and closes on line {taken[-1][0]}, so this could be one row or "
                f"{len(taken) + 1}. Save the table as CSV, which quotes such cells."
            )
        return cells

    def _refuse_second_header(self, number: int, line: str) -> None:
        if any(len(cells := _split(line, delimiter)) > 1 and _has(cells, self._wanted) for delimiter in DELIMITERS):
            raise Error(
                f"{self._file.name}: both line {number} and a line above it could be the header with "
                f"{self._wanted!r}. Delete the title line, or put quotes around line {number}."
            )


def _json_lines(file: TextFile, first: tuple[int, str], lines: Iterator[tuple[int, str]]) -> Table:
    """The columns of a file are all its keys. A pipe cannot be read twice, so there they are the first row's."""
    objects = _objects(file, chain([first], lines))
    if file.regular:
        columns = list(dict.fromkeys(key for _, found, _ in objects for key in found))
        file.rewind()
        objects = _objects(file, enumerate(file.lines(), 1))
    else:
        head = next(objects)
        columns, objects = list(head[1]), chain([head], objects)
    if not columns:
        raise Error(f"{file.name} is not JSON Lines, which has one whole object on each line. Try: jq -c .")

    def rows() -> Iterator[Row]:
        for number, found, problem in objects:
            if extra := [key for key in found if key not in columns]:
                problem = f"the key {extra[0]!r} is not in the first row. Give the table as a file, with -i."
            yield Row(number, tuple(found.get(column) for column in columns), problem)

    return Table(columns, rows())


def _objects(file: TextFile, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, dict[str, object], str | None]]:
    decoder = json.Decoder(dict[str, Raw])
    for number, line in lines:
        if not line.strip():
            continue
        try:
            found = {key: _value(raw) for key, raw in decoder.decode(line).items()}
        except UnicodeError:
            yield number, {}, file.advice
        except (DecodeError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            yield number, {}, f"this is not one JSON object ({why})."
        else:
            yield number, found, None


def _value(raw: Raw) -> object:
    """Numbers and nested values stay as written, so that 1.10 and a 20-digit id come through unchanged."""
    return json.decode(raw) if bytes(raw)[:1] in (b'"', b"n") else raw.copy()
