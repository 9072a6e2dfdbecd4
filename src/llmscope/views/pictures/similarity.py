import heapq
import math
from collections.abc import Iterator
from functools import partial

from llmscope.schema.records import Answer
from llmscope.schema.similarity import Cosines, Similarity
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    MARKED,
    STRONG,
    Canvas,
    Line,
    Span,
    faint,
    heading,
    line,
    prose,
    side_by_side,
    strong,
)
from llmscope.views.drawing.matrix import Matrix
from llmscope.views.drawing.numbers import counted, decimal
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture

LISTED_PAIRS = 5


class View(Picture[Similarity, Cosines]):
    def __init__(self, request: Similarity, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._words: dict[str, list[Cosines]] = {}

    def draw(self, answer: Answer[Cosines]) -> list[Line]:
        for model, result in answer.answered:
            self._words.setdefault(model, []).append(result)
        return []

    def finish(self) -> Iterator[Line]:
        comparable = {model: words for model, words in self._words.items() if len(words) > 1}
        if comparable:
            blocks = [
                partial(self._pair if len(words) == 2 else self._grid, model) for model, words in comparable.items()
            ]
            yield from side_by_side(blocks, self.canvas, max(36, 14 + 6 * max(map(len, comparable.values()))))

    def _pair(self, model: str, canvas: Canvas) -> Iterator[Line]:
        a, b = self._words[model]
        [cosine] = a.cosines.flat()
        words = line(divided(a.tokens.pieces, STRONG), faint("  and  "), divided(b.tokens.pieces, STRONG))
        half = max(2, min(24, (canvas.width - 6) // 2))
        yield from heading(words, self.name(model), min(canvas.width, 2 * half + 6))
        yield []
        yield line("cosine ", strong(decimal(cosine, 4)))
        if not math.isnan(cosine):
            axis = [faint("┼" if at == half else "─") for at in range(2 * half + 1)]
            axis[round((cosine + 1) * half)] = Span("●", MARKED)
            yield line(faint("-1 "), axis, faint(" 1"))

    def _grid(self, model: str, canvas: Canvas) -> Iterator[Line]:
        words = self._words[model]
        labels = ["".join(span.text for span in divided(word.tokens.pieces)) for word in words]
        upper = [word.cosines.flat() for word in words]
        rows = [[upper[j][i - j - 1] for j in range(i)] + [1.0] + upper[i] for i in range(len(words))]
        known = [cosine for row in upper for cosine in row if not math.isnan(cosine)] or [0.0]
        # Cosines in one model crowd together, so the scale spans those that occur.
        scale = Scale(canvas, min(known), max(known))
        matrix = Matrix(labels, rows, canvas, first=1)

        yield from heading(line(strong(f"Cosines of {counted(len(words), 'word')}")), self.name(model), canvas.width)
        yield []
        yield from matrix.draw(scale)
        yield []
        yield scale.legend(decimal(scale.low), f"≥ {decimal(scale.high)}")
        if matrix.group > 1:
            yield from prose(f"Each cell is the mean of {matrix.group} words against {matrix.group}.", canvas.width)
        if len(words) > 10:
            floor = heapq.nlargest(LISTED_PAIRS, known)[-1]
            near = [(c, i, j) for i, row in enumerate(upper) for j, c in enumerate(row, i + 1) if c >= floor]
            pairs = sorted(near, key=lambda pair: -pair[0])[:LISTED_PAIRS]
            yield []
            columns = [
                text("closest", [labels[i] for _, i, _ in pairs]),
                text("", [labels[j] for _, _, j in pairs]),
                Column("cosine", [decimal(cosine, 4) for cosine, _, _ in pairs]),
            ]
            yield from table(columns, canvas.width)
