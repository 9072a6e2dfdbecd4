import math
from collections import Counter
from collections.abc import Iterator

from llmscope.schema.calc.words import MOST_DRAWN, Bag, Bow, Classified, Classify
from llmscope.schema.records import Answer
from llmscope.views.drawing import vector_formulas
from llmscope.views.drawing.heat import Scale
from llmscope.views.drawing.lines import (
    MARKED,
    Canvas,
    Line,
    Span,
    as_many_as_fit,
    clipped,
    faint,
    heading,
    line,
    padded,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.matrix import Matrix
from llmscope.views.drawing.numbers import counted, percent, whole
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.escapes import printable
from llmscope.views.pictures import Picture

MOST_WORDS = 30  # rows in a table of words
MOST_COLUMNS = 8  # texts or labels across it
MOST_STEPPED = 60  # words of a text that are followed through the steps
MARGIN = 14


class Bags(Picture[Bow, Bag]):
    def __init__(self, request: Bow, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._bags: list[tuple[str, Bag]] = []

    def draw(self, answer: Answer[Bag]) -> Iterator[Line]:
        for _, bag in answer.answered:
            self._bags.append((printable(answer.record.input.text[:200]), bag))
        return iter(())

    def finish(self) -> Iterator[Line]:
        if len(self._bags) == 1:
            [(_, bag)] = self._bags
            yield from _steps(bag, self.canvas.width)
            yield from _counts(bag, self.canvas.width)
        elif self._bags:
            yield from self._vectors()
            yield []
            yield from self._cosines()

    def _vectors(self) -> Iterator[Line]:
        width, bags = self.canvas.width, [bag for _, bag in self._bags]
        if len(bags) > MOST_COLUMNS:
            entries = [[line(printable(word), faint(f" {n:,}")) for word, n in _ranked(bag)] for bag in bags]
            rows = [as_many_as_fit(each, width - 8) for each in entries]
            yield from table([Column("text", [str(bag.input) for bag in bags]), text("commonest words", rows)], width)
            return
        for shown, bag in self._bags:
            yield clipped(line(faint(f"{bag.input}  "), shown), width)
        yield []
        totals = sum((Counter(bag.counts) for bag in bags), Counter())
        words = [word for word, _ in totals.most_common(MOST_WORDS)]
        columns = [
            Column(
                str(bag.input), [whole(n) if (n := bag.counts.get(word)) else faint("0") for word in words], spare=at
            )
            for at, bag in enumerate(bags)
        ]
        yield from table([text("word", list(map(printable, words))), *columns], width)
        yield from _more(len(totals) - len(words), width)

    def _cosines(self) -> Iterator[Line]:
        canvas, drawn = self.canvas, self._bags[:MOST_DRAWN]
        if len(drawn) == 2:
            (_, a), (_, b) = drawn
            words = [word for word, _ in (Counter(a.counts) + Counter(b.counts)).most_common()]
            first, second = ([bag.counts.get(word, 0) for word in words] or [0] for bag in (a, b))
            yield from vector_formulas.cosine([f"text {a.input}", f"text {b.input}"], first, second, canvas)
            return
        which = f"the first {MOST_DRAWN}" if len(self._bags) > MOST_DRAWN else "the"
        yield from prose(f"Cosines between {which} bags", canvas.width, "bold")
        values = [
            [math.nan if cosine is None else cosine for cosine in [*bag.cosines, 1.0 if bag.counts else None]]
            for _, bag in drawn
        ]
        scale, matrix = Scale(canvas, 0, 1), Matrix([shown for shown, _ in drawn], values, canvas, first=1)
        yield []
        yield from matrix.draw(scale)
        yield []
        yield scale.legend("0", "1")
        if matrix.group > 1:
            yield from prose(f"A cell is the mean over {matrix.group} texts each way.", canvas.width)


def _steps(bag: Bag, width: int) -> Iterator[Line]:
    """Each word above what becomes of it, in as many blocks as the width needs."""
    titles = [padded([faint(title)], MARGIN) for title in ("words", "lower case", "no stop words", "lemmas")]
    block = [list(title) for title in titles]
    for word in bag.words[:MOST_STEPPED]:
        stages = [word.typed, word.lower, word.lemma and word.lower, word.lemma]
        cells = [
            faint("·") if stage is None else Span(printable(stage), "" if stage == before else MARKED)
            for before, stage in zip([word.typed, *stages], stages, strict=False)
        ]
        size = min(max(1, width - MARGIN - 1), max(width_of([cell]) for cell in cells))
        if width_of(block[0]) + size + 1 > width and block != titles:
            yield from [*block, []]
            block = [list(title) for title in titles]
        for row, cell in zip(block, cells, strict=True):
            row += line(" ", padded(clipped([cell], size), size))
    yield from block
    yield from _more(len(bag.words) - MOST_STEPPED, width)


def _counts(bag: Bag, width: int) -> Iterator[Line]:
    if ranked := _ranked(bag):
        yield []
        columns = [
            text("word", [strong(printable(word)) for word, _ in ranked]),
            Column("count", [whole(count) for _, count in ranked]),
            bars([Bar(count / ranked[0][1]) for _, count in ranked]),
        ]
        yield from table(columns, width)
        yield from _more(len(bag.counts) - len(ranked), width)


def _ranked(bag: Bag) -> list[tuple[str, int]]:
    return Counter(bag.counts).most_common(MOST_WORDS)


def _more(count: int, width: int) -> list[Line]:
    return prose(f"… and {counted(count, 'more word')}", width) if count > 0 else []


class Labels(Picture[Classify, Classified]):
    def draw(self, answer: Answer[Classified]) -> Iterator[Line]:
        width = self.canvas.width
        for _, result in answer.answered:
            trained = f"{counted(len(self.request.examples), 'example')} · {counted(result.vocabulary, 'word')}"
            title = [strong(printable(answer.record.input.text[:200]))]
            yield from heading(title, trained, width) if self.first else [clipped(title, width)]
            labels = list(map(printable, result.labels[: self.request.top or None]))
            probs = result.probs[: len(labels)]
            columns = [
                text("label", labels),
                Column("probability", list(map(percent, probs))),
                bars(list(map(Bar, probs)), spare=2),
                text("words for it", [printable(" ".join(result.deciding(at))) for at in range(len(labels))], spare=1),
            ]
            if self.canvas.alone:
                yield []
            yield from table(columns, width)
            if self.canvas.alone:
                yield []
                yield from _working(result, labels[:MOST_COLUMNS], self.canvas)


def _working(result: Classified, labels: list[str], canvas: Canvas) -> Iterator[Line]:
    yield from prose("probabilities = softmax(Σ count × weight + bias)", canvas.width, "bold")
    yield []
    shown, rest = result.evidence[:MOST_WORDS], result.evidence[MOST_WORDS:]
    names = [line(printable(each.word), faint(f" ×{each.count:,}" if each.count > 1 else "")) for each in shown]
    columns = [text("", [*names, *[faint(f"{len(rest):,} others")] * bool(rest), faint("bias"), strong("sum")])]
    for at, label in enumerate(labels):
        pushes = [each.pushes[at] for each in shown] + [sum(each.pushes[at] for each in rest)] * bool(rest)
        cells = [Span(f"{push:+z.3f}") if push > 0 else faint(f"{push:+z.3f}") for push in [*pushes, result.bias[at]]]
        title = "".join(span.text for span in clipped(line(label), 14))
        columns.append(Column(title, [*cells, strong(f"{result.logits[at]:+z.3f}")], spare=at))
    yield from table(columns, canvas.width)
    if result.unknown:
        yield []
        listed = ", ".join(result.unknown[:MOST_WORDS]) + (", …" if len(result.unknown) > MOST_WORDS else "")
        yield from prose(f"In no example, so without a weight: {printable(listed)}", canvas.width)
