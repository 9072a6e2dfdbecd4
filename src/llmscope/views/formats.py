"""Rows as tsv, csv, jsonl and json. They work a column at a time, which is what makes a million rows quick."""

import re
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any

from msgspec import Raw, json, to_builtins

from llmscope.schema.requests import Request
from llmscope.schema.results import ModelInfo, unit_name
from llmscope.version import __version__
from llmscope.views.rows import Columns, spread

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_FORMULA = re.compile(r"\s*[=+\-@]")
_HARMLESS = r"\s*(?:[=+\-@]|[+-](?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?)\s*"  # a lone sign, or a number


class Format:
    def __init__(self, fields: list[str], header: bool = True) -> None:
        self.fields, self.header = fields, header

    def start(self, meta: dict[str, object]) -> bytes:
        return b""

    def rows(self, columns: Columns) -> bytes:
        raise NotImplementedError

    def end(self) -> bytes:
        return b""

    def remarks(self) -> list[str]:
        return []

    def disarmed(self, data: bytes) -> bytes:
        """The output with nothing in it that a terminal would obey."""
        return re.sub(_CONTROL, lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


class Delimited(Format):
    delimiter: str
    ending: str

    def start(self, meta: dict[str, object]) -> bytes:
        return self.rows({field: field for field in self.fields}) if self.header else b""

    def rows(self, columns: Columns) -> bytes:
        cells = spread(
            [
                self._column(value) if isinstance(value, list) else self._column([value])[0]
                for value in map(columns.get, self.fields)
            ],
            columns,
        )
        lines = list(map(self.delimiter.join, zip(*cells, strict=True)))
        return self.ending.join([*lines, ""]).encode()

    def _column(self, values: list[Any]) -> list[str]:
        kinds = set(map(type, values))
        if kinds <= {int, float, NoneType}:
            return _numbers(values)
        if kinds == {str}:
            return self._texts(values)
        return [self._cell(value) for value in values]

    def _cell(self, value: object) -> str:
        match value:
            case None:
                return ""
            case bool():
                return "true" if value else "false"
            case int() | float():
                return _numbers([value])[0]
            case tuple() if not (value and isinstance(value[0], str)):
                return " ".join(_numbers(value))
            case Raw():
                return self._texts([bytes(value).decode()])[0]
        return self._texts([value if isinstance(value, str) else json.encode(value).decode()])[0]

    def _texts(self, texts: list[str]) -> list[str]:
        raise NotImplementedError


def _numbers(values: Sequence[float | None]) -> list[str]:
    """The shortest digits that read back the same. msgspec writes them ten times as fast as `repr`."""
    text = json.encode(values)[1:-1].decode()
    cells = text.split(",") if values else []
    if "null" not in text:
        return cells
    return [
        cell if cell != "null" else "" if value is None else repr(value)
        for cell, value in zip(cells, values, strict=True)
    ]


class Tsv(Delimited):
    delimiter, ending = "\t", "\n"

    def _texts(self, texts: list[str]) -> list[str]:
        cells = {
            text: text.replace("\\", "\\\\").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")
            for text in set(texts)
        }
        return list(map(cells.__getitem__, texts))


class Csv(Delimited):
    delimiter, ending = ",", "\r\n"
    _formulas = 0

    def rows(self, columns: Columns) -> bytes:
        # Spread first, so that a formula repeated down a column is counted in each cell.
        repeated = dict(zip(self.fields, spread(list(map(columns.get, self.fields)), columns), strict=True))
        return super().rows(repeated)

    def _texts(self, texts: list[str]) -> list[str]:
        cells = {text: self._guarded(text) for text in set(texts)}
        self._formulas += sum(cells[text][1] for text in texts)
        return [cells[text][0] for text in texts]

    def _guarded(self, text: str) -> tuple[str, bool]:
        formula = bool(_FORMULA.match(text)) and not re.fullmatch(_HARMLESS, text)
        text = "'" + text if formula else text
        # Semicolons and tabs too: a spreadsheet set to split on them would find a formula after one.
        quoted = text != text.strip() or re.search(r'[",;\t\r\n]', text)
        return ('"' + text.replace('"', '""') + '"' if quoted else text), formula

    def remarks(self) -> list[str]:
        cells = "1 cell" if self._formulas == 1 else f"{self._formulas:,} cells"
        remark = f"{cells} got a leading apostrophe, or a spreadsheet would run a formula. tsv alters nothing."
        return [remark] if self._formulas else []


class Jsonl(Format):
    def rows(self, columns: Columns) -> bytes:
        return json.Encoder().encode_lines(as_dicts(self.fields, columns))


class Json(Format):
    _separator = b"\n"

    def start(self, meta: dict[str, object]) -> bytes:
        return b'{"meta":' + json.encode(meta) + b',"rows":['

    def rows(self, columns: Columns) -> bytes:
        lines = json.Encoder().encode_lines(as_dicts(self.fields, columns))
        if not lines:
            return b""
        separator, self._separator = self._separator, b",\n"
        return separator + lines[:-1].replace(b"\n", b",\n")

    def end(self) -> bytes:
        return b"\n]}\n"


def meta_of(request: Request, models: Iterable[ModelInfo]) -> dict[str, object]:
    """What reproduces a run."""
    settings = to_builtins(request)
    internal = ("type", "same_vocabulary", "detail")
    return {
        "version": __version__,
        "command": request.analysis,
        "models": [{key: value for key, value in to_builtins(info).items() if key not in internal} for info in models],
        "units": unit_name(settings.get("bits", False)),
        "settings": {key: value for key, value in settings.items() if key not in internal},
    }


def as_dicts(fields: list[str], columns: Columns) -> list[dict[str, Any]]:
    cells = spread(list(map(columns.get, fields)), columns)
    return [dict(zip(fields, row, strict=True)) for row in zip(*cells, strict=True)]


FORMATS: dict[str, type[Format]] = {"tsv": Tsv, "csv": Csv, "jsonl": Jsonl, "json": Json}
