"""Labelled points on a plane, with both axes to one scale, so that distances can be trusted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmscope.views.drawing.lines import ACCENT, MARKED, Canvas, Line, Span, faint, line, width_of
from llmscope.views.drawing.numbers import valued

MOST_COLUMNS, MOST_ROWS = 110, 23
TALLER = 2  # a terminal's cell is about twice as tall as it is wide
ALONE, SHARED = "●", "◉"


class Dot(NamedTuple):
    x: float
    y: float
    label: str  # with none, the dot is small, and labelled dots cover it


class Scatter:
    def __init__(self, dots: Sequence[Dot], canvas: Canvas) -> None:
        xs, ys = [dot.x for dot in dots], [dot.y for dot in dots]
        inner = min(canvas.width - 2, MOST_COLUMNS)
        margin = min(inner // 6, 2 + max(width_of(line(dot.label)) for dot in dots))  # for the outermost labels
        across = max(1, inner - 2 * margin - 1)
        unit = max((max(xs) - min(xs)) / across, (max(ys) - min(ys)) / (TALLER * (MOST_ROWS - 1))) or 1.0
        middle, top = (max(xs) + min(xs)) / 2, max(ys)

        def place(x: float, y: float) -> tuple[int, int]:
            return 1 + round((top - y) / (TALLER * unit)), round((inner - 1) / 2 + (x - middle) / unit)

        self._origin, self._columns = place(0, 0), inner
        self._rows = place(0, min(ys))[0] + 2
        self._cells: dict[tuple[int, int], Span] = {}  # a label's later cells hold empty spans
        labelled = [(dot, place(dot.x, dot.y)) for dot in dots if dot.label]
        for dot, at in labelled:
            self._cells[at] = Span(SHARED if at in self._cells else valued(ALONE, (dot.x, dot.y)), MARKED)
        self.crowded = len(self._cells) < len(labelled)
        self.unlabelled = sum(not self._label(dot.label, *at) for dot, at in labelled)
        for dot in dots:
            self._cells.setdefault(place(dot.x, dot.y), Span(valued("•", (dot.x, dot.y)), ACCENT))

    def _label(self, label: str, row: int, column: int) -> bool:
        """Write a label in the first free place that touches its dot, with a free cell at its far ends."""
        size = width_of(line(label))
        beside = [(row, column + 1), (row, column - size)]
        lefts = (column - size // 2, column, column - size + 1)
        for at_row, left in beside + [(row + step, left) for left in lefts for step in (-1, 1)]:
            needed = {(at_row, each) for each in range(left - 1, left + size + 1)} - {(row, column)}
            if left >= 0 and left + size <= self._columns and needed.isdisjoint(self._cells):
                self._cells |= {(at_row, left + step): Span("" if step else label) for step in range(size)}
                return True
        return False

    def draw(self) -> Iterator[Line]:
        """Ticks on the frame mark x = 0 and y = 0."""
        zero_row, zero_column = self._origin

        def edge(left: str, tick: str, right: str) -> Line:
            return [faint(left + "".join(tick if at == zero_column else "─" for at in range(self._columns)) + right)]

        yield edge("┌", "┬", "┐")
        for row in range(self._rows):
            cells = [self._cells.get((row, column), Span(" ")) for column in range(self._columns)]
            yield [faint("├" if row == zero_row else "│"), *cells, faint("┤" if row == zero_row else "│")]
        yield edge("└", "┴", "┘")
