"""A heatmap with labelled rows and columns and text in its cells. Columns that do not fit go on below."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    MARKED,
    Canvas,
    Cell,
    Line,
    Span,
    clipped,
    ending,
    faint,
    line,
    padded,
    width_of,
)
from llmscope.views.drawing.numbers import Valued, valued
from llmscope.views.drawing.tokens import divided


class Strip(NamedTuple):
    """One column. Its cells are all equally wide."""

    titles: Sequence[Cell]  # a line each
    cells: Sequence[Line]


def grid(labels: Sequence[str], strips: Sequence[Strip], width: int) -> Iterator[Line]:
    """`labels` name the lines of titles, and then the rows."""
    margin = max(map(len, labels))
    sizes = [width_of(strip.cells[0]) for strip in strips]
    room = width - margin - 1
    fewest = len(_bands(sizes, room))
    while room > max(sizes) and len(_bands(sizes, room - 1)) == fewest > 1:  # as even as they can be
        room -= 1
    for nth, band in enumerate(_bands(sizes, room)):
        if nth:
            yield []
        columns = [[*(_title(title, width_of(cells[0])) for title in titles), *cells] for titles, cells in strips[band]]
        for label, *cells in zip(labels, *columns, strict=True):
            yield line(faint(f"{label:>{margin}} "), *cells)


def _bands(sizes: list[int], room: int) -> list[slice]:
    starts, used = [0], 0
    for at, size in enumerate(sizes):
        if used and used + size > room:
            starts.append(at)
            used = 0
        used += size
    return [slice(*ends) for ends in pairwise([*starts, len(sizes)])]


def _title(title: Cell, width: int) -> Line:
    return padded(clipped(line(title), width), width)


def tile(text: str, number: str, value: float, width: int, scale: Scale, canvas: Canvas) -> Line:
    """Text on the left and a number on the right, on the value's colour or after its shade. Only the text is cut.

    The tile stands for the number, or for the value if the number is only a mark.
    """
    room = width - len(number) - 2
    words = "".join(span.text for span in padded(clipped(line(text), room), room))
    if canvas.colour:
        exact = number.exact if isinstance(number, Valued) else value
        return [Span(valued(f" {words}{number} ", exact), scale.style(value))]
    return [Span(f"{scale.shade(value)}{words}{number} ")]


def prompt_line(pieces: Sequence[bytes], outcome: str, width: int) -> Line:
    """The│end│of│a│prompt ▸ outcome"""
    after = clipped([Span(f" ▸ {outcome}", MARKED)], width // 2)
    return line(ending(divided(pieces[-width:]), width - width_of(after)), after)
