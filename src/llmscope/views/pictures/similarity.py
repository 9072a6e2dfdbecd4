import heapq
import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

from llmscope.schema.records import Answer
from llmscope.schema.similarity import Chance, Cosines, Similarity, Working
from llmscope.schema.vectors import Nearest, Subject
from llmscope.views.drawing import subjects, vector_formulas
from llmscope.views.drawing.heat import Scale, bar
from llmscope.views.drawing.lines import (
    ACCENT,
    MARKED,
    Canvas,
    Line,
    Span,
    faint,
    heading,
    line,
    padded,
    prose,
    side_by_side,
    strong,
    width_of,
)
from llmscope.views.drawing.matrix import NUMBERED, Matrix, written
from llmscope.views.drawing.numbers import counted, decimal
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.pictures import Picture
from llmscope.views.pictures.nearest import nearest

LISTED_PAIRS = 5
LAYERED_PAIRS = 45  # those of ten texts


class View(Picture[Similarity, Cosines | Nearest]):
    def __init__(self, request: Similarity, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._texts: dict[str, list[Cosines]] = {}
        # A table's pairs take a line each, unless there is more to show than one cosine.
        self._listing = request.pairs and not (request.explain or request.layer == "all")

    @property
    def spaced(self) -> bool:
        return not self._listing

    def draw(self, answer: Answer[Cosines | Nearest]) -> Iterator[Line]:
        if lists := [(self.name(model), result) for model, result in answer.answered if isinstance(result, Nearest)]:
            yield from nearest(lists, self.canvas)
        results = [(model, result) for model, result in answer.answered if isinstance(result, Cosines)]
        if not self.request.pairs:
            for model, result in results:
                self._texts.setdefault(model, []).append(result)
        elif self._listing:
            yield from self._listed(results)
        elif blocks := [
            partial(self._pair, model, result, result.partner) for model, result in results if result.partner
        ]:
            yield from side_by_side(blocks, self.canvas, 68 if self.request.explain else 36)

    def finish(self) -> Iterator[Line]:
        blocks, least = [], 68 if self.request.explain else 36
        for model, texts in self._texts.items():
            if len(texts) == 2:
                blocks.append(partial(self._pair, model, texts[0], texts[1].subject))
            elif len(texts) > 2:
                blocks.append(partial(self._layered if self.request.layer == "all" else self._grid, model))
                least = max(least, 14 + 6 * len(texts), 68 * (texts[0].subject.kind != "table"))
        if blocks:
            yield from side_by_side(blocks, self.canvas, least)

    def _settings(self, model: str, result: Cosines) -> str:
        layer = None if self.request.layer == "all" else result.layers[0]
        return " · ".join([*subjects.origin(result.subject, layer), self.name(model)])

    def _listed(self, results: list[tuple[str, Cosines]]) -> Iterator[Line]:
        """Rows are drawn as they come, so the columns' widths cannot depend on them."""
        width, models = min(self.canvas.width, 140), self.request.models
        named = min(14, max(len(self.name(model)) for model in models)) + 2 if len(models) > 1 else 0
        bars_width = 0 if width < 60 else 10
        each = max(2, (width - 11 - named - (bars_width + 1) * bool(bars_width)) // 2)

        def row(model: str, a: Line, b: Line, cosine: Line) -> Line:
            lead = padded([faint(model[: named - 2])], named) if named else []
            return line(lead, padded(a, each + 2), padded(b, each + 2), padded(cosine, 7, right=True))

        if self.first:
            if not named:
                yield from heading(line(strong("Pairs")), self._settings(*results[0]), width)
                yield []
            yield row("model", [faint("a")], [faint("b")], [faint("cosine")])
        for model, result in results:
            if result.partner:
                [cosine] = result.cosines.flat()
                a, b = (subjects.name(subject, each, "") for subject in (result.subject, result.partner))
                drawn = line(" ", bar(cosine, bars_width)) if bars_width else []
                yield line(row(self.name(model), a, b, line(decimal(cosine, 4))), drawn)

    def _pair(self, model: str, result: Cosines, other: Subject, canvas: Canvas) -> Iterator[Line]:
        a, b = (subjects.name(subject, canvas.width - 2) for subject in (result.subject, other))
        half = max(2, min(24, (canvas.width - 6) // 2))
        width = canvas.width if result.working else min(canvas.width, 2 * half + 6)
        if width_of(a + b) + 7 <= min(width, 54) and other.around is None:
            yield from heading(line(a, faint("  and  "), b), self._settings(model, result), width)
        else:
            title = "Cosine through the layers" if self.request.layer == "all" else "Two texts"
            yield from heading(line(strong(title)), self._settings(model, result), width)
            yield from (line(faint(letter), name) for letter, name in (("a ", a), ("b ", b)))
        yield []
        cosines = result.cosines.flat()
        if self.request.layer == "all":
            columns = [
                Column("layer", list(map(str, result.layers))),
                Column("cosine", [decimal(cosine, 4) for cosine in cosines]),
                bars(list(map(Bar, cosines))),
            ]
            yield from table(columns, canvas.width)
        elif result.working:
            yield from _explained(result.subject, other, result.working, canvas)
            yield []
            yield from _axis(cosines[0], half, result.working.chance)
            yield from _chance(result.subject, result.working.chance, canvas)
        else:
            yield line("cosine ", strong(decimal(cosines[0], 4)))
            yield from _axis(cosines[0], half)

    def _grid(self, model: str, canvas: Canvas) -> Iterator[Line]:
        texts = self._texts[model]
        count, first = len(texts), texts[0].subject
        are_words = first.around is None and all(len(each.subject.text.split()) == 1 for each in texts)
        room = max(canvas.width // 3, canvas.width - (NUMBERED + 1) * count - len(str(count)) - 2)
        labels = [subjects.plain(subjects.name(each.subject, room)) for each in texts]
        upper = [each.cosines.flat() for each in texts]
        rows = [[upper[j][i - j - 1] for j in range(i)] + [1.0] + upper[i] for i in range(count)]
        known = _known(upper)
        # Cosines in one model crowd together, so the scale spans those that occur.
        scale = Scale(canvas, min(known), max(known))
        matrix = Matrix(labels, rows, canvas, first=1, long_labels=0 if are_words else room)

        noun = "word" if are_words else "text"
        title = line(strong(f"Cosines of {counted(count, noun)}"))
        yield from heading(title, self._settings(model, texts[0]), canvas.width)
        yield []
        yield from matrix.draw(scale)
        yield []
        yield scale.legend(decimal(scale.low), f"≥ {decimal(scale.high)}")
        if matrix.group > 1:
            yield from prose(f"Each cell is the mean of {matrix.group} {noun}s against {matrix.group}.", canvas.width)
        if count > 10:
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

    def _layered(self, model: str, canvas: Canvas) -> Iterator[Line]:
        """The texts by number, then a row of layers for each pair of them."""
        texts = self._texts[model]
        every = (
            (i, j, cosines) for i, each in enumerate(texts, 1) for j, cosines in enumerate(each.cosines.rows(), i + 1)
        )
        pairs, depth = list(islice(every, LAYERED_PAIRS)), len(texts[0].layers)
        names = [f"{i}·{j}" for i, j, _ in pairs]
        margin = max(5, *map(len, names)) + 1
        stride = -(-depth // max(1, canvas.width - margin))
        layers = range(0, depth, stride)
        cell = max(1, min(NUMBERED, (canvas.width - margin) // len(layers)))
        known = _known([cosines for _, _, cosines in pairs])
        scale = Scale(canvas, min(known), max(known))

        yield from heading(line(strong("Cosines through the layers")), self.name(model), canvas.width)
        yield []
        for number, each in enumerate(texts[: max(j for _, j, _ in pairs)], 1):
            yield line(faint(f"{number:>2} "), subjects.name(each.subject, canvas.width - 3, ""))
        yield []
        step = 1 if cell > 2 else 4
        marks = (str(at).center(cell) if step == 1 else str(at).ljust(step * cell) for at in layers[::step])
        yield [faint(("layer".ljust(margin) + "".join(marks))[: canvas.width].rstrip())]
        for name, (_, _, cosines) in zip(names, pairs, strict=True):
            cells = [scale.cell(cosines[at], cell, written(cosines[at]) * (cell == NUMBERED)) for at in layers]
            yield line(name.ljust(margin), cells)
        yield []
        yield scale.legend(decimal(scale.low), decimal(scale.high))
        if (more := math.comb(len(texts), 2) - len(pairs)) > 0:
            yield from prose(f"… and {counted(more, 'more pair')}; -f tsv lists them.", canvas.width)


def _known(rows: list[list[float]]) -> list[float]:
    return [cosine for row in rows for cosine in row if not math.isnan(cosine)] or [0.0]


def _axis(cosine: float, half: int, chance: Chance | None = None) -> Iterator[Line]:
    def place(value: float) -> int:
        return round((value + 1) * half)

    if not math.isnan(cosine):
        axis = [faint("┼" if at == half else "─") for at in range(2 * half + 1)]
        for at in range(place(chance.low), place(chance.high) + 1) if chance else ():
            axis[at] = Span("▒", ACCENT)
        axis[place(cosine)] = Span("●", MARKED)
        yield line(faint("-1 "), axis, faint(" 1"))


def _explained(a: Subject, b: Subject, working: Working, canvas: Canvas) -> Iterator[Line]:
    labels = [subjects.name(subject, 14, "") for subject in (a, b)]
    first, second = working.vectors.rows()
    return vector_formulas.cosine(labels, first, second, canvas)


def _chance(subject: Subject, chance: Chance, canvas: Canvas) -> list[Line]:
    where = "in this model" if subject.kind == "table" else "in these places" if subject.around else "as the texts"
    sentence = (
        f"Two random tokens {where} score {decimal(chance.mean)} on average, and nine pairs in ten "
        f"score from {decimal(chance.low)} to {decimal(chance.high)} (▒)."
    )
    if chance.below is not None:
        share = math.floor(chance.below * 1000) / 10
        sentence += f" This pair (●) is above {share:g}% of the {chance.pairs:,} that were tried."
    return prose(sentence, canvas.width, "")
