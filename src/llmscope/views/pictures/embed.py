from collections.abc import Iterator, Sequence
from functools import partial

from llmscope.schema.embed import Embed, Embedding, Point, Positions
from llmscope.schema.records import Answer
from llmscope.schema.vectors import Nearest
from llmscope.views.drawing import subjects
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import Canvas, Line, faint, heading, line, prose, side_by_side, strong, width_of
from llmscope.views.drawing.numbers import counted, decimal, rough_percent
from llmscope.views.drawing.scatter import SHARED, Dot, Scatter
from llmscope.views.pictures import Picture
from llmscope.views.pictures.nearest import nearest

Reply = Embedding | Nearest | Point | Positions
SPREAD = 2.5  # the scale's ends, in root mean squares of the first vector
LABEL = 20  # cells; points with longer names are numbered, and the names listed below
LISTED = 40
WAVES = 20  # dimensions of the position vectors that are drawn


class View(Picture[Embed, Reply]):
    def __init__(self, request: Embed, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._scales: dict[str, tuple[Scale, int]] = {}  # by model, so that its words can be compared
        self._points: dict[str, list[Point]] = {}

    def draw(self, answer: Answer[Reply]) -> Iterator[Line]:
        if lists := [(self.name(model), result) for model, result in answer.answered if isinstance(result, Nearest)]:
            yield from nearest(lists, self.canvas)
        for nth, (model, result) in enumerate(answer.answered):
            if isinstance(result, Embedding):
                yield from self._strip(model, result)
            elif isinstance(result, Point):
                self._points.setdefault(model, []).append(result)
            elif isinstance(result, Positions):
                yield from [[]] * bool(nth)
                title = line(strong(f"{len(result.norms):,} position vectors"))
                yield from heading(title, self.name(model), self.canvas.width)
                yield from (_path if result.plane else _waves)(result, self.canvas)

    def finish(self) -> Iterator[Line]:
        if self._points:
            yield from side_by_side([partial(self._plot, model) for model in self._points], self.canvas, 60)
        for model, (scale, size) in self._scales.items():
            yield []
            yield from _legend(scale, self.canvas)
            yield from prose(f"One cell for each of the {size:,} dimensions of {self.name(model)}.", self.canvas.width)

    def _strip(self, model: str, result: Embedding) -> Iterator[Line]:
        values, subject = result.vector.flat(), result.subject
        end = float(f"{SPREAD * result.norm / len(values) ** 0.5:.2g}") or 1.0
        scale, _ = self._scales.setdefault(model, (Scale(self.canvas, -end, end), len(values)))
        across = next((count for count in (128, 96, 64, 32, 16, 8) if count + 5 <= self.canvas.width), 4)
        ids = subject.tokens.ids
        listed = f"ids {' '.join(map(str, ids))}" if len(ids) <= 6 else counted(len(ids), "token")
        made_of = [] if subject.kind == "sentence" else [f"id {ids[0]}" if len(ids) == 1 else f"mean of {listed}"]
        facts = [*subjects.origin(subject, result.layer), *made_of, f"norm {decimal(result.norm, 3)}", self.name(model)]
        width = min(self.canvas.width, across + 5)
        yield from heading(subjects.name(subject, width), " · ".join(facts), width)
        for start in range(0, len(values), across):
            yield line(faint(f"{start:>4} "), [scale.cell(value, 1) for value in values[start : start + across]])

    def _plot(self, model: str, canvas: Canvas) -> Iterator[Line]:
        points = self._points[model]
        names = [subjects.name(point.subject, max(LABEL + 1, canvas.width - 5), style="") for point in points]
        numbered = max(map(width_of, names)) > min(LABEL, canvas.width // 2)
        labels = [str(point.input) for point in points] if numbered else list(map(subjects.plain, names))
        settings = [*subjects.origin(points[0].subject, points[0].layer), self.name(model)]
        yield from heading(line(strong(counted(len(points), "vector"))), " · ".join(settings), canvas.width)
        dots = [Dot(point.x, point.y, label) for point, label in zip(points, labels, strict=True)]
        yield from _plane(dots, points[0].shares, canvas)
        if numbered:
            yield []
            digits = len(labels[:LISTED][-1])
            for label, point in zip(labels, points[:LISTED], strict=False):
                yield line(faint(f"{label:>{digits}} "), subjects.name(point.subject, canvas.width - digits - 1, ""))
            if len(points) > LISTED:
                yield from prose(f"… and {len(points) - LISTED:,} more; -f tsv lists them.", canvas.width)


def _plane(dots: Sequence[Dot], shares: tuple[float, float], canvas: Canvas) -> Iterator[Line]:
    scatter = Scatter(dots, canvas)
    yield from scatter.draw()
    across, up = map(rough_percent, shares)
    remarks = [f"PCA keeps {across} of the variance across and {up} up, both to one scale."]
    remarks += [f"{SHARED} is several points."] * scatter.crowded
    remarks += [f"No room for {counted(scatter.unlabelled, 'label')}; -f tsv has all."] * bool(scatter.unlabelled)
    yield from prose(" ".join(remarks), canvas.width)


def _path(result: Positions, canvas: Canvas) -> Iterator[Line]:
    """The positions in order make a curve, with about ten of them numbered."""
    assert result.plane
    last = len(result.norms) - 1
    every = max(1, 1 << last.bit_length() >> 3)
    points = enumerate(zip(result.plane.xs, result.plane.ys, strict=True))
    dots = [Dot(x, y, str(at) if at % every == 0 or at == last else "") for at, (x, y) in points]
    return _plane(dots, result.plane.shares, canvas)


def _waves(result: Positions, canvas: Canvas) -> Iterator[Line]:
    """Each of the dimensions that vary most is a row, which runs through the positions."""
    count, size = result.vectors.shape
    numbers, dimensions = memoryview(result.vectors.data).cast("f"), result.busiest[:WAVES]
    every = 1 << (-(-count // min(128, canvas.width - 5)) - 1).bit_length()  # a power of 2, for round labels
    rows = [list(numbers[dimension :: size * every]) for dimension in dimensions]
    sizes = sorted(abs(value) for row in rows for value in row)
    end = float(f"{sizes[len(sizes) * 98 // 100]:.2g}") or 1.0
    scale = Scale(canvas, -end, end)
    marks = "".join(str(at * every).ljust(8) for at in range(0, len(rows[0]) - 4, 8))
    yield []
    yield [faint(f" dim {marks}".rstrip())]
    for dimension, row in zip(dimensions, rows, strict=True):
        yield line(faint(f"{dimension:>4} "), [scale.cell(value, 1) for value in row])
    yield []
    yield from _legend(scale, canvas)
    columns = "each position" if every == 1 else f"one position in {every}"
    yield from prose(
        f"The {len(rows)} of {size:,} dimensions that vary most, with a column for {columns}. "
        f"Norms go from {decimal(min(result.norms))} to {decimal(max(result.norms))}.",
        canvas.width,
    )


def _legend(scale: Scale, canvas: Canvas) -> Iterator[Line]:
    legend = scale.legend(f"≤ {scale.low:g}", f"≥ {scale.high:g}")
    yield from [legend] if width_of(legend) <= canvas.width else [legend[:-1], legend[-1:]]
