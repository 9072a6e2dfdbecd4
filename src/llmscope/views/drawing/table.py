"""A table that keeps each row on one line and never cuts a number.

Rich's own Table would do both, and takes about a millisecond for each row.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len

from llmscope.views.drawing.heat import bar
from llmscope.views.drawing.lines import ACCENT, FAINT, Cell, Line, Span, clipped, faint, line, width_of
from llmscope.views.escapes import printable

GAP = 2
LEAST_TEXT = 8  # cells that a text column keeps while other columns can still go
LEAST_BAR, MOST_BAR = 4, 24


class Bar(NamedTuple):
    share: float
    style: str = ACCENT


class Column(NamedTuple):
    title: str
    cells: Sequence[Cell | Bar]
    kind: str = "number"  # or "text", which may be cut short, or "bars", which take what room is left
    spare: int = 0  # if there is too little room, columns go from the highest of these down; 0 stays


def text(title: str, cells: Sequence[Cell], spare: int = 0) -> Column:
    return Column(title, cells, "text", spare)


def bars(cells: Sequence[Bar | str], spare: int = 1) -> Column:
    return Column("", cells, "bars", spare)


def table(columns: Sequence[Column | None], width: int) -> Iterator[Line]:
    """The titles, then the rows. A None among the columns is skipped. Numbers that do not fit go below."""
    shown = [column for column in columns if column is not None]
    titled = any(column.title for column in shown)
    cells = [[faint(column.title)] * titled + [*column.cells] for column in shown]
    sizes = list(map(_widths, cells))
    natural = [
        MOST_BAR if column.kind == "bars" else max(each, default=0) for column, each in zip(shown, sizes, strict=True)
    ]
    for nth, widths in enumerate(_stacked(_fitted(shown, natural, width), width)):
        if nth:
            yield []
        drawn = [_drawn(cells[at], sizes[at], shown[at].kind, size, at == max(widths)) for at, size in widths.items()]
        yield from map(list, map(chain.from_iterable, zip(*drawn, strict=True)))


def _widths(cells: list[Cell | Bar]) -> list[int]:
    texts = [cell.text if type(cell) is Span else cell for cell in cells]
    return [
        (len(text) if text.isascii() else cell_len(text))
        if isinstance(text, str)
        else width_of(text)
        if isinstance(text, list)
        else 0
        for text in texts
    ]


def _drawn(cells: list[Cell | Bar], sizes: list[int], kind: str, room: int, last: bool) -> Iterator[Line]:
    """A column's cells, each with the space up to the next column. It may be run for a million rows."""
    spaces = [[Span(" " * count)] if count else [] for count in range(room + GAP + 1)]
    gap = " " * (0 if last else GAP)
    for cell, size in zip(cells, sizes, strict=True):
        if kind == "number" and type(cell) is str:  # nothing to keep apart from the spaces
            yield [Span(" " * (room - size) + cell + gap)]
            continue
        spans = [bar(cell.share, room, cell.style)] if isinstance(cell, Bar) else line(cell)
        if kind == "number":
            yield spaces[room - size] + spans + spaces[len(gap)]
            continue
        if size > room or kind == "bars":
            spans = _shortened(spans, room)
            size = width_of(spans)
        yield spans if last else spans + spaces[room - size + GAP]


def _shortened(cell: Line, width: int) -> Line:
    """Faint text is our own, so digits in it are a number, which goes whole or not at all."""
    kept = clipped(cell, width)
    if kept is not cell and kept[-2].style == FAINT:
        cut, whole = kept[-2].text, cell[len(kept) - 2].text
        if re.match(r"[.,]?\d", whole[len(cut) :]):
            kept[-2] = faint(cut.rstrip("0123456789.,"))
    return kept


def _stacked(widths: dict[int, int], room: int) -> list[dict[int, int]]:
    """The columns in groups that fit. The first, which names the rows, is repeated where there is room."""
    (first, named), *others = widths.items()
    groups = [{first: named}]
    for at, size in others:
        if sum(each + GAP for each in groups[-1].values()) + size > room:
            groups.append({first: named} if named + GAP + size <= room else {})
        groups[-1][at] = size
    return groups


def _fitted(columns: list[Column], natural: list[int], room: int) -> dict[int, int]:
    """The width of each column that is shown, by its index."""
    least = {"text": 2 * LEAST_TEXT, "bars": LEAST_BAR}
    widths = {at: min(natural[at], least.get(column.kind, natural[at])) for at, column in enumerate(columns)}

    def left() -> int:
        return room - sum(widths.values()) - GAP * (len(widths) - 1)

    while left() < 0 and (spare := [at for at in widths if columns[at].spare]):
        del widths[max(spare, key=lambda at: (columns[at].spare, at))]
    texts = [at for at in widths if columns[at].kind == "text"]
    while left() < 0 and (wide := [at for at in texts if widths[at] > 3]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    while left() > 0 and (short := [at for at in widths if widths[at] < natural[at]]):
        widths[min(short, key=widths.__getitem__)] += 1
    return widths


def plain_table(fields: list[str], rows: Sequence[tuple[object, ...]], width: int) -> Iterator[Line]:
    def shown(value: object) -> str:
        return printable(", ".join(value) if isinstance(value, tuple) else "–" if value is None else str(value))

    columns = [
        Column(
            field.replace("_", " "),
            [shown(row[at]) for row in rows],
            "number" if isinstance(rows[0][at], int) else "text",
        )
        for at, field in enumerate(fields)
    ]
    return table(columns, width)
