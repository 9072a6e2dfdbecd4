"""A quantity over time: a line, dots and named levels on one pair of axes. None needs colour to be told apart."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import fmean

from llmscope.views.drawing.lines import ACCENT, FAINT, MARKED, Line, Span, faint, line

Point = tuple[int, float]  # x runs from 0
HEIGHT, MARGIN = 11, 4  # cells; the margin holds the y axis's numbers
LEAST_SPAN = 0.05  # of y, so that those numbers differ
STROKE, DOT, LEVEL = Span("─", ACCENT), Span("●", MARKED), Span("┈", FAINT)


class Curve:
    """`points` that share a column are averaged. The y axis spans the line, the `dots` and the values `included`."""

    def __init__(
        self, points: Sequence[Point], dots: Sequence[Point], included: Sequence[float], end: int, width: int
    ) -> None:
        self._end, self._columns = end, max(2, width - MARGIN - 2)
        by_column = groupby(points, lambda point: self._column(point[0]))
        self._line = list(_filled([(column, fmean(y for _, y in same)) for column, same in by_column]))
        self._dots = [(self._column(x), y) for x, y in dots]
        values = [*(y for _, y in self._line + self._dots), *included]
        self._high = max(values)
        self._span = max(self._high - min(values), LEAST_SPAN)

    def reaches(self, y: float) -> bool:
        return 0 <= self._high - y <= self._span

    def lines(self, levels: Sequence[tuple[str, float]], unit: str) -> Iterator[Line]:
        """Levels beyond the axis are left out. `unit` is what x counts."""
        grid = [[Span(" ")] * self._columns for _ in range(HEIGHT)]
        named_rows = [(name, self._row(level)) for name, level in levels if self.reaches(level)]
        for _, row in named_rows:
            grid[row] = [LEVEL] * self._columns
        for column, row, mark in _strokes([(column, self._row(y)) for column, y in self._line]):
            grid[row][column] = Span(mark, STROKE.style)
        for column, y in self._dots:
            grid[self._row(y)][column] = DOT
        for name, row in named_rows:  # each as far right as nothing else is drawn
            at = "".join(cell.text for cell in grid[row]).rfind(LEVEL.text * (len(name) + 2))
            if name and at >= 0:
                grid[row][at + 1 : at + len(name) + 2] = map(faint, f" {name}")

        for row, cells in enumerate(grid):
            y = self._high - self._span * row / (HEIGHT - 1)
            number = f"{y:z.2f}" if abs(y) < 9.995 else f"{y:.1f}" if y < 99.95 else f"{y:.0f}"
            runs = groupby(cells, lambda cell: cell.style)
            axis = f"{'':>{MARGIN}} │" if row % 2 else f"{number:>{MARGIN}} ┤"
            yield line(faint(axis), [Span("".join(cell.text for cell in run), style) for style, run in runs])
        end = f" {unit} {self._end:,}"
        yield line(faint(f"{'':>{MARGIN}} └{'─' * (self._columns - len(end))}{end}"))

    def _column(self, x: int) -> int:
        return round(x / self._end * (self._columns - 1))

    def _row(self, y: float) -> int:
        return round((self._high - y) / self._span * (HEIGHT - 1))


def _filled(points: list[Point]) -> Iterator[Point]:
    """A value for every column between the first and the last."""
    yield from points[:1]
    for (left, start), (right, stop) in pairwise(points):
        for column in range(left + 1, right + 1):
            yield column, start + (stop - start) * (column - left) / (right - left)


def _strokes(cells: list[tuple[int, int]]) -> Iterator[tuple[int, int, str]]:
    """The column, row and character of each piece of an unbroken line. Rows count downwards."""
    for (_, before), (column, row) in pairwise(cells[:1] + cells):
        if row == before:
            yield column, row, STROKE.text
            continue
        yield column, before, "╮" if row > before else "╯"
        yield from ((column, between, "│") for between in range(min(row, before) + 1, max(row, before)))
        yield column, row, "╰" if row > before else "╭"
