from collections.abc import Iterator

from llmscope.schema.embed import Embed, Embedding
from llmscope.schema.records import Answer
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import STRONG, Canvas, Line, faint, heading, line, prose
from llmscope.views.drawing.numbers import decimal
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture

SPREAD = 2.5  # the scale's ends, in root mean squares of the first vector


class View(Picture[Embed, Embedding]):
    def __init__(self, request: Embed, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._scales: dict[str, tuple[Scale, int]] = {}  # by model, so that its words can be compared

    def draw(self, answer: Answer[Embedding]) -> Iterator[Line]:
        for model, result in answer.answered:
            values, ids = result.vector.flat(), result.tokens.ids
            end = float(f"{SPREAD * result.norm / len(values) ** 0.5:.2g}") or 1.0
            scale, _ = self._scales.setdefault(model, (Scale(self.canvas, -end, end), len(values)))
            listed = " ".join(map(str, ids[:8])) + (" …" if len(ids) > 8 else "")
            facts = [
                f"id {listed}" if len(ids) == 1 else f"mean of ids {listed}",
                f"norm {decimal(result.norm, 3)}",
                self.name(model),
            ]
            across = self._across
            yield from heading(
                divided(result.tokens.pieces, STRONG), " · ".join(facts), min(self.canvas.width, across + 5)
            )
            for start in range(0, len(values), across):
                yield line(faint(f"{start:>4} "), [scale.cell(value, 1) for value in values[start : start + across]])

    def finish(self) -> Iterator[Line]:
        for model, (scale, size) in self._scales.items():
            yield []
            yield scale.legend(f"≤ {scale.low:g}", f"≥ {scale.high:g}")
            yield from prose(f"One cell for each of the {size:,} dimensions of {self.name(model)}.", self.canvas.width)

    @property
    def _across(self) -> int:
        return next((count for count in (128, 96, 64, 32, 16, 8) if count + 5 <= self.canvas.width), 4)
