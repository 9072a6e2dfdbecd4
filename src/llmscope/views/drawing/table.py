"""A table that keeps each row on one line and never cuts a number.

Rich's own Table would do both, and takes about a millisecond for each row.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmscope.views.drawing.heat import bar
from llmscope.views.drawing.lines import ACCENT, FAINT, Cell, Line, Span, clipped, faint, line, padded, width_of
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
    lines = [[cell if isinstance(cell, Bar) else line(cell) for cell in column.cells] for column in shown]
    natural = [
        MOST_BAR
        if column.kind == "bars"
        else max(width_of(cell) for cell in [line(column.title), *cells] if isinstance(cell, list))
        for column, cells in zip(shown, lines, strict=True)
    ]
    gap = Span(" " * GAP)

    def row(cells: Sequence[Line | Bar], widths: dict[int, int]) -> Line:
        spans: Line = []
        last = max(widths)
        for at, size in widths.items():
            cell, numeric = cells[at], shown[at].kind == "number"
            drawn = (
                [bar(cell.share, size, cell.style)]
                if isinstance(cell, Bar)
                else cell
                if numeric
                else _shortened(cell, size)
            )
            spans += drawn if at == last and not numeric else padded(drawn, size, right=numeric)
            spans.append(gap)
        return spans[:-1]

    for nth, widths in enumerate(_stacked(_fitted(shown, natural, width), width)):
        if nth:
            yield []
        if any(column.title for column in shown):
            yield row([[faint(column.title)] for column in shown], widths)
        yield from (row(cells, widths) for cells in zip(*lines, strict=True))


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
    least = {"number": room * 100, "text": 2 * LEAST_TEXT, "bars": LEAST_BAR}
    widths = {at: min(natural[at], least[column.kind]) for at, column in enumerate(columns)}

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
