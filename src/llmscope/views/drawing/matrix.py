"""A heatmap with labelled rows, at whatever size fits."""

import math
from collections.abc import Callable, Iterator, Sequence

from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, Span, clipped, faint, line, padded, width_of

LABEL = 16  # cells at most for a row's label
NUMBERED = 5  # the width of a cell that has its value written in it
MOST_CELLS = 100  # along a side; more than that is pooled
Pool = Callable[[list[list[float]]], float]


def mean(block: list[list[float]]) -> float:
    return math.fsum(map(sum, block)) / sum(map(len, block))


class Matrix:
    """`values[row]` may be shorter than the row count, as in a triangle. Columns have the rows' labels.

    With `long_labels`, the rows' labels are at most that wide, and the columns only have their numbers.
    """

    def __init__(
        self,
        labels: Sequence[str],
        values: list[list[float]],
        canvas: Canvas,
        pool: Pool = mean,
        first: int = 0,
        long_labels: int = 0,
    ):
        self._first, self._numbered = first, bool(long_labels)
        size = len(labels)
        self._digits = len(str(size + first - 1))
        most = long_labels or min(LABEL, max(canvas.width // 5, 3))
        self._label = min(most, max(width_of(line(label)) for label in labels))
        if size > min(MOST_CELLS, canvas.width - self._digits - self._label - 2):
            self._label = most  # pooled rows have several labels each
        room = max(1, canvas.width - self._digits - self._label - 2)
        self.group = -(-size // min(room, MOST_CELLS))  # rows and columns to a cell
        self.labels, self.values = list(labels), values
        if self.group > 1:
            starts = range(0, size, self.group)
            self.labels = ["".join(labels[start : start + self.group]) for start in starts]
            self.values = [
                [pool([row[left : left + self.group] for row in rows]) for left in range(0, len(rows[-1]), self.group)]
                for rows in (values[top : top + self.group] for top in starts)
            ]
        widest = NUMBERED + 1 if long_labels else max(NUMBERED + 1, min(self._label + 1, 10))
        self._cell = min(room // len(self.labels), widest)
        if self._cell < NUMBERED:
            self._cell = min(self._cell, 3)

    def draw(self, scale: Scale) -> Iterator[Line]:
        margin = Span(" " * (self._digits + self._label + 2))
        for header in self._headers():
            yield [margin, *header]
        for at, (label, row) in enumerate(zip(self.labels, self.values, strict=True)):
            name = padded(clipped(line(label), self._label), self._label)
            cells = [scale.cell(value, self._cell, written(value) if self._cell >= NUMBERED else "") for value in row]
            yield line(faint(f"{self._first + at * self.group:>{self._digits}} "), name, " ", cells)

    def _headers(self) -> Iterator[Line]:
        count, cell = len(self.labels), self._cell
        if cell < NUMBERED:
            every = next(step for step in (1, 2, 5, 10) if step * cell > self._digits)
            marks = [str(self._first + at * self.group).ljust(every * cell) for at in range(0, count, every)]
            yield [faint("".join(marks if every == 1 or count % every == 0 else marks[:-1]).rstrip())]
            return
        if self._numbered:
            yield [faint(str(self._first + at * self.group).center(cell)) for at in range(count)]
            return
        # Labels that are wider than a cell alternate between two lines.
        tiers = 1 if all(width_of(line(label)) < cell for label in self.labels) else 2
        for tier in range(tiers):
            header = line(" " * (cell * tier))
            for at in range(tier, count, tiers):
                room = cell * min(tiers, count - at)
                label = clipped(line(self.labels[at]), room - (at < count - 1))
                header += padded(line(" " * max(0, (cell - width_of(label)) // 2), label), room)
            yield header


def written(value: float) -> str:
    """Two decimals in four cells at most."""
    text = f"{value:.2f}"
    return "1.0" if text == "1.00" else "-1" if text == "-1.00" else text.replace("-0.00", "0.00").replace("0.", ".")
