"""A heatmap whose axes are just numbered, and need not be equally long."""

from collections.abc import Iterator

from llmscope.schema.calc import Matrix
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, faint, line, prose, width_of

MOST_ROWS = 64


def heatmap(
    down: str, across: str, values: Matrix, low: float, high: float, canvas: Canvas, first: int = 0
) -> Iterator[Line]:
    """What does not fit is sampled, not averaged: the mean of a quick wave would show as no wave at all."""
    scale, count = Scale(canvas, low, high), max(map(len, values))
    margin = max(len(down), len(str(first + len(values)))) + 1
    room = max(1, canvas.width - margin)
    row_step, step = -(-len(values) // MOST_ROWS), -(-count // room)
    step += step > 1 and step % 2  # even, so that sines and cosines do not take turns
    numbered = max(len(f"{value:.2f}") for value in (low, high)) + 2
    cell = numbered if numbered * count <= room else min(3, room // -(-count // step))
    every = next(every for every in (1, 2, 4, 8) if every * cell > len(str(count - 1)))

    marks = [str(at) for at in range(0, count, step * every)]
    header = "".join(mark.center(cell) if every == 1 else mark.ljust(every * cell) for mark in marks).rstrip()
    yield line(" " * margin, faint(across))
    yield line(faint(down.ljust(margin) + (header if len(header) <= room else header.rpartition(" ")[0])))
    for at in range(0, len(values), row_step):
        cells = [scale.cell(value, cell, f"{value:z.2f}" if cell == numbered else "") for value in values[at][::step]]
        yield line(faint(f"{first + at:>{margin - 1}} "), cells)
    legend = scale.legend(f"{low:.3g}", f"{high:.3g}")
    yield []
    yield line(" " * margin * (width_of(legend) <= room), legend)
    for name, every_nth in ((down, row_step), (across, step)):
        if every_nth > 1:
            yield from prose(f"One {name} in {every_nth} is drawn; -f tsv lists them all.", canvas.width)
